"""Files that overlap count once, and equal rows that are real stay."""

import gzip
import json
import lzma
import os
import zipfile
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from ltvtool import update_store

TIME = pl.col("timestamp")
START = datetime(2024, 1, 1)


def between(log, first, last):
    """From and up to so many days into the log."""
    return log.filter(START + timedelta(first) <= TIME, START + timedelta(last) > TIME)


def doubled(log):
    """Every third purchase was made twice in one second."""
    twice = log.filter(pl.col("event") == "purchase").gather_every(3)
    return pl.concat([log, twice]).sort("timestamp", "user_id", maintain_order=True)


def dated(log):
    return log.with_columns(TIME.dt.date())


timed_or_dated = pytest.mark.parametrize("spelt", [lambda log: log, dated], ids=["timed", "dated"])


@pytest.fixture(scope="module")
def busy(make_log):
    """Few users with many rows a day, so that with dates only most rows have a twin."""
    return doubled(make_log(rows=3_000, users=25, days=12))


@pytest.fixture(scope="module")
def lines(make_log):
    """Orders of up to forty lines, which differ only in their amounts, and not always in those."""
    random = np.random.default_rng(0)
    orders = make_log(rows=240, users=150, days=12).select("user_id", "timestamp")
    rows = orders[np.repeat(np.arange(orders.height), random.integers(1, 40, orders.height))]
    return rows.with_columns(revenue=random.integers(1, 40, rows.height) * 1.25)


def dealt(rows, n_parts):
    return [rows.gather_every(n_parts, offset) for offset in range(n_parts)]


