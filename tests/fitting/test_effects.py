"""The mixed model against closed forms, and against effects that are known."""

import numpy as np
import polars as pl
import pytest

from ltvtool.fitting.effects import Effects, Term
from ltvtool.fitting.special import logit, sigmoid


def test_a_constant_has_the_binomial_estimate_and_its_standard_error():
    cells = pl.DataFrame({"one": [1.0], "events": [200.0], "exposure": [1_000.0]})
    fitted = Effects.fit(cells, [Term(None, 50, "one")], "logistic").at(cells, with_draws=True)[0]
    assert fitted[0] == pytest.approx(logit(0.2), abs=1e-3)
    assert fitted[1:].std() == pytest.approx((1_000 * 0.2 * 0.8) ** -0.5, rel=0.15)


def test_the_spread_between_groups_is_learned_and_a_new_group_is_as_uncertain():
    random = np.random.default_rng(0)
    events = random.binomial(400, sigmoid(random.normal(-1, 0.6, 150)))
    cells = pl.DataFrame({"group": range(150), "events": events, "exposure": 400, "one": 1.0})
    terms = [Term(None, 5, "one"), Term("group", 0.1, is_learned=True)]
    effects = Effects.fit(cells, terms, "logistic")
    assert effects.effects[1].sd == pytest.approx(0.6, rel=0.15)
    unseen = effects.at(pl.DataFrame({"group": [999]}), with_draws=True)[0]
    assert (unseen[0], unseen[1:].std()) == pytest.approx((0, 0.6), abs=0.13)


def test_a_random_walk_is_forecast_from_its_last_level_with_growing_doubt():
    cells = pl.DataFrame({"month": range(20), "events": [1_000] * 10 + [2_000] * 10})
    cells = cells.with_columns(exposure=1.0, one=1.0)
    effects = Effects.fit(
        cells, [Term(None, 20, "one"), Term("month", 0.2, is_walk=True)], "poisson"
    )
    near, far = effects.at(pl.DataFrame({"month": [20, 28], "one": 1.0}), with_draws=True)
    assert np.exp([near[0], far[0]]) == pytest.approx(2_000, rel=0.01)
    assert (near[1:].std(), far[1:].std()) == pytest.approx((0.2, 0.6), rel=0.2)
