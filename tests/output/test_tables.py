import csv
import gzip
import zipfile
from datetime import date
from functools import partial

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ltvtool.errors import OutputError
from ltvtool.output.tables import write_table

TABLE = pl.DataFrame(
    {
        "user_id": ["007", "+4477", 'a,"b"\nc', "東京"],
        "day": [date(2024, 1, 1), None, date(2024, 1, 3), date(2024, 1, 4)],
        "value": [0.1, -12.5, None, 1e-9],
        "flag": [True, False, None, True],
    }
)
READERS = {
    "t.csv": partial(pl.read_csv, schema=TABLE.schema),
    "T.CSV.GZ": lambda path: pl.read_csv(gzip.decompress(path.read_bytes()), schema=TABLE.schema),
    "t.csv.zst": partial(pl.read_csv, schema=TABLE.schema),
    "t.tsv": partial(pl.read_csv, schema=TABLE.schema, separator="\t"),
    "t.jsonl": partial(pl.read_ndjson, schema=TABLE.schema),
    "t.parquet": pl.read_parquet,
    "t.xlsx": pl.read_excel,
}
HOSTILE = ["=1+1", "{=1+1}", "@A1", "<r><f>1</f></r>", "https://example.com"]


@pytest.mark.parametrize("name", READERS)
def test_each_format_holds_the_table_and_the_same_bytes_each_time(tmp_path, name):
    write_table(TABLE, tmp_path / name)
    write_table(TABLE.lazy(), tmp_path / "again" / name)
    assert_frame_equal(READERS[name](tmp_path / name), TABLE)
    assert (tmp_path / name).read_bytes() == (tmp_path / "again" / name).read_bytes()


def test_an_empty_table_keeps_its_header(tmp_path):
    write_table(TABLE.clear(), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "user_id,day,value,flag\n"


def test_parquet_keeps_lists(tmp_path):
    table = pl.DataFrame({"ages": [[1, 2], []]})
    write_table(table, tmp_path / "t.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "t.parquet"), table)


def test_csv_escapes_formulas_in_headers_text_and_categories(tmp_path):
    table = pl.DataFrame(
        {"=a": ["=1"], "b": ["@x"], "c": ["-x"], "d": ["-12"], "e": [-1.5], "f": [[1, 2]]},
        schema_overrides={"b": pl.Categorical, "c": pl.Enum(["-x"])},
    )
    write_table(table, tmp_path / "t.csv")
    assert list(csv.reader((tmp_path / "t.csv").read_text().splitlines())) == [
        ["'=a", "b", "c", "d", "e", "f"],
        ["'=1", "'@x", "'-x", "-12", "-1.5", "1 2"],
    ]


def test_xlsx_holds_text_verbatim_and_no_formula(tmp_path):
    table = pl.DataFrame({"=name": HOSTILE, "value": [1.5, float("nan"), float("inf"), 2, 3]})
    write_table(table, tmp_path / "t.xlsx")
    with zipfile.ZipFile(tmp_path / "t.xlsx") as workbook:
        sheet = workbook.read("xl/worksheets/sheet1.xml").decode()
    assert not any(element in sheet for element in ("<f>", "<f ", "<hyperlink"))
    assert pl.read_excel(tmp_path / "t.xlsx")["=name"].to_list() == HOSTILE


def test_a_table_too_long_for_a_sheet_is_refused_not_cut(tmp_path):
    with pytest.raises(OutputError, match="1,048,575 rows"):
        write_table(pl.select(n=pl.int_range(1_048_576)), tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())
