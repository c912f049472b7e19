"""What a table of predictions adds up to: answers, segments and the recency-frequency map."""

import numpy as np
import polars as pl

from ltvtool.alive.histories import Histories, summed
from ltvtool.alive.model import AliveModel
from ltvtool.alive.scoring import can_price, missing_streams
from ltvtool.alive.segments import LEGEND, SEGMENTS
from ltvtool.alive.source import Source
from ltvtool.arrays import FloatArray
from ltvtool.features.small_logs import gap_note
from ltvtool.notes import Note
from ltvtool.report.content import Block, Column, Figure, Headline, HeatMap, Report, Table
from ltvtool.wording import counted, shown

_SUMMED = ("p_alive", "p_active", "expected_active_days", "expected_revenue")
_MAP_STEPS = 14
_SAFE_REACH = 1.5


def overview(model: AliveModel, source: Source, table: pl.DataFrame, horizon: int) -> Report:
    period = source.counting.period
    visit = period if source.grouped[0].is_discrete else "day"
    sums = _sums_by_segment(table)
    total = {name: float(values.sum()) for name, values in sums.items()}
    figures = [
        Figure("users", "Users", round(total["users"]), "count"),
        Figure("alive", "Still around", total["p_alive"], "count", "the sum of p_alive"),
        Figure("active", "Will be active", total["p_active"], "count", "the sum of p_active"),
        Figure("expected_active_days", f"Active {visit}s", total["expected_active_days"], "count"),
    ]
    alive = round(total["p_alive"])
    ahead = period if horizon == 1 else counted(horizon, period)
    answer = (
        f"Of {counted(round(total['users']), 'user')}, about {alive:,} "
        f"{'is' if alive == 1 else 'are'} still around, and {shown(total['p_active'], 'count')} "
        f"should be active in the next {ahead}"
    )
    if (revenue := total.get("expected_revenue")) is not None:
        figures.append(Figure("expected_revenue", "Revenue", revenue, "money", "without new users"))
        answer += f", bringing {shown(revenue, 'money')} in revenue"
    blocks: list[Block] = [*figures, _segments_table(sums, visit), _map(model, source, horizon)]
    values = {"model": model.name, "model_id": model.model_id}
    return Report(
        "",
        source.as_of,
        [f"{answer}.", *_slipping(sums)],
        blocks,
        _notes(model, source, horizon),
        {**values, "horizon": horizon, "period": period},
        headline=Headline([f"{answer}."]),
    )


def _sums_by_segment(table: pl.DataFrame) -> dict[str, FloatArray]:
    """Summed in row order, so that the totals do not depend on the number of threads."""
    segments = table["segment"].to_physical().to_numpy().astype(np.intp)
    weight = table["weight"].to_numpy() if "weight" in table.columns else np.ones(table.height)
    columns = {name: table[name].to_numpy() for name in _SUMMED if name in table.columns}
    return {
        name: summed(segments, weight * values, len(SEGMENTS))
        for name, values in {"users": np.ones(1), **columns}.items()
    }


def _segments_table(sums: dict[str, FloatArray], period: str) -> Table:
    users = pl.col("users")
    rows = pl.DataFrame({"segment": SEGMENTS, **sums}).filter(users > 0)
    rows = rows.with_columns(
        users.round().cast(pl.Int64),
        pl.col("p_alive", "p_active") / users,
        share=users / users.sum(),
    )
    columns = [
        Column("segment", "Segment", "text"),
        Column("users", "Users", "count"),
        Column("p_alive", "P(alive)", "percent"),
        Column("p_active", "P(active)", "percent"),
        Column("expected_active_days", f"Active {period}s", "count"),
        Column("expected_revenue", "Revenue", "money"),
    ]
    present = [column for column in columns if column.key in rows.columns]
    return Table(
        "segments", "Segments, and what to expect of them", present, rows.to_dicts(), LEGEND
    )


def _slipping(sums: dict[str, FloatArray]) -> list[str]:
    best, others = (
        round(sums["users"][SEGMENTS.index(name)]) for name in ("slipping champion", "slipping")
    )
    if not best + others:
        return []
    return [
        f"Slipping away, but not yet lost: {counted(best + others, 'returning user')}, {best:,} of "
        "them among the most frequent or valuable."
    ]


def _map(model: AliveModel, source: Source, horizon: int) -> HeatMap:
    """P(alive) of users of one age, by how often they came and how long they have been away."""
    histories, period = source.grouped[0], source.counting.period
    age = max(int(histories.age.max()), 1)
    most = max(min(int(histories.frequency.max()), age), 1)
    frequencies, silences = (
        np.unique(np.round(np.geomspace(1, top, _MAP_STEPS)).astype(int)) for top in (most, age)
    )
    silences = np.append(0, silences[silences < age])
    frequency, silence = np.meshgrid(frequencies[::-1], silences, indexing="ij")
    possible = frequency <= age - silence
    grid = Histories.of(frequency[possible], age - silence[possible], np.full(possible.sum(), age))
    cells = np.full(possible.shape, None)
    cells[possible] = model.forecast(grid, horizon).p_alive.tolist()
    return HeatMap(
        "recency_frequency",
        "P(alive) by frequency and time away",
        [str(count) for count in frequencies[::-1]],
        [str(count) for count in silences],
        cells.tolist(),
        row_label=f"Active {period}s after the first",
        column_label=f"{period.capitalize()}s since the last visit",
        caption=f"For a user first seen {counted(age, period)} ago. The more often someone came, "
        "the sooner silence means that they have left.",
    )


def _notes(model: AliveModel, source: Source, horizon: int) -> list[Note]:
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
