import gzip
import json
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest

from ltvtool import update_store
from ltvtool.activity import Needs
from ltvtool.errors import GateError, InputError, OutputError, UsageError
from ltvtool.ingest.store.stored_log import opened
from ltvtool.options.reading import ReadOptions
from tests.ingest.test_overlap import TIME, between

HERE = Path(__file__).parent
MANIFEST = "ltvtool-store.json"


@pytest.fixture
def logs(log, tmp_path):
    (tmp_path / "logs").mkdir()
    for index, part in enumerate(log.iter_slices(500)):
        part.write_csv(tmp_path / "logs" / f"day{index}.csv")
        # Long ago, or a test's own rewrite could pass for part of the same copy.
        os.utime(tmp_path / "logs" / f"day{index}.csv", (1_700_000_000, 1_700_000_000))
    return tmp_path / "logs"


@pytest.fixture
def store(logs, tmp_path):
    update_store(logs, tmp_path / "store")
    return tmp_path / "store"


@pytest.fixture
def nightly(tmp_path):
    """Deliver a frame under a name, and ingest the folder."""

    def nightly(frame, name="export.csv", **options):
        (tmp_path / "in").mkdir(exist_ok=True)
        frame.write_csv(tmp_path / "in" / name)
        return update_store(tmp_path / "in", tmp_path / "store", **options)

    return nightly


def outcomes(*arguments, **options):
    summary = update_store(*arguments, **options).summary()
    return {k.removesuffix("_files"): n for k, n in summary.items() if k.endswith("_files") and n}


def contents(store):
    return {path: path.read_bytes() for path in sorted(store.rglob("*")) if path.is_file()}


def row_parts(store):
    return [
        store / "parts" / it["name"] for it in json.loads((store / MANIFEST).read_text())["parts"]
    ]


def test_a_store_reads_as_its_files_do(store, log, clean, read):
    read(store).assert_same_as(clean)
    read(store, as_of="2024-01-20").assert_same_as(read(log, as_of="2024-01-20"))


@pytest.mark.parametrize(
    "test",
    [
        "country=US",
        "event!=level_up",
        "revenue>0",
        "level>=20",
        "user_id!=0001",
        "timestamp<2024-02-01",
    ],
)
def test_where_on_a_store_keeps_the_rows_that_it_keeps_in_the_files(test, store, log, read):
    read(store, where=test).assert_same_as(read(log, where=test))


def test_a_test_that_a_store_cannot_make_is_refused_with_the_reason(store, read):
    with pytest.raises(UsageError, match="does not keep 'revenue' as the files had it"):
        read(store, where="revenue<5")


