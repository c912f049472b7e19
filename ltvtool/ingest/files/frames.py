"""Other libraries' frames (pandas, pyarrow, DuckDB) as polars frames, through the Arrow stream."""

from typing import Any, Protocol, runtime_checkable

import polars as pl

from ltvtool.errors import InputError


@runtime_checkable
class ArrowFrame(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


def from_arrow(frame: ArrowFrame) -> pl.DataFrame:
    import pyarrow

    try:
        rows = pyarrow.RecordBatchReader.from_stream(_with_plain_columns(frame)).read_all()
        return pl.DataFrame(rows)
    except (pyarrow.ArrowException, pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise InputError(
            f"The data frame cannot be read through Arrow ({type(error).__name__}: "
            f"{str(error.args[-1])[:200] if error.args else ''}).",
            hint="Give each column a name of its own, and values of one type.",
        ) from None


def _with_plain_columns(frame: Any) -> Any:
    """pandas keeps ids and cohorts in its index, and hands periods over as bare numbers."""
    if not hasattr(frame, "reset_index"):
        return frame
    is_row_numbers = frame.index.names == [None] and frame.index.dtype.kind in "iu"
    frame = frame.reset_index(drop=is_row_numbers).rename(columns=str)
    periods = [name for name, dtype in frame.dtypes.items() if str(dtype).startswith("period")]
    return frame.assign(**{name: frame[name].dt.start_time for name in periods})
