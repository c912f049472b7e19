"""A model whose checksums are honest but whose content is not: a clean error, or a prediction."""

import copy
import os
import random
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import ltvtool
from ltvtool.modelfile import read_model_file
from ltvtool.report.html import as_html
from ltvtool.simulation import simulate_game

# Set FORGERIES=100000 to try every field with every value.
FORGERIES = int(os.environ.get("FORGERIES", "25"))
GONE = object()
TRAIN = {
    "ltv": lambda log: ltvtool.train_ltv(log, window=7, horizon=30),
    "churn": lambda log: ltvtool.train_churn(log, horizon=7),
    "churn table": lambda table: ltvtool.train_churn(table, target="left", tenure_col="months"),
    "p-alive": ltvtool.p_alive,
    "retention": lambda log: ltvtool.fit_retention(log, by="channel"),
}


@pytest.fixture(scope="module")
def log():
    game = simulate_game(players=800, days=80, payer_scale=6, details=())
    return ltvtool.read_events(game.events, users=game.users)


def customers():
    rng = np.random.default_rng(0)
    plan, use, months = rng.integers(0, 2, 600), rng.normal(size=600), rng.integers(1, 40, 600)
    left = rng.random(600) < np.where((use > 0) == plan, 0.7, 0.1)
    return pl.DataFrame(
        {"plan": np.array(["a", "b"])[plan], "use": use, "months": months, "left": left}
    )


def places(data, path=()):
    """Every field, and the first item of every list."""
    yield path, data
    keys = (
        data if isinstance(data, dict) else range(len(data[:1])) if isinstance(data, list) else ()
    )
    for key in keys:
        yield from places(data[key], (*path, key))


def wrong_values(value):
    match value:
        case bool():
            return [GONE, not value]
        case int():
            return [GONE, -1, 0, value + 1, 10**9, 10**30]
        case float():
            return [None, -1.0, 0.0, 1e308]
        case str():
            return [GONE, "", "user", "^.*$"]
        case list():
            return [None, [], value[:-1], value * 2, value[::-1]]
        case _:
            return [GONE, {}, 1]


def changed(data, path, value):
    holder = [copy.deepcopy(data)]
    parent, key = holder, 0
    for step in path:
        parent, key = parent[key], step
    if value is GONE:
        del parent[key]
    else:
        parent[key] = value
    return holder[0] if holder else None


@pytest.mark.parametrize("kind", TRAIN)
def test_any_forged_field_gives_a_clean_error_or_a_prediction(kind, log, tmp_path):
    data, few = [customers()] * 2 if kind == "churn table" else (log, log.sample(200))
    TRAIN[kind](data).model.save(tmp_path / "honest")
    honest = read_model_file(tmp_path / "honest")
    changes = [
        (path, wrong) for path, value in places(honest.spec) for wrong in wrong_values(value)
    ]
    random.Random(0).shuffle(changes)
    forgeries = {
        f"{path} = {wrong!r:.40}": replace(honest, spec=changed(honest.spec, path, wrong))
        for path, wrong in changes[:FORGERIES]
    }
    forgeries |= {f"kind {other}": replace(honest, kind=other) for other in [*TRAIN, "other"]}
    forgeries["no boosters"] = replace(honest, boosters={})
    crashes = {}
    assert ltvtool.predict(tmp_path / "honest", few).table.height
    for number, (what, forged) in enumerate(forgeries.items()):
        (tmp_path / str(number)).write_bytes(forged.to_bytes())
        try:
            with suppress(ltvtool.LtvError):
                as_html(ltvtool.predict(tmp_path / str(number), few).report)
        except Exception as error:
            crashes[what] = f"{error!r:.120}"
    assert not crashes, "\n".join(f"{what}: {error}" for what, error in sorted(crashes.items()))
