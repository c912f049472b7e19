"""Customer summaries with order dates, and money that is a total or a mean."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import ltvtool
from ltvtool.errors import InputError


@pytest.fixture(scope="module")
def orders():
    """At most one a day, and each customer's always of one amount."""
    random = np.random.default_rng(0)
    user = random.choice(400, 1_500, p=random.dirichlet(np.full(400, 0.8)))
    day = 19_000 + user // 2 + random.exponential(20 + user % 9 * 15).astype(int)
    amount = random.lognormal(3, 0.6, 400).round(2)[user]
    rows = pl.DataFrame({"customer_id": user, "date": pl.Series(day).cast(pl.Date), "sum": amount})
    return rows.filter(day < 19_260).unique(maintain_order=True).rename({"sum": "revenue"})


@pytest.fixture(scope="module")
def customers(orders):
    return orders.group_by("customer_id", maintain_order=True).agg(
        first=pl.min("date"), last=pl.max("date"), orders=pl.len(), total=pl.sum("revenue")
    )


@pytest.fixture(scope="module")
def lifetimes(customers):
    return customers.select(
        "customer_id",
        frequency=pl.col("orders") - 1,
        recency=(pl.col("last") - pl.col("first")).dt.total_days(),
        T=(pl.max("last") - pl.col("first")).dt.total_days(),
        monetary=pl.col("total") / pl.col("orders"),
    )


def scored(source, **options):
    table = ltvtool.p_alive(source, model="mbg-nbd", **options).table
    return table.select("frequency", "recency", "age", "p_alive", "expected_revenue").to_numpy()


@pytest.mark.parametrize(
    "headings",
    [
        ("first_order_date", "last_order_date", "order_count", "total_spent"),
        ("First Purchase", "Last Purchase", "Total Orders", "Lifetime Revenue"),
        ("InvoiceDate_min", "InvoiceDate_max", "Frequency", "Monetary"),
        ("date_of_first_transaction", "most_recent_transaction", "n_transactions", "revenue"),
    ],
)
def test_order_dates_give_what_the_log_gives(orders, customers, lifetimes, headings):
    table = customers.rename(dict(zip(customers.columns[1:], headings, strict=True)))
    assert scored(table) == pytest.approx(scored(lifetimes))
    of_log = scored(orders, as_of=orders["date"].max(), closed="2022-01-01..2023-01-01")
    assert scored(table)[:, :4] == pytest.approx(of_log[:, :4], rel=1e-4)
    assert "`p-alive` accepts it" in ltvtool.inspect(table).report.answers[0]


@pytest.fixture(scope="module")
def dated(customers):
    return customers.rename({"first": "first_order", "last": "last_order", "total": "total_spend"})


def test_a_mean_order_value_gives_what_the_total_gives(dated):
    means = dated.with_columns(avg_order_value=pl.col("total_spend") / pl.col("orders"))
    assert scored(means.drop("total_spend")) == pytest.approx(scored(dated))


def test_orders_in_one_period_are_one_visit_and_signups_are_no_customers(dated):
    day = date(2022, 3, 1)
    more = pl.DataFrame(
        [(900, day, day, 3, 30.0), (901, None, None, 0, 0.0)], dated.schema, orient="row"
    )
    result = ltvtool.p_alive(pl.concat([dated, more]), model="mbg-nbd")
    assert result.table.filter(user_id="900")["frequency"].item() == 0
    assert result.table.height == dated.height + 1
    assert any("1 customer with no order" in note.text for note in result.report.notes)


def test_as_of_ages_a_summary_but_cannot_cut_it(dated):
    last = dated["last_order"].max()
    later = scored(dated, as_of=date(2023, 1, 1))
    assert later[:, 2] == pytest.approx(scored(dated)[:, 2] + (date(2023, 1, 1) - last).days)
    with pytest.raises(InputError, match="after --as-of"):
        scored(dated, as_of=date(2022, 3, 1))


def test_a_log_that_carries_each_customers_summary_is_a_log(orders, dated):
    log = orders.join(dated.drop("total_spend"), on="customer_id").rename({"orders": "order_count"})
    assert ltvtool.inspect(log).summary()["kind"] == "events"


@pytest.mark.parametrize("heading", ["monetary", "monetary_value", "avg_order_value"])
def test_a_total_is_not_taken_for_a_mean(lifetimes, heading):
    total = (pl.col("monetary") * (pl.col("frequency") + 1)).alias(heading)
    table = lifetimes.select(pl.exclude("monetary"), total)
    with pytest.raises(InputError, match="--monetary total"):
        scored(table)
    assert scored(table, monetary="total") == pytest.approx(scored(lifetimes))
    assert scored(table.rename({heading: "total_revenue"})) == pytest.approx(scored(lifetimes))
    assert "accepts" not in ltvtool.inspect(table).report.answers[0]


def test_a_total_of_repeat_visits_alone_is_known_by_its_zeros(lifetimes):
    table = lifetimes.with_columns(pl.col("monetary") * pl.col("frequency"))
    assert scored(table, monetary="total") == pytest.approx(scored(lifetimes))


def test_days_since_the_last_order_are_not_a_recency(lifetimes):
    with pytest.raises(InputError, match="when each customer first came"):
        scored(lifetimes.drop("T"))


def test_a_name_does_not_become_the_id(lifetimes):
    table = lifetimes.select(
        pl.format("Pat Doe {}", "customer_id").alias("Name"), pl.exclude("customer_id")
    )
    assert not ltvtool.p_alive(table, model="mbg-nbd").table["user_id"].str.contains("Pat").any()
