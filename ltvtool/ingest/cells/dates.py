"""Dates and times as people write them, to quarter-hours of local time since 1970."""

import re
import zoneinfo
from collections.abc import Callable, Iterable
from itertools import product
from typing import cast

import polars as pl

from ltvtool.errors import InputError, UsageError

# Every zone's offset is a whole number of these, and they show where a last day was cut short.
SLOTS_PER_DAY = 96

_SECOND = 1_000_000  # Times are microseconds since 1970.
_DAY = 86_400 * _SECOND
_EARLIEST = -25_569 * _DAY  # 1899-12-30, a spreadsheet's day 0.
_CALENDAR = (-719_162 * _DAY, 2_932_897 * _DAY - 1)  # The years 1 to 9999.
_MONTHS = {
    name: str(number)
    for number, names in enumerate(
        [
            "jan january januar janvier enero ene",
            "feb february februar février febrero",
            "mar march mär märz mars marzo",
            "apr april avril abril abr",
            "may mai mayo",
            "jun june juni juin junio",
            "jul july juli juillet julio",
            "aug august août agosto ago",
            "sep sept september septembre septiembre",
            "oct october okt oktober octobre octubre",
            "nov november novembre noviembre",
            "dec december dez dezember décembre diciembre dic",
        ],
        start=1,
    )
    for name in names.split()
}
_FIELD = r"[0-9]{1,4}|\p{L}{3,10}"
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    rf"(?<a>{_FIELD})(?:st|nd|rd|th)?(?<mark>[-/., ]) *(?<b>{_FIELD})(?:st|nd|rd|th)?"
    r"[-/., ]+(?<c>[0-9]{1,4})\.?"
)
_STAMP = (
    rf"{_DATE}(?:(?:t|,? +(?:at +)?)(?<hour>[0-9]{{1,2}}):(?<minute>[0-9]{{2}})"
    r"(?::(?<second>[0-9]{2})(?:[.,](?<fraction>[0-9]+))?)? *(?<half>[ap]m)?)?"
    r" *(?<utc>z|utc|gmt)?(?:(?<sign>[-+])(?<hours>[0-9]{1,2}):?(?<minutes>[0-9]{2})?)?(?: utc)?$"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T][\d:]{5,8}(?:\.\d{1,6})?(Z|[-+][\d:]+)?)?")
_ORDERS = {"ymd": "abc", "dmy": "cba", "mdy": "cab"}  # The fields that hold year, month and day.
_QUICK_DATES = {
    "ymd": ["%Y-%m-%d", "%Y/%m/%d"],
    "dmy": ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"],
    "mdy": ["%m/%d/%Y", "%m-%d-%Y"],
}
_QUICK_TIMES = ["", " %H:%M"] + [
    f"{joint}%H:%M:%S{fraction}{zone}"
    for zone, fraction, joint in product(["", "Z", " UTC", "%#z"], ["", "%.f"], " T")
]


def check_zone(zone: str) -> str:
    if zone.upper() == "UTC":
        return "UTC"
    try:
        return zoneinfo.ZoneInfo(zone).key
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(
            f"--timezone {zone} is not a known zone.", hint="Write it as Europe/Berlin or UTC."
        ) from None


