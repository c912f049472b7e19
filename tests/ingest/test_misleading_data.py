"""Data that would mislead gets the right result by default, or stops with the cause."""

from datetime import date, datetime

import polars as pl
import pytest

from ltvtool.days import date_of
from ltvtool.errors import GateError, InputError

DAY = pl.col("timestamp").dt.date()


@pytest.fixture(scope="module")
def busy(make_log):
    return make_log(rows=12_000, users=600, days=60)


def rows_at(log, *times):
    return log.head(len(times)).with_columns(timestamp=pl.Series(times))


def test_as_of_is_the_last_day_of_the_data(busy, read):
    assert read(busy).activity.as_of_date == date(2024, 2, 29)
    assert read(busy, settle_days=2).activity.as_of_date == date(2024, 2, 27)


def test_stray_dates_are_left_out_and_named(busy, read):
    strays = rows_at(busy, datetime(1970, 1, 1), datetime(2024, 7, 1), datetime(2099, 1, 1))
    result = read(pl.concat([busy, strays]))
    result.assert_same_as(read(busy))
    assert "a stray date, far from the rest (1970-01-01)" in result.notes
    assert "a stray date, far from the rest (2024-07-01 to 2099-01-01)" in result.notes


def test_a_sparse_log_keeps_its_distant_rows_but_not_an_absurd_one(read, write):
    result = read(write("user,date|a,2024-01-01|a,2024-01-02|b,2024-12-30|b,2099-01-01"))
    assert result.activity.as_of_date == date(2024, 12, 30)


def test_a_last_day_cut_short_does_not_count(busy, read):
    by_clock = busy.filter(pl.col("timestamp") < datetime(2024, 2, 29, 20))
    by_volume = busy.filter(pl.col("timestamp") < datetime(2024, 2, 29, 4)).with_columns(DAY)
    trickle = pl.concat(
        [busy.filter(DAY.lt(date(2024, 2, 29))), rows_at(busy, datetime(2024, 3, 3))]
    )
    for log in (by_clock, by_volume, trickle):
        assert read(log).activity.as_of_date == date(2024, 2, 28)


def test_a_shop_that_always_closes_early_is_not_cut_short(busy, read):
    opening_hours = busy.filter(pl.col("timestamp").dt.hour().is_between(9, 16))
    assert read(opening_hours).activity.as_of_date == date(2024, 2, 29)


def test_an_as_of_that_the_log_does_not_reach_is_refused(busy, read):
    with pytest.raises(InputError, match="the log ends on 2024-02-29"):
        read(busy, as_of="2024-06-05")
    with pytest.raises(InputError, match="starts on 2024-01-01"):
        read(busy, as_of="2023-03-05")


def test_an_old_log_fails_the_staleness_gate(log, read):
    with pytest.raises(GateError, match="--max-staleness allows 3"):
        read(log, max_staleness=3)
    assert read(log, max_staleness=36_500).users.height


def test_an_outage_is_found_and_closed_saturdays_are_not(busy, read):
    lost = [date(2024, 1, 22), date(2024, 1, 23), date(2024, 1, 24)]
    open_days = busy.filter(DAY.dt.weekday() != 6)
    assert read(open_days).activity.missing().days == ()
    nearly_lost = pl.concat(
        [open_days.filter(~DAY.is_in(lost)), rows_at(busy, datetime(2024, 1, 23))]
    )
    assert list(map(date_of, read(nearly_lost).activity.missing().days)) == lost


def test_a_shop_that_closes_weekly_closes_for_long_weekends_too(busy, read):
    monday = date(2024, 1, 22)
    shop = busy.filter(DAY.dt.weekday() != 6, DAY.ne(monday))
    game = busy.filter(DAY.ne(monday))
    assert "holiday closures: 1 day (2024-01-22)" in read(shop).notes
    assert (
        read(shop).activity.missing().days
        == read(game, closed="2024-01-20..2024-01-25").activity.missing().days
        == ()
    )
    assert (
        read(game).activity.missing().days
        == read(shop, outage="2024-01-22").activity.missing().days
        != ()
    )


def test_quiet_days_of_a_small_log_are_no_outage(make_log, read):
    assert read(make_log(rows=200, days=120)).activity.missing().days == ()


def test_a_placeholder_id_is_not_a_whale(busy, read):
    def with_crowd(name):
        return pl.concat([busy, busy.gather_every(8).with_columns(user_id=pl.lit(name))])

    for name in ("0", "unknown", "00000000-0000-0000-0000-000000000000"):
        read(with_crowd(name)).assert_same_as(read(busy))
    with pytest.raises(InputError, match="--ignore-user 'kiosk'"):
        read(with_crowd("kiosk"))
    read(with_crowd("kiosk"), ignore_user="kiosk").assert_same_as(read(busy))
    assert "kiosk" in read(with_crowd("kiosk"), keep_user="kiosk").installs()


def test_an_ordinary_user_may_have_the_id_zero(log, read):
    assert "0" in read(log.with_columns(pl.col("user_id").replace("0001", "0"))).installs()


def test_events_before_install_never_give_a_negative_age(read, write):
    users = write("user_id,install_date|a,2024-01-10", "users.csv")
    log = write("user,date,revenue|a,2024-01-02,|a,2024-01-09,1|a,2024-01-11,2")
    result = read(log, users=users)
    assert (result.days["day"] - result.users["install_day"][0]).to_list() == [0, 1]
    assert result.per_user("revenue") == {"a": 3}
    assert "1 row (33%): before the user's install date" in result.notes


