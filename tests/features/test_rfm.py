from datetime import date

import polars as pl
import pytest

from ltvtool import read_events
from ltvtool.days import day_number
from ltvtool.features.rfm import Counting, summarise, visits_between

LOG = """user_id,timestamp,event,revenue
a,2024-01-01 09:00,purchase,2
a,2024-01-01 21:00,purchase,3
a,2024-01-03 10:00,level_up,
a,2024-01-10 10:00,purchase,5
a,2024-01-20 10:00,refund,-2
a,2024-02-02 10:00,ad_impression,0.5
b,2024-01-31 10:00,level_up,
b,2024-02-01 10:00,level_up,
c,2024-02-29 10:00,session,
"""


@pytest.fixture
def read(tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    return lambda **options: read_events(tmp_path / "log.csv", as_of="2024-02-29", **options)


def histories(activity, *counting):
    users = summarise(activity, Counting(*counting)).users
    return {
        user: rest for user, *rest in users.select("user_id", "frequency", "recency", "age").rows()
    }


def test_days_are_counted_once_and_a_refund_is_no_visit(read):
    assert histories(read()) == {"a": [3, 32, 59], "b": [1, 1, 29], "c": [0, 0, 0]}
    assert summarise(read(), Counting()).visit_ages.nonzero()[0].tolist() == [1, 2, 9, 32]


def test_money_is_net_and_split_by_stream(read):
    a = summarise(read(), Counting()).users.row(0, named=True)
    assert (a["purchase_periods"], a["purchase_amount"], a["first_purchase"]) == (2, 8, 4)
    assert (a["ad_periods"], a["ad_amount"]) == (1, 0.5)


def test_weeks_are_counted_back_from_the_as_of_day(read):
    """They end on Thursdays here: 4 and 11 January, 1, 8 and 29 February."""
    assert histories(read(), "week") == {"a": [2, 5, 8], "b": [0, 0, 4], "c": [0, 0, 0]}


def test_months_are_calendar_months_when_as_of_ends_one(read):
    assert histories(read(), "month") == {"a": [1, 1, 1], "b": [1, 1, 1], "c": [0, 0, 0]}


def test_only_the_named_event_counts_in_any_spelling(read):
    assert histories(read(), "day", ("levelup",)) == {"a": [0, 0, 57], "b": [1, 1, 29]}


def test_a_user_with_no_events_is_seen_once_at_install_or_at_the_logs_start(read):
    days = [None, None, None, date(2024, 2, 27), date(2020, 1, 1)]
    installs = {"user_id": list("abcde"), "install_date": days}
    found = histories(read(users=pl.DataFrame(installs)))
    assert (found["d"], found["e"]) == ([0, 0, 2], [0, 0, 59])


def test_later_visits_start_the_day_after_and_end_with_the_horizon(read):
    later = visits_between(read(), Counting(), day_number(date(2024, 1, 3)), 28)
    assert later.rows() == [("a", 1, 3.0), ("b", 1, 0.0), ("c", 0, 0.0)]
