"""How good bids and verdicts are, and ROAS with unattributed installs, on simulated games.

python -m benchmarks.accuracy_campaigns [--seeds N]

A model is trained on a game, and scores its last 90 days of installs. A campaign is a weighting of
those users, so its true value is known exactly, and its installs are drawn by those weights.
"""

import argparse
from collections.abc import Iterator
from datetime import timedelta
from functools import partial

import numpy as np
import polars as pl

from benchmarks.tables import markdown
from ltvtool import predict, read_events, train_ltv
from ltvtool.economics.campaigns import CampaignTerms, value_campaigns
from ltvtool.features.costs import Costs, cost_column
from ltvtool.features.table_plan import map_table
from ltvtool.ltv.amounts import net_amounts
from ltvtool.ltv.intervals import group_quantiles
from ltvtool.ltv.prediction import prediction_table
from ltvtool.simulation import Game, simulate_game

HORIZON, RECENT, DRAWS = 180, 90, 5
MOVED = 0.5  # Of a campaign's spend, up or down.
FIRST_SEED = 201


def scored(model, table) -> pl.DataFrame:
    rows = prediction_table(model, table, sorted({1, 7, 30}), updated_curve=True)
    return rows.select("user_id").hstack(net_amounts(rows, table, 0.0))


def population(game: Game, model, activity) -> pl.DataFrame:
    """Each recent user as a cell of the campaign table, with what they truly brought."""
    pieces, _ = map_table(partial(scored, model), model.features, activity, (), None)
    truth = game.true_ltv(HORIZON).with_columns(pl.col("user_id").cast(pl.String))
    users = pl.concat(pieces).join(truth, on="user_id", maintain_order="left")
    return users.filter(pl.col("install_date") > game.today - timedelta(RECENT))


def campaign_table(users: pl.DataFrame, weights: list, sizes, cpi=None) -> pl.DataFrame:
    random = np.random.default_rng(int(sum(sizes)))
    drawn = [random.choice(len(w), n, p=w) for w, n in zip(weights, sizes, strict=True)]
    names = pl.Series("campaign", [f"{number:03}" for number in range(len(sizes))])
    number = np.repeat(np.arange(len(sizes)), sizes)
    cells = users.drop("user_id")[np.concatenate(drawn)].with_columns(names.gather(number), users=1)
    costs = None
    if cpi is not None:
        rows = cells.select(
            pl.col("campaign").alias(cost_column("campaign")),
            date="install_date",
            spend=cpi[number],
            reported_installs=pl.lit(None, pl.Float64),
        )
        costs = Costs(rows, ("campaign",), "costs")
    terms = CampaignTerms(["campaign"], costs)
    return value_campaigns(cells, HORIZON, ["campaign"], terms, group_quantiles).table


def identical(users: pl.DataFrame, random: np.random.Generator) -> list[float]:
    same = [np.full(users.height, 1 / users.height)] * 30
    table = campaign_table(users, same, random.poisson(600, 30))
    return [table[name].std() / table[name].mean() for name in ("max_bid", "ltv_per_install")]


