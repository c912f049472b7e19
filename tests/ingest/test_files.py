"""From bytes to rows: uneven text, JSON as exporters write it, workbooks, and the limits."""

import gzip
import json
import random
import subprocess
import sys
import tracemalloc

import polars as pl
import pyarrow
import pytest
import xlsxwriter

from ltvtool.errors import InputError, UsageError
from ltvtool.ingest.files.batches import LINE, open_tables
from ltvtool.ingest.files.delimited import OVERFLOW
from ltvtool.ingest.files.sources import find_sources
from ltvtool.options.reading import ReadOptions


def rows_of(path, part=(0, None)):
    (table,) = open_tables(find_sources(path), ReadOptions())
    return pl.concat(table.batches(table.schema, part))


@pytest.mark.parametrize("part", [(0, None), (0, 700), (333, 400), (900, None), (5_000, None)])
@pytest.mark.parametrize("usual_fields", [2, 3, 4])
def test_rows_of_any_length_keep_their_cells_and_their_place(
    usual_fields, part, write, small_shards
):
    choose = random.Random(usual_fields).choice
    widths = [choose([usual_fields] * 6 + [0, 1, 2, 3, 4, 5]) for _ in range(1_000)]
    rows = [[f"{n}.{field}" for field in range(width)] for n, width in enumerate(widths)]
    read = rows_of(write("|".join(["user,date,item", *map(",".join, rows)])), part)
    expected = [(*[*row, *[None] * 4][:4], n) for n, row in enumerate(rows)][part[0] :][: part[1]]
    assert (
        read.select("user", "date", "item", OVERFLOW, LINE).rows() if read.height else []
    ) == expected


@pytest.mark.parametrize("form", ["%F %T", "%FT%T%.6fZ", "%FT%T%:z", "%F"])
def test_times_read_alike_whether_or_not_their_batch_holds_an_odd_row(
    form, log, read, write, small_shards
):
    stamps = pl.col("timestamp").dt.replace_time_zone("UTC").dt.to_string(form)
    lines = log[::5].with_columns(stamps).write_csv().splitlines()
    odd = [it for at in range(1, len(lines), 20) for it in (*lines[at : at + 20], lines[0])]
    plain = read(write("|".join(lines)), timezone="Asia/Tokyo")
    read(write("|".join([lines[0], *odd])), timezone="Asia/Tokyo").assert_same_as(plain)


def test_a_header_before_every_row_changes_no_column(log, read, write):
    header, *lines = log.with_columns(pl.col("level") % 3).write_csv().splitlines()
    plain = read(write("|".join([header, *lines])))
    assert plain.activity.numerics == ("level",)
    read(write("|".join(f"{header}|{line}" for line in lines))).assert_same_as(plain)


@pytest.mark.parametrize(
    ("odd", "paid"),
    [
        ("odd,2024-01-02 09:00:00,$3.50,1", 3.5),
        ("odd,2024-01-02 09:00:00,3.5,1.5", 3.5),
        ("odd,2 Jan 2024 09:00,3.5,1", 3.5),
        ("odd,2024-01-02 09:00:00,3.5", 3.5),
        ('odd,2024-01-02 09:00:00,"1,250",1', 1_250),
    ],
)
def test_after_an_odd_row_far_into_a_file_each_row_is_still_read_once(
    odd, paid, read, write, monkeypatch
):
    monkeypatch.setattr("ltvtool.ingest.files.delimited._BLOCK_BYTES", 20_000)
    monkeypatch.setattr("ltvtool.ingest.files.batches._BATCH_ROWS", 1_000)
    lines = [f"u{n % 50},2024-01-0{n % 3 + 1} 10:00:00,0.25,{n % 7}" for n in range(6_000)]
    lines[100:100] = ["", ""]
    lines[5_000:5_000] = [odd, "u1,never,1,1"]
    result = read(write("|".join(["user,time,revenue,level", *lines])))
    assert result.per_user("revenue") == {f"u{n}": 30 for n in range(50)} | {"odd": paid}
    assert "line 5,003: 'never'" in result.notes


