"""Small made-up exports in each vendor's shape, each with that vendor's traps."""

# ruff: noqa: E501  (Rows of an export are as wide as they are.)

import gzip
import json
import zipfile
from datetime import UTC, date, datetime
from functools import partial

import polars as pl
import pytest

from ltvtool import read_events
from ltvtool.activity import MONEY_SCALE
from ltvtool.days import day_number
from ltvtool.errors import InputError

LAST_OF_FEBRUARY = day_number(date(2024, 2, 29))


class Read:
    """What was understood of an export. Days are days of March 2024."""

    def __init__(self, source, **reading):
        self.activity = read_events(source, as_of="2024-03-20", **reading)
        [shard] = self.activity.map(lambda shard: shard)
        self.notes = " ".join(note.text for note in self.activity.notes)
        self.users = shard.users.select("user", "user_id", pl.col("install_day") - LAST_OF_FEBRUARY)
        self.attributes = dict(
            zip(shard.users["user_id"], shard.attributes(pl.lit(10**6)).to_dicts(), strict=False)
        )
        self.days = shard.days.join(self.users, on="user").with_columns(
            pl.col("day") - LAST_OF_FEBRUARY, pl.col("revenue", "ad_revenue") / MONEY_SCALE
        )

    @property
    def installs(self):
        return dict(self.users.select("user_id", "install_day").rows())

    def by_day(self, column):
        rows = self.days.filter(pl.col(column) != 0).select("user_id", "day", column).rows()
        return {(user, day): round(value, 6) for user, day, value in rows}


def epoch(day, hour=12):
    return int(datetime(2024, 3, day, hour, tzinfo=UTC).timestamp())


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def write(path, text):
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def ga4_row(user, day, name, value=None, *, first=1, login=None, hour=12, **ecommerce):
    row = {
        "event_date": f"202403{day:02}",
        "event_timestamp": epoch(day, hour) * 10**6,
        "event_name": name,
        "event_params": [{"key": "ga_session_id", "value": {"int_value": epoch(day)}}],
        "event_value_in_usd": value,
        "event_bundle_sequence_id": day,
        "user_id": login,
        "user_pseudo_id": user,
        "user_first_touch_timestamp": epoch(first, 9) * 10**6,
        "user_ltv": {"revenue": 99.0, "currency": "USD"},
        "device": {"category": "mobile", "time_zone_offset_seconds": 3600},
        "geo": {"country": "Germany", "city": "Berlin"},
        "traffic_source": {"name": "spring", "medium": "cpc", "source": "google"},
        "platform": "ANDROID",
        "ecommerce": ecommerce or None,
    }
    return {key: value for key, value in row.items() if value is not None}


GA4 = [
    ga4_row("p1", 1, "first_open"),
    ga4_row("p1", 1, "session_start"),
    ga4_row("p1", 1, "add_to_cart", 50.0),
    ga4_row("p1", 2, "in_app_purchase", 4.99, login="u9"),
    ga4_row("p1", 2, "in_app_purchase", 4.99, login="u9", hour=13),
    ga4_row("p1", 2, "ad_impression", 0.02, login="u9"),
    ga4_row("p1", 5, "notification_receive"),
    ga4_row("p1", 6, "app_remove"),
    ga4_row(None, 3, "session_start"),
    ga4_row("p2", 3, "purchase", 9.99, first=2, transaction_id="T1", purchase_revenue_in_usd=9.99),
    ga4_row("p2", 3, "purchase", 9.99, first=2, transaction_id="T1", hour=13),
    ga4_row("p2", 4, "purchase", first=2, transaction_id="(not set)", purchase_revenue_in_usd=1.0),
    ga4_row("p2", 4, "purchase", 2.0, first=2, transaction_id="(not set)", hour=13),
    ga4_row("p2", 7, "refund", 9.99, first=2, transaction_id="T1", refund_value_in_usd=9.99),
]


def ga4_as_json(folder):
    """BigQuery writes 64-bit integers as strings, and leaves out nulls."""
    rows = json.loads(json.dumps(GA4), parse_int=str)
    return write(folder / "events.json.gz", json_lines(rows))


