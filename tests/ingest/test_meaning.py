"""What rows mean, on examples small enough to work out by hand."""

import polars as pl
import pytest

from ltvtool.activity import Needs
from ltvtool.days import day_number
from ltvtool.errors import InputError
from ltvtool.sampling import stable_draw

GAME = (
    "user_id,timestamp,event,revenue,level,country"
    "|a,2024-01-01 09:00,session_start,,1,US"
    "|a,2024-01-01 09:05,purchase,2,3,US"
    "|a,2024-01-01 21:00,purchase,3,2,US"
    "|a,2024-01-02 10:00,ad_impression,0.01,,FR"
    "|a,2024-01-03 10:00,refund,-3,,FR"
    "|a,2024-01-04 10:00,renewal,5,,FR"
    "|b,2024-01-04 10:00,push_received,,,DE"
    "|,2024-01-04 10:00,purchase,99,,DE"
    "|null,2024-01-04 10:00,purchase,99,,DE"
)


def test_a_day_holds_its_visits_purchases_ads_and_refunds_apart(read, write):
    result = read(write(GAME), passive_event="Renewal")
    money = pl.col("revenue", "ad_revenue", "refunds", "largest_purchase") / 1e6
    assert result.days.with_columns(money).drop("user", "day").to_dict(as_series=False) == {
        "events": [3, 1, 0, 0],
        "sessions": [1, 0, 0, 0],
        "revenue": [5, 0.01, -3, 5],
        "ad_revenue": [0, 0.01, 0, 0],
        "refunds": [0, 0, -3, 0],
        "purchases": [2, 0, 0, 1],
        "largest_purchase": [3, 0, 0, 5],
        "max:level": [3, None, None, None],
        "sum:level": [6, 0, 0, 0],
    }
    assert result.users["attribute:country"].to_list() == ["US"]
    assert result.events.filter(event="purchase")["count"].to_list() == [2]
    assert "2 rows (22%) worth 198.00: no user id" in result.notes
    assert "1 user: no activity and no install date" in result.notes


def test_a_usually_passive_event_can_be_named_as_activity(read, write):
    assert "b" in read(write(GAME), active_event="push_received").installs()


def test_a_refund_event_takes_money_back_whatever_its_sign(read, write):
    result = read(write("user,date,event,amount|a,2024-01-01,buy,9|a,2024-01-02,Refund,4"))
    assert (result.per_user("revenue"), result.per_user("purchases")) == ({"a": 5}, {"a": 1})


def test_ad_revenue_may_have_a_column_or_an_event_of_its_own(read, write):
    path = write("user,date,event,revenue,ad_revenue|a,2024-01-01,play,0,0.5|a,2024-01-01,clip,2,")
    result = read(path, ad_event="clip")
    assert (result.per_user("ad_revenue"), result.per_user("purchases")) == ({"a": 2.5}, {"a": 0})


def test_any_activity_is_a_session_where_the_log_has_none(read, write):
    result = read(write("user,date,event|a,2024-01-01,jump|a,2024-01-01,run"))
    assert (result.per_user("sessions"), result.activity.has_session_events) == ({"a": 2}, False)


def test_two_usual_session_events_are_not_both_counted(read, write):
    path = write("user,date,event|a,2024-01-01,login|a,2024-01-01,Session Start")
    assert read(path).per_user("sessions") == {"a": 1}


@pytest.mark.parametrize(("zone", "active_days"), [("UTC", 1), ("Asia/Shanghai", 2)])
def test_days_are_cut_in_the_time_zone(zone, active_days, read, write):
    path = write("user,time|a,2024-03-01T15:30Z|a,2024-03-01T16:30Z|b,2024-03-01 23:00")
    result = read(path, timezone=zone)
    assert result.days.filter(user="a").height == active_days
    assert result.installs()["b"] == "2024-03-01"
    assert result.activity.reading.get("timezone", "UTC") == zone


def test_lines_of_an_order_are_one_purchase_at_price_times_quantity(read, write):
    result = read(
        write(
            "Invoice,Customer ID,InvoiceDate,Quantity,Price"
            "|1,a,2024-01-01,2,1.5|1,a,2024-01-01,1,4|2,a,2024-01-01,1,5"
        )
    )
    assert result.days.select("purchases", "revenue", "largest_purchase").row(0) == (2, 12e6, 7e6)


