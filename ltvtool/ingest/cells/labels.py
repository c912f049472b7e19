"""Ids, event names and attribute values in one spelling. Run these on distinct values."""

import polars as pl

from ltvtool.errors import InputError
from ltvtool.escapes import unescape_formulas
from ltvtool.ingest.rows.spellings import NOBODY, NOBODY_PATTERN

MAX_ID_BYTES = 1_000

_EMAIL = r"^[^@\s]+@[^@\s]+\.[A-Za-z]{2,}$"
_LARGEST_EXACT = {pl.Float64: 2**53, pl.Float32: 2**24}


def as_text(cells: pl.Series, where: str = "") -> pl.Series:
    """Any column as text. With `where`, it holds ids, which a float may already have rounded."""
    if cells.dtype == pl.Binary:
        return cells.bin.encode("hex")
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
        if where and (cells.abs() > _LARGEST_EXACT[type(cells.dtype)]).any():  # type: ignore[index]
            raise _rounded(where, str(cells.max()))
        whole = cells.cast(pl.Int64, strict=False)
        is_whole = (whole == cells).fill_null(False)
        return whole.cast(pl.String).zip_with(is_whole, cells.cast(pl.String))
    if cells.dtype.is_nested():
        raise InputError(f"The column {cells.name!r} holds lists, not single values.")
    return cells.cast(pl.String)


def tidy_text(cells: pl.Series) -> pl.Series:
    """Without stray spaces or our own spreadsheet escapes, and null where blank."""
    text = unescape_formulas(pl.first()).str.strip_chars().str.normalize("NFC")
    return cells.to_frame().select(pl.when(text != "").then(text)).to_series()


def tidy_event_names(cells: pl.Series) -> pl.Series:
    return tidy_text(cells).str.normalize("NFKC").str.to_lowercase()


def tidy_ids(cells: pl.Series, where: str) -> pl.Series:
    """`12.0` is 12, `007` is not 7, e-mail addresses are in lower case, and nobody is null."""
    # Nearly all ids are plain, and one test of that is cheaper than the steps below.
    odd = (
        ~cells.str.contains(r"^[0-9A-Za-z][-_0-9A-Za-z]*$") | ~cells.str.contains("[1-9]")
    ).arg_true()
    if (cells.str.len_bytes() > MAX_ID_BYTES).any():
        raise InputError(f"{where} has an id of over {MAX_ID_BYTES:,} bytes, which is the limit.")
    if not len(odd):
        return cells
    ids = tidy_text(cells.gather(odd)).str.replace(r"^(-?[0-9]+)\.0+$", "$1")
    rounded = ids.filter(ids.str.contains(r"^[0-9][.,][0-9]+[Ee]\+[0-9]+$"))
    if len(rounded):
        raise _rounded(where, rounded[0])
    lower = ids.str.to_lowercase()
    ids = lower.zip_with(ids.str.contains(_EMAIL).fill_null(False), ids)
    is_nobody = (lower.is_in(NOBODY) | lower.str.contains(NOBODY_PATTERN)).fill_null(False)
    return cells.clone().scatter(odd, ids.set(is_nobody, None))


def _rounded(where: str, example: str) -> InputError:
    return InputError(
        f"{where} has ids that were rounded as numbers, such as {example}: users would be merged.",
        hint="Export the ids as text.",
    )
