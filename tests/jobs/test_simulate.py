import json
from pathlib import Path

import polars as pl
import pytest
from ltvtool.cli.main import app
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from ltvtool import simulate
from ltvtool.simulation import SCENARIOS, GameSettings, Simulation, simulate_game
from ltvtool.simulation.files import write_pieces

SAMPLE = Path(__file__).parents[2] / "sample_data"


def read(path):
    if path.suffix == ".parquet":
        return pl.read_parquet(path)
    return pl.read_csv(path, try_parse_dates=True, infer_schema_length=None)


def run(*arguments):
    return CliRunner().invoke(app, ["simulate", *map(str, arguments)])


@pytest.mark.parametrize("file_format", ["csv", "csv.gz", "parquet"])
def test_the_files_hold_the_game_and_the_report_counts_them(tmp_path, file_format):
    options = ["--players", 400, "--days", "4w", "--seed", 3, "--format", file_format, "--json"]
    report = json.loads(run("-o", tmp_path, *options).stdout)
    game = simulate_game(400, 28, seed=3)
    for name in ("events", "users", "costs"):
        [path] = tmp_path.glob(f"{name}.*")
        assert_frame_equal(read(path), getattr(game, name), check_dtypes=False)
    assert report["events"] == game.events.height
    assert report["revenue"] == pytest.approx(game.events["revenue"].sum())
    assert report["payers"] == game.events.filter(event="purchase")["user_id"].n_unique()


@pytest.mark.parametrize("file_format", ["csv", "csv.gz", "parquet"])
def test_many_pieces_make_one_table(tmp_path, file_format):
    path = tmp_path / f"events.{file_format}"
    with path.open("wb") as file:
        write_pieces(
            Simulation(GameSettings(players=200, days=20)).events(piece_rows=1), file_format, file
        )
    assert_frame_equal(read(path), simulate_game(200, 20).events, check_dtypes=False)


def test_without_a_folder_the_tables_are_returned():
    tables = simulate(players=100, days=10, details="none").tables
    assert_frame_equal(tables["events"], simulate_game(100, 10, details=()).events)
    assert tables["users"].height == tables["costs"]["installs"].sum() == 100


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--players", 0),
        ("--players", 10**12),
        ("--players", 150_000_000),
        ("--days", 0),
        ("--days", "50y"),
        ("--start", "next week"),
        ("--start", "9999-12-01"),
        ("--scenario", "boom"),
        ("--install-days-after", 5),
        ("--install-scale-after", "inf"),
        ("--payer-scale", "nan"),
        ("--details", "levels,quests"),
        ("--format", "xlsx"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_written(tmp_path, flag, value):
    result = run("-o", tmp_path / "game", flag, value)
    assert result.exit_code == 2
    assert flag in result.stderr
    assert not list(tmp_path.iterdir())


def test_the_help_names_every_scenario():
    text = "".join(run("--help").stdout.split())
    assert all(name in text for name in SCENARIOS)


def test_the_sample_is_small_and_labelled_as_simulated():
    assert sum(path.stat().st_size for path in SAMPLE.iterdir()) < 5_000_000
    assert "simulated" in (SAMPLE / "README.md").read_text().splitlines()[0]


def test_the_hard_parts_of_marketing_add_up_to_the_same_game():
    game = {"players": 4000, "days": 40, "campaigns": 3, "details": "none"}
    plain = simulate(**game).tables
    hard = simulate(**game, unattributed="25%", ad_file=True).tables
    lost = plain["users"].filter(hard["users"]["channel"].is_null())
    assert lost.height / plain["users"]["campaign"].count() == pytest.approx(0.25, abs=0.03)
    assert set(lost["device"]) == {"iphone", "ipad"}
    assert "organic" not in lost["channel"]
    counted = hard["costs"].group_by("channel", "campaign").agg(pl.sum("installs"))
    installed = plain["users"].group_by("channel", "campaign").len("installs")
    assert_frame_equal(counted, installed, check_row_order=False, check_dtypes=False)
    assert installed.height == 1 + 4 * 3

    ads = plain["events"].filter(event="ad_impression")
    assert hard["events"].height == plain["events"].height - ads.height
    assert hard["ad_revenue"]["impressions"].sum() == ads.height
    assert hard["ad_revenue"]["ad_revenue"].sum() == pytest.approx(ads["revenue"].sum())


def test_purchases_rise_on_the_days_that_the_calendar_gives():
    game = {"players": 6000, "days": 60, "payer_scale": 4, "details": "none"}
    usual, with_sales = simulate(**game).tables, simulate(**game, sale_every=20).tables
    days = with_sales["calendar"].select(day=pl.date_ranges("start", "end")).explode("day")["day"]
    in_sale = pl.col("timestamp").dt.date().is_in(days.implode())
    before, after = (
        dict(one["events"].filter(event="purchase").group_by(in_sale).len().rows())
        for one in (usual, with_sales)
    )
    assert after[True] / before[True] == pytest.approx(2.5, rel=0.2)
    assert after[False] / before[False] == pytest.approx(1, rel=0.1)
    assert days.max() > with_sales["events"]["timestamp"].dt.date().max()
