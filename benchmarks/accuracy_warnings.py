"""How well veterans are detected, and how early a failing LTV model is caught.

python -m benchmarks.accuracy_warnings veterans|early
"""

import argparse
from datetime import timedelta

import polars as pl

from ltvtool import evaluate, predict, read_events, train_ltv
from ltvtool.features.installs import find_installs
from ltvtool.simulation import simulate_game


def veterans() -> None:
    """Simulated logs that start a year after launch, read without install dates; then launches."""
    for players, days in ((20_000, 450), (5_000, 90), (1_500, 21)):
        game = simulate_game(players=players, days=days, days_before=365, details=())
        activity = read_events(game.events)
        installs = find_installs(activity)
        marked = activity.reduce(lambda shard: shard.users).with_columns(
            veteran=installs.is_veteran()
        )
        truth = game.users.select(
            pl.col("user_id").cast(pl.String),
            is_old=pl.col("install_date").cast(pl.Int32) < installs.log_start,
        )
        users = marked.join(truth, on="user_id")
        kept = users.filter(~pl.col("veteran"))
        print(
            f"{days} days: burn-in {installs.burn_in_end - installs.log_start}, old players "
            f"{users['is_old'].mean():.1%} -> {kept['is_old'].mean():.1%} of installs, real "
            f"installs kept {(~kept['is_old']).sum() / (~users['is_old']).sum():.0%}"
        )
    launches = [
        simulate_game(players=players, days=days, seed=seed, details=(), scenario=scenario)
        for seed in range(20)
        for players, days, scenario in ((500, 30, "steady"), (3_000, 200, "channel-mix"))
    ]
    n_alarms = sum(bool(find_installs(read_events(game.events)).notes) for game in launches)
    print(f"burn-in in {n_alarms} of {len(launches)} true launches")


def early() -> None:
    """Four weeks of simulated installs, judged four weeks after the last and again at day 180."""
    for seed in range(5):
        game = simulate_game(
            players=40_000,
            days=300,
            days_after=210,
            install_days_after=28,
            install_scale_after=8,
            details=(),
            revenue="purchases",
            seed=seed,
        )
        users, today = game.users, game.today
        model = train_ltv(game.events, users=users, as_of=today).model
        scored = predict(
            model, game.events, users=users, as_of=today + timedelta(35), since=today + timedelta(1)
        ).table
        dated = game.events.join(users.select("user_id", "install_date"), on="user_id")
        installed = pl.col("install_date")
        is_hit = (installed > today) & (pl.col("timestamp").dt.date() > installed + timedelta(7))
        for factor in (1.0, 0.6):
            events = dated.with_columns(
                pl.col("revenue") * pl.when(is_hit).then(factor).otherwise(1)
            )
            soon = evaluate(scored, events, users=users, as_of=today + timedelta(56)).summary()
            final = evaluate(scored, events, users=users).summary()
            print(
                f"seed {seed}, later spending x{factor}, {scored.height:,} installs: projected "
                f"bias {soon['bias']:+.0%}, beyond luck {soon['early_is_beyond_luck']}, "
                f"final bias {final['bias']:+.0%}"
            )


if __name__ == "__main__":
    studies = {"veterans": veterans, "early": early}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    studies[parser.parse_args().study]()
