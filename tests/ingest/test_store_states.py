"""One true log, delivered in random ways with kills in between: the store always equals it."""

import gzip
import os
import random
import shutil
from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ltvtool import update_store
from ltvtool.activity import Needs
from ltvtool.days import day_number
from ltvtool.ingest.store import folder
from tests.ingest.test_overlap import TIME, between, doubled

N_DAYS = 30
N_SEEDS = int(os.environ.get("STORE_SEEDS", "6"))
# Twins dealt over slowly written parts; corrections of sparse parts, and after late rows.
HARD_SEEDS = [475, 759, 1306, 1401]


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    for module in ("staging", "layout"):
        monkeypatch.setattr(f"ltvtool.ingest.store.{module}.PART_ROWS", 400)
    monkeypatch.setattr("ltvtool.ingest.store.outline._ROWS_AT_ONCE", 900)
    monkeypatch.setattr("ltvtool.ingest.store.outline._FIRSTS_AT_ONCE", 400)
    monkeypatch.setattr("ltvtool.ingest.store.outline._MOST_SMALL_LISTS", 3)
    monkeypatch.setattr("ltvtool.ingest.store.update._LEAST_ROWS_TO_REVIEW", 0)


class World:
    """`truth` is all that happened; `sent` are the numbers of the rows delivered so far."""

    def __init__(self, truth, seed, root):
        self.random, self.root = random.Random(seed), root
        self.truth, self.sent = truth.with_row_index("n"), set()
        self.now, self.n_files, self.forgotten = 2.0, 0, []
        for name in ("in", "all"):
            (root / name).mkdir()

    def deliver(self, rows, name=None):
        """Into the inbox, under a name that may be in use, and into an archive of all files."""
        self.n_files += 1
        self.sent |= set(rows["n"])
        name = name or self.random.choice(["export", f"export-{self.n_files}"])
        form = self.random.choice(["csv", "csv", "csv.gz", "parquet"])
        path = self.root / "in" / f"{name}.{form}"
        if form == "parquet":
            rows.drop("n").write_parquet(path)
        else:
            text = rows.drop("n").write_csv().encode()
            path.write_bytes(gzip.compress(text) if form == "csv.gz" else text)
        os.utime(path, (1e9 + 3_600 * self.n_files,) * 2)
        shutil.copy2(path, self.root / "all" / f"{self.n_files}.{form}")

    def advance(self):
        before, self.now = self.now, min(self.now + self.random.uniform(0.3, 3), N_DAYS)
        return before

    def delivered(self):
        return self.truth.filter(pl.col("n").is_in(self.sent))

    def roll(self):
        start = self.advance() - self.random.uniform(0.5, 7)
        self.deliver(between(self.truth, start, self.now))

    def continue_with_late_rows(self):
        start = self.advance()
        late = between(self.truth, 0, start).filter(~pl.col("n").is_in(self.sent))
        rows = between(self.truth, start, self.now)
        # A twin that comes late cannot be told from a row sent again.
        is_held_back = pl.struct("user_id", "timestamp").is_unique() & (pl.col("n") % 41 == 0)
        self.deliver(pl.concat([late, rows.filter(~is_held_back)]))

    def split_into_parts(self):
        rows = between(self.truth, self.advance() - self.random.choice([0, 2]), self.now)
        n = self.random.randint(2, 4)
        parts = self.random.choice(
            [
                rows.partition_by("country"),
                rows.partition_by("event"),
                [rows.gather_every(n, offset) for offset in range(n)],
            ]
        )
        for index, part in enumerate(parts):
            self.deliver(part, f"part-{index}")

    def compact(self):
        rows = self.delivered()
        for path in (self.root / "in").iterdir():
            path.unlink()
        self.deliver(rows.sample(fraction=1, shuffle=True, seed=self.n_files))

    def rotate(self):
        for path in list((self.root / "in").iterdir()):
            path.rename(path.with_name(f"old{self.n_files}-{path.name}"[:12] + path.name[-14:]))

    def empty(self):
        self.deliver(self.truth.clear(), "export")

    def correct(self):
        start = self.random.randrange(int(self.now) - 1)
        rows = between(self.delivered(), start, start + 2)
        fraud = rows[10:-10].filter(pl.col("revenue") > 0, pl.col("timestamp").is_unique())["n"][:2]
        is_inside = pl.col("n").is_in(rows["n"].implode())
        self.truth = self.truth.filter(~pl.col("n").is_in(fraud.implode())).with_columns(
            revenue=pl.when(is_inside).then(pl.col("revenue") * 2).otherwise("revenue")
        )
        self.deliver(self.truth.filter(is_inside))