def test_a_transaction_sent_twice_counts_once_but_rows_without_an_id_are_kept(read, write):
    result = read(
        write(
            "user,time,revenue,transaction_id|a,2024-01-01 10:00,9.99,t1"
            "|a,2024-01-01 10:01,9.99,t1|b,2024-01-01 10:00,1,|b,2024-01-01 10:00,1,"
        )
    )
    assert result.per_user("revenue") == {"a": 9.99, "b": 2}
    assert "1 row (25%) worth 9.99: a transaction sent again" in result.notes


def test_equal_lines_are_kept_where_transactions_are_baskets(read, write):
    rows = "|a,2024-01-01,2,t1|a,2024-01-01,2,t1|b,2024-01-01,1,t2|b,2024-01-01,3,t2"
    assert read(write("user,date,revenue,transaction_id" + rows)).per_user("revenue")["a"] == 4


def test_repeats_of_a_key_go_across_files_and_a_refund_is_no_repeat(read, write):
    files = [
        write("user,date,revenue,key|a,2024-01-02,5,k|a,2024-01-03,-2,k", "1.csv"),
        write("key,user,date,revenue|k,a,2024-01-01,5", "2.csv"),
    ]
    result = read(files, dedupe_col="key")
    assert (result.per_user("revenue"), result.installs()) == ({"a": 3}, {"a": "2024-01-01"})


def test_logging_in_does_not_split_a_user_and_blanks_are_not_pooled(read, write):
    rows = "|p1,,2024-01-01|p1,u9,2024-01-01|,,2024-01-01"
    assert read(write("user_pseudo_id,user_id,date" + rows)).per_user("events") == {"p1": 2}


def test_currencies_are_never_summed_silently(read, write):
    coded = write("user,date,revenue,currency|a,2024-01-01,10,USD|a,2024-01-01,10,eur")
    signed = write("user,date,revenue|a,2024-01-01,$10|a,2024-01-01,10 €", "signs.csv")
    for path in (coded, signed):
        with pytest.raises(InputError, match="several currencies"):
            read(path)
        assert read(path, rate="EUR=1.5").per_user("revenue") == {"a": 25}
    assert read(coded, where="currency=USD").per_user("revenue") == {"a": 10}


def test_cents_are_scaled(log, clean, read):
    cents = log.with_columns((pl.col("revenue") * 100).round().cast(pl.Int64))
    read(cents, revenue_scale=0.01).assert_same_as(clean)


@pytest.mark.parametrize(
    ("tests", "kept"),
    [
        (["Country=us,de"], pl.col("country").is_in(["US", "DE"])),
        (["country!=NA", "revenue>=0"], (pl.col("country") != "NA") & (pl.col("revenue") >= 0)),
        (["timestamp>2024-01-10"], pl.col("timestamp").dt.date() > pl.date(2024, 1, 10)),
    ],
)
def test_where_is_the_same_as_filtering_first(tests, kept, log, read):
    read(log, where=tests).assert_same_as(read(log.filter(kept)))


def test_a_log_summed_per_user_and_day_gives_the_same_totals(log, read):
    rows = log.filter(pl.col("revenue") >= 0)
    summed = rows.group_by("user_id", date=pl.col("timestamp").dt.date()).agg(
        pl.sum("revenue"),
        events=pl.len(),
        sessions=(pl.col("event") == "session_start").sum(),
        purchases=(pl.col("revenue") > 0).sum(),
    )
    idle = summed.head(1).with_columns(date=pl.date(2024, 1, 1), user_id=pl.lit("idle"))
    idle = idle.with_columns(pl.col("revenue", "events", "sessions", "purchases") * 0)
    columns = ["user", "day", "events", "sessions", "purchases", "revenue"]
    assert read(pl.concat([summed, idle])).days[columns].equals(read(rows).days[columns])


def test_sessions_and_purchases_may_be_separate_files(log, read, tmp_path):
    rows = log.filter(pl.col("event") != "level_up").drop("level")
    rows.filter(event="purchase").drop("event").write_csv(tmp_path / "purchases.csv")
    rows.filter(event="session_start").drop("event", "revenue").write_csv(tmp_path / "sessions.csv")
    read(tmp_path).assert_same_as(read(rows))


