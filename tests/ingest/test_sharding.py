"""On disk or on a cluster, the result is that of one shard in memory."""

import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace

import polars as pl
import pytest

from ltvtool import LtvError, p_alive, progress, read_events
from ltvtool.activity import Needs
from ltvtool.errors import InputError, UsageError
from ltvtool.ingest.engine.local import Budget
from ltvtool.ingest.rows.logs import log_of
from ltvtool.options.reading import ReadOptions


@pytest.fixture(scope="module")
def users(log):
    listed = log.select("user_id", install_date=pl.date(2024, 1, 1), channel=pl.lit("ads"))
    return pl.concat([listed.unique(), listed.head(1).with_columns(user_id=pl.lit("idle"))])


def test_shards_on_disk_give_the_same_activity_and_leave_no_files(
    log, users, read, tmp_path, monkeypatch, request
):
    keyed = log.with_columns(key=pl.int_range(pl.len()) + 1)
    expected = read(keyed.drop("key"), users=users)
    request.getfixturevalue("small_shards")
    monkeypatch.setattr(Budget, "of", lambda limit: Budget(400, 2, 30_000, holding_bytes=0))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    result = read(pl.concat([keyed, keyed]), users=users, dedupe_col="key")
    assert len(list(result.activity.map(id))) > 5
    result.assert_same_as(expected)
    read(result.activity.sample(50)).assert_same_as(read(expected.activity.sample(50)))
    assert not list(tmp_path.iterdir())


def test_a_job_gets_the_ages_and_tables_that_it_asks_for_and_no_more(
    log, clean, read, small_shards
):
    early = read(read_events(log, Needs(event_counts_through=3)))
    ages = clean.events.join(clean.users, left_on="user", right_on="user_id", maintain_order="left")
    expected = clean.events.filter(ages["day"] - ages["install_day"] <= 3)
    assert 0 < expected.height < clean.events.height
    assert early.events.equals(expected)
    assert early.days.equals(clean.days)
    sizes = early.activity.reduce(
        lambda it: pl.DataFrame(
            [(len(it.users), len(it.days), len(it.event_counts))], orient="row"
        ),
        tables=("days",),
    )
    assert sizes.sum().row(0) == (120, clean.days.height, 0)


def test_ids_that_share_a_hash_stay_apart(log, clean, read, monkeypatch):
    real = pl.Series.hash
    monkeypatch.setattr(pl.Series, "hash", lambda ids: real(ids) % 5 * 2**60)
    read(log).assert_same_as(clean)


def test_a_limit_that_cannot_be_met_is_refused(log, read):
    with pytest.raises(UsageError, match="--memory-limit"):
        read(log, memory_limit="10MB")


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


def test_a_cluster_that_loses_a_worker_gives_the_single_machine_result(
    cluster, log, users, read, tmp_path, request
):
    from ltvtool.ingest.engine.cluster import disconnect

    request.addfinalizer(disconnect)
    log.head(1_000).write_csv(tmp_path / "a.csv")
    log.tail(500).write_parquet(tmp_path / "b.parquet")
    expected = read(tmp_path, users=users)
    request.getfixturevalue("small_shards")
    doomed = [cluster.workers[0].pid]

    def kill_a_worker_midway(label, done, total):
        if label.startswith("Summing") and done == 1:
            os.kill(doomed.pop(), signal.SIGKILL)

    token = progress.listener.set(kill_a_worker_midway)
    activity = read_events(tmp_path, users=users, scheduler=cluster.scheduler_address)
    progress.listener.reset(token)
    assert not doomed
    assert set(activity.map(lambda shard: os.getpid())).isdisjoint({os.getpid()})
    read(activity).assert_same_as(expected)

    (tmp_path / "c.csv").write_text("who,when\na,2024-01-01\n")
    with pytest.raises(InputError, match=r"c\.csv has no column"):
        read_events(tmp_path, scheduler=cluster.scheduler_address)


def test_dask_is_told_how_large_the_rows_are_that_it_holds(log):
    from dask.sizeof import sizeof

    from ltvtool.ingest.engine import cluster

    large = pl.concat([log] * 20)
    rows = cluster._sort(log_of(large, Needs(), ReadOptions()), (), Budget.of(None))
    assert sizeof(rows) == sizeof(rows.blocks[0]) > 10 * large.height
    (shard,) = read_events(log).map(lambda shard: shard)
    assert sizeof(shard) > 40 * shard.days.height


def test_a_cluster_that_loses_every_worker_ends_the_job(log, monkeypatch):
    from distributed import LocalCluster

    from ltvtool.ingest.engine.cluster import disconnect

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=1, processes=False, protocol="tcp://", **options) as cluster:
        activity = read_events(log, scheduler=cluster.scheduler_address)
        monkeypatch.setattr("ltvtool.ingest.engine.cluster._WORKERLESS_SECONDS", 0.5)
        cluster.scale(0)
        cluster.sync(cluster._correct_state)
        with pytest.raises(LtvError, match="no worker"):
            list(activity.map(id))
        disconnect()


def test_a_script_without_a_main_guard_can_start_a_local_cluster(log, tmp_path):
    log.write_csv(tmp_path / "e.csv")
    script = "import ltvtool; print(ltvtool.read_events('e.csv', scheduler='local').n_users)"
    (tmp_path / "job.py").write_text(script)
    done = subprocess.run(
        [sys.executable, "job.py"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (done.stdout, done.stderr) == ("120\n", "")


def test_one_id_too_large_for_memory_is_refused_by_name_and_can_be_ignored(
    log, clean, read, monkeypatch
):
    budget = replace(Budget.of(None), shard_rows=600, run_bytes=30_000, most_rows_of_user=2_000)
    monkeypatch.setattr(Budget, "of", lambda limit: budget)
    monkeypatch.setattr("ltvtool.ingest.files.batches._BATCH_ROWS", 500)
    crowded = pl.concat([log, *[log.with_columns(user_id=pl.lit("kiosk"))] * 2])
    with pytest.raises(InputError, match="'kiosk' has 3,000 rows"):
        read(crowded)
    read(crowded, ignore_user="kiosk").assert_same_as(clean)


def test_a_job_that_cannot_fit_the_limit_is_refused_before_it_starts(log, monkeypatch):
    assert p_alive(log, memory_limit="500MB", model="bg-nbd").table.height == 120
    monkeypatch.setattr("ltvtool.alive.visits._BYTES_PER_USER", 10**7)
    with pytest.raises(LtvError, match=r"about 1\.[45]GB, which is over --memory-limit"):
        p_alive(log, memory_limit="500MB", model="bg-nbd")
