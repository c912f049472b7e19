"""`auto` on customers who never leave, and whose visits follow a known calendar."""

import numpy as np
import polars as pl
import pytest

from ltvtool import p_alive, predict, read_events

DAYS = np.arange(np.datetime64("2021-01-01"), np.datetime64("2024-03-01"))
IS_DECEMBER = DAYS.astype("datetime64[M]").astype(int) % 12 == 11


def shop(by_day):
    """The log, and the visits truly to be expected of each day."""
    rng = np.random.default_rng(0)
    has_come = np.arange(len(DAYS)) >= rng.integers(0, 600, (600, 1))
    chances = has_come * rng.gamma(4, 0.008, (600, 1)) * by_day
    user, day = np.nonzero(rng.random(chances.shape) < chances)
    return read_events(pl.DataFrame({"user_id": user, "date": DAYS[day]})), chances.sum(axis=0)


def truth(by_day, as_of, horizon):
    return by_day[np.datetime64(as_of) < DAYS][:horizon].sum()


def test_a_yearly_peak_is_expected_and_then_not_carried_forward():
    log, by_day = shop(np.where(IS_DECEMBER, 2.0, 1.0))
    before = p_alive(log, as_of="2023-11-30")
    december = truth(by_day, "2023-11-30", 30)
    plain = p_alive(log, as_of="2023-11-30", model="mbg-nbd").summary()
    assert plain["expected_active_days"] < 0.6 * december
    assert before.summary()["expected_active_days"] == pytest.approx(december, rel=0.2)
    assert "more visits than recent habits" in " ".join(before.report.answers)
    after = predict(before.model, log, as_of="2024-01-15").summary()
    assert after["expected_active_days"] == pytest.approx(truth(by_day, "2024-01-15", 30), rel=0.1)


def test_a_steady_shop_is_left_alone_but_for_its_weekends():
    log, by_day = shop(np.is_busday(DAYS) * 1.0 + 0.2)
    friday = p_alive(log, as_of="2023-06-30", horizon=28)
    assert friday.summary()["calendar_factor"] == pytest.approx(1, abs=0.04)
    weekend = predict(friday.model, log, as_of="2023-06-30", horizon=2).summary()
    assert weekend["expected_active_days"] == pytest.approx(truth(by_day, "2023-06-30", 2), rel=0.4)