def ga4_as_parquet(folder):
    pl.DataFrame(GA4, infer_schema_length=None).write_parquet(folder / "events.parquet")
    return folder / "events.parquet"


@pytest.mark.parametrize("export", [ga4_as_json, ga4_as_parquet])
def test_ga4(tmp_path, export):
    read = Read(export(tmp_path))
    assert read.installs == {"p1": 1, "p2": 2}
    assert read.by_day("revenue") == {
        ("p1", 2): 10,
        ("p2", 3): 9.99,
        ("p2", 4): 3,
        ("p2", 7): -9.99,
    }
    assert read.by_day("ad_revenue") == {("p1", 2): 0.02}
    assert read.by_day("purchases") == {("p1", 2): 2, ("p2", 3): 1, ("p2", 4): 2}
    assert read.by_day("events") == {("p1", 1): 3, ("p1", 2): 3, ("p2", 3): 1, ("p2", 4): 2}
    assert read.by_day("sessions") == {("p1", 1): 1}
    assert read.attributes["p1"] == {
        "country": "Germany",
        "platform": "ANDROID",
        "device": "mobile",
        "channel": "google",
        "medium": "cpc",
        "campaign": "spring",
    }
    assert not read.activity.numerics  # user_ltv.revenue, above all, would give away the label.


def test_ga4_days_follow_the_timezone_asked_for(tmp_path):
    rows = [ga4_row("p1", 1, "session_start"), ga4_row("p1", 1, "session_start", hour=16)]
    path = write(tmp_path / "events.json", json_lines(rows))
    assert Read(path).by_day("sessions") == {("p1", 1): 2}
    assert Read(path, timezone="Asia/Shanghai").by_day("sessions") == {("p1", 1): 1, ("p1", 2): 1}


def test_a_few_ga4_columns_selected_into_a_csv(tmp_path):
    text = f"""event_timestamp,event_name,user_pseudo_id,event_value_in_usd
{epoch(1)}000000,level_up,1234.5670,
{epoch(2)}000000,begin_checkout,1234.5670,4.99
{epoch(2)}000000,in_app_purchase,1234.5670,4.99
"""
    assert Read(write(tmp_path / "query.csv", text)).by_day("revenue") == {("1234.5670", 2): 4.99}


def test_ga4_days_with_no_sale_lack_the_columns_for_money(tmp_path):
    write(tmp_path / "events_20240301.json", json_lines(GA4[:2]))
    write(tmp_path / "events_20240302.json", json_lines(GA4[3:4]))
    assert Read(tmp_path).by_day("revenue") == {("p1", 2): 4.99}


def test_a_query_that_renamed_ga4s_columns_is_read_as_any_log(tmp_path):
    text = "user_pseudo_id,event_date,event_name,revenue,level\np1,20240301,buy,2.5,4\n"
    read = Read(write(tmp_path / "query.csv", text))
    assert read.by_day("revenue") == {("p1", 1): 2.5}
    assert read.activity.numerics == ("level",)


def amplitude_row(user, day, name, insert_id, login=None, **properties):
    return {
        "$insert_id": insert_id,
        "amplitude_id": user,
        "user_id": login,
        "device_id": f"device-{user}",
        "event_time": f"2024-03-{day:02} 23:30:00.123456",
        "client_event_time": "2019-01-01 00:00:00",
        "server_upload_time": f"2024-03-{day + 1:02} 08:00:00.000000",
        "event_type": name,
        "event_id": day,
        "session_id": epoch(day) * 1000,
        "country": "Japan",
        "platform": "iOS",
        "paying": True,
        "event_properties": {f"${key}": value for key, value in properties.items()},
        "user_properties": {"total_spent": 12.5},
    }


