"""`predict` for LTV: a row per user, and what the installs are worth together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import polars as pl
import polars.selectors as cs

from ltvtool.days import date_of, day_number, parse_duration
from ltvtool.errors import NotEnoughDataError, UsageError
from ltvtool.evaluation.arguments import Rate, parse_day, parse_rate
from ltvtool.evaluation.groups import By, parse_by, with_groups
from ltvtool.evaluation.sections import joined
from ltvtool.features.streaming import streamed
from ltvtool.features.table import FeatureTable
from ltvtool.features.table_plan import map_table, scoring_needs
from ltvtool.ingest.engine.holding import Holder
from ltvtool.ingest.inputs import read_input
from ltvtool.ingest.tables.costs import read_costs
from ltvtool.ingest.tables.saved_features import FeaturesReader
from ltvtool.ltv.campaign_report import Terms, campaigns, overview
from ltvtool.ltv.curves import age_column
from ltvtool.ltv.model import LtvModel
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.report.content import Figure, Report
from ltvtool.result import Result
from ltvtool.wording import counted

_EARLY_AGES = (0, 1, 3, 7)  # With the model's checkpoints, enough to find the payback day.
_MAX_TARGET_ROAS = 20.0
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


def predict(
    model: LtvModel,
    source: Any,
    reading: dict[str, Any],
    *,
    by: By = None,
    costs: Any = None,
    store_fee: Rate = None,
    target_roas: Rate = None,
    since: date | str | None = None,
    recent: int | str | None = None,
    explain: bool = False,
    burn_in: int | str | None = None,
) -> Result:
    if source is None:
        raise UsageError("An LTV model scores events or a features table: name it after the model.")
    options = ReadOptions.of(reading)
    terms = Terms(
        by=parse_by(by),
        costs=None if costs is None else read_costs(costs, options),
        store_fee=parse_rate(store_fee, "--store-fee", most=0.99) or 0.0,
        target_roas=_parse_target(target_roas),
    )
    first_day = None if since is None else parse_day(since, "--since")
    recent_days = None if recent is None else parse_duration(recent, "--recent")
    cost_columns = terms.costs.columns if terms.costs else ()
    keys = tuple(dict.fromkeys([*terms.by, *cost_columns]))
    score = partial(_score, model, keys, explain, first_day)
    data = read_input(source, options, scoring_needs(model.features), FeaturesReader())
    pieces, notes = map_table(score, model.features, data, keys, burn_in)
    scored = _gathered(pieces, options)
    if scored is None:
        raise NotEnoughDataError(f"No user who installed since {since} has finished a window.")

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
    if recent_days is not None:
        first_day = day_number(installs["install_date"].sort()[-1]) - recent_days + 1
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
    if terms.by or terms.costs or target_roas is not None:
        sections.append(by_group)
    report = joined("Predicted LTV", scored.totals["as_of"][0], sections, notes)
    return Result(report, scored.rows, tables={"campaigns": groups})


def prediction_table(
    model: LtvModel, table: FeatureTable, ages: Sequence[int] = (), explain: bool = False
) -> pl.DataFrame:
    """A row per user, with all that `evaluate` needs to judge it later without the model."""
    scored = model.predict(table, ages=sorted({*ages, *model.checkpoints}), explain=explain)
    return with_context(scored, table).with_columns(
        trained_through=date_of(model.trained_through),
        model_id=pl.lit(model.model_id, pl.Enum([model.model_id])),
    )


def with_context(scored: pl.DataFrame, table: FeatureTable) -> pl.DataFrame:
    """A model's predictions, with what the table knows of the same users."""
    user = scored["user"]
    ads = pl.concat(
        rows.select("user", observed_ad_revenue="ad_revenue", window=pl.lit(window, pl.Int32))
        for window, rows in table.features.items()
    )
    return (
        scored.join(ads, on=["user", "window"], how="left", maintain_order="left")
        .with_columns(
            table.users["veteran"].gather(user),
            as_of=table.as_of_date,
            horizon=pl.lit(table.spec.horizon, pl.Int32),
        )
        .drop("user")
    )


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


def _parse_target(target_roas: Rate) -> float:
    target = parse_rate(target_roas, "--target-roas", most=_MAX_TARGET_ROAS)
    if target == 0:
        raise UsageError(
            "--target-roas must be above 0.", hint="1.2 or 120% returns 1.2x the spend."
        )
    return target or 1.0
