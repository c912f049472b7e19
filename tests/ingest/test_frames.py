"""Frames of other libraries are read through the Arrow interface."""

import polars as pl
import pyarrow
import pytest

import ltvtool
from ltvtool.errors import InputError


def test_an_arrow_table_is_read_as_a_polars_frame_is(read, log, clean):
    read(log.to_arrow()).assert_same_as(clean)


def test_a_stream_that_can_be_read_only_once_is_read_whole(log, clean):
    stream = pyarrow.RecordBatchReader.from_stream(log.to_arrow())
    assert ltvtool.read_events(stream).calendar.equals(clean.activity.calendar)


def test_a_duckdb_relation_is_read(read, log, clean):
    duckdb = pytest.importorskip("duckdb")
    read(duckdb.from_arrow(log.to_arrow()).select("*")).assert_same_as(clean)


def test_pandas_row_numbers_are_no_feature_and_a_named_index_is_a_column(read, log, clean):
    pytest.importorskip("pandas")
    shuffled = log.to_pandas().sample(frac=1, random_state=0).sort_values("timestamp")
    for frame in (shuffled, shuffled.set_index("user_id")):
        found = read(frame)
        found.assert_same_as(clean)
        assert found.activity.numerics == clean.activity.numerics


def test_a_pandas_pivot_is_a_retention_table():
    pandas = pytest.importorskip("pandas")
    months = pandas.period_range("2024-01", periods=2, freq="M", name="cohort")
    pivot = pandas.DataFrame({0: [200, 100], 1: [60, 30], 2: [50, None]}, index=months)
    table = ltvtool.fit_retention(pivot, period="month", as_of="2024-03-31").table
    assert table["observed"][1:3].to_list() == [0.3, 0.25]


def test_side_tables_may_be_arrow_too(read, log):
    users = pl.DataFrame({"user_id": ["0001"], "plan": ["gold"]}).to_arrow()
    assert "plan" in read(log, users=users).activity.attributes
    planned = pyarrow.table({"installs": [10, 20]})
    table = ltvtool.fit_retention(points="1=40%,7=20%", installs=planned).table
    assert table.equals(ltvtool.fit_retention(points="1=40%,7=20%", installs=[10, 20]).table)


def test_a_column_of_mixed_types_is_named():
    pandas = pytest.importorskip("pandas")
    with pytest.raises(InputError, match="user_id"):
        ltvtool.read_events(pandas.DataFrame({"user_id": [1, "a"], "date": "2024-01-01"}))