def test_amplitude(tmp_path):
    # The first purchase comes long after any sample from which a reader might guess the keys.
    first_hour = [amplitude_row(71, 1, "session_start", f"s{index}") for index in range(3_000)]
    first_hour += [
        amplitude_row(71, 2, "revenue_amount", "a", "ann", price=1.5, quantity=2),
        amplitude_row(71, 2, "unverified_revenue", "b", "ann", revenue=3.0),
        amplitude_row(72, 3, "Bought Gems", "c", revenue=9.99, price=4.0),
    ]
    second_hour = [
        amplitude_row(72, 3, "Bought Gems", "c", revenue=9.99, price=4.0),
        amplitude_row(72, 4, "revenue_amount", None, price=2),
        amplitude_row(72, 4, "revenue_amount", None, price=2),
        amplitude_row(72, 6, "revenue_amount", "d", revenue=-2, revenueType="refund"),
    ]
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        for hour, rows in enumerate([first_hour, second_hour]):
            content = gzip.compress(json_lines(rows).encode())
            archive.writestr(f"187520/187520_2024-03-07_{hour}#0.json.gz", content)
    read = Read(tmp_path / "export.zip")
    assert read.installs == {"71": 1, "72": 3}
    assert read.by_day("revenue") == {("71", 2): 3, ("72", 3): 9.99, ("72", 4): 4, ("72", 6): -2}
    assert read.by_day("purchases") == {("71", 2): 1, ("72", 3): 1, ("72", 4): 2}
    assert read.by_day("sessions") == {("71", 1): 3_000}
    assert read.attributes["71"] == {"country": "Japan", "platform": "iOS"}
    assert not read.activity.numerics


@pytest.mark.parametrize("sales", [0, 1])
def test_an_amplitude_property_called_price_is_not_revenue(tmp_path, sales):
    looked = amplitude_row(71, 1, "Viewed Offer", "a") | {"event_properties": {"price": 19.99}}
    rows = [looked] + [amplitude_row(71, 2, "revenue_amount", "b", price=1.5)] * sales
    read = Read(write(tmp_path / "events.json", json_lines(rows)))
    assert sum(read.by_day("revenue").values()) == 1.5 * sales


def test_amplitude_properties_may_change_type_from_one_event_to_the_next(tmp_path):
    rows = [
        amplitude_row(71, 1, "revenue_amount", "a", revenue=2, item="sword"),
        amplitude_row(71, 2, "revenue_amount", "b", revenue="4.99", item={"id": 3}),
        amplitude_row(71, 3, "revenue_amount", "c", revenue=0.99, item=[1, {"id": 4}]),
    ]
    read = Read(write(tmp_path / "events.json", json_lines(rows)))
    assert read.by_day("revenue") == {("71", 1): 2, ("71", 2): 4.99, ("71", 3): 0.99}


def test_amplitude_prices_in_two_currencies_are_not_summed(tmp_path):
    rows = [
        amplitude_row(71, 1, "revenue_amount", "a", revenue=5, currency="USD"),
        amplitude_row(72, 1, "revenue_amount", "b", revenue=800, currency="JPY"),
    ]
    path = write(tmp_path / "events.json", json_lines(rows))
    with pytest.raises(InputError, match="--rate"):
        Read(path)
    read = Read(path, rate=["USD=1", "JPY=0.01"])
    assert read.by_day("revenue") == {("71", 1): 5, ("72", 1): 8}


def mixpanel_row(user, day, name, insert_id, *, per_second=1, **more):
    properties = {
        "time": epoch(day) * per_second,
        "distinct_id": user,
        "$insert_id": insert_id,
        "mp_country_code": "NA",
        "$os": "Android",
        "$screen_height": 2400,
        "mp_processing_time_ms": epoch(day) * 1000,
    }
    return {"event": name, "properties": properties | more}


