"""Exports of many shapes give their true money, or stop with the flag that settles it."""

import re
import tomllib
from pathlib import Path

import polars as pl
import pytest

from ltvtool import inspect
from ltvtool.errors import InputError, UsageError

SHAPES = {
    f"{kind}.{name}": shape
    for kind, shapes in tomllib.loads(
        Path(__file__).with_name("money_shapes.toml").read_text("utf-8")
    ).items()
    for name, shape in shapes.items()
}


def dated(rows):
    return re.sub(r"\bD([1-9])\b", r"2024-01-0\1", rows)


@pytest.mark.parametrize("name", SHAPES)
def test_an_export_gives_its_true_figures_or_names_what_is_in_doubt(name, read, write):
    shape = dict(SHAPES[name])
    files = shape.pop("files", None) or {"export.csv": shape.pop("rows")}
    paths = [write(dated(rows), file) for file, rows in files.items()]
    flags = shape.pop("flags", {})
    if "stops" in shape:
        with pytest.raises(InputError, match=re.escape(shape["stops"])):
            read(paths, **flags)
        return
    result = read(paths, **flags)
    found = {
        figure: result.users.height if figure == "users" else sum(result.per_user(figure).values())
        for figure in shape
    }
    assert found == pytest.approx(shape)


def test_an_id_of_zero_with_a_third_of_the_purchases_is_no_customer(make_log, read):
    log = make_log(rows=12_000, users=60)  # Its players are far busier than it is.
    is_guest = (pl.col("revenue") > 0) & (pl.int_range(pl.len()) % 3 == 0)
    result = read(
        log.with_columns(user_id=pl.when(is_guest).then(pl.lit("0")).otherwise("user_id"))
    )
    assert result.per_user("revenue") == read(log.filter(~is_guest)).per_user("revenue")


def test_in_a_small_shop_a_busy_id_of_zero_stops_the_run(read, write):
    rows = [f"{user},2024-01-01,5" for user in "000123456"]
    with pytest.raises(InputError, match="--ignore-user '0'"):
        read(write("|".join(["customer_id,date,amount", *rows])))


def test_an_ignored_email_address_may_be_typed_in_any_case(read, write):
    path = write(dated("email,date,amount|Ann@example.com,D1,5|bo@example.com,D1,7"))
    assert read(path, ignore_user="Ann@example.com").per_user("revenue") == {"bo@example.com": 7}


@pytest.mark.parametrize("heading", ["__index_level_0__", "Unnamed: 0", "level_0"])
def test_the_index_of_a_pandas_frame_is_no_feature(heading, log, clean, read):
    read(log.with_row_index(heading)).assert_same_as(clean)


def test_a_status_never_becomes_an_attribute(read, write):
    path = write(dated("user_id,date,amount,status,plan|a,D1,5,refunded,x|b,D1,5,paid,y"))
    assert read(path).activity.attributes == ("plan",)


def test_amounts_too_large_to_add_up_are_refused(read, write):
    path = write(dated("user_id,date,revenue" + "|a,D1,1000000000000" * 10))
    with pytest.raises(InputError, match="the limit is 9e"):
        read(path)
    assert read(path, revenue_scale=0.001).per_user("revenue") == {"a": 1e10}


@pytest.mark.parametrize(
    "flags",
    [
        {"settle_days": 99_999_999_999},
        {"means": "paid"},
        {"means": "paid=maybe"},
        {"for_file": "a.csv"},
        {"for_file": "*:timezone=UTC"},
        {"for_file": "*:revenue-scale=x"},
        {"revenue_scale": float("inf")},
    ],
)
def test_a_flag_that_makes_no_sense_is_refused(flags, read, write):
    with pytest.raises(UsageError):
        read(write(dated("user_id,date,revenue|a,D1,5")), **flags)


def test_what_a_model_remembers_reads_the_files_alike(read, write):
    paths = [
        write(dated("user_id,date,fare,state|a,D1,20,1|a,D2,7,3"), "rides.csv"),
        write(dated("user_id,date,back|a,D3,500"), "credits.csv"),
    ]
    for_file = ["credits.*:refund-col=back", "credits.*:revenue-scale=0.01"]
    first = read(
        paths,
        revenue_col="fare",
        status_col="state",
        means=["1=sale", "3=unpaid"],
        for_file=for_file,
    )
    assert first.per_user("revenue") == {"a": 15}
    read(paths, **first.activity.reading).assert_same_as(first)


def test_the_settings_that_inspect_writes_leave_the_money_checked(write):
    path = write(dated("user_id,date,total_revenue,ad_revenue|a,D1,5.5,0.5"))
    settings = tomllib.loads(inspect(path).text)
    flags = {name.replace("-", "_"): value for name, value in settings.items()}
    assert inspect(path, **flags).summary()["revenue"] == 5.5


def test_sales_that_start_far_into_a_log_are_read_like_any_others(read, write):
    sessions = [f"u{n % 50},D1,session_start,,," for n in range(6_000)]
    sales = [
        "u1,D2,purchase,4.99,550,ok",
        "u2,D2,purchase,0.99,100,ok",
        "u3,D2,purchase,9.99,1200,failed",
    ]
    path = write(dated("|".join(["user_id,date,event,price,amount,result", *sessions, *sales])))
    assert sum(read(path).per_user("revenue").values()) == pytest.approx(5.98)