def test_a_payment_before_the_stated_install_moves_it_and_is_kept(read, write):
    users = write("user_id,install_date|a,2024-01-10", "users.csv")
    log = write("user,date,revenue|a,2024-01-01,|a,2024-01-02,7|a,2024-01-09,1|a,2024-01-11,2")
    result = read(log, users=users)
    assert result.installs() == {"a": "2024-01-02"}
    assert result.per_user("revenue") == {"a": 10}
    assert "which was moved back: 2" in result.notes


def test_install_dates_that_most_events_contradict_stop_the_run(log, read):
    users = log.select("user_id", install_date=pl.date(2024, 2, 1)).unique()
    with pytest.raises(InputError, match="before their install date"):
        read(log, users=users)


def test_duplicate_users_neither_double_revenue_nor_depend_on_order(read, write):
    log = write("user,date,revenue|a,2024-01-05,5|b,2024-01-05,1")
    rows = ["a,2024-01-05,late", "a,2024-01-01,first", "b,2024-01-01,x", "b,2024-01-01,y"]
    for ordered in (rows, rows[::-1]):
        result = read(
            log, users=write("|".join(["user_id,install_date,channel", *ordered]), "u.csv")
        )
        assert result.per_user("revenue") == {"a": 5, "b": 1}
        assert result.users["attribute:channel"].to_list() == ["first", None]


def test_a_users_file_with_other_ids_stops_the_run(log, read):
    with pytest.raises(InputError, match="No id in the users file"):
        read(log, users=pl.DataFrame({"user_id": [1, 2], "channel": ["a", "b"]}))


def test_a_few_unreadable_rows_are_shown_with_their_place_and_more_fail(busy, read, tmp_path):
    lines = busy.write_csv().splitlines()
    bad = [
        "a,soon,play,0,,US",
        "a,2024-01-05,purchase,free,,US",
        "a,2024-01-05,purchase,1,234.5,,US",
    ]
    (tmp_path / "e.csv").write_text("\n".join(["Title", *lines[:3], *bad, *lines[3:]]))
    result = read(tmp_path / "e.csv")
    result.assert_same_as(read(busy))
    assert "e.csv, line 5: 'soon' in 'timestamp' is not a date" in result.notes
    assert "line 6: 'free' in 'revenue' is not an amount" in result.notes
    assert "line 7: a value is past the header's last column" in result.notes
    with pytest.raises(InputError, match="3 of 12,003 rows cannot be read"):
        read(tmp_path / "e.csv", max_bad_rows="0.01%")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        ("user,date", {}, "is empty"),
        ("who,date|a,2024-01-01", {}, "--user-col"),
        ("user,when,then|a,2024-01-01,2024-01-02", {}, "--time-col"),
        ("user,date|,2024-01-01", {}, "no usable rows"),
        ("user,date|a,2024-01-01", {"revenue_col": "usd"}, "--revenue-col usd: no input has"),
        ("user,date|a,2024-01-01", {"where": "os=ios"}, "--where os: no input has"),
        ("user,date|a,2024-01-01", {"attribute": "os"}, "--attribute os: no input has"),
        ("user,date|a,2024-01-01", {"session_event": "go"}, "no such event"),
        ("user,date|" + "a" * 2**20 + ",2024-01-01", {}, "past the limit"),
        ("user,date" + ",c" * 5_000 + "|a,2024-01-01", {}, "5,000 columns"),
        ("user,date,event|" + "|".join(f"a,2024-01-01,e{n}" for n in range(5_001)), {}, "limit"),
    ],
    ids=range(12),
)
def test_unusable_input_gets_a_clear_error(text, options, message, read, write):
    with pytest.raises(InputError, match=message):
        read(write(text), **options)


def test_a_missing_file_is_named(read, tmp_path):
    with pytest.raises(InputError, match=r"nothing\.csv does not exist"):
        read(tmp_path / "nothing.csv")


def test_a_copy_of_a_file_does_not_double_revenue(log, clean, read, tmp_path):
    for name in ("events.csv", "events (1).csv"):
        log.write_csv(tmp_path / name)
    log.write_csv(tmp_path / "events.csv.gz", compression="gzip")
    result = read(tmp_path)
    result.assert_same_as(clean)
    assert "repeated in a newer file" in result.notes


def test_a_price_that_was_only_seen_is_not_revenue(read, write):
    path = write("user,date,event,price|a,2024-01-01,view,500|a,2024-01-01,purchase,5")
    for flags in ({}, {"revenue_event": "purchase"}, {"revenue_col": "price"}):
        result = read(path, **flags)
        assert result.per_user("revenue") == {"a": 5}
        assert "Did not count 500.00 on 1 row as revenue: the event is 'view'" in result.notes
    assert read(path, means="view=sale").per_user("revenue") == {"a": 505}


def test_a_file_with_another_revenue_column_is_not_taken_as_free(read, write):
    files = [
        write("user,date,net|a,2024-01-01,5"),
        write("user,date,revenue|a,2024-01-02,7", "b.csv"),
    ]
    with pytest.raises(InputError, match=r"b\.csv has no column 'net'"):
        read(files, revenue_col="net")


def test_dates_at_the_ends_of_the_calendar_are_stray(busy, read):
    read(pl.concat([busy, rows_at(busy, datetime.min, datetime.max)])).assert_same_as(read(busy))