@pytest.mark.parametrize("per_second", [1, 1000])
def test_mixpanel(tmp_path, per_second):
    row = partial(mixpanel_row, per_second=per_second)
    rows = [
        row("007", 1, "$ae_session", "a"),
        row("007", 1, "$ae_session", "a"),
        row("007", 2, "$ae_session", "a"),  # A reused $insert_id at another time is no duplicate.
        row("007", 2, "Purchase", "a", revenue=4.99),
        row("7", 3, "Viewed Offer", "b", price=19.99),
        row("7", 4, "$campaign_received", "c"),
    ]
    path = write(tmp_path / "export.jsonl", json_lines(rows))
    read = Read(path)
    assert read.by_day("events") == {("007", 1): 1, ("007", 2): 2, ("7", 3): 1}
    assert read.by_day("sessions") == {("007", 1): 1, ("007", 2): 1}
    assert read.by_day("revenue") == {("007", 2): 4.99}
    assert read.attributes["7"] == {"country": "NA", "platform": "Android"}
    assert not read.activity.numerics
    named = Read(path, revenue_col="properties.price", revenue_event="Viewed Offer")
    assert named.by_day("revenue") == {("7", 3): 19.99}


def test_a_mixpanel_player_who_logs_in_can_be_followed_by_device(tmp_path):
    device = {"$device_id": "d1"}
    rows = [
        mixpanel_row("$device:d1", 1, "$ae_first_open", "a", **device),
        mixpanel_row("ann", 2, "Purchase", "b", amount=3, **device),
    ]
    read = Read(write(tmp_path / "export.json", json_lines(rows)), user_col="properties.$device_id")
    assert read.installs == {"d1": 1}
    assert read.by_day("revenue") == {("d1", 2): 3}


APPSFLYER_HEADER = (
    "Install Time,Event Time,Event Name,Event Value,Event Revenue,Event Revenue Currency,"
    "Event Revenue USD,Media Source,Channel,Campaign,Cost Value,Country Code,AppsFlyer ID,"
    "Customer User ID,Platform,Is Retargeting,Is Primary Attribution"
)
APPSFLYER = {
    "installs": """
2024-03-01 09:00:00,2024-03-01 09:00:00,install,,,USD,,unity_int,,spring,1.2,JP,17-1,,ios,false,
""",
    "in_app_events": """
2024-03-01 09:00:00,2024-03-02 10:00:00,af_purchase,"{""af_revenue"":800}",800,JPY,5.4,unity_int,,spring,,JP,17-1,ann,ios,false,true
2024-03-01 09:00:00,2024-03-03 10:00:00,af_ad_revenue,,0.03,USD,0.03,unity_int,,spring,,JP,17-1,ann,ios,false,true
2024-03-01 09:00:00,2024-03-08 10:00:00,af_purchase,,2,USD,2,unity_int,,spring,,JP,17-1,ann,ios,false,false
2024-03-01 09:00:00,2024-03-12 10:00:00,uninstall,,,,,unity_int,,spring,,JP,17-1,ann,ios,false,
""",
    "retargeting": """
2024-03-07 18:00:00,2024-03-08 10:00:00,af_purchase,,2,USD,2,remerge_int,,winback,,JP,17-1,ann,ios,true,true
""",
    "organic": """
2024-03-02 20:00:00,2024-03-04 10:00:00,af_purchase,,1,EUR,1.1,,,,,DE,17-2,,android,false,
""",
}


def appsflyer_reports(folder, names, header=APPSFLYER_HEADER):
    return [write(folder / f"{name}.csv", "\ufeff" + header + APPSFLYER[name]) for name in names]


@pytest.mark.parametrize("header", [APPSFLYER_HEADER, APPSFLYER_HEADER.lower().replace(" ", "_")])
def test_appsflyer(tmp_path, header):
    read = Read(appsflyer_reports(tmp_path, APPSFLYER, header))
    assert read.installs == {"17-1": 1, "17-2": 2}
    assert read.by_day("revenue") == {
        ("17-1", 2): 5.4,
        ("17-1", 3): 0.03,
        ("17-1", 8): 2,
        ("17-2", 4): 1.1,
    }
    assert read.by_day("ad_revenue") == {("17-1", 3): 0.03}
    assert ("17-1", 12) not in read.by_day("events")
    assert read.attributes == {
        "17-1": {"channel": "unity_int", "campaign": "spring", "country": "JP", "platform": "ios"},
        "17-2": {"channel": "organic", "campaign": None, "country": "DE", "platform": "android"},
    }
    assert not read.activity.numerics