def differing(users: pl.DataFrame, random: np.random.Generator, following: float) -> list[float]:
    """Each campaign is in one channel, with its own mix of countries and devices and its own pull
    on spenders. Its CPI goes as its true value to the power `following`, give or take 30%."""
    paid = users.filter(pl.col("channel") != "organic")
    ltv = paid["true_ltv"].to_numpy()
    channel, audience = (
        paid.select(pl.struct(names).rank("dense") - 1).to_series().to_numpy()
        for names in (["channel"], ["country", "device"])
    )
    weights = []
    for number in range(200):
        pull = random.normal(0, 0.1) * np.log1p(ltv.clip(0))
        weight = np.exp(random.normal(0, 1, audience.max() + 1)[audience] + pull)
        weight *= channel == number % (channel.max() + 1)
        weights.append(weight / weight.sum())
    truth = np.array(weights) @ ltv
    cpi = truth.mean() * (truth / truth.mean()) ** following * random.lognormal(0, 0.3, 200)
    sizes = np.ceil(random.lognormal(np.log(400), 0.8, 200)).astype(int)
    table = campaign_table(paid, weights, sizes, cpi)
    pooled, raw, lower, upper, early, spend = (
        table[name].to_numpy()
        for name in ("next_ltv", "ltv_per_install", "next_lower", "next_upper", "roas_d7", "spend")
    )
    profit = MOVED * spend * (truth / cpi - 1) / spend.sum()
    move = table["verdict"].replace_strict({"scale": 1, "cut": -1}, default=0).to_numpy()
    # The rival is told the true share of LTV that comes by day 7.
    by_day_7 = np.where(early >= paid["ltv_d7"].sum() / ltv.sum(), 1, -1)
    return [
        np.square(pooled - truth).sum() / np.square(raw - truth).sum(),
        ((lower <= truth) & (truth <= upper)).mean(),
        (move != 0).mean(),
        (move * profit > 0).sum() / (move != 0).sum(),
        move @ profit,
        by_day_7 @ profit,
    ]


def unattributed(game: Game, model, random: np.random.Generator) -> Iterator[list[str]]:
    """Each paid channel's ROAS against the truth, with a quarter of paid installs unattributed."""
    first, last = game.today - timedelta(RECENT - 1), game.today - timedelta(model.windows[0])
    recent = game.true_ltv(HORIZON).filter(pl.col("install_date").is_between(first, last))
    truth = recent.group_by("channel").agg(pl.sum("true_ltv"))
    draw, is_paid = pl.Series(random.random(game.users.height)), pl.col("channel") != "organic"
    is_ios = game.users["device"] != "android"
    losses = {
        "none": (pl.lit(False), None),
        "at random, as organic": (draw < 0.25, "organic"),
        "on iOS, as unknown": (is_ios & (draw < 0.25 / is_ios.mean()), None),
    }
    events = game.events.join(recent, on="user_id", how="semi")
    for name, (is_lost, label) in losses.items():
        channel = pl.when(is_paid & is_lost).then(pl.lit(label)).otherwise("channel")
        users = game.users.with_columns(channel=channel).join(recent, on="user_id", how="semi")
        result = predict(
            model, events, users=users, costs=game.costs, by="channel", as_of=game.today
        )
        rows = result.tables["campaigns"].drop_nulls("roas").join(truth, on="channel")
        errors = rows.sort("channel").select(
            pl.col("roas") * pl.col("spend") / pl.col("true_ltv") - 1
        )
        yield [name, str(game.settings.seed), *(f"{error:+.0%}" for error in errors.to_series())]


def main(n_seeds: int) -> None:
    spreads, campaigns, lost = [], {0.5: [], 1.0: []}, []
    for seed in range(FIRST_SEED, FIRST_SEED + n_seeds):
        game = simulate_game(players=120_000, days=270, days_after=HORIZON, details=(), seed=seed)
        activity = read_events(game.events, users=game.users, as_of=game.today)
        model = train_ltv(activity, horizon=HORIZON).model
        users, random = population(game, model, activity), np.random.default_rng(seed)
        for _ in range(DRAWS):
            spreads.append(identical(users, random))
            for following, found in campaigns.items():
                found.append(differing(users, random, following))
        lost += unattributed(game, model, random)
    (bids, own), worst = np.mean(spreads, axis=0), np.max(spreads, axis=0)[0]
    print(
        f"30 identical sources: bids spread {bids:.1%} (at most {worst:.1%}), own LTV {own:.0%}\n"
    )
    header = [
        "CPI as value to the power",
        "squared error over raw",
        "inside 80%",
        "moved",
        "rightly",
    ]
    lines = [
        [str(following), *(f"{figure:.1%}" for figure in np.mean(found, axis=0))]
        for following, found in campaigns.items()
    ]
    print(markdown([*header, "gain by verdict", "by day-7 ROAS"], lines), end="\n\n")
    channels = sorted({*game.users["channel"]} - {"organic"})
    print(markdown(["unattributed", "seed", *channels], sorted(lost)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    main(parser.parse_args().seeds)
