"""What P(alive) predictions add up to: totals, segments, groups and the recency-frequency map."""

from collections.abc import Sequence

import polars as pl

from ltvtool.alive.model import AliveModel
from ltvtool.alive.scoring import can_price, missing_streams
from ltvtool.alive.totals import by_group, by_segment
from ltvtool.alive.views import AliveGrid, alive_grid
from ltvtool.alive.visits import Visits
from ltvtool.features.small_logs import gap_note
from ltvtool.groups import group_heading
from ltvtool.notes import Note
from ltvtool.report.content import Block, Column, Figure, Headline, HeatMap, Report, Table
from ltvtool.wording import counted, shown

_LEGEND = (
    "New: first seen this week. One-time: never came back. Slipping: P(alive) from 25% to 75%; "
    "lost: below. Champions score 5 for frequency or money. Occasional: alive, but unlikely to "
    "come within the horizon."
)
_NOTICEABLE_PACE = 0.05
_SAFE_REACH = 1.5  # Times the oldest user's age.


def overview(
    model: AliveModel, source: Visits, table: pl.DataFrame, horizon: int, by: Sequence[str]
) -> Report:
    period = source.counting.period
    visit = period if source.grouped[0].is_discrete else "day"
    segments = by_segment(table)
    total = segments.drop("segment").sum().row(0, named=True)
    figures = [
        Figure("users", "Users", round(total["users"]), "count"),
        Figure("alive", "Alive", total["p_alive"], "count", "the sum of p_alive"),
        Figure("active", "Will be active", total["p_active"], "count", "the sum of p_active"),
        Figure("expected_active_days", f"Active {visit}s", total["expected_active_days"], "count"),
    ]
    alive = round(total["p_alive"])
    ahead = period if horizon == 1 else counted(horizon, period)
    answer = (
        f"Of {counted(round(total['users']), 'user')}, about {alive:,} "
        f"{'is' if alive == 1 else 'are'} alive, and {shown(total['p_active'], 'count')} "
        f"should be active in the next {ahead}"
    )
    if (revenue := total.get("expected_revenue")) is not None:
        is_modelled = model.valuation and source.activity
        method = "the value model, as in `forecast`" if is_modelled else "visits x Gamma-Gamma"
        meaning = f"without new users; by {method}"
        figures.append(Figure("expected_revenue", "Revenue", revenue, "money", meaning))
        answer += f", bringing {shown(revenue, 'money')} in revenue"
    heading = Column("segment", "Segment", "text")
    blocks: list[Block] = [*figures, _table("segments", heading, segments, visit, _LEGEND)]
    if by:
        heading = Column("group", group_heading(by), "text")
        blocks.append(_table("groups", heading, by_group(table, by), visit))
    blocks.append(_map(alive_grid(model, source, horizon), period))
    pace = model.pace(source.as_of, horizon)
    values = {"model": model.name, "model_id": model.model_id, "calendar_factor": pace}
    return Report(
        "",
        source.as_of,
        [f"{answer}.", *_at_risk(segments), *_calendar(pace)],
        blocks,
        _notes(model, source, horizon),
        {**values, "horizon": horizon, "period": period},
        headline=Headline([f"{answer}."]),
    )


def _calendar(pace: float) -> list[str]:
    if abs(pace - 1) < _NOTICEABLE_PACE:
        return []
    change = f"{abs(pace - 1):.0%} {'more' if pace > 1 else 'fewer'}"
    return [f"For the season and the trend, it expects {change} visits than recent habits imply."]


def _table(key: str, first: Column, sums: pl.DataFrame, period: str, caption: str = "") -> Table:
    users = pl.col("users")
    rows = sums.filter(users > 0)
    rows = rows.with_columns(
        users.round().cast(pl.Int64),
        pl.col("p_alive", "p_active") / users,
        share=users / users.sum(),
    )
    columns = [
        first,
        Column("users", "Users", "count"),
        Column("p_alive", "P(alive)", "percent"),
        Column("p_active", "P(active)", "percent"),
        Column("expected_active_days", f"Active {period}s", "count"),
        Column("expected_revenue", "Revenue", "money"),
    ]
    present = [column for column in columns if column.key in rows.columns]
    return Table(key, f"By {first.label.lower()}", present, rows.to_dicts(), caption)


def _at_risk(segments: pl.DataFrame) -> list[str]:
    users = dict(segments.select("segment", "users").iter_rows())
    best, others = round(users["slipping champion"]), round(users["slipping"])
    if not best + others:
        return []
    return [
        f"At risk of churn: {counted(best + others, 'returning user')}, {best:,} of them among the "
        "most frequent or valuable."
    ]


def _map(grid: AliveGrid, period: str) -> HeatMap:
    return HeatMap(
        "recency_frequency",
        "P(alive) by frequency and time away",
        [str(count) for count in grid.frequencies],
        [str(count) for count in grid.silences],
        grid.p_alive,
        row_label=f"Active {period}s after the first",
        column_label=f"{period.capitalize()}s since the last visit",
        caption=f"For a user first seen {counted(grid.age, period)} ago. The more often someone "
        "came, the sooner silence means that they have left.",
    )


def _notes(model: AliveModel, source: Visits, horizon: int) -> list[Note]:
    notes, period = [], source.counting.period
    if model.streams and not can_price(model, source):
        text = "This input lacks revenue that the model learned from, so has no expected_revenue."
        notes.append(Note(text, problem=True))
    elif missing := missing_streams(model, source):
        notes.append(gap_note([f"{stream} revenue" for stream in missing]))
    if horizon > _SAFE_REACH * (oldest := source.grouped[0].age.max()):
        text = (
            "The horizon is far longer than any user has been observed "
            f"({counted(round(oldest), period)}), so the forecast is an extrapolation."
        )
        notes.append(Note(text, problem=True))
    return notes