def test_appsflyer_loses_no_purchase_when_the_retargeting_report_is_left_out(tmp_path):
    read = Read(appsflyer_reports(tmp_path, ["installs", "in_app_events"]))
    assert read.by_day("purchases") == {("17-1", 2): 1, ("17-1", 8): 1}


def test_adjust(tmp_path):
    def row(user, day, kind, name="", revenue="", environment="production", network="Unity"):
        times = f"{epoch(day)},{epoch(2)}"
        return f'"{user}",{times},{kind},{name},{revenue},{environment},{network},de,ios,100\n'

    header = (
        "{adid},{created_at},{installed_at},{activity_kind},{event_name},{reporting_revenue},"
        "{environment},{network_name},{country},{os_name},{lifetime_session_count}\n"
    )
    rows = [
        row("a1", 1, "click", network="Other"),
        row("a1", 2, "install"),
        row("a1", 3, "session"),
        row("a1", 3, "event", "buy_coins", "4.99"),
        row("a1", 3, "event", "buy_coins", "99.99", "sandbox"),
        row("a1", 4, "ad_revenue", "", "0.01"),
        row("a1", 9, "uninstall"),
        row("a2", 2, "impression"),
        row("a3", 2, "rejected_install"),
    ]
    read = Read(
        write(tmp_path / "token_2024-03-09T120000_hash_part.csv.gz", header + "".join(rows))
    )
    assert read.installs == {"a1": 2}
    assert read.by_day("events") == {("a1", 2): 1, ("a1", 3): 2, ("a1", 4): 1}
    assert read.by_day("sessions") == {("a1", 3): 1}
    assert read.by_day("revenue") == {("a1", 3): 4.99, ("a1", 4): 0.01}
    assert read.by_day("purchases") == {("a1", 3): 1}
    assert read.attributes == {"a1": {"channel": "Unity", "country": "de", "platform": "ios"}}
    assert not read.activity.numerics


def test_adjust_with_the_spellings_of_its_help_page(tmp_path):
    text = """"My game",{gps_adid},{created_at},{installed_at},{event_name},{reporting_revenue}
My game,g-1,2024-03-02T23:16UTC,2024-03-01T10:24UTC,purchase100coins,$5.00
My game,g-1,2024-03-03T08:25UTC,2024-03-01T10:24UTC,Level4Complete,
My game,00000000-0000-0000-0000-000000000000,2024-03-03T08:25UTC,2024-03-03T08:00UTC,Sign up,
"""
    read = Read(write(tmp_path / "upload.csv", text))
    assert read.installs == {"g-1": 1}
    assert read.by_day("revenue") == {("g-1", 2): 5}


def test_adjust_without_the_time_of_events_is_refused(tmp_path):
    text = "{gps_adid},{installed_at},{event_name},{reporting_revenue}\ng-1,1709294400,buy,5\n"
    with pytest.raises(InputError, match="--time-col"):
        Read(write(tmp_path / "upload.csv", text))


def revenuecat_row(user, transaction, day, gross, **changes):
    return {
        "rc_original_app_user_id": user,
        "rc_last_seen_app_user_id_alias": "someone",
        "country": "GB",
        "product_identifier": "monthly",
        "start_time": f"2024-03-{day:02} 08:27:06",
        "end_time": "2024-04-30 08:27:06",
        "store": "app_store",
        "is_trial_period": "false",
        "is_sandbox": "false",
        "price_in_usd": gross,
        "purchase_price_in_usd": gross,
        "tax_percentage": 0.1442,
        "store_transaction_id": transaction,
        "refunded_at": None,
        "purchased_currency": "GBP" if day % 2 else "EUR",
        "entitlement_identifiers": '["membership", "full_access"]',
        "renewal_number": 1,
        "ownership_type": "PURCHASED",
        "updated_at": f"2024-03-{day:02} 08:30:00",
        "first_seen_time": "2024-03-01 03:00:00",
    } | changes


