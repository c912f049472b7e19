"""A table of subscriptions, in the shapes that people have, is read as the plain one is."""

from datetime import date, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ltvtool
from ltvtool.errors import InputError
from ltvtool.features.subscriptions.periods import MONTH, WEEK, YEAR
from ltvtool.ingest.inputs import read_subscriptions
from ltvtool.options.reading import ReadOptions
from tests.made_up_billing import after, as_table, last_day, steady_app, subscribers

TODAY = last_day(30)
ROWS = steady_app(30, n=3_000)
TABLE = as_table(ROWS, 30)
ENDED = pl.col("end_date").is_not_null()
STATUS = pl.when(ENDED).then(pl.lit("canceled")).otherwise(pl.lit("active"))


def read(source, **options):
    return read_subscriptions(source, ReadOptions.of(options))


def facts(data):
    return data.rows.select("user_id", "start", "period", "price", "payments", "due", "end")


def terms():
    """A row for each period that was paid for."""
    rows = ROWS.with_columns(n=pl.int_ranges("payments")).explode("n")
    opens, closes = (after("start_date", (pl.col("n") + it) * pl.col("months")) for it in (0, 1))
    rows = rows.select("user_id", "price", "months", opens=opens, closes=closes)
    return rows.filter(pl.col("opens") <= TODAY).join(TABLE.drop("price"), on="user_id")


LATEST = terms().filter(pl.col("user_id").is_last_distinct())
# Paid up, and not going to renew.
LEAVING = LATEST.join(ROWS["user_id", "payments"], on="user_id").select(
    ~ENDED & (after("start_date", pl.col("payments") * pl.col("months")) == pl.col("closes"))
)[:, 0]
STRIPE = LATEST.select(
    *("user_id", "start_date", "plan", "price"),
    status=STATUS,
    canceled_at=pl.when(ENDED | LEAVING).then("opens"),
    ended_at="end_date",
)

