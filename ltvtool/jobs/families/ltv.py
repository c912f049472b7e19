"""`predict` for LTV: a row per user, and what the installs are worth together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import polars as pl
import polars.selectors as cs

from ltvtool.activity import Activity
from ltvtool.days import date_of, day_number
from ltvtool.errors import NotEnoughDataError, UsageError
from ltvtool.features.streaming import streamed
from ltvtool.features.table import FeatureTable
from ltvtool.features.table_plan import map_table, scoring_needs
from ltvtool.groups import with_groups
from ltvtool.ingest.engine.holding import Holder
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.inputs import read_input
from ltvtool.ingest.tables.costs import read_costs
from ltvtool.ingest.tables.saved_features import FeaturesReader
from ltvtool.jobs.families import FamilyJobs
from ltvtool.ltv.curves import age_column
from ltvtool.ltv.family import LtvFamily
from ltvtool.ltv.model import KIND, LtvModel
from ltvtool.ltv.prediction import prediction_table
from ltvtool.notes import Note
from ltvtool.options.fields import FamilyOptions
from ltvtool.options.ltv import PredictLtvOptions
from ltvtool.options.reading import ReadOptions
from ltvtool.report.content import Figure, Report
from ltvtool.report.pages.ltv.campaigns import Terms, campaigns, overview
from ltvtool.report.pages.ltv.metrics import PAGES
from ltvtool.report.sections import joined
from ltvtool.result import Result
from ltvtool.wording import counted

_EARLY_AGES = (0, 1, 3, 7)  # With the model's checkpoints, enough to find the payback day.
_CELL = ("install_date", "as_of", "horizon", "in_sample", "veteran")
_GROUPABLE = ("window", "value_tier")
_SUM_SCALE = 1e9  # Amounts are summed as integers, so that no total depends on the shards.
_DEFAULT_MEMORY = 4e9

Rows = TypeVar("Rows")


class _Scored(NamedTuple, Generic[Rows]):
    """A row per user, and their sums by install date and by the attributes that group them."""

    rows: Rows
    totals: pl.DataFrame
    attributes: list[str]


Source = Inputs | Activity | None


def predict(model: LtvModel, source: Source, given: FamilyOptions, reading: ReadOptions) -> Result:
    return predict_ltv(model, source, given.chosen(PredictLtvOptions, KIND), reading)


def predict_ltv(
    model: LtvModel, source: Source, options: PredictLtvOptions, reading: ReadOptions
) -> Result:
    if source is None:
        raise UsageError("An LTV model scores events or a features table: name it after the model.")
    asked = options.campaigns
    terms = Terms(
        by=asked.by,
        costs=None if asked.costs is None else read_costs(asked.costs, reading, asked),
        store_fee=asked.store_fee,
        target_roas=asked.target_roas or 1.0,
    )
    first_day = None if options.since is None else day_number(options.since)
    cost_columns = terms.costs.columns if terms.costs else ()
    keys = tuple(dict.fromkeys([*terms.by, *cost_columns]))
    score = partial(_score, model, keys, options.explain, first_day)
    data = read_input(source, reading, scoring_needs(model.features), FeaturesReader())
    pieces, notes = map_table(score, model.features, data, keys, options.burn_in)
    scored = _gathered(pieces, reading)
    if scored is None:
        raise NotEnoughDataError(
            f"No user who installed since {options.since} has finished a window."
        )

    attributes = scored.attributes
    if not terms.by:
        terms = replace(terms, by=[name for name in cost_columns if name in attributes])
    if cost_columns and set(cost_columns).isdisjoint(attributes):
        text = (
            f"The costs have {', '.join(cost_columns)}, and the users do not. So all spend is set "
            "against all installs, organic ones too, which flatters ROAS. Pass --users to split it."
        )
        notes.append(Note(text, problem=True))
    installs = scored.totals.filter(~pl.col("veteran"))
    if installs.is_empty():
        raise NotEnoughDataError("Every scored user counts as a veteran.", "Pass --burn-in 0.")
    if options.recent is not None:
        first_day = day_number(installs["install_date"].sort()[-1]) - options.recent + 1
    if first_day is not None:
        installs = installs.filter(pl.col("install_date") >= date_of(first_day))
        terms = replace(terms, costs=terms.costs and terms.costs.since(date_of(first_day)))
    keyed = with_groups(
        installs.select("install_date", cs.by_name(*attributes, *_GROUPABLE, require_all=False)),
        terms.by,
        attributes,
    )
    installs = installs.with_columns(keyed)
    sections = [_tally(scored.totals, model), overview(installs, terms)]
    groups, by_group = campaigns(installs, attributes, terms)
    if terms.by or terms.costs or asked.target_roas is not None:
        sections.append(by_group)
    report = joined("Predicted LTV", scored.totals["as_of"][0], sections, notes)
    return Result(report, scored.rows, tables={"campaigns": groups})


def _score(
    model: LtvModel, keys: Sequence[str], explain: bool, since: int | None, table: FeatureTable
) -> _Scored[pl.DataFrame] | None:
    if since is not None:
        table = table.keep_users(pl.col("install_day") >= since)
    if table.users.is_empty():
        return None
    early_ages = {age for age in _EARLY_AGES if age < model.features.horizon}
    early_ages -= {*model.checkpoints}
    rows = prediction_table(model, table, sorted(early_ages), explain)
    attributes = [*table.spec.attribute_columns.values()]
    cell = [*_CELL, *(name for name in keys if name in [*attributes, *_GROUPABLE])]
    amounts = cs.starts_with("observed_", "predicted_") - cs.by_name(attributes)
    amounts |= cs.by_name("future_variance", "shared_error")
    exact = rows.select(*cell, (amounts * _SUM_SCALE).round().cast(pl.Int128), users=1)
    totals = exact.group_by(cell).sum()
    return _Scored(rows.drop(map(age_column, early_ages)), totals, attributes)


def _gathered(
    pieces: Iterator[_Scored[pl.DataFrame]], options: ReadOptions
) -> _Scored[pl.DataFrame | pl.LazyFrame] | None:
    """The pieces as one. Rows beyond a share of the memory wait on disk."""
    budget = (options.memory_limit or _DEFAULT_MEMORY) / 4
    holder = Holder(budget)
    held, sums, attributes, size = [], [], [], 0.0
    for piece in pieces:
        attributes = piece.attributes
        held.append(holder.hold(piece.rows))
        sums.append(piece.totals)
        size += piece.rows.estimated_size()
    if not held:
        return None

    def loaded() -> Iterator[pl.DataFrame]:
        return (piece.load() for piece in held)

    amounts = cs.by_dtype(pl.Int128)
    cell = sums[0].drop(amounts, "users").columns
    totals = pl.concat(sums).group_by(cell).sum().sort(cell)
    totals = totals.with_columns(amounts.cast(pl.Float64) / _SUM_SCALE)
    return _Scored(pl.concat(loaded()) if size <= budget else streamed(loaded), totals, attributes)


def _tally(totals: pl.DataFrame, model: LtvModel) -> Report:
    notes = []
    if n_in_sample := int(totals.filter("in_sample")["users"].sum()):
        notes.append(
            Note(
                f"The model was trained on the install dates of {counted(n_in_sample, 'user')}. "
                "They are marked in_sample, and `evaluate` leaves them out."
            )
        )
    if totals["veteran"].any():
        notes.append(Note("Veterans have rows, marked veteran, but are in none of these figures."))
    values = {"kind": "ltv", "model_id": model.model_id, "horizon": model.features.horizon}
    users = Figure("users", "Users scored", int(totals["users"].sum()), "count")
    return Report("Users", None, blocks=[users], notes=notes, values=values)


JOBS = FamilyJobs(LtvFamily(), PAGES, LtvModel.from_file, predict)
