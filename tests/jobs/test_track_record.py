from datetime import timedelta

import polars as pl
import pytest

import ltvtool
from ltvtool.simulation import simulate_game


def test_a_folder_of_dated_forecasts_is_shown_against_what_came_in(tmp_path):
    game = simulate_game(players=600, days=90, payer_scale=6, details=())
    log = ltvtool.read_events(game.events)
    nights = [game.today - timedelta(back) for back in (21, 20)]
    for night in nights:
        made = ltvtool.forecast(log, as_of=night, horizon=14, period="day")
        made.write_table(tmp_path / f"{night}.csv")
    result = ltvtool.evaluate(tmp_path, log)
    shown = pl.DataFrame(result.summary()["tables"]["periods"])
    day = game.events["timestamp"].dt.date()
    for night in nights:
        came_in = game.events.filter(day.is_between(night, night + timedelta(14), closed="right"))
        actual = shown.filter(as_of=str(night))["actual_revenue"].sum()
        assert actual == pytest.approx(came_in["revenue"].sum())
    assert not any(note.problem for note in result.report.notes)
