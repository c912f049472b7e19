import numpy as np
import pytest

from ltvtool.churn.definition import Definition
from ltvtool.churn.labels import Labeller
from ltvtool.features.snapshot_timeline import Snapshots
from ltvtool.options.churn import LabelOptions
from ltvtool.outages import Outages


def visits(**days_by_user):
    return [(user, day, "play", 0) for user, days in days_by_user.items() for day in days]


def active_days(labeller, start):
    at = labeller.spells.within(start, labeller.shard.as_of).every(1, np.zeros(99, dtype=int))
    return [
        (at.day[at.user == user] - start).tolist() for user in range(labeller.shard.users.height)
    ]


def first_user_on(days, start):
    return Snapshots(np.zeros(len(days), dtype=int), np.array(days) + start)


@pytest.mark.parametrize(
    ("within", "least", "lead", "lost"), [(5, 1, 0, ()), (3, 3, 2, ()), (8, 2, 1, (20, 21, 22, 40))]
)
def test_labels_agree_with_a_day_by_day_reading(shard_of, start, within, least, lead, lost):
    rng = np.random.default_rng(within)
    logged = [day for day in range(60) if day not in lost]
    came = {f"u{n:02}": sorted(rng.choice(logged, 1 + n, False).tolist()) for n in range(25)}
    definition = Definition(horizon=5, lead=lead, active_within=within, min_active_days=least)
    labeller = Labeller(
        shard_of(visits(**came), 59), definition, Outages.everywhere(start + day for day in lost)
    )

    for place, day in enumerate(logged):
        recent = set(logged[: place + 1][-within:])
        window = set(logged[place + 1 + lead :][:5])
        expected = {
            user: float(not window & set(days)) if len(window) == 5 else np.nan
            for user, days in enumerate(came.values())
            if recent & set(days) and sum(seen <= day for seen in days) >= least
        }
        at = labeller.spells.on(start + day)
        found = dict(zip(at.user.tolist(), labeller.churned(at), strict=True))
        assert found == pytest.approx(expected, nan_ok=True)


def test_a_refund_is_not_a_visit(shard_of, start):
    shard = shard_of([("a", 0, "buy", 5), ("a", 2, "buy", -5)], 9)
    assert Labeller(shard, Definition(horizon=3)).churned(first_user_on([0], start)) == [1]


def test_a_stay_ends_at_the_last_visit_before_a_silence(shard_of, start):
    labeller = Labeller(shard_of(visits(a=[0, 2, 5, 12, 14]), 20), Definition(horizon=3))
    stayed, followed = labeller.remaining_days(first_user_on([0, 3, 5, 12], start))
    assert stayed.tolist() == [5, 2, 0, 2]
    assert followed.tolist() == [17, 14, 12, 5]


def test_subscribers_are_active_however_quiet_until_they_cancel_and_again_on_paying(
    shard_of, start
):
    rows = [
        *[("a", 0, "pay", 9), ("a", 4, "cancel", 0), ("a", 5, "play", 0), ("a", 8, "pay", 9)],
        *[("b", 6, "pay", 9)],
        *[("c", 1, "pay", 9), ("c", 1, "cancel", 0), ("c", 3, "cancel", 0)],
    ]
    labeller = Labeller(
        shard_of(rows, 10), Definition.of(2, LabelOptions.of({"churn_event": "Cancel"}))
    )
    assert active_days(labeller, start) == [[0, 1, 2, 3, 8, 9, 10], [6, 7, 8, 9, 10], []]
    churned = labeller.churned(first_user_on([1, 2, 3, 8, 9], start))
    assert churned == pytest.approx([0, 1, 1, 0, np.nan], nan_ok=True)


def test_use_within_a_paid_up_month_is_no_resubscription(shard_of, start):
    rows = [*visits(a=[0, 10, 30, 38]), ("a", 2, "cancel", 0)]
    definition = Definition(active_within=None, churn_events=("cancel",), resumes_on_use=True)
    assert active_days(Labeller(shard_of(rows, 40), definition), start) == [[0, 1, 38, 39, 40]]


def test_one_who_cancels_within_the_lead_has_no_label(shard_of, start):
    shard = shard_of([("a", 0, "pay", 9), ("a", 10, "cancel", 0)], 20)
    labeller = Labeller(
        shard, Definition.of(3, LabelOptions.of({"lead": 2, "churn_event": "cancel"}))
    )
    churned = labeller.churned(first_user_on([4, 5, 7, 8], start))
    assert churned == pytest.approx([0, 1, 1, np.nan], nan_ok=True)
