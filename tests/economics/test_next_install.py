"""Pooling and verdicts, on sources whose true value is known."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from ltvtool.economics.cells import size_class
from ltvtool.economics.next_install import Evidence
from ltvtool.economics.pooling import pooled_ratios
from ltvtool.economics.verdicts import ValuePosterior, verdicts
from ltvtool.groups import GROUP


def sources(random, installs, paying, channel=None):
    """Payers' amounts are log-normal, with a mean of 30. So true LTV is 30 times `paying`."""
    group = np.repeat(np.arange(len(installs)), installs)
    pays = random.random(len(group)) < paying[group]
    ltv = pays * random.lognormal(np.log(30) - 1.5**2 / 2, 1.5, len(group))
    users = pl.DataFrame({GROUP: group, "size": size_class(ltv), "ltv": ltv, "users": 1})
    users = users.with_columns(channel=0 if channel is None else channel[group])
    cells = users.group_by(GROUP, "size", "channel", maintain_order=True).sum()
    groups = pl.DataFrame({GROUP: range(len(installs))}).with_columns(campaign=GROUP)
    return Evidence.of(cells, groups), np.bincount(group, ltv) / installs


def posterior_of(evidence):
    ltv, variance, install_variance = evidence.next_install()
    return ValuePosterior(ltv, variance, np.zeros(len(ltv)), install_variance)


def test_identical_sources_get_nearly_the_same_bid():
    evidence, raw = sources(np.random.default_rng(0), np.full(30, 800), np.full(30, 0.04))
    ltv = evidence.next_install().ltv
    assert raw.std() / raw.mean() > 0.3
    assert ltv.std() / ltv.mean() < 0.08
    assert ltv.mean() == pytest.approx(raw.mean(), rel=0.02)


def test_differing_campaigns_are_estimated_better_than_by_their_own_mean():
    random = np.random.default_rng(1)
    channel = np.arange(200) % 5
    paying = 0.04 * np.exp(random.normal(0, 0.3, 200) + np.linspace(-0.6, 0.6, 5)[channel])
    evidence, raw = sources(random, random.integers(100, 1500, 200), paying, channel)
    posterior, truth = posterior_of(evidence), 30 * paying
    lower, upper = posterior.interval()
    assert np.square(posterior.ltv - truth).sum() < 0.5 * np.square(raw - truth).sum()
    # On the wide side, as the intervals allow for payers' amounts differing too.
    assert 0.75 < ((lower < truth) & (truth < upper)).mean() < 0.95


@pytest.mark.parametrize("keeps_its_standing", [True, False])
def test_earlier_installs_count_as_far_as_sources_keep_their_standing(keeps_its_standing):
    random, today = np.random.default_rng(5), date(2025, 1, 1)
    paying = 0.04 * random.lognormal(0, 0.5, (3, 60))
    paying[1:] = paying[0] if keeps_its_standing else paying[1:]
    now, *before = (
        sources(random, np.full(60, size), one)[0].cells.with_columns(
            install_date=today - timedelta(days)
        )
        for one, size, days in zip(paying, (300, 1500, 1500), (0, 1, 2), strict=True)
    )
    alone = Evidence(now, [], 60)
    own, helped = (
        np.square(one.next_install().ltv[:60] - 30 * paying[0]).sum()
        for one in (alone, alone.with_earlier(pl.concat(before)))
    )
    assert helped < own * (0.5 if keeps_its_standing else 1.15)


def test_a_new_campaign_starts_from_its_own_channel():
    channel = np.repeat([0, 1], 6)
    installs = np.tile([4000] * 5 + [5], 2)
    evidence, _ = sources(np.random.default_rng(2), installs, 0.02 + 0.1 * channel, channel)
    assert evidence.next_install().ltv[[5, 11]] == pytest.approx([0.6, 3.6], rel=0.3)


def test_a_cheap_source_is_not_taken_for_average_where_price_follows_quality():
    paying = np.append(np.geomspace(0.01, 0.16, 20), 0.01)
    evidence, _ = sources(np.random.default_rng(4), np.array([2000] * 20 + [20]), paying)
    assert evidence.next_install().ltv[-1] > 3 * 0.3
    assert evidence.next_install(cpi=30 * paying).ltv[-1] == pytest.approx(0.3, rel=0.5)


def test_one_whale_does_not_buy_a_small_source_a_large_bid():
    evidence, _ = sources(np.random.default_rng(3), np.array([3000] * 9 + [32]), np.full(10, 0.04))
    whale = evidence.cells.tail(1).with_columns(ltv=3000.0, users=pl.lit(1, pl.Int32))
    ltv = Evidence(pl.concat([evidence.cells, whale]), [], 10).next_install().ltv
    assert ltv[-1] < 2 * ltv[:-1].mean()


def test_ample_evidence_is_not_pooled_and_crossed_factors_fill_a_gap():
    rows, columns = np.divmod(np.arange(16), 4)
    rate = np.array([1, 2, 3, 5])[rows] * np.array([0.5, 1, 1.5, 2])[columns]
    exposure = np.append(np.full(15, 1e5), 1e-9)
    pooled = pooled_ratios(rate * exposure, exposure, [rows, columns])
    assert pooled.mean[:15] == pytest.approx(rate[:15], rel=0.002)
    assert pooled.mean[15] == pytest.approx(10, rel=0.05)


def test_each_verdict_follows_from_its_probability():
    noise = np.array([0.01, 0.01, 0.002, 0.2, 0.2])
    posterior = ValuePosterior(
        np.array([1.5, 0.6, 1.0, 1.3, 1.3]), noise, np.zeros(5), np.full(5, 100)
    )
    table = verdicts(posterior, np.array([1, 1, 1, 1, np.nan]))
    assert table["verdict"].to_list() == ["scale", "cut", "hold", "wait", None]
    assert table["p_target"].to_list()[:3] == pytest.approx([0.99, 0.01, 0.49], abs=0.005)
    # With the installs that it asks for, the same estimate is decisive.
    later = 1 / (1 / noise + table["installs_needed"].fill_null(0).to_numpy() / 100)
    assert (
        verdicts(posterior._replace(sampling_variance=later), np.ones(5))["verdict"][3] == "scale"
    )
