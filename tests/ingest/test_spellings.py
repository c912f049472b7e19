"""A file as people really save it gives the clean file's result, or says why it cannot."""

import bz2
import gzip
import io
import json
import lzma
import zipfile

import polars as pl
import pyarrow
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ltvtool.errors import InputError, UsageError

TIME = pl.col("timestamp")
UTC = TIME.dt.replace_time_zone("UTC")
ODD_ROW = pl.int_range(pl.len()) % 2 == 1


def written(form):
    return TIME.dt.to_string(form)


def in_zone(zone, form="%Y-%m-%dT%H:%M:%S%:z"):
    return UTC.dt.convert_time_zone(zone).dt.to_string(form)


DATES = {
    "iso": written("%Y-%m-%dT%H:%M:%S"),
    "date only": written("%Y-%m-%d"),
    "no seconds": written("%Y-%m-%d %H:%M"),
    "fraction and z": written("%Y-%m-%dT%H:%M:%S%.3fZ"),
    "trailing utc": written("%Y-%m-%d %H:%M:%S UTC"),
    "adjust": written("%Y-%m-%dT%H:%MUTC"),
    "day first": written("%d/%m/%Y %H:%M"),
    "month first": written("%-m/%-d/%Y %-I:%M:%S %p"),
    "dots": written("%d.%m.%Y"),
    "short year": written("%m/%d/%y"),
    "slashes": written("%Y/%m/%d"),
    "month name": written("%d %b %Y"),
    "long month name": written("%B %-d, %Y %H:%M"),
    "dashed month name": written("%d-%b-%y"),
    "mail": written("%a, %d %b %Y %H:%M:%S +0000"),
    "yyyymmdd": written("%Y%m%d"),
    "yyyymmddhhmmss": written("%Y%m%d%H%M%S"),
    "seconds": TIME.dt.epoch("s"),
    "fractional seconds": TIME.dt.epoch("s") + 0.25,
    "milliseconds": TIME.dt.epoch("ms"),
    "microseconds": TIME.dt.epoch("us"),
    "nanoseconds": TIME.dt.epoch("ns"),
    "spreadsheet serial": TIME.dt.epoch("s") / 86_400 + 25_569,
    "mixed offsets": pl.when(ODD_ROW)
    .then(in_zone("Asia/Kolkata"))
    .otherwise(in_zone("America/Los_Angeles", "%Y-%m-%d %H:%M:%S %z")),
    "with and without offset": pl.when(ODD_ROW)
    .then(in_zone("Asia/Tokyo"))
    .otherwise(written("%F")),
}


def money(form, swap=False):
    def spell(amount):
        text = form(amount)
        return text.translate(str.maketrans(",.", ".,")) if swap else text

    return pl.col("revenue").map_elements(spell, return_dtype=pl.String)


AMOUNTS = {
    "plain": pl.col("revenue"),
    "decimal comma": money(str, swap=True),
    "thousands": money("{:,.2f}".format),
    "thousands points": money("{:,.2f}".format, swap=True),
    "thousands spaces": money(lambda x: f"{x:,.2f}".replace(",", "\u00a0"), swap=True),
    "dollars": money(lambda x: f"-${-x:,.2f}" if x < 0 else f"${x:,.2f}"),
    "euros": money("{:.2f} €".format, swap=True),
    "code": money("USD {:.2f}".format),
    "brackets": money(lambda x: f"(${-x:,.2f})" if x < 0 else f"{x}"),
    "blank zeros": money(lambda x: f"{x}" if x else ""),
    "n/a zeros": money(lambda x: f" {x} " if x else "N/A"),
    "exponent": money("{:.6E}".format),
}


def in_line(index, change):
    def edit(text):
        lines = text.split("\n")
        lines[index] = change(lines[index])
        return "\n".join(lines)

    return edit


LAYOUTS = {
    "as it is": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "blank rows": lambda text: in_line(5, lambda line: f"\n  \n{line}")(text) + "\n\n",
    "title": lambda text: 'Events, by day\n\nExported: "today\n\n' + text,
    "title under a mark": lambda text: "\ufeffsep=,\r\n" + text,
    "upper-case header": in_line(0, str.upper),
    "header in words": in_line(0, lambda line: line.replace("user_id", " User ID ")),
    "header repeated": lambda text: text + text.partition("\n")[0] + "\n",
}


@pytest.mark.parametrize("spelling", DATES)
def test_any_date_spelling_reads_alike(spelling, log, clean, read, tmp_path):
    log.with_columns(timestamp=DATES[spelling]).write_csv(tmp_path / "e.csv")
    read(tmp_path / "e.csv").assert_same_as(clean)