class TestDeliveries:
    @pytest.mark.parametrize("name", ["export.csv", "export_{}.csv"])
    def test_a_rolling_week_keeps_every_day_once(self, name, log, nightly, read, tmp_path):
        for day in range(7, 15):
            nightly(between(log, day - 7, day), name.format(day))
        read(tmp_path / "store").assert_same_as(read(between(log, 0, 14)))

    def test_the_last_24_hours_cut_at_night_add_up(self, log, nightly, read, tmp_path):
        for day in range(8):
            nightly(between(log, day - 0.87, day + 0.13))
        read(tmp_path / "store").assert_same_as(read(between(log, 0, 7.13)))

    def test_a_late_row_under_the_same_name_joins_its_day(self, log, nightly, read, tmp_path):
        first = between(log, 0, 1)
        nightly(pl.concat([first[:3], first[4:]]))
        result = nightly(pl.concat([first[3], between(log, 1, 2)]))
        read(tmp_path / "store").assert_same_as(read(between(log, 0, 2)))
        assert not any(note.problem for note in result.report.notes)

    def test_rotation_loses_nothing(self, log, nightly, read, tmp_path):
        for day in range(5):
            for old, new in (("e.1.csv", "e.2.csv"), ("e.csv", "e.1.csv")):
                if (tmp_path / "in" / old).exists():
                    (tmp_path / "in" / old).replace(tmp_path / "in" / new)
            assert nightly(between(log, day, day + 1), "e.csv").summary()["days_added"] == 1
        read(tmp_path / "store").assert_same_as(read(between(log, 0, 5)))

    @pytest.mark.parametrize("text", ["", "user_id,timestamp,event,revenue\n"])
    def test_an_emptied_file_takes_nothing_back(self, text, store, logs, clean, read):
        (logs / "day1.csv").write_text(text)
        update_store(logs, store)
        read(store).assert_same_as(clean)

    def test_copies_in_other_formats_count_once(self, store, logs, log, clean, read):
        shutil.copy(logs / "day0.csv", logs / "day0 copy.csv")
        (logs / "one.gz").write_bytes(gzip.compress((logs / "day1.csv").read_bytes()))
        with zipfile.ZipFile(logs / "old.zip", "w") as archive:
            archive.write(logs / "day2.csv", "x.csv")
        log.write_parquet(logs / "all.parquet")
        assert outcomes(logs, store) == {"copy": 2, "new": 2, "unchanged": 3}
        read(store).assert_same_as(clean)

    def test_a_correction_is_reported_and_can_be_undone(self, log, nightly, clean, read, tmp_path):
        nightly(log)
        days = between(log, 10, 13)
        is_fraud = (pl.col("revenue") > 0) & pl.int_range(pl.len()).is_between(5, 100)
        fraud, fixed = days.filter(is_fraud), days.filter(~is_fraud)
        summary = nightly(fixed).summary()
        assert summary["revenue_removed"] == pytest.approx(fraud["revenue"].sum())
        assert summary["revenue_replaced"] == pytest.approx(fixed["revenue"].sum())
        assert [summary[f"days_{it}"] for it in ("added", "replaced", "removed")] == [0, 3, 0]
        read(tmp_path / "store").assert_same_as(
            read(log.join(fraud, on=["user_id", "timestamp"], how="anti"))
        )
        assert nightly(log).summary()["rows_added"] == fraud.height
        read(tmp_path / "store").assert_same_as(clean)

    def test_an_old_export_that_arrives_late_corrects_nothing(self, log, clean, read, tmp_path):
        between(log, 10, 40).write_csv(tmp_path / "new.csv")
        old = between(log, 0, 30)
        pl.concat([old[:700], old[705:]]).write_csv(tmp_path / "old.csv")
        os.utime(tmp_path / "old.csv", (1e9, 1e9))
        for name in ("new.csv", "old.csv"):
            update_store(tmp_path / name, tmp_path / "store")
        read(tmp_path / "store").assert_same_as(clean)

    def test_other_events_for_the_same_days_are_kept_with_a_warning(
        self, log, nightly, clean, read, tmp_path
    ):
        nightly(log.filter(pl.col("country") == "US"))
        result = nightly(log.filter(pl.col("country") != "US"))
        assert "both versions are kept" in result.report.notes[-1].text
        read(tmp_path / "store").assert_same_as(clean)

    def test_files_named_by_their_events_may_come_one_at_a_time(self, log, read, tmp_path):
        for event, name in (("session_start", "sessions.csv"), ("purchase", "purchases.csv")):
            rows = log.filter(event=event, country="US").filter(pl.col("revenue") >= 0)
            for folder in ("kept", "gone"):
                (tmp_path / folder).mkdir(exist_ok=True)
                rows.drop("event").write_csv(tmp_path / folder / name)
            update_store(tmp_path / "gone", tmp_path / "store")
            shutil.rmtree(tmp_path / "gone")
        read(tmp_path / "store").assert_same_as(read(tmp_path / "kept"))


