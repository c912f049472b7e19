import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from ltvtool import update_store
from ltvtool.errors import InputError, OutputError, UsageError

SAVED = Path(__file__).parent / "store_v1"


@pytest.fixture
def logs(log, tmp_path):
    (tmp_path / "logs").mkdir()
    for index, part in enumerate(log.iter_slices(500)):
        part.write_csv(tmp_path / "logs" / f"day{index}.csv")
    return tmp_path / "logs"


@pytest.fixture
def store(logs, tmp_path):
    update_store(logs, tmp_path / "store")
    return tmp_path / "store"


def outcomes(*arguments, **options):
    summary = update_store(*arguments, **options).summary()
    return {k.removesuffix("_files"): n for k, n in summary.items() if k.endswith("_files") and n}


def test_a_store_reads_as_its_files_do(store, log, clean, read):
    read(store).assert_same_as(clean)
    options = {"as_of": "2024-01-20", "where": "country=US"}
    read(store, **options).assert_same_as(read(log, **options))


def test_only_new_and_changed_files_are_read_and_nothing_counts_twice(store, logs, log, read):
    assert outcomes(logs, store) == {"unchanged": 3}
    log.head(490).write_csv(logs / "day0.csv")
    log.tail(10).with_columns(user_id=pl.lit("new")).write_csv(logs / "day3.csv")
    os.utime(logs / "day1.csv")
    assert outcomes(logs, store) == {"changed": 1, "new": 1, "unchanged": 2}
    read(store).assert_same_as(read(logs))
    assert len(list((store / "parts").iterdir())) == 4


def test_a_file_that_was_copied_or_rotated_is_not_counted_again(store, logs, clean, read):
    shutil.copy(logs / "day0.csv", logs / "day0 copy.csv")
    (logs / "day1.csv.gz").write_bytes(gzip.compress((logs / "day1.csv").read_bytes()))
    (logs / "day1.csv").unlink()
    assert outcomes(logs, store) == {"copy": 2, "unchanged": 2}
    read(store).assert_same_as(clean)


def test_deleted_files_stay_until_pruned(store, logs, clean, read):
    (logs / "day0.csv").unlink()
    update_store(logs, store)
    read(store).assert_same_as(clean)
    assert outcomes(logs, store, prune=True) == {"pruned": 1, "unchanged": 2}
    read(store).assert_same_as(read(logs))


def test_a_store_keeps_its_settings_and_users_and_refuses_others(logs, log, read, tmp_path):
    log.select("user_id", channel=pl.lit("ads")).unique().write_csv(tmp_path / "users.csv")
    options = {"revenue_scale": 0.01, "users": tmp_path / "users.csv"}
    update_store(logs / "day0.csv", tmp_path / "store", **options)
    update_store(logs, tmp_path / "store")
    expected = read(logs, **options)
    (tmp_path / "users.csv").unlink()
    read(tmp_path / "store").assert_same_as(expected)
    with pytest.raises(UsageError, match="--timezone"):
        read(tmp_path / "store", timezone="Asia/Tokyo")
    with pytest.raises(UsageError, match="--revenue-scale"):
        update_store(logs, tmp_path / "store", revenue_scale=1)


def test_repeats_are_found_across_nights(log, clean, read, tmp_path):
    keyed = log.with_row_index("key")
    for name, part in (("a.csv", keyed.head(1_000)), ("b.csv", keyed.tail(1_000))):
        part.write_csv(tmp_path / name)
        update_store(tmp_path / name, tmp_path / "store", dedupe_col="key")
    read(tmp_path / "store").assert_same_as(clean)


def test_a_failed_update_leaves_the_store_as_it_was(store, logs, log, clean, read):
    before = sorted(store.rglob("*"))
    log.head(5).write_csv(logs / "day3.csv")
    (logs / "day4.csv").write_text("user_id,timestamp\n" + "a,never\n" * 9)
    with pytest.raises(InputError, match="cannot be read"):
        update_store(logs, store)
    assert sorted(store.rglob("*")) == before
    read(store).assert_same_as(clean)


def test_a_killed_update_leaves_the_store_whole_and_the_next_one_finishes(
    store, logs, log, clean, read
):
    log.head(490).write_csv(logs / "day0.csv")
    dies_before_the_manifest = (
        "import os, sys; from ltvtool.ingest.store import update as store_update; import ltvtool;"
        "store_update.write_bytes = lambda *_: os.kill(os.getpid(), 9);"
        "ltvtool.update_store(*sys.argv[1:])"
    )
    assert subprocess.call([sys.executable, "-c", dies_before_the_manifest, logs, store]) == -9
    read(store).assert_same_as(clean)
    update_store(logs, store)
    read(store).assert_same_as(read(logs))


def test_a_damaged_or_newer_store_is_refused(store, read):
    part = next((store / "parts").iterdir())
    part.write_bytes(part.read_bytes()[:-1])
    with pytest.raises(InputError, match="checksum"):
        read(store)
    (store / "ltvtool-store.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="newer"):
        read(store)


def test_a_folder_of_other_files_is_never_taken_over(logs):
    with pytest.raises(OutputError, match="not a store"):
        update_store(logs / "day0.csv", logs.parent)


def test_a_store_of_format_1_still_opens(read):
    result = read(SAVED)
    assert result.per_user("revenue") == {"a": 3.5, "b": 0}
    assert result.per_user("sessions") == {"a": 2, "b": 1}
    assert result.users["attribute:channel", "attribute:country"].rows() == [
        ("ads", "US"),
        ("organic", "DE"),
    ]


def test_a_name_used_again_for_the_next_export_loses_nothing(log, clean, read, tmp_path):
    for _, day in log.group_by(pl.col("timestamp").dt.month(), maintain_order=True):
        day.write_csv(tmp_path / "latest.csv")
        assert outcomes(tmp_path / "latest.csv", tmp_path / "store") == {"new": 1}
    read(tmp_path / "store").assert_same_as(clean)