@pytest.mark.parametrize("spelling", AMOUNTS)
def test_any_amount_spelling_reads_alike(spelling, log, clean, read, tmp_path):
    log.with_columns(revenue=AMOUNTS[spelling]).write_csv(tmp_path / "e.csv", separator=";")
    read(tmp_path / "e.csv").assert_same_as(clean)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_reads_alike(layout, log, clean, read, tmp_path):
    (tmp_path / "e.csv").write_bytes(LAYOUTS[layout](log.write_csv()).encode())
    read(tmp_path / "e.csv").assert_same_as(clean)


def zipped(content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("export/day.csv.gz", gzip.compress(content))
        archive.writestr("README.txt", "not data")
    return packed.getvalue()


PACKINGS = {
    "csv.gz": gzip.compress,
    "csv.zst": lambda content: pyarrow.compress(content, "zstd", asbytes=True),
    "csv.bz2": bz2.compress,
    "csv.xz": lzma.compress,
    "zip": zipped,
}


@pytest.mark.parametrize("suffix", PACKINGS)
def test_a_compressed_file_reads_alike_and_fails_when_cut_short(suffix, log, clean, read, tmp_path):
    path = tmp_path / f"e.{suffix}"
    path.write_bytes(packed := PACKINGS[suffix](log.write_csv().encode()))
    read(path).assert_same_as(clean)
    path.write_bytes(packed[: len(packed) * 3 // 4])
    with pytest.raises(InputError, match="cut short"):
        read(path)


def test_plain_text_and_parquet_fail_when_cut_short(log, read, tmp_path):
    (tmp_path / "e.csv").write_text(log.write_csv()[:-22])
    log.write_parquet(tmp_path / "e.parquet")
    (tmp_path / "e.parquet").write_bytes((tmp_path / "e.parquet").read_bytes()[:-100])
    (tmp_path / "e.jsonl").write_text(log.write_ndjson()[:-30])
    for name in ("e.csv", "e.parquet", "e.jsonl"):
        with pytest.raises(InputError, match="cut short"):
            read(tmp_path / name)


def test_a_spreadsheet_with_a_title_reads_alike(log, clean, read, tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(tmp_path / "e.xlsx") as book:
        book.add_worksheet("Notes").write(0, 0, "Simulated")
        sheet = book.add_worksheet("Log")
        sheet.write(0, 0, "Events of January")
        log.write_excel(book, sheet, position="A3")
    read(tmp_path / "e.xlsx").assert_same_as(clean)


def test_nested_json_lines_read_alike_though_revenue_first_appears_late(log, clean, read, write):
    lines = [
        json.dumps(
            {"user": {"user_id": user}, "timestamp": str(time), "event": event, "country": country}
            | ({"props": {"revenue": revenue}} if revenue else {})
            | ({"level": level} if level else {})
        )
        for user, time, event, revenue, level, country in log.sort(pl.col("revenue").abs()).rows()
    ]
    read(write("|".join(lines), "e[1].jsonl")).assert_same_as(clean)


def test_another_encoding_is_named_in_the_error_and_then_read(log, clean, read, tmp_path):
    for encoding in ("cp1252", "utf-16"):
        (tmp_path / "e.csv").write_text(log.write_csv(separator="\t"), encoding=encoding)
        with pytest.raises(InputError, match="--encoding"):
            read(tmp_path / "e.csv")
        read(tmp_path / "e.csv", encoding=encoding).assert_same_as(clean)


@settings(
    max_examples=15,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data())
def test_any_spelling_order_and_split_gives_the_same_activity(
    data, log, clean, read, tmp_path_factory, small_shards
):
    def one_of(choices):
        return data.draw(st.sampled_from(list(choices)))

    folder = tmp_path_factory.mktemp("split")
    rows = log.sample(fraction=1, shuffle=True, seed=data.draw(st.integers(0, 99)))
    rows = rows.with_columns(timestamp=DATES[one_of(DATES)])
    amounts = AMOUNTS[one_of(AMOUNTS)]
    for index, part in enumerate(rows.iter_slices(one_of([500, 750, 1_500]))):
        part = part.select(data.draw(st.permutations(part.columns)))
        if data.draw(st.booleans()):
            part.write_parquet(folder / f"{index}.parquet")
        else:
            text = part.with_columns(revenue=amounts).write_csv(separator=one_of(",;\t|"))
            (folder / f"{index}.csv").write_bytes(LAYOUTS[one_of(LAYOUTS)](text).encode())
    read(folder).assert_same_as(clean)


def test_one_date_settles_the_order_of_a_whole_column(read, write):
    days = read(write("user,date|a,04/02/2024|a,19/02/2024")).days["day"]
    assert days[1] - days[0] == 15


def test_a_later_file_settles_the_order_too(read, write):
    files = [write("user,date|a,04/02/2024", "1.csv"), write("user,date|b,04/19/2024", "2.csv")]
    assert read(files).installs() == {"a": "2024-04-02", "b": "2024-04-19"}


@pytest.mark.parametrize(
    ("text", "flag"),
    [
        ("user,date|a,04/02/2024|a,05/02/2024", "--date-order"),
        ("user,date|a,24-01-05|a,24-01-06", "--date-order"),
        ("user,date|a,19/02/2024|a,02/19/2024", "mixes date orders"),
        ("user;date;revenue|a;2024-01-01;1.234", "--decimal"),
        ('user,date,revenue|a,2024-01-01,"1,234"', "--decimal"),
        ("user,date,revenue,revenue|a,2024-01-01,1,2", "two columns"),
        ("user,date,toll_amount|a,2024-01-01,1.25", "--revenue-col"),
        ("user,date|1.23457E+18,2024-01-01", "rounded"),
    ],
)
def test_what_is_ambiguous_stops_with_the_cause(text, flag, read, write):
    with pytest.raises(InputError, match=flag):
        read(write(text))


def test_flags_settle_what_is_ambiguous(read, write):
    path = write("user;date;revenue|a;04/02/2024;1.234")
    result = read(path, date_order="dmy", decimal="comma")
    assert (result.installs(), result.per_user("revenue")) == ({"a": "2024-02-04"}, {"a": 1234})


def test_ids_are_text_and_a_late_decimal_is_read(read, write):
    long_id = "1234567890123456789012"
    rows = ["007,2024-01-01,0"] * 500 + ["7,2024-01-01,4.99", f"{long_id},2024-01-01,0"]
    result = read(write("|".join(["user,date,revenue", *rows])))
    assert result.per_user("revenue") == {"007": 0, "7": 4.99, long_id: 0}


def test_an_id_saved_as_a_float_is_the_same_user(read, write):
    floats = pl.DataFrame({"user": [12.0, None], "date": ["2024-01-03"] * 2})
    files = [write("user,date|12.0,2024-01-01", "a.csv"), write("user,date| 12,2024-01-02"), floats]
    assert read(files).per_user("events") == {"12": 3}


def test_our_own_spreadsheet_escapes_are_read_back(read, write):
    result = read(write("user,date|'=1+2,2024-01-01|+4477,2024-01-01|-12,2024-01-01"))
    assert set(result.installs()) == {"=1+2", "+4477", "-12"}


def test_stray_quotes_stay_text_and_an_unclosed_one_is_placed(read, write):
    rows = "|".join(f'u{n},2024-01-01,{n % 3}" tv' for n in range(71))
    result = read(write(f"user,date,item|{rows}"))
    assert result.users["attribute:item"].unique().sort().to_list() == ['0" tv', '1" tv', '2" tv']
    with pytest.raises(InputError, match="quote"):
        read(write('user,date,item|a,2024-01-01,"tv|b,2024-01-01,tv'))


def test_spaces_after_separators_and_a_totals_row_change_nothing(read, write):
    result = read(write('user, date, revenue|a, 2024-01-01, "1,200.50"|Total, , "1,200.50"'))
    assert result.per_user("revenue") == {"a": 1200.5}


def test_a_clock_time_column_is_not_taken_for_the_date(read, write):
    assert read(write("user,time,day|a,10:30,2024-01-02")).installs() == {"a": "2024-01-02"}


@pytest.mark.parametrize(
    "option",
    [{"timezone": "Mars/Base"}, {"encoding": "nope"}, {"preset": "x"}, {"where": "x"}, {"bad": 1}],
)
def test_a_bad_option_is_a_usage_error(option, read, write):
    with pytest.raises(UsageError, match=f"--{next(iter(option))}"):
        read(write("user,date|a,2024-01-01"), **option)


def test_quoted_line_ends_and_a_late_stray_quote_survive_reading_in_blocks(
    read, write, small_shards
):
    rows = [f'u{n},2024-01-01,"two|lines"' for n in range(900)] + ['late,2024-01-01,5" tv'] * 3
    result = read(write("|".join(["user,date,item", *rows])))
    assert result.per_user("events") == {f"u{n}": 1 for n in range(900)} | {"late": 3}


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_an_epoch_midnight_belongs_to_the_day_it_starts(unit, read):
    days = pl.date_range(pl.date(2020, 1, 1), pl.date(2026, 1, 1), eager=True)
    log = pl.DataFrame({"user": "a", "time": days.dt.epoch(unit)})
    assert read(log).days["day"].to_list() == days.to_physical().to_list()


def test_an_attribute_in_another_letter_case_is_the_same_value(log, clean, read, write):
    country = pl.col("country")
    retyped = pl.when(pl.int_range(pl.len()) % 9 == 0).then(country.str.to_uppercase())
    read(log.with_columns(country=retyped.otherwise(country))).assert_same_as(clean)
    users = write("user_id,channel|0001,Ads|0002,ads|0003,ads", "users.csv")
    assert read(log, users=users).users["attribute:channel"].drop_nulls().to_list() == ["ads"] * 3