@pytest.mark.parametrize("separator", [",", ";"])
def test_revenuecat(tmp_path, separator):
    ann, refund = "$RCAnonymousID:87c6", "2024-03-15 05:47:55"
    deliveries = {
        "2024-03-11": [
            revenuecat_row(ann, "t1", 2, 0.0, is_trial_period="True"),
            revenuecat_row(ann, "t2", 9, 9.99, renewal_number=2),
            revenuecat_row("bob", "t3", 3, 20.0),
            revenuecat_row("tester", "t4", 3, 9.99, is_sandbox="True"),
            revenuecat_row("child", "t5", 3, 9.99, ownership_type="FAMILY_SHARED"),
            revenuecat_row("friend", "t6", 3, 9.99, store="promotional"),
        ],
        "2024-03-16": [
            revenuecat_row(ann, "t2", 9, 9.99, renewal_number=2),
            revenuecat_row(
                "bob", "t3", 3, 20.0, price_in_usd=5.0, refunded_at=refund, updated_at=refund
            ),
        ],
    }
    for day, rows in deliveries.items():
        text = pl.DataFrame(rows).write_csv(separator=separator)
        write(tmp_path / f"transactions_{day}.csv.gz", text)
    read = Read(tmp_path)
    assert read.installs == {ann: 1, "bob": 1}
    # The refund falls on its own day: a forecast made on the 10th could not have known of it.
    assert read.by_day("revenue") == {(ann, 9): 9.99, ("bob", 3): 20, ("bob", 15): -15}
    assert read.by_day("purchases") == {(ann, 9): 1, ("bob", 3): 1}
    assert "sandbox" in read.notes
    assert not read.activity.numerics


def test_revenuecat_renewals_can_be_made_passive(tmp_path):
    rows = [
        revenuecat_row("ann", "t1", 2, 5.0),
        revenuecat_row("ann", "t2", 9, 5.0, renewal_number=2),
    ]
    path = write(tmp_path / "transactions.csv", pl.DataFrame(rows).write_csv())
    assert Read(path).by_day("events") == {("ann", 2): 1, ("ann", 9): 1}
    passive = Read(path, passive_event="renewal")
    assert passive.by_day("events") == {("ann", 2): 1}
    assert passive.by_day("revenue") == {("ann", 2): 5, ("ann", 9): 5}


STRIPE = """id,Created date (UTC),Amount,Amount Refunded,Currency,Captured,Converted Amount,\
Converted Amount Refunded,Converted Currency,Fee,Refunded date (UTC),Status,Customer ID,Customer Email
ch_1,2024-03-01 18:37:41,"1,234.50",0.00,usd,true,"1,234.50",0.00,usd,36.10,,Paid,cus_1,a@example.com
ch_2,2024-03-02 10:00:00,25.00,0.00,usd,false,25.00,0.00,usd,0.00,,Failed,cus_1,a@example.com
ch_3,2024-03-03 10:00:00,100.00,40.00,eur,true,108.00,43.20,usd,3.40,2024-03-10 09:00:00,Partially Refunded,cus_2,
ch_4,2024-03-04 10:00:00,15.00,15.00,usd,true,15.00,15.00,usd,0.70,2024-03-11 09:00:00,Refunded,,guest@example.com
ch_5,2024-03-05 10:00:00,60.00,0.00,usd,false,60.00,0.00,usd,0.00,,Uncaptured,cus_3,
"""


def test_stripe(tmp_path):
    # Two downloads of overlapping dates hold the same charges.
    read = Read([write(tmp_path / f"payments-{copy}.csv", STRIPE) for copy in (1, 2)])
    assert read.by_day("revenue") == {
        ("cus_1", 1): 1234.5,
        ("cus_2", 3): 108,
        ("cus_2", 10): -43.2,
        ("guest@example.com", 4): 15,
        ("guest@example.com", 11): -15,
    }
    assert read.by_day("events") == {("cus_1", 1): 1, ("cus_2", 3): 1, ("guest@example.com", 4): 1}
    assert not read.activity.attributes
    assert not read.activity.numerics