SHAPES = {
    "no plan": TABLE.drop("plan"),
    "other headings": TABLE.select(
        MemberNo="user_id",
        JoinDate="start_date",
        LeaveDate=pl.col("end_date").fill_null(date(2100, 1, 1)),
        MembershipType="plan",
        Fee="price",
    ),
    "a zero date": TABLE.with_columns(pl.col("end_date").cast(pl.String).fill_null("0000-00-00")),
    "paid through": LATEST.select("user_id", "start_date", "plan", "price", paid_through="closes"),
    "last payment": LATEST.select(
        "user_id", "start_date", "plan", "price", last_payment_date="opens", status=STATUS
    ),
    "terms with their last day": terms().select(
        *("user_id", "plan", "price"),
        period_start="opens",
        period_end=pl.col("closes") - timedelta(1),
    ),
    "days for months": TABLE.with_columns(
        plan_days=pl.col("plan").replace_strict({"monthly": 30, "annual": 365})
    ).drop("plan"),
    "a count and a unit": LATEST.select(
        *("user_id", "start_date", "end_date", "price"),
        billing_period="months",
        billing_period_unit=pl.lit("month"),
    ),
    "one booked ahead": pl.concat(
        [TABLE, TABLE.head(1).with_columns(start_date=TODAY + timedelta(70), end_date=None)],
        how="vertical_relaxed",
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_same_subscriptions_on_the_same_day(shape):
    data = read(SHAPES[shape])
    assert data.as_of_date == TODAY
    assert_frame_equal(facts(data), facts(read(TABLE)))


def test_a_dear_plan_that_nobody_has_left_in_months_is_annual():
    data = read(as_table(steady_app(9), 9).drop("plan"))
    assert dict(data.rows["price", "period"].unique().rows()) == {4: MONTH, 24: YEAR}


def test_weekly_plans_paid_through_next_week_have_not_all_ended():
    starts = [TODAY - timedelta(days) for days in range(10, 60)]
    ends = [start + timedelta(7 * ((TODAY - start).days // 7 + 1)) for start in starts]
    data = read(pl.DataFrame({"id": range(50), "start": starts, "expires": ends, "plan": "weekly"}))
    assert (data.as_of_date, data.main_period, data.rows["end"].count()) == (TODAY, WEEK, 0)


def test_where_people_leave_on_any_day_those_who_leave_on_a_renewal_have_paid_it():
    start = date(2024, 1, 10)
    ends = [start + timedelta(days) for days in range(1, 121)]
    table = pl.DataFrame({"id": range(121), "start": start, "end": [*ends, None], "plan": "month"})
    assert read(table).rows.filter(payments=1).height == 30
    curve = ltvtool.fit_retention(table, horizon=2).table
    assert curve["observed"][1] == pytest.approx(91 / 121)


def test_months_stand_for_their_first_days():
    text = pl.col("start_date", "end_date").dt.strftime("%Y-%m")
    assert read(TABLE.with_columns(text)).rows["payments"].equals(read(TABLE).rows["payments"])


def test_a_stray_full_stop_or_capital_makes_no_new_plan():
    typed = pl.when(pl.row_index() % 9 == 0).then(pl.col("plan").str.to_titlecase() + ".")
    table = TABLE.with_columns(plan=typed.otherwise("plan"))
    assert set(read(table).rows["plan"]) == {"monthly", "annual"}


@pytest.mark.parametrize("is_dated", [True, False])
def test_who_has_cancelled_will_not_renew_and_the_others_are_that_much_likelier_to(is_dated):
    flagged = STRIPE.with_columns(cancel_at_period_end=LEAVING).drop("canceled_at")
    users = ltvtool.p_alive(STRIPE if is_dated else flagged).table
    cancelled, paid_up = (users.filter(segment=it) for it in ("cancelled", "paid up"))
    assert set(cancelled["user_id"]) == set(STRIPE.filter(LEAVING)["user_id"])
    assert (cancelled["p_alive"].min(), cancelled["p_renew"].max()) == (1, 0)
    assert paid_up.filter(plan="annual")["p_renew"].mean() > (0.97 if is_dated else 0.7)


def test_a_status_is_no_notice_on_an_earlier_day():
    earlier = read(TABLE.with_columns(status=STATUS), as_of=last_day(20))
    assert not earlier.rows["cancelled"].any()


def test_where_tests_the_table_and_the_users_file():
    users = TABLE.select("user_id", country=pl.Series(["US", "DE"] * 1_500))
    data = read(TABLE, users=users, where=["country=us", "plan=annual"])
    assert data.rows.group_by("plan", "attribute:country").len().rows() == [("annual", "US", 500)]
    with pytest.raises(InputError, match="no column 'tier'"):
        read(TABLE, where="tier=gold")


def test_a_later_table_gives_the_outcomes_of_a_forecast():
    made = ltvtool.forecast(TABLE, as_of=last_day(24), horizon=6, store_fee="25%")
    later = terms().filter(pl.col("opens") > last_day(24))
    running = later.filter(pl.col("start_date") <= last_day(24))
    for table, column, billed in [
        (made.table, "revenue", later),
        (made.tables["per_user"], "expected_revenue", running),
    ]:
        bias = table[column].sum() / (0.75 * billed["price"].sum()) - 1
        assert ltvtool.evaluate(table, TABLE).summary()["bias"] == pytest.approx(bias, abs=1e-4)


def test_compare_counts_the_renewals_to_come():
    arms = [
        subscribers(1_500, 14, months, price, lapse, prefix=arm).with_columns(variant=pl.lit(arm))
        for arm, months, price, lapse in [("A", 1, 4.0, 0.2), ("B", 12, 24.0, 0.5)]
    ]
    table = ltvtool.compare(as_table(pl.concat(arms), 14), by="variant", horizon=730).table
    ltv = table.filter(metric="ltv")
    assert ltv["value"].to_list() == pytest.approx([4 * (1 - 0.8**24) / 0.2, 36], rel=0.07)
    assert ltv["result"][1] == "higher"