class TestSmallFiles:
    """Each is judged beside the others, as when they are read together."""

    @pytest.mark.parametrize("name", ["1.csv", "2.csv"])
    def test_a_quiet_day_of_equal_lines_is_not_taken_for_totals(self, name, write, read, tmp_path):
        header = "order_id,customer_id,date,sku,total"
        baskets = (f"{n},c{n},2024-01-01,{sku}" for n in range(1, 9) for sku in ("a,10", "b,25"))
        write("|".join([header, *baskets]), "in/1.csv")
        update_store(tmp_path / "in", tmp_path / "store")
        write(f"{header}|9,c1,2024-01-02,a,10|9,c1,2024-01-02,c,10", f"in/{name}")
        update_store(tmp_path / "in", tmp_path / "store")
        revenue = read(tmp_path / "store", as_of="2024-01-02").per_user("revenue")
        assert revenue["c1"] == 10 + 25 + 10 + 10

    def test_orders_far_into_a_lost_file_tell_of_later_ones(self, write, read, tmp_path):
        header, store = "user,time,event,sku,amount,^a$", tmp_path / "store"
        visits = [f"v{n},2024-01-01 09:00,visit,,," for n in range(2_600)]
        orders = [f"c{n},2024-01-01 10:00,purchase,{it},{n}.5," for n in range(9) for it in "ab"]
        update_store(write("|".join([header, *visits, *orders])), store)
        orders = [f"d,2024-01-02 10:00,purchase,{it},7.5," for it in "ab"]
        update_store(write("|".join([header, *orders])), store, outage="2023-12-25")
        assert read(store, as_of="2024-01-02").per_user("revenue")["d"] == 7.5

    def test_a_lost_file_tells_the_order_of_day_and_month(self, write, read, tmp_path):
        january = (f"u{n},{day:02}/01/2024" for day in range(1, 32) for n in range(300))
        for rows in (january, ["v,01/02/2024"]):
            update_store(write("|".join(["user,date", *rows])), tmp_path / "store")
        assert read(tmp_path / "store", as_of="2024-02-01").users["install_day"][-1] == 19_754

    def test_an_empty_file_of_a_new_kind_does_not_stop_the_next(self, store, log, clean, read):
        for rows in (log.clear(), log):
            rows.write_parquet(store.parent / "export.parquet")
            update_store(store.parent / "export.parquet", store)
        read(store).assert_same_as(clean)

    def test_a_rolling_export_is_no_proof_of_equal_lines(self, write, read, tmp_path):
        orders = [f"{n},c{n},2024-01-{n:02},{sku}" for n in range(1, 13) for sku in ("a,9", "b,20")]
        for night in range(3, 13):
            write("|".join(["order_id,user,date,sku,total", *orders[2 * night - 6 : 2 * night]]))
            update_store(tmp_path / "events.csv", tmp_path / "store")
        assert set(read(tmp_path / "store").per_user("revenue").values()) == {29}
        (name,) = json.loads((tmp_path / "store" / MANIFEST).read_text())["specimens"].values()
        assert pl.read_parquet(tmp_path / "store" / "parts" / name).height == len(orders)

    @pytest.mark.parametrize("first_night", [13, 33])
    def test_other_days_tell_the_order_of_day_and_month(self, first_night, write, read, tmp_path):
        for night in range(1, 34):
            day = date(2024, 1, 1) + timedelta(night - 1)
            write(f"user_id,date,revenue|u{night},{day:%d/%m/%Y},1", f"in/{day}.csv")
            if night == first_night or night >= max(first_night, 32):
                update_store(tmp_path / "in", tmp_path / "store")
        assert read(tmp_path / "store").activity.as_of_date == date(2024, 2, 2)

    def test_an_old_file_in_another_encoding_does_not_stop_an_update(self, write, read, tmp_path):
        rows = "user_id,date,city\n" + "a,2024-01-01,Bonn\n" * 2_000 + "b,2024-01-01,Köln\n"
        write("user_id,date,city|c,2024-01-02,Köln", "in/2.csv")
        (tmp_path / "in" / "1.csv").write_text(rows, "cp1252")
        update_store(tmp_path / "in" / "1.csv", tmp_path / "store", encoding="cp1252")
        update_store(tmp_path / "in", tmp_path / "store", encoding="utf-8")
        users = read(tmp_path / "store", as_of="2024-01-02").users
        assert users["attribute:city"].to_list() == ["Bonn", "Köln", "Köln"]


def test_only_new_and_changed_files_are_read(store, logs, log, read):
    assert outcomes(logs, store) == {"unchanged": 3}
    log.head(700).write_csv(logs / "day0.csv")
    log.tail(10).with_columns(user_id=pl.lit("new")).write_csv(logs / "day3.csv")
    os.utime(logs / "day1.csv")
    assert outcomes(logs, store) == {"changed": 1, "new": 1, "unchanged": 2}
    read(store).assert_same_as(read(logs))


def test_deleted_files_stay_until_pruned(store, logs, log, clean, read):
    log[400:1_000].write_csv(logs / "again.csv")
    update_store(logs, store)
    for name in ("day0.csv", "again.csv"):
        (logs / name).unlink()
    update_store(logs, store)
    read(store).assert_same_as(clean)
    summary = update_store(logs, store, prune=True).summary()
    assert (summary["pruned_files"], summary["days_removed"]) == (
        2,
        (log[500, "timestamp"].date() - date(2024, 1, 1)).days,
    )
    read(store).assert_same_as(read(logs))