def test_an_older_stripe_export_with_decimal_commas_and_no_refund_date(tmp_path):
    text = """id,Created (UTC),Amount,Amount Refunded,Currency,Status,Customer ID
ch_1,2024-03-01 18:37,"2600,00","600,50",eur,Refunded,cus_1
ch_2,2024-03-02 09:05,"9,99","0,00",eur,Paid,cus_1
"""
    read = Read(write(tmp_path / "payments.csv", text))
    assert read.by_day("revenue") == {("cus_1", 1): 1999.5, ("cus_1", 2): 9.99}


def test_stripe_amounts_that_were_not_converted_are_not_summed(tmp_path):
    text = """id,Created (UTC),Amount,Amount Refunded,Currency,Status,Customer ID
ch_1,2024-03-01 18:37,10.00,0.00,eur,Paid,cus_1
ch_2,2024-03-02 09:05,1500,0,jpy,Paid,cus_2
"""
    with pytest.raises(InputError, match="--rate"):
        Read(write(tmp_path / "payments.csv", text))


def test_a_stripe_guest_who_becomes_a_customer_is_one_user(tmp_path):
    header = "id,Created (UTC),Amount,Amount Refunded,Status,Customer ID,Customer Email\n"
    write(tmp_path / "a.csv", header + "ch_1,2024-03-01 18:37,10,0,Paid,,Ann@example.com\n")
    write(tmp_path / "b.csv", header + "ch_2,2024-03-05 09:05,5,0,Paid,cus_1,ann@example.com\n")
    assert Read(tmp_path).by_day("revenue") == {("cus_1", 1): 10, ("cus_1", 5): 5}


def test_stripe_without_its_refund_column_goes_by_the_status(tmp_path):
    text = """id,Created date (UTC),Amount,Currency,Status,Customer ID
ch_1,2024-03-01 12:00:00,10.00,usd,Paid,cus_1
ch_2,2024-03-02 12:00:00,20.00,usd,Refunded,cus_1
"""
    assert Read(write(tmp_path / "a.csv", text)).by_day("revenue") == {("cus_1", 1): 10}
    with pytest.raises(InputError, match="--refund-col"):
        Read(write(tmp_path / "a.csv", text.replace("Refunded", "Partially Refunded")))


def test_a_named_revenue_column_brings_its_own_currency_and_refunds(tmp_path):
    read = Read(write(tmp_path / "payments.csv", STRIPE), revenue_col="Amount", rate="EUR=2")
    assert read.by_day("revenue")["cus_2", 3] == 200
    assert read.by_day("revenue")["cus_2", 10] == -80


def test_an_amplitude_player_on_a_second_device_is_one_user(tmp_path):
    tablet = {"device_id": "tablet"}
    rows = [
        amplitude_row(71, 1, "session_start", "a", "ann"),
        amplitude_row(72, 4, "session_start", "b") | tablet,
        amplitude_row(71, 5, "session_start", "c", "ann") | tablet,
        amplitude_row(73, 5, "session_start", "d"),
    ]
    assert Read(write(tmp_path / "events.json", json_lines(rows))).installs == {"71": 1, "73": 5}


@pytest.mark.parametrize(
    "row",
    [
        lambda user, name: amplitude_row(
            int(user), 1, name or "[Amplitude] Application Installed", user
        ),
        lambda user, name: mixpanel_row(user, 1, name or "$ae_first_open", user),
        lambda user, name: {
            key: value
            for key, value in ga4_row(user, 1, name or "first_visit").items()
            if key != "user_first_touch_timestamp"
        },
    ],
)
def test_a_vendors_own_install_event_marks_an_install(row, read, tmp_path):
    path = write(tmp_path / "events.json", json_lines([row("1", None), row("2", "play")]))
    assert read(path).users["user_id", "install_known"].rows() == [("1", True), ("2", False)]


def appsflyer_events(folder, *rows):
    header = "AppsFlyer ID,Install Time,Event Time,Event Name,Event Revenue USD,Is Retargeting\n"
    lines = (
        f"{user},2024-03-01 09:00:00,2024-03-0{day} 10:00:00,{rest}\n" for user, day, rest in rows
    )
    return write(folder / "events.csv", header + "".join(lines))


