"""The page of `p-alive`, and of `predict` with its model."""

from dataclasses import replace

import polars as pl

from ltvtool.alive.model import AliveModel
from ltvtool.alive.training import AliveFit
from ltvtool.alive.visits import Visits
from ltvtool.options.alive import PredictAliveOptions
from ltvtool.report.content import Report
from ltvtool.report.pages.alive.fit import fit_report
from ltvtool.report.pages.alive.metrics import holdout_section
from ltvtool.report.pages.alive.one_user import one_user_section
from ltvtool.report.pages.alive.overview import overview
from ltvtool.report.sections import joined


def alive_page(
    model: AliveModel,
    source: Visits,
    table: pl.DataFrame,
    horizon: int,
    options: PredictAliveOptions,
    fit: AliveFit | None = None,
    held_out: pl.DataFrame | None = None,
) -> Report:
    checks = [] if held_out is None else [holdout_section(held_out, model.counting.period)]
    if options.user is None:
        title, first = "Who is alive", overview(model, source, table, horizon, options.by)
        fitting = [fit_report(fit, source)] if fit else []
    else:
        title, first = "P(alive) of one user", one_user_section(table, model, horizon)
        fitting = [replace(fit_report(fit, source), answers=(), blocks=())] if fit else []
    return joined(title, source.as_of, [first, *checks, *fitting], source.notes)