@pytest.mark.parametrize("seed", sorted({*range(N_SEEDS), *HARD_SEEDS}))
def test_the_store_always_equals_what_was_delivered(seed, make_log, read, tmp_path, monkeypatch):
    world = World(doubled(make_log(rows=2_400, users=500, days=N_DAYS, seed=seed)), seed, tmp_path)
    store, chance = tmp_path / "store", world.random

    def expected():
        return read(world.delivered().drop("n").filter(~pl.col("user_id").is_in(world.forgotten)))

    def update_and_die():
        """At a random write. A kill runs no handler, so nothing is cleaned up."""
        left = chance.randint(0, 5)

        def dying(write):
            def wrapper(*arguments):
                nonlocal left
                if (left := left - 1) < 0:
                    shutil.copytree(store, tmp_path / "at death")
                    raise Killed
                return write(*arguments)

            return wrapper

        with monkeypatch.context() as patch:
            for name in ("fill", "write_bytes"):
                patch.setattr(folder, name, dying(getattr(folder, name)))
            try:
                update_store(tmp_path / "in", store)
            except Killed:
                shutil.rmtree(store)
                (tmp_path / "at death").rename(store)

    steps = [world.roll, world.continue_with_late_rows, world.split_into_parts] * 2
    steps += [world.compact, world.rotate, world.empty, world.correct]
    world.deliver(between(world.truth, 0, world.now))
    update_and_die()
    update_store(tmp_path / "in", store)
    before = expected()
    for _ in range(12):
        chance.choice(steps)()
        after = expected()
        if chance.random() < 0.4:
            update_and_die()
            survivor = read(store)
            survivor.assert_same_as(before if survivor.days.equals(before.days) else after)
        update_store(tmp_path / "in", store)
        read(store).assert_same_as(before := after)
    read(tmp_path / "all").assert_same_as(before)
    world.forgotten = [before.users["user_id"][3]]
    update_store(None, store, forget=world.forgotten)
    world.roll()
    update_store(tmp_path / "in", store)
    assert_recent_users_match(read, store, expected(), day_number(date(2024, 1, 5)))


def assert_recent_users_match(read, store, whole, since, n_strays=0):
    recent = read(store, needs=Needs(since=since))
    wanted = whole.users.filter(pl.col("install_day") >= since)
    assert 0 < wanted.height <= recent.users.height < whole.users.height
    is_wanted = pl.col("user").is_in(wanted["user_id"].implode())
    assert_frame_equal(recent.users.filter(pl.col("install_day") >= since), wanted)
    assert_frame_equal(recent.days.filter(is_wanted), whole.days.filter(is_wanted))
    assert (recent.activity.as_of, recent.activity.outages) == (
        whole.activity.as_of,
        whole.activity.outages,
    )
    counts = ["day", "active_users", "events", "purchases", "payers", "first_seen_users"]
    difference = recent.activity.calendar[counts] - whole.activity.calendar[counts]
    # A user with a stray row counts as first seen on that day.
    assert np.abs(difference.to_numpy()).sum() == n_strays


@pytest.mark.parametrize("dated_by", ["first row", "users file", "install column"])
def test_since_skips_only_users_who_installed_earlier(dated_by, make_log, read, tmp_path):
    log = make_log(rows=2_000, users=700, days=N_DAYS)
    users = log.group_by("user_id").agg(install_date=TIME.min().dt.date() - pl.duration(days=1))
    users = users.sort("user_id").gather_every(2)
    options = {"users": users} if dated_by == "users file" else {}
    if dated_by == "install column":
        log = log.join(users, on="user_id", how="left")
    stray = log.tail(1).with_columns(timestamp=pl.datetime(1970, 1, 9))
    log = pl.concat([stray, log]).sort("timestamp")
    for first, last in [(20, 30), (-20_000, 8), (8, 20)]:
        between(log, first, last).write_csv(tmp_path / "export.csv")
        update_store(tmp_path / "export.csv", tmp_path / "store", **options)
    assert_recent_users_match(
        read, tmp_path / "store", read(log, **options), day_number(date(2024, 1, 15)), 1
    )