def test_a_store_keeps_its_settings_and_users_and_refuses_others(logs, log, read, tmp_path):
    log.select("user_id", channel=pl.lit("ads")).unique().write_csv(tmp_path / "users.csv")
    options = {"revenue_scale": 0.01, "users": tmp_path / "users.csv"}
    update_store(logs / "day0.csv", tmp_path / "store", **options)
    update_store(logs, tmp_path / "store", outage="2024-01-09")
    expected = read(logs, outage="2024-01-09", **options)
    (tmp_path / "users.csv").unlink()
    read(tmp_path / "store").assert_same_as(expected)
    for flag in ({"timezone": "Asia/Tokyo"}, {"time_col": "other"}, {"max_bad_rows": "5%"}):
        with pytest.raises(UsageError, match=next(iter(flag)).replace("_", "-")):
            read(tmp_path / "store", **flag)
    for flag in (
        {"revenue_scale": 1},
        {"as_of": "2024-01-09"},
        {"ignore_user": "1"},
        {"keep_user": "1"},
    ):
        with pytest.raises(UsageError, match=next(iter(flag)).replace("_", "-")):
            update_store(logs, tmp_path / "store", **flag)


def test_repeats_of_a_key_are_found_across_nights(log, clean, read, tmp_path):
    keyed = log.with_row_index("key")
    resent = keyed[500:1_000].with_columns(TIME + timedelta(days=1))
    for name, part in (("a.csv", keyed), ("b.csv", resent)):
        part.write_csv(tmp_path / name)
        update_store(tmp_path / name, tmp_path / "store", dedupe_col="key")
    read(tmp_path / "store").assert_same_as(clean)


def test_a_store_may_lie_inside_the_folder_that_feeds_it(logs, clean, read):
    for _ in range(2):
        update_store(logs, logs / "store")
    for events in (logs, logs / "store", f"{logs}/**/*"):
        read(events).assert_same_as(clean)


def test_a_folder_of_other_files_is_never_taken_over(logs):
    with pytest.raises(OutputError, match="not a store"):
        update_store(logs / "day0.csv", logs.parent)


def test_a_stale_log_or_feed_fails_the_gate_and_is_stored_all_the_same(
    make_log, nightly, read, tmp_path
):
    log = make_log(rows=12_000, users=900)
    with pytest.raises(GateError, match="The log ends on 2024-02-09"):
        nightly(log, max_staleness=2)
    assert read(tmp_path / "store").activity.as_of_date == date(2024, 2, 9)
    shutil.rmtree(tmp_path / "store")
    log = log.with_columns(TIME + (date.today() - date(2024, 2, 10)))
    is_lost = (pl.col("event") == "purchase") & (TIME.dt.date() > date.today() - timedelta(9))
    with pytest.raises(GateError, match="feed of purchases"):
        nightly(log.filter(~is_lost), max_staleness=2)
    nightly(log, max_staleness=2)


