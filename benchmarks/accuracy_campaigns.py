"""How good bids and verdicts are, and ROAS with unattributed installs, on simulated games.

python -m benchmarks.accuracy_campaigns [--seeds N]

Campaigns are made in two ways. Generated ones have their own share of payers and size of purchases,
and go through `train-ltv` and `predict`. Weighted ones are draws from the scored users of a game.
"""

import argparse
from collections import defaultdict
from functools import partial
from itertools import product

import numpy as np
import polars as pl

from benchmarks import weibull_games
from benchmarks.tables import markdown
from ltvtool import predict, read_events, train_ltv
from ltvtool.economics.campaigns import CampaignTerms, value_campaigns
from ltvtool.economics.cells import ROAS_AGES, SIZE_CLASS, curve_column, logged_column, size_class
from ltvtool.features.costs import Costs, cost_column
from ltvtool.features.table_plan import map_table
from ltvtool.ingest.tables.costs import read_costs
from ltvtool.ltv.amounts import net_amounts
from ltvtool.ltv.intervals import group_quantiles
from ltvtool.ltv.prediction import prediction_table
from ltvtool.options.reading import ReadOptions
from ltvtool.simulation import simulate_game

HORIZON, DRAWS = 180, 5
AGES = {"past day 180": (180, 270), "of all ages": (0, 270), "under 90 days old": (0, 89)}
LARGE_CHANNELS = ("search_ads", "social_ads", "video_ads")
MOVED = 0.5  # Of a campaign's spend, up or down.
FIRST_SEED = 201


def scored(model, table) -> pl.DataFrame:
    rows = prediction_table(model, table, sorted({1, 7, 30}), updated_curve=True)
    return rows.select("user_id").hstack(net_amounts(rows, table, 0.0))


