"""The table of `--calendar`: a row for each run of a sale, a price change or any other event."""

from typing import Any

import polars as pl

from ltvtool.days import date_of
from ltvtool.errors import InputError
from ltvtool.features.calendar_events import CalendarEvent
from ltvtool.ingest.tables.user_table import UserTable, read_table
from ltvtool.options.reading import ReadOptions

MAX_KINDS = 30

_LARGEST_BARE_EFFECT = 4.0  # A bare 30 is surely meant as a percentage.
_LARGEST_EFFECT = 100.0


def read_calendar(source: Any, options: ReadOptions) -> tuple[CalendarEvent, ...]:
    """Rows of one name are one kind of event. Each row with no end is a change of its own.

    A table with a `date` and no column of ends lists single days.
    """
    if source is None:
        return ()
    table = read_table(source, options)
    start_column = table.require("start", "start_date", "from", "date", "day")
    starts = table.dates(start_column).cast(pl.Int32)
    is_daily = table.find("date", "day") == start_column
    end_column = table.find("end", "end_date", "to", "until")
    ends = table.dates(end_column or start_column).cast(pl.Int32)
    if not end_column and not is_daily:
        ends = ends.clear(table.height)
    name_column = table.find("name", "event", "kind", "type")
    names = table.text(name_column).fill_null("event") if name_column else ["event"] * table.height
    runs: dict[str, list[tuple[int, int | None]]] = {}
    effects: dict[str, float | None] = {}
    for row, (name, start, end, effect) in enumerate(
        zip(names, starts, ends, _effects(table), strict=True)
    ):
        if start is None or (end is not None and end < start):
            raise InputError(f"{table.place(row)}: an event needs a start, on or before its end.")
        kind = " ".join(name.lower().split()) + (f" from {date_of(start)}" if end is None else "")
        if effect is not None and effects.get(kind) not in (None, effect):
            raise InputError(
                f"{table.place(row)}: {name!r} has two different effects.",
                hint="Give events of different sizes different names.",
            )
        runs.setdefault(kind, []).append((start, end))
        effects[kind] = effects.get(kind) if effect is None else effect
    if len(runs) > MAX_KINDS:
        raise InputError(
            f"{table.name} has {len(runs):,} kinds of event; the limit is {MAX_KINDS}.",
            hint="Give events that move revenue alike the same name.",
        )
    return tuple(
        CalendarEvent(kind, tuple(sorted(runs[kind])), effects[kind]) for kind in sorted(runs)
    )


def _effects(table: UserTable) -> list[float | None]:
    if (column := table.find("effect", "uplift", "lift", "change")) is None:
        return [None] * table.height
    text = table.text(column)
    is_percent = text.str.ends_with("%").fill_null(False)
    numbers = table.numbers(column, text.str.strip_suffix("%").str.strip_prefix("+"))
    effects = numbers / is_percent.replace_strict({True: 100.0, False: 1.0})
    is_bad = (
        (effects <= -1)
        | (effects > _LARGEST_EFFECT)
        | (~is_percent & (effects > _LARGEST_BARE_EFFECT))
    )
    if is_bad.any():
        raise InputError(
            f"{table.place(is_bad.arg_true()[0])}: {column!r} is not a change in revenue.",
            hint="Write 30% more as 0.3 or +30%, and 10% less as -0.1 or -10%.",
        )
    return effects.to_list()