def test_a_cluster_fills_the_same_store(logs, clean, read, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    from ltvtool.ingest.engine.cluster import disconnect

    monkeypatch.setattr("ltvtool.ingest.store.intake._PIECE_ROWS", 200)
    shutil.copy(logs / "day0.csv", logs / "more.csv")
    with (logs / "more.csv").open("a") as file:
        file.writelines((logs / "day1.csv").read_text().splitlines(keepends=True)[1:])
    try:
        update_store(logs, tmp_path / "store", scheduler="local")
        for events in (tmp_path / "store", logs):
            read(events, scheduler="local").assert_same_as(clean)
    finally:
        disconnect()


class TestDamage:
    def test_a_failed_update_leaves_the_store_as_it_was(self, store, logs, log):
        before = contents(store)
        log.head(5).write_csv(logs / "day3.csv")
        (logs / "day4.csv").write_text("user_id,timestamp\n" + "a,never\n" * 9)
        with pytest.raises(InputError, match="cannot be read"):
            update_store(logs, store)
        assert contents(store) == before

    def test_a_killed_update_leaves_the_store_whole(self, store, logs, log, clean, read):
        log.head(700).with_columns(pl.col("revenue") * 2).write_csv(logs / "day0.csv")
        dies_before_the_manifest = (
            "import os, sys; from ltvtool.ingest.store import folder; import ltvtool;"
            "folder.write_bytes = lambda *_: os.kill(os.getpid(), 9);"
            "ltvtool.update_store(*sys.argv[1:])"
        )
        assert subprocess.call([sys.executable, "-c", dies_before_the_manifest, logs, store]) == -9
        read(store).assert_same_as(clean)
        update_store(logs, store)
        read(store).assert_same_as(read(logs))

    def test_without_its_manifest_a_store_is_refused_and_left_alone(self, store, logs, read):
        (store / MANIFEST).unlink()
        before = contents(store)
        for use in (lambda: update_store(logs, store), lambda: read(store)):
            with pytest.raises(InputError, match="has lost its"):
                use()
        assert contents(store) == before

    @pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"PAR1")])
    def test_any_lost_file_is_mended_from_the_sources(self, harm, store, logs, clean, read):
        for at in range(len(contents(store / "parts"))):
            files = sorted((store / "parts").iterdir())  # A lost specimen waits for a new file.
            harm(files[at % len(files)])
            update_store(logs / "day0.csv", store)
            read(store).assert_same_as(clean)

    def test_a_lost_part_whose_source_is_gone_is_refused(self, store, logs, read):
        row_parts(store)[0].unlink()
        (logs / "day0.csv").unlink()
        before = contents(store)
        with pytest.raises(InputError, match=r"day0\.csv.* is lost"):
            update_store(logs, store)
        with pytest.raises(InputError, match="is missing"):
            read(store)
        assert contents(store) == before
        update_store(logs, store, prune=True)
        read(store).assert_same_as(read(logs))

    def test_a_damaged_or_newer_store_is_refused(self, store, read):
        part = row_parts(store)[0]
        part.write_bytes(part.read_bytes()[:-1])
        with pytest.raises(InputError, match="checksum"):
            read(store)
        (store / MANIFEST).write_text(json.dumps({"format_version": 99}))
        with pytest.raises(InputError, match="newer"):
            read(store)

    def test_a_reader_keeps_its_snapshot_through_an_update(self, store, logs, log):
        from ltvtool.ingest.audit import Audit

        with opened(store, Needs(), ReadOptions()) as reader:
            log.with_columns(revenue=0).write_csv(logs / "day0.csv")
            update_store(logs, store)
            revenue = sum(rows["revenue"].sum() for rows in reader.batches(Audit()))
        assert revenue / 1e6 == pytest.approx(log["revenue"].sum())
        n_files = len(contents(store))
        update_store(logs, store)
        assert len(contents(store)) < n_files


def texts_in(store):
    """Every byte, and every cell of the compressed files."""
    cells = (pl.read_parquet(path).write_csv() for path in store.glob("parts/*.parquet"))
    return "".join([*cells, *(it.decode("latin-1") for it in contents(store).values())])