def population(seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each user as a cell of the campaign table, with what they truly brought; and the costs."""
    game = simulate_game(players=120_000, days=270, days_after=HORIZON, details=(), seed=seed)
    activity = read_events(game.events, users=game.users, as_of=game.today)
    model = train_ltv(activity, horizon=HORIZON).model
    pieces, _ = map_table(partial(scored, model), model.features, activity, (), None)
    truth = game.true_ltv(HORIZON).with_columns(pl.col("user_id").cast(pl.String))
    users = pl.concat(pieces).join(truth, on="user_id", maintain_order="left")
    age = (game.today - pl.col("install_date")).dt.total_days()
    return users.drop("user_id").with_columns(age=age, users=1), game.costs


def campaign_table(users: pl.DataFrame, weights: list, sizes, cpi=None) -> pl.DataFrame:
    random = np.random.default_rng(int(sum(sizes)))
    drawn = [random.choice(len(w), n, p=w) for w, n in zip(weights, sizes, strict=True)]
    names = pl.Series("campaign", [f"{number:03}" for number in range(len(sizes))])
    number = np.repeat(np.arange(len(sizes)), sizes)
    cells = users[np.concatenate(drawn)].with_columns(names.gather(number))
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


def differing(users: pl.DataFrame, random: np.random.Generator, day_7_goal: float) -> list[float]:
    """Each campaign is in one channel, with its own mix of countries and devices and its own pull
    on spenders."""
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
    cpi = prices(truth, random)
    sizes = np.ceil(random.lognormal(np.log(400), 0.8, 200)).astype(int)
    return judged(campaign_table(paid, weights, sizes, cpi), truth, cpi, day_7_goal)


def generated(seed: int, n_days: int) -> dict[str, list[float]]:
    """200 campaigns in five channels. A log of over 90 days is also reported with --recent 90."""
    random, channel = np.random.default_rng(seed), np.arange(200) % 5
    game = weibull_games.parameters(random)
    paying = weibull_games.PAYING * random.lognormal(random.normal(0, 0.2, 5)[channel], 0.3)
    budget = random.lognormal(0, 0.2, 200)
    payers = weibull_games.user_days(random, game, 200_000, 1, paying=1)
    truth = paying * budget * payers["revenue"].sum() / 200_000
    day_7_goal = payers.filter(pl.col("age") <= 7)["revenue"].sum() / payers["revenue"].sum()
    cpi = prices(truth, random)
    source = np.repeat(np.arange(200), np.ceil(random.lognormal(np.log(300), 0.8, 200)).astype(int))
    rows = weibull_games.user_days(random, game, len(source), n_days, paying[source])
    rows = rows.with_columns(pl.col("revenue") * budget[source[rows["user_id"]]])
    users = rows.filter(age=0).select(
        "user_id",
        install_date=weibull_games.dated(pl.col("install")),
        channel=pl.format("channel {}", pl.Series(channel[source])),
        campaign=pl.format("campaign {}", pl.Series(source + 100)),
    )
    costs = users.select("channel", "campaign", date="install_date", spend=cpi[source])
    costs = costs.group_by("date", "channel", "campaign").sum()
    log = read_events(weibull_games.as_log(rows, n_days), users=users)
    model, found = train_ltv(log).model, {}
    views = {"of all ages": None, "the last 90 days, with earlier ones as evidence": 90}
    for name, recent in (views if n_days > 90 else {"a log of 90 days": None}).items():
        table = predict(model, log, costs=costs, recent=recent).tables["campaigns"].sort("campaign")
        number = table["campaign"].cast(pl.String).str.slice(9).cast(int).to_numpy() - 100
        found[f"generated, {name}"] = judged(table, truth[number], cpi[number], day_7_goal)
    return found


def prices(truth: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """As the true value to a power from 0.5 to 1, give or take 30%."""
    following = random.uniform(0.5, 1)
    return truth.mean() * (truth / truth.mean()) ** following * random.lognormal(0, 0.3, len(truth))


def judged(table: pl.DataFrame, truth, cpi, day_7_goal: float) -> list[float]:
    pooled, raw, lower, upper, early, spend = (
        table[name].to_numpy()
        for name in ("next_ltv", "ltv_per_install", "next_lower", "next_upper", "roas_d7", "spend")
    )
    profit = MOVED * spend * (truth / cpi - 1) / spend.sum()
    move = table["verdict"].replace_strict({"scale": 1, "cut": -1}, default=0).to_numpy()
    by_day_7 = np.where(early >= day_7_goal, 1, -1)
    return [
        np.square(pooled - truth).sum() / np.square(raw - truth).sum(),
        ((lower <= truth) & (truth <= upper)).mean(),
        (move != 0).mean(),
        (move * profit > 0).sum() / (move != 0).sum(),
        move @ profit,
        by_day_7 @ profit,
    ]


def unattributed(users: pl.DataFrame, costs: Costs, is_lost: pl.Series, label: str | None) -> list:
    """Each large channel's error in ROAS. All revenue is known, so it is the imputation's alone."""
    is_paid = pl.col("channel") != "organic"
    cells = users.group_by(
        "install_date",
        "country",
        pl.when(is_paid & is_lost).then(pl.lit(label)).otherwise("channel").alias("channel"),
        pl.Series(SIZE_CLASS, size_class(users["true_ltv"].to_numpy())),
        *map(logged_column, ROAS_AGES),
        maintain_order=True,
    ).agg(pl.sum("users", *map(curve_column, ROAS_AGES)), ltv=pl.sum("true_ltv"))
    nothing = dict.fromkeys(
        ("observed", "predicted_future", "future_variance", "shared_error"), 0.0
    )
    cells = cells.with_columns(to_date="ltv", **nothing)
    terms = CampaignTerms(["channel"], costs)
    rows = value_campaigns(cells, HORIZON, ["channel", "country"], terms, group_quantiles).table
    rows = rows.join(users.group_by("channel").agg(pl.sum("true_ltv")), on="channel")
    large = rows.filter(pl.col("channel").is_in(LARGE_CHANNELS))
    return list(large["roas"] * large["spend"] / large["true_ltv"] - 1)


def main(n_seeds: int) -> None:
    spreads, campaigns, errors = [], defaultdict(list), defaultdict(list)
    for seed in range(FIRST_SEED, FIRST_SEED + n_seeds):
        (users, spent), random = population(seed), np.random.default_rng(seed)
        costs, is_ios = read_costs(spent, ReadOptions()), users["device"] != "android"
        mature = users.filter(pl.col("age") >= HORIZON)
        day_7_goal = mature["ltv_d7"].sum() / mature["ltv"].sum()
        for _ in range(DRAWS):
            spreads.append(identical(users, random))
            for name, ages in AGES.items():
                aged = users.filter(pl.col("age").is_between(*ages))
                campaigns[f"weighted, {name}"].append(differing(aged, random, day_7_goal))
            draw = pl.Series(random.random(users.height))
            errors["at random, blank"] += unattributed(users, costs, draw < 0.25, None)
            errors["at random, as organic"] += unattributed(users, costs, draw < 0.25, "organic")
            on_ios = is_ios & (draw < 0.25 / is_ios.mean())
            errors["on iOS, blank"] += unattributed(users, costs, on_ios, None)
    for seed, n_days in product(range(FIRST_SEED, FIRST_SEED + 2 * n_seeds), (300, 90)):
        for name, figures in generated(seed * n_days, n_days).items():
            campaigns[name].append(figures)
    (bids, own), worst = np.mean(spreads, axis=0), np.max(spreads, axis=0)[0]
    print(f"30 identical sources: bids spread {bids:.1%} (at most {worst:.1%}), own LTV {own:.0%}")
    header = ["installs", "squared error over own LTV's", "inside 80%", "moved", "rightly"]
    lines = [
        [name, *(f"{figure:.1%}" for figure in np.mean(found, axis=0))]
        for name, found in campaigns.items()
    ]
    print(markdown([*header, "gain by verdict", "by day-7 ROAS"], lines), end="\n\n")
    lines = [
        [name, f"{np.mean(found):+.1%}", f"{size.mean():.1%}", f"{(size < 0.1).mean():.0%}"]
        for name, found in errors.items()
        for size in [np.abs(found)]
    ]
    print(markdown(["unattributed", "bias", "mean error", "within 10%"], lines))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    main(parser.parse_args().seeds)
