from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ltvtool import read_events
from ltvtool.activity import MONEY_SCALE, Activity


class Read:
    """Activity as three plain tables, with user ids in place of row numbers."""

    def __init__(self, events, **options):
        # Nested, so that it reaches a cluster's workers by value.
        def tables(shard):
            def with_ids(rows):
                return rows.with_columns(user=shard.users["user_id"].gather(rows["user"]))

            events = with_ids(shard.event_counts).cast({"event": pl.String})
            return shard.users.drop("user"), with_ids(shard.days), events

        self.activity = events if isinstance(events, Activity) else read_events(events, **options)
        parts = zip(*self.activity.map(tables), strict=True)
        self.users, self.days, self.events = map(pl.concat, parts)
        self.notes = " ".join(note.text for note in self.activity.notes)

    def per_user(self, column):
        totals = self.days.group_by("user").agg(pl.col(column).sum())
        is_money = column in ("revenue", "ad_revenue", "refunds", "largest_purchase")
        return {user: total / MONEY_SCALE if is_money else total for user, total in totals.rows()}

    def installs(self):
        days = self.users.select("user_id", pl.col("install_day").cast(pl.Date).cast(pl.String))
        return dict(days.rows())

    def assert_same_as(self, other):
        assert self.activity.as_of == other.activity.as_of
        assert self.activity.attributes == other.activity.attributes
        assert self.activity.outages == other.activity.outages
        assert_frame_equal(self.activity.calendar, other.activity.calendar, check_exact=True)
        for table in ("users", "days", "events"):
            assert_frame_equal(getattr(self, table), getattr(other, table), check_exact=True)


@pytest.fixture(scope="session")
def read():
    return Read


@pytest.fixture
def write(tmp_path):
    """Write lines, given as one text with `|` between them."""

    def write(text, name="events.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.replace("|", "\n") + "\n", encoding="utf-8")
        return path

    return write


@pytest.fixture(scope="session")
def make_log():
    """A steady log from 2024-01-01, with activity at every hour of the day."""

    def make_log(rows=1_500, users=120, days=40, seed=0):
        random = np.random.default_rng(seed)
        user = random.integers(0, users, rows)
        event = random.choice(["session_start", "level_up", "purchase"], rows, p=[0.6, 0.3, 0.1])
        price = random.choice([0.99, 4.99, 19.5, 1234.5, -4.99], rows)
        seconds = random.integers(0, days * 86_400, rows)
        return pl.DataFrame(
            {
                "user_id": [f"{number + 1:04}" for number in user],
                "timestamp": [datetime(2024, 1, 1) + timedelta(seconds=int(s)) for s in seconds],
                "event": event,
                "revenue": np.where(event == "purchase", price, 0.0),
                "level": pl.Series(random.integers(1, 40, rows)).set(
                    pl.Series(event != "level_up"), None
                ),
                "country": np.array(["US", "NA", "Côte d'Ivoire", "DE"])[user % 4],
            }
        ).sort("timestamp")

    return make_log


@pytest.fixture(scope="session")
def log(make_log):
    return make_log()


@pytest.fixture(scope="session")
def clean(log):
    return Read(log)


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr("ltvtool.ingest.engine.local.MOST_SHARD_ROWS", 400)
    monkeypatch.setattr("ltvtool.ingest.engine.local.MOST_RUN_BYTES", 30_000)
    monkeypatch.setattr("ltvtool.ingest.files.batches._BATCH_ROWS", 150)
    monkeypatch.setattr("ltvtool.ingest.files.delimited._BLOCK_BYTES", 800)
    monkeypatch.setattr("ltvtool.ingest.files.json_lines._BLOCK_BYTES", 8_000)
    monkeypatch.setattr("ltvtool.ingest.files.batches._SMALL_BYTES", 0)
