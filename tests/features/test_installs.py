from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ltvtool import read_events, train_ltv
from ltvtool.days import day_number
from ltvtool.errors import NotEnoughDataError
from ltvtool.features.installs import find_installs
from ltvtool.features.table_plan import training_table
from ltvtool.options.ltv import AgeOptions
from ltvtool.simulation import simulate_game
from tests.made_up import START, dated, game


@pytest.fixture(scope="module")
def running_game():
    """Its log starts 200 days after its launch."""
    return simulate_game(players=6_000, days=150, days_before=200, details=())


def veterans(events, burn_in=None, **reading):
    activity = read_events(events, **reading)
    installs = find_installs(activity, burn_in)
    users = activity.reduce(lambda shard: shard.users)
    return users.select("user_id", veteran=installs.is_veteran()), installs


def test_old_players_at_the_start_of_a_log_are_found(running_game):
    found, installs = veterans(running_game.events)
    truth = running_game.users.select(
        pl.col("user_id").cast(pl.String), old=pl.col("install_date") < START
    )
    both = found.join(truth, on="user_id")
    kept = both.filter(~pl.col("veteran"))
    assert both["old"].mean() > 0.08
    assert kept["old"].mean() < 0.04
    assert kept.height > 0.65 * (~both["old"]).sum()
    assert "--burn-in" in installs.notes[0].text


@pytest.mark.parametrize("seed", range(3))
def test_a_true_launch_loses_nobody(seed):
    found, installs = veterans(simulate_game(players=3_000, days=90, seed=seed, details=()).events)
    assert not found["veteran"].any()
    assert not installs.notes


def test_cdnow_is_a_true_acquisition_cohort():
    path = Path(find_spec("lifetimes").origin).parent / "datasets" / "CDNOW_sample.txt"
    rows = [line.split() for line in path.read_text().splitlines()]
    events = pl.DataFrame({"user_id": [row[1] for row in rows], "date": [row[2] for row in rows]})
    assert not veterans(events)[0]["veteran"].any()


def test_burn_in_overrides_what_is_detected(running_game):
    assert not veterans(running_game.events, burn_in=0)[0]["veteran"].any()
    first_seen = running_game.events.group_by("user_id").agg(pl.col("timestamp").min().dt.date())
    expected = (first_seen["timestamp"] < START + timedelta(14)).sum()
    assert veterans(running_game.events, burn_in="2w")[0]["veteran"].sum() == expected


def test_users_who_installed_before_the_log_are_left_out_and_counted(running_game):
    table = training_table(
        read_events(running_game.events, users=running_game.users), AgeOptions(horizon=30)
    )
    n_old = (running_game.users["install_date"] < START).sum()
    assert table.users["install_day"].min() == day_number(START)
    assert not table.users["veteran"].any()
    assert any(
        f"{n_old:,} users" in note.text and "before the log" in note.text for note in table.notes
    )


def test_users_whose_window_overlaps_an_outage_are_kept_and_marked():
    game = simulate_game(players=6_000, days=60, details=())
    lost = START + timedelta(30)
    events = game.events.filter(
        ~pl.col("timestamp").dt.date().is_between(lost, lost + timedelta(2))
    )
    table = training_table(
        read_events(events, users=game.users), AgeOptions(window="1,7", horizon=20)
    )
    for window in (1, 7):
        users = table.features[window]["user"]
        days = table.users["install_day"].gather(users) - day_number(lost)
        assert set(days.filter(table.in_outage(window, users))) == set(range(-window, 3))
    assert any("marked in_outage" in note.text for note in table.notes)


def test_where_installs_are_logged_whoever_lacks_one_is_a_veteran(running_game):
    new = running_game.users.filter(pl.col("install_date") >= START)
    found, _ = veterans(running_game.events, users=new)
    assert set(found.filter(~pl.col("veteran"))["user_id"]) == set(new["user_id"].cast(pl.String))


@pytest.mark.parametrize(("beta_days", "launch_day"), [(1, 0), (1, 20), (7, 7), (7, 30), (14, 14)])
def test_a_keen_beta_is_not_taken_for_veterans(beta_days, launch_day):
    random = np.random.default_rng(0)
    installed = random.integers(0, beta_days, 220)
    age = np.arange(120) - installed[:, None]
    user, day = np.nonzero((age == 0) | ((age > 0) & (random.random(age.shape) < 0.5)))
    beta = pl.DataFrame({"user_id": -1 - user, "day": day}).select("user_id", date=dated("day"))
    public = game(120 - launch_day, start=START + timedelta(launch_day)).select("user_id", "date")
    assert not veterans(pl.concat([beta, public]))[0]["veteran"].any()


@pytest.mark.parametrize(("signup_days", "cycle"), [(6, 7), (10, 7), (40, 7), (20, 30)])
def test_trial_starters_are_not_veterans(signup_days, cycle):
    """The first days' starters convert better than the rest."""
    random = np.random.default_rng(0)
    started = random.integers(0, signup_days, 1_000)
    renewals = random.geometric(0.3, 1_000) * (
        random.random(1_000) < np.where(started < 2, 0.6, 0.3)
    )
    rows = pl.DataFrame({"user_id": np.arange(1, 1_001), "started": started, "renewals": renewals})
    rows = rows.join(pl.DataFrame({"n": np.arange(6)}), how="cross")
    rows = rows.with_columns(day=pl.col("started") + cycle * pl.col("n"))
    rows = rows.filter(pl.col("n") <= pl.col("renewals"), pl.col("day") < 6 * cycle)
    assert not veterans(rows.select("user_id", date=dated("day")))[0]["veteran"].any()


def test_an_error_that_follows_from_a_burn_in_names_it():
    with pytest.raises(NotEnoughDataError, match=r"count as veterans.*--burn-in"):
        train_ltv(game(60), burn_in=58, horizon=30)