def cut(rows, n_parts):
    return list(rows.iter_slices(-(-rows.height // n_parts)))


@pytest.fixture(params=["files", "store"])
def deliver(request, read, tmp_path):
    """Read the frames as files that came a night apart: directly, or through a store."""

    def deliver(frames, name="{}.csv"):
        for night, frame in enumerate(frames):
            path = tmp_path / "logs" / name.format(night)
            path.parent.mkdir(parents=True, exist_ok=True)
            frame.write_csv(path)
            os.utime(path, (1e9 + night * 86_400,) * 2)
            if request.param == "store":
                update_store(path, tmp_path / "store")
        return read(tmp_path / ("logs" if request.param == "files" else "store"))

    return deliver


@pytest.fixture
def copied(read, tmp_path):
    """Read the frames as files whose names tell nothing, written in turn or in a seeded order."""

    def copied(frames, seed=None, seconds_apart=0.01):
        frames = list(frames)
        if seed is not None:
            frames = [frames[n] for n in np.random.default_rng(seed).permutation(len(frames))]
        for place, frame in enumerate(frames):
            frame.write_csv(path := tmp_path / f"{'x' * (len(frames) - place)}.csv")
            os.utime(path, (1e9 + place * seconds_apart,) * 2)
        return read(tmp_path)

    return copied


@timed_or_dated
class TestWithTimesOrDates:
    @pytest.mark.parametrize(("width", "step"), [(7, 1), (2, 1), (3, 2.5), (25 / 24, 1)])
    def test_rolling_exports_count_once(self, spelt, width, step, make_log, deliver, read):
        busy = doubled(make_log(rows=3_000, users=150, days=12))
        ends = np.arange(0.63, 12 + step, step)
        # An export of dates starts at midnight, but may end at any time.
        start = np.floor if spelt is dated else float
        files = [spelt(between(busy, start(end - width), end)) for end in ends]
        deliver(files).assert_same_as(read(spelt(busy)))

    def test_rolling_exports_in_part_files_count_once(self, spelt, make_log, deliver, read):
        log = doubled(make_log(rows=3_000, users=400, days=12))
        windows = [between(log, *ends) for ends in [(0, 3.5), (2, 6), (4, 8.4), (7, 10), (8, 12)]]
        files = [
            *windows[0].partition_by("country"),
            *dealt(windows[1], 4),
            *windows[2].partition_by("event"),
            *windows[3].sample(fraction=1, shuffle=True, seed=1).iter_slices(300),
            *dealt(windows[4], 3),
        ]
        deliver(map(spelt, files)).assert_same_as(read(spelt(log)))

    def test_exports_cut_amid_a_day_lose_none_of_it(self, spelt, busy, deliver, read):
        files = [between(busy, first, last) for first, last in [(0, 6), (2.2, 9), (5.1, 12)]]
        deliver(map(spelt, files)).assert_same_as(read(spelt(busy)))

    def test_a_day_that_is_completed_later_counts_once(self, spelt, busy, deliver, read):
        files = [between(busy, 0, 11), between(busy, 11, 11.4), between(busy, 11, 12)]
        deliver(map(spelt, files)).assert_same_as(read(spelt(busy)))

    def test_a_compaction_beside_its_parts_counts_once(self, spelt, busy, deliver, read):
        deliver(map(spelt, [*dealt(busy, 3), busy])).assert_same_as(read(spelt(busy)))

    def test_an_export_cut_anew_counts_once(self, spelt, busy, deliver, read):
        shuffled = busy.sample(fraction=1, shuffle=True, seed=1)
        files = [*busy.iter_slices(700), *shuffled.iter_slices(1_100)]
        deliver(map(spelt, files)).assert_same_as(read(spelt(busy)))

    @pytest.mark.parametrize("n_parts", [2, 3, 8])
    @pytest.mark.parametrize("order", ["time", "user", "random"])
    @pytest.mark.parametrize("split", [dealt, cut])
    def test_part_files_keep_equal_rows(self, spelt, n_parts, order, split, busy, deliver, read):
        rows = spelt(busy)
        if order == "random":
            rows = rows.sample(fraction=1, shuffle=True, seed=n_parts)
        elif order == "user":
            rows = rows.sort(pl.all())
        deliver(split(rows, n_parts)).assert_same_as(read(rows))

    @pytest.mark.parametrize("n_parts", [3, 5])
    @pytest.mark.parametrize("split", [dealt, cut])
    def test_an_orders_lines_stay_in_any_part(self, spelt, n_parts, split, lines, deliver, read):
        rows = spelt(lines).sort("timestamp", "user_id", "revenue")
        deliver(split(rows, n_parts)).assert_same_as(read(rows))

    @pytest.mark.parametrize("split", [dealt, cut])
    def test_rolling_exports_of_lines_count_once(self, spelt, split, lines, deliver, read):
        windows = [between(lines, *ends) for ends in [(0, 3.3), (3, 5.6), (4, 8.2), (8, 12)]]
        files = [part for n, rows in enumerate(windows) for part in split(rows, 2 + n)]
        deliver(map(spelt, files)).assert_same_as(read(spelt(lines)))

    def test_a_few_orders_a_day_count_once(self, spelt, make_log, deliver, read):
        log = make_log(rows=110, users=2_000, days=12, seed=2).drop("event", "level")
        log = log.with_columns(revenue=10 + pl.int_range(pl.len()))
        windows = [between(log, *ends) for ends in [(0, 3.4), (1, 4.9), (4, 7.5), (7, 12)]]
        files = [part for rows in windows for part in dealt(rows, 3)]
        deliver(map(spelt, files)).assert_same_as(read(spelt(log)))

    def test_the_parts_of_a_day_that_was_cut_short_count_once(self, spelt, busy, deliver, read):
        files = [between(busy, 0, 6.1), *between(busy, 3, 12).partition_by("country")]
        deliver(map(spelt, files)).assert_same_as(read(spelt(busy)))

    @pytest.mark.parametrize("column", ["country", "event"])
    def test_files_split_by_a_column_stay(self, spelt, column, busy, deliver, read):
        deliver(spelt(busy).partition_by(column)).assert_same_as(read(spelt(busy)))

    def test_a_late_row_takes_nothing_from_its_day(self, spelt, busy, deliver, read):
        busy = busy.unique(maintain_order=True)  # A late twin would pass for a row sent again.
        days = [between(busy, day, day + 1) for day in range(12)]
        late = [days[0].clear(), *(day[5] for day in days[:-1])]
        kept = [*(pl.concat([day[:5], day[6:]]) for day in days[:-1]), days[-1]]
        files = map(pl.concat, zip(late, kept, strict=True))
        deliver(map(spelt, files)).assert_same_as(read(spelt(busy)))

    def test_a_correction_replaces_only_the_time_it_covers(self, spelt, busy, deliver, read):
        fixed = between(busy, 4, 6).with_columns(pl.col("revenue") * 2)
        fixed = pl.concat([fixed[:100], fixed[110:]])
        right = pl.concat([between(busy, 0, 4), fixed, between(busy, 6, 12)])
        deliver(map(spelt, [busy, fixed])).assert_same_as(read(spelt(right)))

    @pytest.mark.parametrize("test", [pl.col("event") != "purchase", pl.col("country") != "US"])
    def test_an_extract_takes_nothing_back(self, spelt, test, busy, deliver, read):
        deliver(map(spelt, [busy, busy.filter(test)])).assert_same_as(read(spelt(busy)))

    def test_wrong_clocks_hide_no_overlap(self, spelt, busy, deliver, read):
        strays = busy[:2].with_columns(
            user_id=pl.lit("stray"), timestamp=busy[[-1, 0], "timestamp"]
        )
        files = [
            pl.concat([between(busy, 0, 7), strays[0]]),
            pl.concat([strays[1], between(busy, 6, 12)]),
        ]
        deliver(map(spelt, files)).assert_same_as(read(spelt(pl.concat([busy, strays]))))


def test_parts_written_a_day_after_the_same_rows_count_once(make_log, read, tmp_path):
    rows = make_log(rows=900, users=5, days=3)
    parts = dealt(rows.sample(fraction=1, shuffle=True, seed=0), 4)
    for number, part in enumerate([between(rows, 0, 2.2), *parts]):
        dated(part).write_csv(path := tmp_path / f"{number}.csv")
        os.utime(path, (1e9 + 86_400 * (number > 0) + 60 * number,) * 2)
    read(tmp_path).assert_same_as(read(dated(rows)))


@pytest.mark.parametrize("n_parts", [2, 5])
def test_a_part_joins_those_written_with_it_before_an_older_one(n_parts, lines, read, tmp_path):
    older = [between(lines, 0, 10.4), between(lines, 10.4, 11.5)]
    for night, parts in enumerate([older, dealt(between(lines, 10, 12), n_parts)]):
        for number, part in enumerate(parts):
            dated(part).write_csv(path := tmp_path / f"{night}-{number}.csv")
            os.utime(path, (1e9 + 86_400 * night + 60 * number,) * 2)
    read(tmp_path).assert_same_as(read(dated(lines)))


def test_a_row_dated_early_takes_back_nothing_before_its_export_begins(busy, deliver, read):
    stray = between(busy, 2.01, 3)[0].with_columns(user_id=pl.lit("stray"))
    files = [between(busy, 0, 9), pl.concat([stray, between(busy, 2.3, 12)])]
    deliver(files).assert_same_as(read(pl.concat([busy, stray])))


def test_a_late_row_takes_back_nothing_in_a_quiet_log(make_log, deliver, read):
    log = make_log(rows=300, users=200, days=12)
    start = between(log, 5, 6)["timestamp"][3]
    late = between(log, 1, 2)[0].with_columns(user_id=pl.lit("late"))
    files = [between(log, 5, 9), pl.concat([late, log.filter(start <= TIME)])]
    deliver(files).assert_same_as(read(pl.concat([late, between(log, 5, 12)])))


def test_a_correction_is_newer_than_a_compaction_before_it(busy, deliver, read):
    days = between(busy, 4, 6)
    fixed = pl.concat([days[:100], days[110:]]).with_columns(pl.col("revenue") * 2)
    files = [
        days.filter(event="purchase")[:9].vstack(days.filter(event="purchase")[-9:]),
        busy,
        fixed,
    ]
    right = pl.concat([between(busy, 0, 4), fixed, between(busy, 6, 12)])
    deliver(files).assert_same_as(read(right))


def test_a_row_dated_ahead_stays_when_a_later_export_covers_its_time(busy, deliver, read):
    stray = between(busy, 6.6, 7)[0].with_columns(user_id=pl.lit("stray"))
    files = [pl.concat([between(busy, 0, 6.3), stray]), between(busy, 3, 12)]
    deliver(files).assert_same_as(read(pl.concat([busy, stray])))


def test_a_correction_may_take_much_from_one_small_part(busy, deliver, read):
    is_fraud = (pl.col("event") == "purchase") & (pl.col("user_id") < "0006")
    right = busy.filter(~(is_fraud & TIME.dt.day().is_between(2, 11)))
    deliver([*busy.partition_by("event"), right]).assert_same_as(read(right))


def test_a_cut_between_two_purchases_in_one_second_keeps_both(busy, deliver, read):
    second_of_two = busy.with_row_index().filter(~pl.struct(busy.columns).is_first_distinct())
    at = second_of_two["index"][40]
    deliver([busy[:at], busy[at:]]).assert_same_as(read(busy))


def test_a_row_sent_again_the_next_day_counts_once(busy, deliver, read):
    again = between(busy, 5, 5.5).filter(pl.col("revenue") > 0).tail(1)
    files = [between(busy, 0, 6), pl.concat([again, between(busy, 6, 12)])]
    deliver(files).assert_same_as(read(busy))


@pytest.mark.parametrize(
    ("header", "shared", "total"),
    [("revenue,order_id", "b,{0},5,A2", 8), ("revenue", "b,{0},5|b,{0},7", 15)],
)
def test_one_order_at_the_end_of_two_files_counts_once(header, shared, total, read, write):
    shared, key = shared.format("2024-01-02 10:00:01"), ",A" * ("order" in header)
    files = [
        write(f"user,time,{header}|a,2024-01-01 09:00:01,1{key}|{shared}", "1.csv"),
        write(f"user,time,{header}|{shared}|c,2024-01-03 09:00:01,2{key}", "2.csv"),
    ]
    assert sum(read(files).per_user("revenue").values()) == total


def test_two_networks_may_pay_for_the_same_users_and_days(busy, deliver):
    days = dated(busy).select("user_id", "timestamp").unique()
    result = deliver([days.with_columns(revenue=amount) for amount in (1.0, 2.0)])
    assert sum(result.per_user("revenue").values()) == 3 * days.height


def test_purchases_that_were_all_repriced_are_corrected(busy, deliver, read):
    sales = busy.filter(pl.col("revenue") > 0).drop("event", "level")
    right = sales.with_columns(pl.col("revenue") / 100)
    deliver([sales, right]).assert_same_as(read(right))


def test_one_of_two_purchases_may_be_repriced(log, deliver):
    two = log.filter(pl.col("revenue") > 0).unique("user_id", maintain_order=True)[:2]
    found = deliver(two.with_columns(revenue=pl.Series(it)) for it in ([5.0, 7.0], [5.0, 9.0]))
    assert sorted(found.per_user("revenue").values()) == [5, 9]


def test_other_orders_and_other_partitions_are_other_rows(read, write, tmp_path):
    for order in (1, 2):
        write(f"user,date,revenue,order_id|a,2024-01-01,5,{order}", f"shop/{order}.csv")
    for platform in ("ios", "android"):
        write("user,date,revenue|a,2024-01-01,5", f"game/platform={platform}/0.csv")
    for folder in ("shop", "game"):
        assert read(tmp_path / folder).per_user("revenue") == {"a": 10}


def test_copies_count_once_in_any_format_and_under_any_name(log, clean, read, tmp_path):
    text = log.write_csv().encode()
    (tmp_path / "events.csv").write_bytes(text)
    (tmp_path / "backup.csv.gz").write_bytes(gzip.compress(text))
    (tmp_path / "events.csv.1").write_bytes(text)
    with zipfile.ZipFile(tmp_path / "old.zip", "w") as archive:
        archive.writestr("x.csv", text)
    log.reverse().with_columns(TIME.dt.epoch("ms")).write_parquet(tmp_path / "orders.parquet")
    log.with_columns(TIME.dt.to_string("%d/%m/%Y %H:%M")).write_csv(tmp_path / "from excel.csv")
    log.drop("revenue").write_ndjson(tmp_path / "without money.jsonl")
    result = read(tmp_path)
    result.assert_same_as(clean)
    assert "repeated in a newer file" in result.notes


@pytest.mark.parametrize(("name", "pack"), [("b.csv.xz", lzma.compress), ("b.csv.1", bytes)])
def test_no_data_file_in_a_folder_is_passed_over(name, pack, log, clean, read, tmp_path):
    log[:700].write_csv(tmp_path / "a.csv")
    (tmp_path / name).write_bytes(pack(log[700:].write_csv().encode()))
    read(tmp_path).assert_same_as(clean)


def test_a_file_of_an_unknown_kind_is_named(log, read, tmp_path):
    for name in ("a.csv", "b.csv.bak", "README.txt", "query.sql"):
        log.write_csv(tmp_path / name)
    assert "data file: 'b.csv.bak' (" in read(tmp_path).notes


def test_copying_a_folder_in_any_order_loses_no_late_row(busy, read, tmp_path):
    early = between(busy, 0, 8)
    between(busy, 3, 12).write_csv(tmp_path / "a.csv")
    pl.concat([early[:1_500], early[1_503:]]).write_csv(tmp_path / "b.csv")
    read(tmp_path).assert_same_as(read(busy))


def test_copied_exports_of_dates_in_pages_count_once(make_log, read, tmp_path):
    log = make_log(rows=1_500, users=3_000, days=12)
    for night, ends in enumerate([(0, 5.7), (2, 9.3), (7, 12)]):
        for number, page in enumerate(cut(between(log, *ends), 5)):
            dated(page).write_csv(path := tmp_path / f"{night}-{number}.csv")
            os.utime(path, (1e9, 1e9))
    read(tmp_path).assert_same_as(read(dated(log)))


@pytest.mark.parametrize("seed", range(3))
def test_numbered_parts_count_once_in_whatever_order_they_were_copied(seed, lines, read, tmp_path):
    windows = [between(lines, *ends) for ends in [(0, 5.3), (2, 5.9), (4, 11.2), (8, 12)]]
    parts = [part for n, rows in enumerate(windows) for part in (cut, dealt)[n % 2](rows, 4)]
    for place, number in enumerate(np.random.default_rng(seed).permutation(len(parts))):
        dated(parts[number]).write_csv(path := tmp_path / f"part-{number}.csv")
        os.utime(path, (1e9 + place / 100,) * 2)
    read(tmp_path).assert_same_as(read(dated(lines)))


@pytest.mark.parametrize("seed", range(3))
@timed_or_dated
def test_parts_count_once_in_whatever_order_they_were_copied(spelt, seed, lines, read, copied):
    windows = [between(lines, *ends) for ends in [(0, 5.3), (2, 5.9), (4, 11.2), (8, 12)]]
    parts = [part for n, rows in enumerate(windows) for part in (cut, dealt)[n % 2](rows, 4)]
    copied(map(spelt, parts), seed).assert_same_as(read(spelt(lines)))


@pytest.mark.parametrize("sampled", [2_000, 10_000])
def test_many_parts_of_two_exports_are_told_apart(sampled, make_log, read, copied, monkeypatch):
    monkeypatch.setattr("ltvtool.ingest.overlap.holdings._SAMPLED_ROWS", sampled)
    log = make_log(rows=3_000, users=2_000, days=3)
    exports = (log.sample(fraction=1, shuffle=True, seed=seed) for seed in (1, 2))
    copied((part for rows in exports for part in cut(rows, 12)), 0).assert_same_as(read(log))


def test_a_large_copy_is_sorted_out_in_batches(make_log, read, copied, monkeypatch):
    monkeypatch.setattr("ltvtool.ingest.overlap.copies._FILES_AT_ONCE", 9)
    log = make_log(rows=3_000, users=2_000, days=12)
    exports = [between(log, *ends) for ends in [(0, 5.2), (2, 5.9), (4, 11.1), (7, 12)]]
    shuffled = (rows.sample(fraction=1, shuffle=True, seed=1) for rows in exports)
    copied((dated(it) for rows in shuffled for it in cut(rows, 4)), 0).assert_same_as(
        read(dated(log))
    )


def test_copied_files_need_no_user_in_the_sample(busy, read, copied, monkeypatch):
    monkeypatch.setattr("ltvtool.ingest.overlap.holdings._SAMPLED_ROWS", 1)
    copied([between(busy, 0, 8), between(busy, 3, 12)]).assert_same_as(read(busy))


@pytest.mark.parametrize("day", [0, 3])
@pytest.mark.parametrize("fix", ["fewer", "repriced"])
def test_a_correction_wins_among_copied_days_with_late_rows(day, fix, make_log, read, copied):
    log = make_log(rows=1_800, users=2_000, days=6).drop("event", "level")
    row = pl.int_range(pl.len())
    log = log.with_columns(revenue=row % 50 + 1.0, sent=TIME.dt.day() + (row % 10 == 0))
    days = log.sort("sent", maintain_order=True).partition_by("sent", include_key=False)
    fixed = days[day].with_columns(pl.col("revenue") * 100)
    if fix == "fewer":
        fixed = days[day].filter(row % 40 != 35)
    right = pl.concat([*days[:day], fixed, *days[day + 1 :]])
    copied([*days, fixed]).assert_same_as(read(right))


@timed_or_dated
def test_an_earlier_export_that_is_copied_last_takes_nothing_back(spelt, busy, read, copied):
    earlier = between(busy, 2, 5.8)
    later = pl.concat([busy, earlier[-30:-27].with_columns(user_id=pl.lit("late"))])
    copied(map(spelt, [later, earlier])).assert_same_as(read(spelt(later)))


@pytest.mark.parametrize("seconds_apart", [0.01, 60])
def test_lines_dealt_over_many_parts_are_no_repriced_copies(seconds_apart, lines, read, copied):
    rows = pl.concat(lines.with_columns(pl.col("revenue") + n / 100) for n in range(4))
    rows = between(rows, 0, 2).sort("timestamp", "user_id", maintain_order=True)
    copied(dealt(rows, 40), seconds_apart=seconds_apart).assert_same_as(read(rows))


def test_an_export_in_equal_parts_may_be_repriced_at_once(make_log, read, copied):
    log = make_log(rows=600, users=2_000, days=3).drop("event", "level").with_columns(revenue=499.0)
    right = log.with_columns(revenue=4.99)
    copied([*dealt(log, 4), *dealt(right, 4)]).assert_same_as(read(right))


@pytest.mark.parametrize("step", [0, 40])
def test_many_restated_exports_of_one_length_are_no_deal(step, make_log, read, copied):
    log = make_log(rows=1_000, users=2_000, days=25).select("user_id", "timestamp")
    files = [log.slice(n * step, 600).with_columns(revenue=10.0 + n) for n in range(8)]
    right = pl.concat([*(file[:step] for file in files[:-1]), files[-1]])
    copied(files).assert_same_as(read(right))


def some_repriced(rows):
    return rows.with_columns(pl.col("revenue") * (1 + (pl.int_range(pl.len()) % 9 == 0)))


@pytest.mark.parametrize("seconds_apart", [0.01, 300])
def test_editions_that_each_change_a_little_count_once(seconds_apart, make_log, read, copied):
    log = make_log(rows=1_000, users=2_000, days=5).select("user_id", "timestamp")
    row = pl.int_range(pl.len())
    files = [
        log.with_columns(revenue=1.0 + (row % 10 == n)).filter(row % 50 != n + 9) for n in range(5)
    ]
    copied(files, seconds_apart=seconds_apart).assert_same_as(read(files[-1]))


@timed_or_dated
def test_dealt_lines_that_are_exported_again_at_once_win(spelt, lines, read, copied):
    right = some_repriced(lines)
    copied(map(spelt, [*dealt(lines, 8), *dealt(right, 8)])).assert_same_as(read(spelt(right)))


def test_a_correction_of_one_dealt_part_leaves_its_fellows(lines, deliver, read):
    parts = dealt(lines, 4)
    fixed = some_repriced(parts[2])
    deliver([*parts, fixed]).assert_same_as(read(pl.concat([*parts[:2], fixed, parts[3]])))


def test_corrections_of_some_countries_keep_their_order(lines, read, copied):
    first, second, third = lines.with_columns(n=pl.col("user_id").hash() % 3).partition_by("n")
    fixed, final = some_repriced(first), some_repriced(some_repriced(first))
    files = [first, second, third, fixed, some_repriced(second), final]
    right = pl.concat([final, some_repriced(second), third])
    copied(it.drop("n") for it in files).assert_same_as(read(right.drop("n")))


def test_a_compaction_leaves_an_orders_late_lines(lines, deliver, read):
    sent = lines.with_columns(sent=TIME.dt.day() + (pl.int_range(pl.len()) % 15 == 7))
    days = sent.sort("sent", maintain_order=True).partition_by("sent", include_key=False)
    deliver([*days, pl.concat(days[:7])]).assert_same_as(read(lines))


def test_a_correction_of_dates_takes_back_from_its_last_day(busy, deliver, read):
    days = [dated(between(busy, day, day + 1)) for day in range(4)]
    fixed = pl.concat([days[1], days[2][5:]])
    deliver([*days, fixed]).assert_same_as(read(pl.concat([days[0], fixed, days[3]])))


def test_the_result_is_the_same_in_small_slices_on_disk(busy, deliver, read, monkeypatch):
    monkeypatch.setattr("ltvtool.ingest.overlap.marks._HELD_BYTES", 0)
    monkeypatch.setattr("ltvtool.ingest.overlap.sides._ROWS_AT_ONCE", 500)
    monkeypatch.setattr("ltvtool.ingest.overlap.screen._ROWS_AT_ONCE", 500)
    days = [(0, 1), (1, 2), (2, 3), (3, 9), (1.5, 12)]
    deliver(between(busy, *ends) for ends in days).assert_same_as(read(busy))


def test_only_the_highest_version_of_an_appsflyer_day_counts(deliver):
    def version(*amounts):
        users = [f"u{n}" for n in range(len(amounts))]
        rows = pl.DataFrame({"appsflyer_id": users, "event_revenue_usd": amounts})
        return rows.with_columns(event_time=START, event_name=pl.lit("af_ad_revenue"))

    versions = [version(0.1, 7.0), version(0.25), version(0.41)]
    result = deliver(versions, "t=ads/dt=2024-01-01/version=1{0}/part-{0}.csv")
    assert result.per_user("revenue") == {"u0": 0.41}


def test_a_daily_table_of_ga4_replaces_its_intraday_table(read, tmp_path):
    def table(name, *times):
        row = {"user_pseudo_id": "a", "event_name": "in_app_purchase", "event_value_in_usd": 2}
        lines = (json.dumps(row | {"event_timestamp": time}) for time in times)
        (tmp_path / f"events_{name}.json").write_text("\n".join(lines))

    table("20240101", "2024-01-01 10:00:01")
    table("intraday_20240101", "2024-01-01 10:00:02")
    table("intraday_20240102", "2024-01-02 09:00:00")
    assert read(tmp_path).per_user("revenue") == {"a": 4}