def floor_divided(numbers: pl.Series, divisor: int) -> pl.Series:
    """In numpy where it can be, which divides by a constant several times faster."""
    if numbers.has_nulls():
        return numbers // divisor
    return pl.Series(numbers.name, numbers.to_numpy() // divisor)


def are_spelt_as_dates(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.to_lowercase().str.contains(_STAMP)


def looks_like_dates(cells: pl.Series) -> bool:
    stamps = cells.drop_nulls().head(50)
    return bool(len(stamps) and are_spelt_as_dates(stamps).all()) and bool(
        stamps.str.contains("[0-9]{4}|/|:").all()
    )


def iso_type(sample: pl.Series) -> pl.DataType | None:
    """The type that a file's reader may give times that start as these do."""
    form = _ISO.fullmatch(next(iter(sample.drop_nulls().head(1)), ""))
    return pl.Datetime("us", "UTC" if form[1] else None) if form else None


class DateReader:
    """Reads one column, batch by batch, with one order of day and month that its values settle.

    A time with an offset, or since the epoch, is moved to `zone`. Others are taken as written,
    unless `bare_is_utc` says that their exporter writes UTC. With `to_utc` it is the other way
    round: those taken as written are moved from `zone` to UTC.
    """

    def __init__(
        self,
        where: str,
        whole_column: Callable[[], Iterable[pl.Series]],
        zone: str = "UTC",
        order: str | None = None,
        bare_is_utc: bool = False,
        to_utc: bool = False,
    ) -> None:
        self._to_utc = to_utc
        self._where = where
        self._whole_column = whole_column
        self._zone = check_zone(zone)
        self._order = order
        self._bare_is_utc = bare_is_utc
        self._quick_format: str | None = None
        self._last: tuple[pl.Series, pl.Series] | None = None

    def read(self, cells: pl.Series) -> pl.Series:
        """Slots, null where a cell is blank or is no date."""
        slots = floor_divided(self.times(cells), _DAY // SLOTS_PER_DAY)
        return slots.cast(pl.Int32, wrap_numerical=True)  # The calendar fits, so none is checked.

    def times(self, cells: pl.Series) -> pl.Series:
        """Microseconds, null where a cell is blank or is no date."""
        if self._last is None or self._last[0] is not cells:  # Its slots may be asked for too.
            self._last = cells, self._times(cells)
        return self._last[1]

    def _times(self, cells: pl.Series) -> pl.Series:
        if cells.dtype.is_numeric():
            moments = self._from_numbers(cells)
        elif cells.dtype == pl.Date:
            moments = self._moved(cells.dt.epoch("us"), is_utc=False)
        elif isinstance(cells.dtype, pl.Datetime):
            is_utc = self._bare_is_utc or cells.dtype.time_zone is not None
            moments = self._moved(cells.dt.epoch("us"), is_utc)
        else:
            moments = self._from_text(cells.cast(pl.String, strict=False))
        return _within(moments, *_CALENDAR)

    def _moved(self, times: pl.Series, is_utc: bool) -> pl.Series:
        if self._zone == "UTC" or is_utc == self._to_utc:
            return times
        times = _within(times, *_CALENDAR)
        if is_utc:
            local = times.cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(self._zone)
            return local.dt.replace_time_zone(None).dt.epoch("us")
        # A time that the clocks skipped is read as one that they had not yet been changed for.
        usual, skipped = (
            (times + shift)
            .cast(pl.Datetime("us"))
            .dt.replace_time_zone(self._zone, ambiguous="earliest", non_existent="null")
            .dt.epoch("us")
            - shift
            for shift in (0, -_DAY)
        )
        return usual.fill_null(skipped)

    def _from_text(self, cells: pl.Series) -> pl.Series:
        if not cells.count():
            return cells.cast(pl.Int64)
        self._quick_format = self._quick_format or self._find_quick_format(cells)
        if self._quick_format:
            moments = self._quickly(cells, self._quick_format)
        else:
            moments = self._from_numbers(cells)
        if moments.null_count() == cells.null_count():
            return moments
        left = (moments.is_null() & cells.is_not_null()).arg_true()
        distinct = cells.gather(left).unique()
        slow = cells.gather(left).replace_strict(distinct, self._spelled_out(distinct))
        return moments.scatter(left, slow.cast(pl.Int64))

    def _find_quick_format(self, cells: pl.Series) -> str | None:
        first = cells.drop_nulls().head(1)
        if not first.str.contains(r"^[0-9]+[-/.][0-9]+[-/.][0-9]").item():
            return None
        self._spelled_out(first)  # Settles the order, where this value leaves it open.
        for day, time in product(_QUICK_DATES["ymd"] + self._quick_dates(), _QUICK_TIMES):
            if self._quickly(first, day + time).count():
                return day + time
        return None

    def _quick_dates(self) -> list[str]:
        return _QUICK_DATES[self._order] if self._order else []

    def _quickly(self, cells: pl.Series, form: str) -> pl.Series:
        times = cells.str.to_datetime(form, time_unit="us", strict=False, cache=False)
        is_utc = form.endswith(("Z", "UTC", "z")) or (self._bare_is_utc and "%H" in form)
        # %Y reads the year 24 as written.
        return self._moved(_within(times.dt.epoch("us"), _EARLIEST, _CALENDAR[1]), is_utc)

    def _from_numbers(self, cells: pl.Series) -> pl.Series:
        """Size tells the kind: a spreadsheet's day number, YYYYMMDD[hhmmss], or an epoch time."""
        numbers = cells.cast(pl.Float64, strict=False)
        x = pl.lit(numbers)
        # Floats hold too few digits for nanoseconds.
        whole = pl.coalesce(
            pl.lit(cells).cast(pl.Int64, strict=False), x.cast(pl.Int64, strict=False)
        )
        kinds = [
            (25_570, 73_051, ((x - 25_569) * 86_400_000).round() * 1e3, False),
            (19_000_101, 21_991_232, _compact(x * 1e6), False),
            (1.9e13, 2.2e13, _compact(x), self._bare_is_utc),
            (1e8, 1e11, (x * 1e6).round(), True),
            (1e11, 1.9e13, (x * 1e3).round(), True),
            (1e14, 1e17, x, True),
            (1e17, 1e19, whole // 1_000, True),
        ]
        moments = pl.repeat(None, len(numbers), dtype=pl.Int64, eager=True)
        for low, high, to_time, is_utc in kinds:
            fits = (numbers >= low) & (numbers < high)
            if fits.any():
                times = pl.select(pl.when(fits).then(to_time).cast(pl.Int64, strict=False))
                moments = moments.fill_null(self._moved(times.to_series(), is_utc))
        return moments

    def _spelled_out(self, cells: pl.Series) -> pl.Series:
        text = cells.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
        parts = _fields(text, _STAMP)
        if self._order is None and parts["is_open"].any():
            self._order = self._settle()
        hour, minute, second, hours, minutes = (
            pl.col(name).cast(pl.Int64).fill_null(0)
            for name in ("hour", "minute", "second", "hours", "minutes")
        )
        fraction = pl.col("fraction").str.head(6).str.pad_end(6, "0").cast(pl.Int64).fill_null(0)
        half = pl.col("half")
        hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + (half == "pm") * 12)
        offset = (hours * 60 + minutes) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
        day = pl.coalesce(
            pl.when(pl.col("order").fill_null(self._order or "") == order).then(_day(order))
            for order in _ORDERS
        )
        read = parts.select(
            time=pl.when((hour < 24) & (minute < 60)).then(
                day.dt.epoch("us")
                + ((hour * 60 + minute - offset) * 60 + second.clip(0, 59)) * _SECOND
                + fraction
            ),
            is_utc=pl.coalesce("utc", "sign").is_not_null()
            | (pl.col("hour").is_not_null() & self._bare_is_utc),
        )
        zoned, bare = (self._moved(read["time"], is_utc) for is_utc in (True, False))
        numbers = self._from_numbers(text.str.replace(",", ".", literal=True))
        return zoned.zip_with(read["is_utc"], bare).fill_null(numbers)

    def _settle(self) -> str:
        """The one order under which the column's dates exist."""
        dates = pl.concat(
            batch.cast(pl.String).str.strip_chars().str.extract(r"^([0-9][-/. 0-9]{4,9})").unique()
            for batch in self._whole_column()
        ).unique()
        fields = _fields(dates.drop_nulls().sort(), _DATE).filter("is_open")
        short_with_dashes = (pl.col("mark") == "-") & (pl.col("c").str.len_bytes() <= 2)
        days = fields.select(
            "text",
            dmy=_day("dmy"),
            mdy=_day("mdy"),
            ymd=pl.when(short_with_dashes).then(_day("ymd")),
        ).filter(pl.any_horizontal(pl.col(*_ORDERS).is_not_null()))
        possible = [order for order in ("dmy", "mdy", "ymd") if not days[order].null_count()]
        if not possible:
            one, other = (days.filter(pl.col(o).is_null())["text"][0] for o in ("mdy", "dmy"))
            raise InputError(
                f"{self._where} mixes date orders: {one!r} cannot be month-first, "
                f"and {other!r} cannot be day-first.",
                hint="Mend the file, or pass --date-order dmy or --date-order mdy. "
                "`ingest` also looks at earlier files with the same columns.",
            )
        differing = days.filter(pl.col(possible[0]) != pl.col(possible[-1]))
        if differing.height:
            raise InputError(
                f"{self._where}: the date {differing['text'][0]!r} can be read in more than one "
                "order of day and month, and no other date settles it.",
                hint="Pass " + " or ".join(f"--date-order {order}" for order in possible) + ".",
            )
        return possible[0]


def _within(times: pl.Series, first: int, last: int) -> pl.Series:
    if first <= cast(int, times.min() or 0) and cast(int, times.max() or 0) <= last:
        return times
    return times.set(~times.is_between(first, last).fill_null(True), None)


def _fields(text: pl.Series, pattern: str) -> pl.DataFrame:
    """A date's three fields, and their order where the spelling alone tells it."""
    a, b = pl.col("a"), pl.col("b")
    order = (
        pl.when(a.str.contains("^[0-9]{4}$"))
        .then(pl.lit("ymd"))
        .when(a.is_in(list(_MONTHS)))
        .then(pl.lit("mdy"))
        .when(b.is_in(list(_MONTHS)))
        .then(pl.lit("dmy"))
    )
    return (
        text.to_frame("text")
        .select("text", pl.col("text").str.extract_groups(pattern).struct.unnest())
        .with_columns(a.replace(_MONTHS), b.replace(_MONTHS), order=order)
        .with_columns(is_open=pl.col("order").is_null() & (a + b).str.contains("^[0-9]+$"))
    )


def _day(order: str) -> pl.Expr:
    year, month, day = (pl.col(field) for field in _ORDERS[order])
    century = pl.when(year.str.len_bytes() != 2).then(pl.lit("")).when(year < "70")
    year = century.then(pl.lit("20")).otherwise(pl.lit("19")) + year
    text = pl.when(year.str.len_bytes() == 4).then(pl.concat_str(year, month, day, separator="-"))
    return text.str.to_date("%Y-%m-%d", strict=False)


def _compact(number: pl.Expr) -> pl.Expr:
    digits = number.cast(pl.Int64, strict=False).cast(pl.String)
    return digits.str.to_datetime("%Y%m%d%H%M%S", time_unit="us", strict=False).dt.epoch("us")