def test_hive_partitions_globs_and_folders_read_alike(log, clean, read, tmp_path):
    log.with_columns(dt=pl.col("timestamp").dt.month()).write_parquet(
        tmp_path / "log", partition_by=["dt", "country"]
    )
    for part in tmp_path.rglob("*.parquet"):
        pl.read_parquet(part, hive_partitioning=False).drop("country", "dt").write_parquet(part)
    (tmp_path / "log" / "_SUCCESS").touch()
    (tmp_path / "log" / "README.txt").write_text("Simulated.")
    read(tmp_path / "log").assert_same_as(clean)
    read([f"{tmp_path}/**/*.parquet", tmp_path / "log"]).assert_same_as(clean)


def test_a_column_that_starts_with_numbers_may_turn_out_to_be_text(read, write):
    rows = [f"u{n},2024-01-01,{n % 2 if n < 3_000 else 'gold'}" for n in range(4_000)]
    activity = read(write("|".join(["user,date,tier", *rows]))).activity
    assert (activity.attributes, activity.numerics) == (("tier",), ())


def test_ids_dates_and_lifetime_totals_never_become_features(log, clean, read):
    extra = log.with_row_index("event_id").with_columns(
        total_spend=5, last_seen=pl.lit("2024-03-01"), note=pl.format("n{}", "event_id")
    )
    read(extra).assert_same_as(clean)


def test_cutting_is_the_same_as_never_having_read_the_later_rows(log, clean, read):
    early = log.filter(pl.col("timestamp") < pl.date(2024, 1, 6))
    cut = clean.activity.cut(day_number(early["timestamp"].max().date()))
    read(cut).assert_same_as(read(early))
    read(log, as_of="2024-01-05").assert_same_as(read(early))


def test_a_sample_is_chosen_by_id_alone(clean, read):
    assert stable_draw(pl.Series(["a"])).round(6).tolist() == [0.561716]  # Never to change.
    sample = read(clean.activity.sample(40, seed=1))
    assert 25 < sample.users.height < 55
    assert sample.days.equals(clean.days.filter(pl.col("user").is_in(set(sample.installs()))))


def test_the_users_file_gives_installs_attributes_and_users_without_events(read, write):
    users = write(
        "User ID;Install Date;Channel;total_spend;age|a;30/12/2023;ads;99;30|c;02/01/2024;NA;0;41"
        "|d;;ads;0;20",
        "users.csv",
    )
    result = read(write(GAME), users=users, attribute="age")
    assert result.installs() == {"a": "2023-12-30", "c": "2024-01-02"}
    assert result.activity.attributes == ("age", "channel", "country")
    assert result.users["attribute:channel", "attribute:age"].rows() == [("ads", 30), ("NA", 41)]
    assert "'total_spend' not used" in result.notes
    assert list(read(write(GAME), users=users, where="channel=ADS").installs()) == ["a"]


def test_an_attribute_is_unknown_until_the_user_is_first_seen(read, write):
    users = write("user_id,install_date|a,2023-12-01", "users.csv")
    (shard,) = read(write(GAME), users=users).activity.map(lambda shard: shard)
    assert shard.attributes(pl.col("install_day") + 7)["country"].to_list() == [None]
    assert shard.attributes(pl.lit(shard.as_of))["country"].to_list() == ["US"]


def test_named_date_columns_are_listed_for_each_user(read, write):
    users = write("user_id,cancelled|a,2024-01-03|a,2024-01-02|b,", "users.csv")
    log = write("user,date|a,2024-01-01|b,2024-01-01")
    result = read(log, users=users, needs=Needs(dates=("cancelled",)))
    assert result.users["dates:cancelled"].to_list() == [[19_724, 19_725], []]


def test_an_attribute_that_a_model_knows_stays_text_in_a_small_file(read, write):
    users = write("user_id,tier,country|a,1,NA", "users.csv")
    result = read(
        write("user,date|a,2024-01-01"), users=users, needs=Needs(text_attributes=("tier",))
    )
    assert result.users["attribute:tier", "attribute:country"].row(0) == ("1", "NA")


def test_currencies_in_headings_are_not_summed_either(read, write):
    files = [
        write(f"user,date,Revenue ({code})|a,2024-01-01,10", f"{code}.csv")
        for code in ("USD", "EUR")
    ]
    with pytest.raises(InputError, match="several currencies"):
        read(files)
    assert read(files, rate="EUR=1.5").per_user("revenue") == {"a": 25}
