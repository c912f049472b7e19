"""Each command, on subscribers, against truth that is worked out from the generator."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import ltvtool
from ltvtool.errors import UsageError
from tests.made_up_billing import as_log, as_table, last_day, steady_app, subscribers

MONTHLY_LTV = 4 * (1 - 0.8**24) / 0.2
ANNUAL_LTV = 24 * 1.5
SHAPES = pytest.mark.parametrize("shape", [as_log, as_table])


def block(result, key):
    return next(block for block in result.report.blocks if block.key == key)


def plan(result, *names):
    return next(row for row in block(result, "plans").rows if row["plan"] in names)


@pytest.fixture(scope="module")
def app():
    return ltvtool.simulate(app="subscriptions", players=6_000, days=600, days_after=120).tables


TODAY = date(2024, 1, 1) + timedelta(599)


@SHAPES
def test_24_month_ltv_of_a_steady_app_is_within_5_percent(shape):
    result = ltvtool.train_ltv(shape(steady_app(30), 30), horizon="12m,24m")
    truth = (2 * MONTHLY_LTV + ANNUAL_LTV) / 3
    assert result.summary()["ltv_per_install"] == pytest.approx(truth, rel=0.05)
    annual = plan(result, "year", "annual")
    assert (annual["ltv"], annual["payments"]) == (pytest.approx(ANNUAL_LTV, rel=0.05), 2)
    monthly = plan(result, "month", "monthly")
    assert 0.8 * MONTHLY_LTV < monthly["lower"] < MONTHLY_LTV < monthly["upper"] < 1.2 * MONTHLY_LTV
    year, two_years = (row["ltv_per_payer"] for row in block(result, "horizons").rows)
    assert year < two_years


@SHAPES
def test_a_renewal_that_nobody_has_reached_gets_a_range_that_shows_it(shape):
    data = shape(steady_app(11), 11)
    annual = plan(ltvtool.train_ltv(data, horizon="24m"), "year", "annual")
    assert 24 < annual["lower"] < ANNUAL_LTV < annual["upper"] < 48
    assert annual["upper"] - annual["lower"] > 8
    told = ltvtool.train_ltv(data, horizon="24m", assume_renewal="25%")
    assert plan(told, "year", "annual")["ltv"] == pytest.approx(24 * 1.25)


def test_run_on_a_billing_log_expects_as_many_to_leave_as_do(tmp_path):
    log = as_log(subscribers(4_000, 18, 1, 10.0, 0.04), 18)
    report = ltvtool.run(log, tmp_path / "out").report
    churn = pl.read_csv(tmp_path / "out" / "churn.csv")
    assert churn["p_churn"].mean() == pytest.approx(0.04, abs=0.006)
    assert "subscribers" in " ".join(report.answers)
    assert not report.values["skipped"]


@SHAPES
def test_a_paid_up_annual_subscriber_is_alive_and_a_renewal_at_even_odds_is_worth_half(shape):
    data = shape(subscribers(8_000, 30, 12, 60.0, 0.5), 30)
    alive = ltvtool.p_alive(data, horizon=365).table.filter(segment="paid up")
    assert (alive["p_alive"] == 1).all()
    assert alive["expected_revenue"].mean() == pytest.approx(30, rel=0.06)

    risks = ltvtool.predict(ltvtool.train_churn(data).model, data).table
    is_due = pl.col("next_renewal") <= last_day(30) + timedelta(31)
    assert risks.filter(is_due)["revenue_at_risk"].mean() == pytest.approx(30, rel=0.08)
    assert risks.filter(~is_due).select("p_churn", "at_risk").sum().row(0) == (0, 0)


def test_the_observed_curve_is_kaplan_meier_worked_by_hand():
    table = pl.DataFrame(
        {
            "user_id": list("abcde"),
            "start_date": ["2024-01-10"] * 3 + ["2024-02-25", "2024-03-20"],
            "end_date": ["2024-01-20", "2024-03-10", None, None, None],
        }
    )
    curve = ltvtool.fit_retention(table, as_of="2024-04-15", horizon=4).table
    # One of five goes in month 1. Of the two who reach the second renewal, one does not make it.
    assert curve["observed"].to_list() == [1, 0.8, 0.4, 0.4, None]
    assert curve["users"].to_list() == [5, 3, 2, 1, 0]


def test_an_sbg_is_carried_well_past_the_data():
    lapse = np.random.default_rng(0).beta(0.7, 2.2, 20_000).clip(1e-3)
    table = as_table(subscribers(20_000, 9, 1, 10.0, lapse), 9)
    curve = ltvtool.fit_retention(table, horizon=24).table
    truth = np.cumprod([1, *((2.2 + n) / (2.9 + n) for n in range(24))])
    assert curve["predicted"][1] == pytest.approx(0.76, abs=0.015)
    assert curve["predicted"].to_numpy() == pytest.approx(truth, abs=0.04)
    assert curve["lower"][24] < truth[24] < curve["upper"][24]
    named = ltvtool.fit_retention(table, horizon=24, model="sbg").table
    assert named["predicted"][24] == pytest.approx(truth[24], abs=0.02)


@pytest.mark.parametrize(("horizon", "payments"), [("4w", 4), (120, 5), ("12m", 12)])
def test_only_a_horizon_of_whole_periods_leaves_out_the_payment_at_its_end(horizon, payments):
    period = "week" if horizon == "4w" else "month"
    table = as_table(subscribers(300, 12, 1, 10.0, 0.1), 12)  # Newcomers start on 1 January.
    result = ltvtool.train_ltv(table, horizon=horizon, billing=period)
    assert plan(result, "monthly")["payments"] == payments


def test_retention_by_year_is_by_plan():
    curves = ltvtool.fit_retention(as_log(steady_app(30), 30), period="year", horizon=2).table
    first = dict(curves.filter(period=1).select("group", "observed").rows())
    assert first["year"] == pytest.approx(0.5, abs=0.04)
    assert first["month"] == pytest.approx(0.8**12, abs=0.015)


def test_those_who_have_outlasted_the_early_cancellations_are_likelier_to_renew():
    rows = as_table(subscribers(6_000, 40, 12, 100.0, 0.4), 60)
    # Whoever will not renew says so a month into their last year.
    table = rows.with_columns(pl.col("end_date").dt.offset_by("-11mo"))
    alive = ltvtool.p_alive(table, as_of=last_day(40), horizon=365).table
    settled = alive.filter(pl.col("next_renewal") < last_day(48))
    assert settled["p_renew"].min() > 0.98


def test_an_annual_plans_forecast_follows_this_years_early_cancellations():
    """All who will not renew say so a month into the year: a tenth at first, and lately 40%."""
    rows = as_table(subscribers(12_000, 48, 12, 100.0, 0.1), 72)
    rows = rows.with_columns(pl.col("end_date").dt.offset_by("-11mo"))
    months = 12 * (2025 - pl.col("start_date").dt.year()) + 1
    lately = pl.col("start_date").dt.offset_by(pl.format("{}mo", months))
    is_hit = (pl.row_index() % 3 == 0) & (lately > last_day(41))
    table = rows.with_columns(end_date=pl.min_horizontal("end_date", pl.when(is_hit).then(lately)))
    curve = ltvtool.fit_retention(table, as_of=last_day(48), period="year", horizon=1).table
    assert curve["predicted"][1] < 0.8  # The renewals that have fallen due all say 0.9.


def test_a_price_rise_is_carried_to_those_yet_to_pay_it_and_to_newcomers():
    log = as_log(subscribers(3_000, 12, 1, 10.0, 0.1), 12)
    is_late = pl.col("timestamp") > last_day(12) - timedelta(10)
    risen = log.with_columns(revenue=pl.when(is_late).then(12.0).otherwise(10.0))
    before, later = (ltvtool.forecast(it).summary() for it in (log, risen))
    for part in ("existing", "new"):
        assert later[part] == pytest.approx(1.2 * before[part], rel=0.02)


def test_growing_sign_ups_go_on_growing():
    rows = subscribers(16_000, 24, 1, 10.0, 0.1)
    is_kept = np.random.default_rng(5).random(rows.height) < 2.0 ** (
        (rows["start_date"] - last_day(24)).dt.total_days().to_numpy() / 365
    )
    signups = ltvtool.forecast(as_table(rows.filter(is_kept), 24), horizon=6).table["installs"]
    last_month = 16_000 / 24
    assert last_month < signups[0] < signups[4] < 2**0.5 * last_month


def test_the_forecast_follows_a_change_in_churn_and_tells_groups_apart():
    old = subscribers(5_000, 24, 1, 10.0, 0.1).filter(pl.col("start_date") < date(2023, 1, 1))
    lapse = np.where(np.arange(5_000) % 2, 0.4, 0.2)
    new = subscribers(5_000, 24, 1, 10.0, lapse, seed=1, prefix="n").with_columns(
        channel=pl.Series(np.where(lapse > 0.3, "social", "search"))
    )
    rows = pl.concat(
        [
            old.with_columns(channel=pl.lit("search")),
            new.filter(pl.col("start_date") >= date(2023, 1, 1)),
        ]
    )
    curves = ltvtool.fit_retention(as_table(rows, 24), by="channel").table
    first = dict(curves.filter(period=1).select("group", "predicted").rows())
    assert (first["search"], first["social"]) == pytest.approx((0.8, 0.6), abs=0.04)


def test_billing_is_the_sum_of_the_renewals_and_of_the_subscribers():
    rows = subscribers(6_000, 24, 1, 10.0, 0.1)
    result = ltvtool.forecast(as_table(rows, 24), as_of=last_day(24), horizon=3, installs=300)
    table, users = result.table, result.tables["per_user"]
    running = users.filter(status="paid up").height
    assert table["existing"].to_list() == pytest.approx(
        [running * 10 * 0.9**n for n in (1, 2, 3)], rel=0.03
    )
    assert table["new"].to_list() == pytest.approx([3_000, 5_700, 8_130], rel=0.03)
    assert table["mrr"].to_list() == pytest.approx(table["revenue"].to_list(), rel=0.01)
    assert users["expected_revenue"].sum() == pytest.approx(table["existing"].sum())


def test_a_mixed_log_is_forecast_whole(app):
    events = app["events"]
    result = ltvtool.forecast(events, as_of=TODAY, horizon="120d", installs=0, by="plan")
    later = events.filter(pl.col("timestamp") > TODAY)
    assert result.summary()["revenue"] == pytest.approx(later["revenue"].sum(), rel=0.12)
    packs = later.filter(revenue=2.99)["revenue"].sum()
    assert result.table["one_offs"].sum() == pytest.approx(packs, rel=0.35)
    users = result.tables["per_user"]
    assert users["expected_revenue"].sum() == pytest.approx(
        result.table["existing"].sum(), rel=1e-4
    )


def test_a_trial_is_worth_its_conversion_times_a_payer(app):
    found = ltvtool.train_ltv(app["events"], as_of=TODAY).summary()
    assert found["trial_conversion"] == pytest.approx(
        0.4 * 0.5 + 0.25 * 0.45 + 0.35 * 0.28, abs=0.03
    )
    assert found["ltv_per_trial"] == pytest.approx(
        found["trial_conversion"] * found["ltv_per_payer"]
    )


def test_fading_use_and_cancellations_find_who_will_not_renew(app, tmp_path):
    trained = ltvtool.train_churn(app["events"], as_of=TODAY)
    trained.model.save(tmp_path / "churn.model")
    risks = ltvtool.predict(tmp_path / "churn.model", app["events"], as_of=TODAY).table
    assert risks.equals(ltvtool.predict(trained.model, app["events"], as_of=TODAY).table)
    assert (risks.filter(status="cancelled")["p_renew"] == 0).all()
    due = risks.filter(pl.col("p_churn") > 0, status="paid up")
    found = ltvtool.evaluate(due, app["events"]).summary()
    assert found["auc"] > 0.7
    assert abs(found["bias"]) < 0.25


def test_later_rows_cannot_change_a_forecast(app):
    events = app["events"]
    known = events.filter(pl.col("timestamp") <= TODAY)
    assert ltvtool.p_alive(events, as_of=TODAY).table.equals(
        ltvtool.p_alive(known, as_of=TODAY).table
    )


def test_the_backtest_beats_carrying_churn_forward_where_loyalty_grows_with_tenure():
    lapse = np.random.default_rng(0).beta(0.7, 2.2, 8_000).clip(1e-3)
    table = as_table(subscribers(8_000, 36, 1, 10.0, lapse), 36)
    found = ltvtool.backtest(table, every=120, dates=3).summary()
    assert found["mape"] < 0.6 * found["baseline_mape"]


def test_a_flag_that_cannot_apply_is_refused():
    with pytest.raises(UsageError, match=r"--loss.*with subscriptions"):
        ltvtool.train_ltv(as_log(steady_app(14, 300), 14), loss="l2")
    game = ltvtool.simulate(players=300, days=60).table
    with pytest.raises(UsageError, match="--assume-renewal"):
        ltvtool.p_alive(game, assume_renewal=0.5)


def test_the_windows_forecast_and_the_updated_one_both_add_up_to_what_comes(app):
    events = app["events"]
    model = ltvtool.train_ltv(events, as_of=TODAY - timedelta(150), horizon=100).model
    rows = ltvtool.predict(model, events, as_of=TODAY, since=TODAY - timedelta(150)).table
    age = (pl.col("timestamp") - pl.col("install_date")).dt.total_days()
    actual = events.join(rows["user_id", "install_date"], on="user_id").filter(age < 100)
    for name in ("predicted_ltv", "updated_ltv"):
        assert rows[name].sum() == pytest.approx(actual["revenue"].sum(), rel=0.05)
    never_paid = rows.filter(pl.col("install_date") < TODAY - timedelta(20), observed_revenue=0)
    assert never_paid["predicted_ltv"].mean() < 0.05 * rows["predicted_ltv"].mean()


def test_free_users_who_subscribe_later_have_a_value_from_the_start():
    rows = subscribers(3_000, 20, 1, 10.0, 0.2)
    wait = pl.duration(days=pl.Series(np.random.default_rng(0).integers(8, 60, 3_000)))
    installs = rows.select("user_id", timestamp=pl.col("start_date") - wait, revenue=0.0)
    log = pl.concat([installs, as_log(rows.head(1_500), 20)])
    model = ltvtool.train_ltv(log, horizon=180).model
    found = ltvtool.predict(model, log).table.filter("in_sample")
    assert found["observed_revenue"].sum() == 0
    assert found["predicted_ltv"].mean() == pytest.approx(found["revenue_to_date"].mean(), rel=0.1)


def test_campaigns_are_valued_by_their_subscribers(app):
    given = {"users": app["users"], "as_of": TODAY}
    model = ltvtool.train_ltv(app["events"], **given).model
    result = ltvtool.predict(model, app["events"], costs=app["costs"], **given)
    roas = dict(result.tables["campaigns"].select("channel", "roas").rows())
    assert roas["search"] / roas["social"] == pytest.approx((0.45 / 14) / (0.28 / 16), rel=0.15)