class TestPrivacy:
    @pytest.fixture
    def named(self, log):
        return log.with_columns(user_id="player-" + pl.col("user_id"))

    def test_a_forgotten_user_is_in_no_byte_and_stays_out(self, named, nightly, read, tmp_path):
        store, gone = tmp_path / "store", ["player-0007", "player-0008", "player-0009"]
        users = named.select("user_id", channel=pl.lit("ads")).unique()
        users.write_csv(tmp_path / "users.csv")
        options = {"users": tmp_path / "users.csv", "where": "user_id!=player-0001,player-0009"}
        nightly(named[:1_000], **options)
        (tmp_path / "ids.txt").write_text("\r\n".join(gone[1:]))
        update_store(None, store, forget=[gone[0], f"@{tmp_path}/ids.txt"])
        assert "player-0010" in texts_in(store)
        assert not any(user in texts_in(store) for user in gone)
        nightly(named, **options)
        assert not any(user in texts_in(store) for user in gone)
        is_kept = ~pl.col("user_id").is_in([*gone, "player-0001"])
        read(store).assert_same_as(read(named.filter(is_kept), users=users.filter(is_kept)))

    @pytest.mark.parametrize("place", ["export_{}.csv", "owner={}/events.csv"])
    def test_a_path_that_holds_the_id_is_forgotten_too(self, place, read, write, tmp_path):
        store, logs = tmp_path / "store", tmp_path / "logs"
        for user in ("ann-marie", "bob"):
            rows = (f"{user},2024-01-0{day} 10:00:00,2" for day in range(1, 10))
            text = "|".join(["user,time,revenue", *[*rows] * 200, f"{user},never,1"])
            write(text, f"logs/{place.format(user)}")
        update_store(logs, store)
        assert "ann-marie" in texts_in(store)
        update_store(None, store, forget="ann-marie")
        assert "ann-marie" not in texts_in(store)
        for prune in (False, True):
            assert update_store(logs, store, prune=prune).summary()["rows_read"] == 0
            assert "ann-marie" not in texts_in(store)
        assert read(store).per_user("revenue") == {"bob": 3_600}

    def test_forgetting_waits_for_readers_and_then_deletes(self, named, nightly, tmp_path):
        nightly(named)
        store = tmp_path / "store"
        forgetting = threading.Thread(
            target=lambda: update_store(None, store, forget="player-0007")
        )
        with opened(store, Needs(), ReadOptions()) as reader:
            forgetting.start()
            forgetting.join(0.5)
            assert all(reader.folder.path(part.name).exists() for part in reader.parts)
        forgetting.join()
        assert "player-0007" not in texts_in(store)

    def test_rows_and_columns_that_are_left_out_are_in_no_byte(self, write, tmp_path):
        campaigns = [f"spring-{n}" for n in range(60)] * 3 + ["write to cy@example.com"]
        rows = (
            f"order-{n},c{n},2024-01-01,5,{'US' if n else 'Narnia'},c{n}@example.com,secret,{it}"
            for n, it in enumerate(campaigns)
        )
        path = write("|".join(["order_id,user_id,date,total,country,email,tier,campaign", *rows]))
        update_store(path, tmp_path / "store", where="country=US", ignore_col="tier")
        text = texts_in(tmp_path / "store")
        assert "spring-7" in text
        assert not [it for it in ("Narnia", "example.com", "secret", "order-1") if it in text]

    def test_the_text_of_broken_rows_is_in_no_byte(self, write, tmp_path):
        rows = [f"u{n},2024-01-01 10:00,Ann,a@example.com,5,{n % 9}" for n in range(4_000)]
        rows[1] = "u1,2024-01-01 10:00,Doe, Jane,jane@example.com,5,1"
        rows[2] = "u2,2024-01-01 1glued,Bo,b@example.com,5,1"
        rows[3] = "u3,2024-01-01 10:00,Cy,c@example.com,5,cy@example.com"
        update_store(write("|".join(["user,time,name,email,revenue,level", *rows])), tmp_path / "s")
        assert not [it for it in ("example.com", "glued") if it in texts_in(tmp_path / "s")]

    def test_a_personal_column_stays_out_on_a_quiet_day(self, write, tmp_path):
        for day, users in ((1, range(200)), (2, range(200, 205))):
            rows = (f"u{n},2024-01-0{day},zorro{n}" for n in users)
            update_store(write("|".join(["user,date,flair", *rows])), tmp_path / "store")
        assert "zorro" not in texts_in(tmp_path / "store")

    def test_only_the_columns_in_use_are_copied_from_the_users_file(self, named, nightly, tmp_path):
        users = named.select("user_id").unique().with_columns(channel=pl.lit("paid-social"))
        users.with_columns(
            email=pl.col("user_id") + "@example.com", tier=pl.lit("secret")
        ).write_csv(tmp_path / "users.csv")
        nightly(named, users=tmp_path / "users.csv", ignore_col="tier")
        text = texts_in(tmp_path / "store")
        assert "paid-social" in text
        assert "example.com" not in text
        assert "secret" not in text


class TestFormats:
    @pytest.mark.parametrize("saved", ["store_v1", "store_v2"])
    def test_a_saved_store_still_opens(self, saved, read):
        result = read(HERE / saved)
        assert result.per_user("revenue") == {"a": 3.5, "b": 0}
        assert result.per_user("sessions") == {"a": 2, "b": 1}
        assert result.users["attribute:channel", "attribute:country"].rows() == [
            ("ads", "US"),
            ("organic", "DE"),
        ]

    @pytest.mark.parametrize("saved", ["store_v1", "store_v1_nights", "store_v2"])
    def test_an_update_keeps_all_that_a_saved_store_held(self, saved, read, write, tmp_path):
        store = shutil.copytree(HERE / saved, tmp_path / "store")
        update_store(write("user_id,timestamp"), store)
        assert json.loads((store / MANIFEST).read_text())["format_version"] == 2
        read(store).assert_same_as(read(HERE / saved))

    def test_a_rolling_export_goes_on_from_a_store_of_format_1(self, read, tmp_path):
        """0.1 took in the rows of `nights.csv` before 9 January, from three files."""
        log = pl.read_csv(HERE / "store_v1_nights.csv", try_parse_dates=True)
        store = shutil.copytree(HERE / "store_v1_nights", tmp_path / "store")
        read(store).assert_same_as(read(between(log, 0, 8)))
        between(log, 5, 12).write_csv(tmp_path / "export.csv")
        update_store(tmp_path / "export.csv", store)
        read(store).assert_same_as(read(log))