def test_appsflyer_sessions_are_launches_and_the_stores_events_are_passive(tmp_path):
    rows = [(2, "launch,,"), (2, "login,,"), (3, "login,,"), (8, "af_ars_subscription_renewed,5,")]
    read = Read(appsflyer_events(tmp_path, *(("u", *row) for row in rows)))
    assert (read.by_day("sessions"), read.by_day("events")) == (
        {("u", 2): 1},
        {("u", 2): 2, ("u", 3): 1},
    )
    assert read.by_day("revenue") == {("u", 8): 5}


def test_a_re_engagement_is_no_install(read, tmp_path):
    path = appsflyer_events(tmp_path, ("new", 1, "install,,false"), ("old", 1, "install,,true"))
    assert read(path).users["user_id", "install_known"].rows() == [("new", True), ("old", False)]


def test_a_download_that_appsflyer_cut_off_is_refused(tmp_path):
    with pytest.raises(InputError, match="exactly 200,000 rows"):
        Read(appsflyer_events(tmp_path, *[("u", 1, "launch,,")] * 200_000))


def test_a_refund_before_revenuecats_version_4_falls_on_its_own_day(tmp_path):
    sale = revenuecat_row("ann", "t1", 2, 9.99, is_trial_period="f", is_sandbox="f")
    del sale["purchase_price_in_usd"]
    refund = "2024-03-09 05:00:00"
    zeroed = sale | {"price_in_usd": 0.0, "refunded_at": refund, "updated_at": refund}
    for name, row in (("1.csv", sale), ("2.csv", zeroed)):
        write(tmp_path / name, pl.DataFrame([row]).write_csv())
    assert Read(tmp_path).by_day("revenue") == {("ann", 2): 9.99, ("ann", 9): -9.99}


def test_shopify_downloads_of_different_days_agree_with_the_latest(tmp_path):
    def download(name, *orders):
        lines = [
            f"#{number},a@example.com,{status},USD,{total},2024-03-0{number} 10:00:00 -0500,{refund},{due},,DE\n"
            for number, status, total, refund, due in orders
        ]
        header = "Name,Email,Financial Status,Currency,Total,Created at,Refunded Amount,Outstanding Balance,Cancelled at,Billing Country\n"
        write(tmp_path / name, header + "".join(lines))

    download("1.csv", (1, "pending", 10, 0, 10), (2, "partially_refunded", 20, 5, 0))
    download(
        "2.csv",
        (1, "paid", 10, 0, 0),
        (2, "partially_refunded", 20, 8, 0),
        (3, "partially_paid", 30, 0, 21),
    )
    read = Read(tmp_path)
    assert list(read.by_day("revenue").values()) == [10, 12, 9]
    assert read.attributes == {"a@example.com": {"country": "DE"}}


def test_app_store_connects_subscriber_report(tmp_path):
    text = """Event Date,Subscription Name,Subscription Offer Type,Customer Price,Customer Currency,Developer Proceeds,Proceeds Currency,Device,Country,Subscriber ID,Refund,Purchase Date,Units
2024-03-01,Monthly,Free Trial,0.00,USD,0.00,USD,iPhone,US,2000001, , ,1
2024-03-08,Monthly,,9.99,USD,7.00,USD,iPhone,US,2000001, , ,1
2024-03-09,Monthly,,1500,JPY,7.10,USD,iPad,JP,2000002, , ,1
2024-03-12,Monthly,,-9.99,USD,7.00,USD,iPhone,US,2000001,Yes,2024-03-08,-1
"""
    path = write(tmp_path / "Subscriber_D_85.txt.gz", text.replace(",", "\t"))
    read = Read(path, rate="JPY=0.01")
    assert read.installs == {"2000001": 1, "2000002": 9}
    assert list(read.by_day("revenue").values()) == [9.99, -9.99, 15]
    assert list(Read(path, revenue_col="Developer Proceeds").by_day("revenue").values()) == [
        7,
        -7,
        7.1,
    ]
