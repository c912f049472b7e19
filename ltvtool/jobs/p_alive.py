"""The `p-alive` job: fit a model of visiting and leaving, and score every user with it."""

from dataclasses import replace

from ltvtool.activity import Activity
from ltvtool.alive.metrics import EXPECTED, OUTCOME, alive_metrics, outcomes
from ltvtool.alive.model import parse_horizon
from ltvtool.alive.scoring import score
from ltvtool.alive.source import Source
from ltvtool.alive.training import Recipe, counting_of, train
from ltvtool.days import date_of
from ltvtool.errors import NotEnoughDataError
from ltvtool.ingest.files.sources import Inputs
from ltvtool.jobs.families.alive import applied, read_source
from ltvtool.options.alive import DEFAULT_HORIZON, PAliveOptions
from ltvtool.report.content import Block, Figure, Report
from ltvtool.report.pages.alive.fit import fit_report
from ltvtool.report.pages.alive.metrics import PAGES, by_frequency, forecast_against_actual
from ltvtool.report.sections import joined
from ltvtool.result import Result
from ltvtool.wording import counted


def p_alive(events: Inputs | Activity, *, options: PAliveOptions) -> Result:
    """Who is still alive, and what they will do in the `horizon` (default: 30 days).

    `events` is a log or a summary table. The result's table has a row per user, or with `user` a
    row per period of that user's life. Its model scores later logs through `predict`.
    """
    counting, horizon, user = (
        counting_of(options.visits),
        options.scoring.horizon,
        options.scoring.user,
    )
    periods = parse_horizon(f"{DEFAULT_HORIZON}d" if horizon is None else horizon, counting.period)
    held_out = None
    if options.holdout is not None:
        held_out = parse_horizon(options.holdout, counting.period, "--holdout")
    rate = options.scoring.discount_rate or 0.0
    recipe = Recipe(options.visits.model, periods, rate, options.seed)

    source = read_source(events, counting, options.reading, options.scoring.monetary)
    checks = [] if held_out is None else [_holdout(source, recipe, held_out)]
    trained = train(source, recipe)
    result = applied(trained.model, source, periods, rate, user)
    forecast, fit = result.report, fit_report(trained, source)
    if user is None:
        # The totals get quoted alone, so how far off they have been goes in the same answer.
        totals, *others = forecast.answers
        forecast = replace(forecast, answers=[" ".join([totals, *fit.answers]), *others])
    fit = replace(fit, answers=(), blocks=fit.blocks if user is None else ())
    report = joined(forecast.title, source.as_of, [forecast, *checks, fit])
    return replace(result, report=report)


def _holdout(source: Source, recipe: Recipe, periods: int) -> Report:
    """The same recipe, run before the last periods and judged on them."""
    activity, counting = source.log_for("--holdout"), source.counting
    length = counted(periods, counting.period)
    cut = counting.last_day(activity.as_of, -periods)
    if cut <= activity.first_day:
        raise NotEnoughDataError(
            f"--holdout {length} leaves nothing to fit: the log runs from "
            f"{date_of(activity.first_day)} to {activity.as_of_date}."
        )
    before = Source.of_log(activity.cut(cut), counting)
    try:
        model = train(before, replace(recipe, horizon=periods)).model
    except NotEnoughDataError as error:
        raise NotEnoughDataError(
            f"As of {before.as_of}: {error.message}", hint="Use a shorter --holdout."
        ) from None
    rows = outcomes(score(model, before, periods, discount_rate=0), activity)
    if rows[OUTCOME].has_nulls():
        raise NotEnoughDataError(f"The log lost too many days of --holdout {length} to judge it.")
    figures = PAGES.figures(alive_metrics(rows))
    answer = (
        f"Fitted without the last {length}, the model forecast "
        f"{forecast_against_actual(rows, counting.period)}"
    )
    totals = {
        "as_of": before.as_of,
        "periods": periods,
        "predicted": rows[EXPECTED].sum(),
        "actual": rows[OUTCOME].sum(),
    }
    blocks: list[Block] = [
        *(
            Figure(f"holdout_{each.key}", f"Held out: {each.label}", each.value, each.unit)
            for each in figures
        ),
        *by_frequency(rows, f"The held-out {length}, by earlier frequency"),
    ]
    values = {"holdout": totals | {figure.key: figure.value for figure in figures}}
    return Report("", None, [answer], blocks, values=values)
