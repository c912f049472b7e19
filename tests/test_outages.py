import numpy as np

from ltvtool.outages import MissingDays, Outages

MISSING = MissingDays.of([12, 5, 10, 11])


def test_a_span_counts_only_its_observed_days():
    assert MISSING.observed([1, 5, 10, 13, 9], [20, 5, 13, 13, 3]).tolist() == [16, 0, 1, 1, 0]
    assert MISSING.is_lost([4, 5, 12]).tolist() == [False, True, True]


def test_a_month_may_lose_a_day_and_a_week_may_not():
    assert MISSING.covers([-20, 0], [9, 6]).tolist() == [True, False]


def test_the_last_whole_day_is_before_a_trailing_outage():
    assert [MISSING.last_whole_day(day) for day in (5, 9, 12, 13)] == [4, 9, 9, 13]


def test_shifting_steps_over_missing_days():
    observed = [day for day in range(30) if day not in MISSING.days]
    for by in (1, 3, 7):
        assert MISSING.shift(np.array(observed[:-by]), by).tolist() == observed[by:]
        assert MISSING.shift(np.array(observed[by:]), -by).tolist() == observed[:-by]


def test_streams_are_joined_and_cut():
    outages = Outages(purchases=MISSING, ads=MissingDays((7, 10)))
    assert not outages.missing("activity")
    assert outages.cut(10).missing("purchases", "ads").days == (5, 7, 10)