def test_a_ragged_row_that_is_not_utf8_gets_the_message_alone(tmp_path):
    rows = b"user,time\n" + b"a,2024-01-01\n" * 5_000 + b"b,2024-01-02,caf\xe9\na,2024-01-03\n"
    (tmp_path / "e.csv").write_bytes(rows)
    program = "from ltvtool.cli.main import app; app()"
    words = [sys.executable, "-c", program, "inspect", "e.csv"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.stderr.startswith("Error: e.csv is not text in the encoding expected")


def test_values_of_rows_left_out_are_in_no_vocabulary(log, read, write):
    result = read(write(log.write_csv()), where="event!=level_up")
    (names,) = result.activity.map(lambda shard: shard.event_counts["event"].dtype.categories)
    assert names.to_list() == ["purchase", "session_start"]


def test_a_file_whose_rows_all_widen_after_its_first_is_read_whole(read, write, small_shards):
    rows = ["a,2024-01-01"] * 60 + ["b,2024-01-01,0.5"] * 1_000 + ["a,2024-01-01"]
    result = read(write("|".join(["user,date,revenue", *rows])))
    assert result.per_user("revenue") == {"a": 0, "b": 500}
    assert result.per_user("events") == {"a": 61, "b": 1_000}


def test_files_that_are_begun_ahead_keep_their_rows_and_their_faults(read, write, monkeypatch):
    monkeypatch.setattr("ltvtool.ingest.files.batches._TINY_BYTES", 0)
    days = [f"user,date,revenue|a,2024-01-0{n},{n}|b{n},2024-01-0{n},1" for n in range(1, 8)]
    paths = [write(text, f"in/{at}.csv") for at, text in enumerate(days)]
    assert read(paths, as_of="2024-01-07").per_user("revenue")["a"] == 28
    write(days[4] + '|c,2024-01-05,"2|d,2024-01-05,3', "in/4.csv")
    with pytest.raises(InputError, match=r"4\.csv, line 5: a quote"):
        read(paths)


def test_a_file_is_one_source_through_any_link(write, tmp_path):
    path = write("user,date|a,2024-01-01", "in/e.csv")
    (tmp_path / "folder").symlink_to(path.parent)
    (tmp_path / "file.csv").symlink_to(path)
    (source,) = find_sources([tmp_path / "folder" / "e.csv", tmp_path / "file.csv", path.parent])
    assert source.identity == str(path.resolve())


def test_spaces_before_quotes_are_no_part_of_a_value(write):
    read = rows_of(write('user, date, item|a, "2024-01-01", "tv"|b, "2024-01-01", "x, y"'))
    assert read.select("date", "item").rows() == [("2024-01-01", "tv"), ("2024-01-01", "x, y")]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_rows_hidden_between_two_stray_quotes_are_refused_though_the_column_is_unused(
    pack, line_end, read, tmp_path
):
    def saved(note):
        text = f'user,date,note|a,2024-01-01,{note}|b,2024-01-01,|c,2024-01-01,5" tv|d,2024-01-01,'
        (tmp_path / "e.csv").write_bytes(pack(text.replace("|", line_end).encode()))
        return tmp_path / "e.csv"

    with pytest.raises(InputError, match="line 4: a quote"):
        read(saved('"so good'), ignore_col="note")
    for note in ('"so" good', '"so|good"'):
        assert read(saved(note), ignore_col="note").users.height == 4


def test_a_file_that_stops_inside_quotes_is_cut_short(read, tmp_path):
    (tmp_path / "e.csv").write_text(
        'user,date,revenue\n"a","2024-01-01","12.50"\n"b","2024-01-01","1'
    )
    with pytest.raises(InputError, match="cut short"):
        read(tmp_path / "e.csv")


def test_a_header_without_rows_or_a_line_end_is_an_empty_table(tmp_path):
    (tmp_path / "e.csv").write_text("user,date")
    assert rows_of(tmp_path / "e.csv").is_empty()


@pytest.mark.parametrize(
    ("header", "row"),
    [("user,date\n", "a,2024-01-01\n"), ("", '{"user":"a","date":"2024-01-01"}\n')],
)
@pytest.mark.parametrize("rows_before", [1, 100_000])
def test_an_endless_line_is_refused_without_being_held(header, row, rows_before, read, tmp_path):
    path = tmp_path / "e.gz"
    start = gzip.compress((header + row * rows_before).encode(), 1)
    path.write_bytes(start + gzip.compress(b"x" * 10**7) * 80)
    tracemalloc.start()
    with pytest.raises(InputError, match="line of over 1 MB"):
        read(path)
    peak = tracemalloc.get_traced_memory()[1] + pyarrow.total_allocated_bytes()
    tracemalloc.stop()
    assert peak < 100e6


@pytest.mark.parametrize("encoding", ["hex", "rot13", "zlib"])
def test_a_codec_that_is_not_of_text_is_a_usage_error(encoding, read, write):
    with pytest.raises(UsageError, match=f"--encoding {encoding}"):
        read(write("user,date|a,2024-01-01"), encoding=encoding)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("last", ["b,2024-01-01,é", "b,é"])
def test_a_late_byte_of_another_encoding_is_named(last, read, tmp_path):
    text = "user,date,item\n" + "a,2024-01-01,tv\n" * 5_000 + last + "\n"
    (tmp_path / "e.csv").write_text(text, encoding="cp1252")
    with pytest.raises(InputError, match="--encoding"):
        read(tmp_path / "e.csv")


def as_lines(properties):
    return "|".join(
        json.dumps({"user": "a", "date": "2024-01-01", "properties": own}) for own in properties
    )


@pytest.mark.parametrize(
    "properties",
    [
        [{"revenue": float("nan")}, {"revenue": 10}],
        [[], {"revenue": 10}],
        [{"extras": []}, {"extras": {"slot": 1}, "revenue": 10}],
        [{"Revenue": 0.01}, {"revenue": 9.99}],
    ],
)
@pytest.mark.parametrize("is_array", [False, True])
def test_json_as_exporters_write_it_keeps_its_revenue(properties, is_array, read, write):
    text = as_lines(properties)
    result = read(write(f"[{text.replace('|', ',')}]" if is_array else text, "e.json"))
    assert result.per_user("revenue") == {"a": 10}
    assert result.per_user("events") == {"a": 2}


def test_json_whose_types_change_far_into_the_file_is_read_whole(read, write):
    early, late = (
        [{"revenue": 1, "tag": 5}] * 4_000,
        [{"revenue": 0.5, "tag": "x", "new": {"a": 1}}],
    )
    assert read(write(as_lines(early + late), "e.json")).per_user("revenue") == {"a": 4_000.5}


@pytest.mark.parametrize("bad", ['{"user": "a",}', '{"revenue": Infinity}'])
def test_a_line_that_is_not_json_is_named(bad, read, write):
    with pytest.raises(InputError, match="line 4,001, is not JSON"):
        read(write(as_lines([{"revenue": 1}] * 4_000) + f"|{bad}", "e.json"))


def test_json_with_a_new_key_on_every_line_is_refused_before_its_end(read, write):
    text = as_lines({f"key{n}": 1} for n in range(20_000)) + "|not json"
    with pytest.raises(InputError, match="over 5,000 columns"):
        read(write(text, "e.json"))


def write_sheet(book, name, last_amount=2.5):
    sheet = book.add_worksheet(name)
    rows = [("user", "date", "revenue"), ("a", "2024-01-01", 1.5), ("b", "2024-01-01", last_amount)]
    for at, row in enumerate(rows):
        sheet.write_row(at + 1, 1, row)
    return sheet


def test_a_hidden_sheet_is_no_part_of_the_table(read, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "e.xlsx") as book:
        write_sheet(book, "log")
        write_sheet(book, "backup").hide()
    assert read(tmp_path / "e.xlsx").per_user("revenue") == {"a": 1.5, "b": 2.5}


def test_a_formula_that_failed_is_not_a_blank_amount(read, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "e.xlsx") as book:
        write_sheet(book, "log").write_formula(3, 3, "=1/0", value="#DIV/0!")
    with pytest.raises(InputError, match="row 4: '#DIV/0!'"):
        read(tmp_path / "e.xlsx")
