"""Numbers as people write them: `1.234,5`, `$1,234.50`, `(9.99)`, `12 EUR`."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from ltvtool.errors import InputError

BLANKS = ["", "-", "\u2013", "\u2014", "na", "n/a", "nan", "null", "none", "\\n"]

_SIGNS = {"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR", "₩": "KRW"}
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|[A-Z]{3}|kr\.?|zł"
_AMOUNT = (
    rf"^(?<open>\()?(?<sign>[-+])?(?<before>{_CURRENCY})?(?<inner>[-+(])?"
    rf"(?<digits>[0-9.,']*[0-9][.,]?)(?<power>[eE][-+]?[0-9]+)?\)?"
    rf"(?<after>{_CURRENCY})?(?<close>[-)])?$"
)


def _shape(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands}'][0-9]{{2,3}})*[{thousands}'][0-9]{{3}}"
    return rf"^(?:{grouped}|[0-9]*)(?:[{decimal}][0-9]*)?$"


_SHAPES = {".": _shape(".", ","), ",": _shape(",", ".")}


@dataclass(frozen=True)
class Numbers:
    """Blank cells are null in `values`; so are unreadable ones, which `unreadable` marks."""

    values: pl.Series
    unreadable: pl.Series
    currencies: pl.Series | None = None


class NumberReader:
    """Reads one column, batch by batch, with one decimal mark that its values settle."""

    def __init__(
        self,
        where: str,
        whole_column: Callable[[], Iterable[pl.Series]],
        decimal: str | None,
        separator: str | None,
        must_be_sure: bool = True,
    ) -> None:
        self._where = where
        self._whole_column = whole_column
        self._mark = {"point": ".", "comma": ","}.get(decimal or "")
        self._separator = separator
        self._must_be_sure = must_be_sure

    def read(self, cells: pl.Series) -> Numbers:
        if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
            values = _widened(cells)
            if math.isfinite(values.sum()):
                return Numbers(values, pl.Series(np.zeros(len(cells), dtype=bool)))
            values = values.fill_nan(None)
            infinite = values.is_infinite().fill_null(False)
            return Numbers(values.set(infinite, None) if infinite.any() else values, infinite)
        cells = cells.cast(pl.String)
        if self._mark is None:
            whole = cells.cast(pl.Int64, strict=False)
            if whole.null_count() == cells.null_count():
                return Numbers(whole.cast(pl.Float64), pl.Series(np.zeros(len(cells), dtype=bool)))
            if cells.str.contains("[.,]").any():
                self._mark = self._settle(cells)
        if self._mark != ",":
            values = cells.cast(pl.Float64, strict=False)
            if values.null_count() == cells.null_count() and math.isfinite(values.sum()):
                return Numbers(values, pl.Series(np.zeros(len(cells), dtype=bool)))
        spelled = self._spelled_out(cells.unique().drop_nulls())
        found = cells.to_frame("cell").join(spelled, on="cell", how="left", maintain_order="left")
        currencies = found["currency"] if spelled["currency"].count() else None
        return Numbers(found["value"], found["unreadable"].fill_null(False), currencies)

    def plain_type(self, sample: pl.Series) -> pl.DataType | None:
        """The type that a file's reader may give the column, where that would change no value."""
        if not sample.count() or sample.cast(pl.Float64, strict=False).count() < sample.count():
            return None
        point, comma = (sample.str.contains(_SHAPES[mark]) for mark in ".,")
        if self._mark is None and (point & ~comma & sample.str.contains(".", literal=True)).any():
            self._mark = "."
        if self._mark == ".":
            return pl.Float64()
        return pl.Int64() if sample.cast(pl.Int64, strict=False).count() == sample.count() else None

    def _spelled_out(self, cells: pl.Series) -> pl.DataFrame:
        mark = self._mark or "."
        digits = pl.col("digits")
        plain = digits.str.replace_all(f"[^0-9{mark}]", "").str.replace(",", ".", literal=True)
        size = (plain + pl.col("power").fill_null("")).cast(pl.Float64, strict=False)
        is_negative = pl.any_horizontal(
            pl.col("open", "sign", "inner", "close").is_in(["(", "-"]).fill_null(False)
        )
        value = pl.when(digits.str.contains(_SHAPES[mark]) & size.is_finite()).then(
            pl.when(is_negative).then(-size).otherwise(size)
        )
        is_blank = pl.col("cell").str.strip_chars().str.to_lowercase().is_in(BLANKS)
        return _parts(cells).select(
            "cell",
            value=value,
            unreadable=value.is_null() & ~is_blank,
            currency=pl.coalesce("before", "after").replace(_SIGNS),
        )

    def _settle(self, cells: pl.Series) -> str:
        """The mark that most values demand: `4.99` can only be a point, `1.234` can be either."""
        open_case = None
        for batch in chain([cells], self._whole_column()):
            marked = batch.filter(batch.str.contains("[.,]"))
            digits = _parts(marked.unique(maintain_order=True).head(5_000))["digits"].drop_nulls()
            point, comma = (digits.str.contains(_SHAPES[mark]) for mark in ".,")
            if (point ^ comma).any():
                return "." if (point & ~comma).sum() >= (comma & ~point).sum() else ","
            open_case = open_case or next(iter(digits.filter(point & comma)), None)
        if open_case is None or ("." in open_case and self._separator != ";"):
            return "."
        if not self._must_be_sure:
            return "," if self._separator == ";" else "."
        raise InputError(
            f"{self._where}: {open_case!r} may hold a decimal mark or a thousands separator.",
            hint="Say which mark is the decimal one: --decimal point or --decimal comma.",
        )


def looks_numeric(cells: pl.Series) -> pl.Series:
    """Whether each cell that is not blank is a number, under either decimal mark."""
    cells = cells.filter(~cells.str.strip_chars().str.to_lowercase().is_in(BLANKS))
    digits = _parts(cells)["digits"]
    return (digits.str.contains(_SHAPES["."]) | digits.str.contains(_SHAPES[","])).fill_null(False)


def _widened(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Float32:
        cells = cells.cast(pl.String)  # 4.99 stays 4.99, where a plain cast gives 4.98999977.
    return cells.cast(pl.Float64)


def _parts(cells: pl.Series) -> pl.DataFrame:
    tidy = (
        pl.col("cell")
        .str.normalize("NFKC")
        .str.replace_all(r"\s", "")
        .str.replace_many({"\u2212": "-", "\u2019": "'"})
    )
    return cells.to_frame("cell").select("cell", tidy.str.extract_groups(_AMOUNT).struct.unnest())
