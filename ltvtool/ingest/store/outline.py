"""Small tables kept beside the rows, so that a night's work need not read the whole history.

slots        slot, rows: the rows of each quarter-hour
calendar     as in Activity, but of the rows as stored: repeats of a key are still in it
first_days   key (a hash of the id), first_row, first_active, stated (the install day that the
             rows give). A user may be listed several times, and the least of each counts.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import polars as pl

from ltvtool.activity import as_amount
from ltvtool.ingest.cells.dates import SLOTS_PER_DAY
from ltvtool.ingest.checks.span import coarsened
from ltvtool.ingest.files.batches import bunched
from ltvtool.ingest.overlap.marks import SECOND, SLOT_SECONDS
from ltvtool.ingest.store.folder import Folder
from ltvtool.ingest.store.layout import day_stretches
from ltvtool.ingest.store.manifest import Manifest, Part
from ltvtool.ingest.store.staging import PART_ROWS
from ltvtool.sampling import stable_draw
from ltvtool.threads import available_threads, in_threads

_FIRSTS = ("first_row", "first_active", "stated")
_NO_FIRSTS = pl.DataFrame(schema={"key": pl.Float64, **dict.fromkeys(_FIRSTS, pl.Int32)})
_DEFAULTS = {
    "count": pl.lit(1),
    "revenue": pl.lit(0),
    "ad_revenue": pl.lit(0),
    "is_ad": pl.lit(False),
    "install": pl.lit(None, pl.Int32),
    "event": pl.lit(None, pl.String),
}
_ROWS_AT_ONCE = PART_ROWS  # With these, an update keeps to the least --memory-limit.
_FIRSTS_AT_ONCE = 400_000  # Each such lot is looked up in all the lists.
_MOST_READ_AT_ONCE = 2  # Lists.
_MOST_SMALL_LISTS = 16
_MOST_LIST_ROWS = 1_000_000  # A long history then has several lists, to be read side by side.
_SMALL_LIST_BYTES = 2_000_000


def slots_of(folder: Folder, manifest: Manifest) -> Counter[int]:
    assert manifest.slots is not None
    table = folder.table(manifest.slots)
    return coarsened(table["slot"].to_numpy(), table["rows"].to_numpy())


def calendar_of(folder: Folder, manifest: Manifest, first: int, last: int) -> pl.DataFrame:
    assert manifest.calendar is not None
    money = pl.col("revenue", "ad_revenue")
    return (
        folder.table(manifest.calendar)
        .filter(pl.col("day").is_between(first, last))
        .filter((pl.col("events") > 0) | (pl.col("revenue") != 0))
        .with_columns(as_amount(money))
    )


def keys_of(ids: pl.Series) -> pl.Series:
    return pl.Series("key", stable_draw(ids))


def first_days(folder: Folder, lists: Iterable[str], is_wanted: pl.Expr) -> pl.DataFrame:
    threads = min(available_threads(), _MOST_READ_AT_ONCE)
    found = in_threads(lambda name: folder.table(name).filter(is_wanted), lists, threads)
    return pl.concat([_NO_FIRSTS, *found]).group_by("key").min()


def refresh(folder: Folder, manifest: Manifest, days: Collection[int] | None = None) -> None:
    """Bring the tables up to date, given the days whose rows changed; None for all of them."""
    if days is None or manifest.slots is None or manifest.calendar is None:
        days = {day for part in manifest.parts for day in part.days}
        slots, calendar, lists = [], [], []
    else:
        is_kept = ~pl.col("day").is_in(list(days))
        old = folder.table(manifest.slots)
        slots = [old.filter(old.select(day=pl.col("slot") // SLOTS_PER_DAY).select(is_kept)[:, 0])]
        calendar, lists = [folder.table(manifest.calendar)], manifest.first_days
    mailings = manifest.review.mailings if manifest.review else ()
    sizes = Counter(dict.fromkeys(days, 0))
    for part in manifest.parts:
        sizes.update({day: part.rows // len(part.days) for day in part.days if day in sizes})
    moved = []  # Changes to the number of users first seen on each day.
    stretches = day_stretches(sizes, _ROWS_AT_ONCE)
    summaries = (_summary(folder, manifest.parts, mailings, own) for own in stretches)
    for lot in bunched(summaries, _FIRSTS_AT_ONCE):
        stretch = [day for one in lot for day in one.days]
        now = pl.concat(one.firsts for one in lot).group_by("key").min()
        is_near = pl.col("key").is_in(now["key"].implode())
        is_near |= pl.col("first_row").is_in(stretch) | pl.col("first_active").is_in(stretch)
        known = first_days(folder, lists, is_near)
        both = known.join(now, on="key", how="full", suffix="_now", coalesce=True)
        if _has_lost_a_first_row(both, stretch):
            return refresh(folder, manifest)
        earlier = both.filter(pl.any_horizontal(map(_is_earlier, _FIRSTS)))
        if earlier.height:
            least = (pl.min_horizontal(name, f"{name}_now") for name in _FIRSTS)
            lists = [*lists, folder.write(earlier.select("key", *least))]
        newly = earlier.filter(_is_earlier("first_active"))
        for column, sign in (("first_active", -1), ("first_active_now", 1)):
            counts = newly.group_by(day=column).agg(first_seen_users=sign * pl.len().cast(pl.Int64))
            moved.append(counts.drop_nulls())
        slots += [one.slots for one in lot]
        moved += [one.calendar for one in lot]
    if calendar:
        recounted = pl.exclude("day", "first_seen_users")
        calendar = [calendar[0].with_columns(pl.when(is_kept).then(recounted).otherwise(0))]
    manifest.slots = manifest.calendar = None
    manifest.first_days = _joined(folder, lists)
    if manifest.parts:
        manifest.slots = folder.write(pl.concat(slots).sort("slot"))
        summed = pl.concat([*calendar, *moved], how="diagonal").group_by("day").sum()
        manifest.calendar = folder.write(summed.sort("day"))
    return None


def _is_earlier(name: str) -> pl.Expr:
    now = pl.col(f"{name}_now")
    return (now < pl.col(name)).fill_null(now.is_not_null())


def _has_lost_a_first_row(both: pl.DataFrame, days: Sequence[int]) -> bool:
    """The lists can only lower a day, so they must be made again where one has risen."""
    anchors = {"first_row": "first_row", "first_active": "first_active", "stated": "first_row"}
    is_lost = (
        pl.col(anchor).is_in(days)
        & (pl.col(f"{name}_now").fill_null(2**30) > pl.col(name))
        & (pl.col(f"{name}_now").is_not_null() | (name == anchor))
        for name, anchor in anchors.items()
    )
    return bool(both.select(pl.any_horizontal(is_lost).any()).item())


@dataclass(frozen=True)
class _Summary:
    """What the rows of some days give to each table."""

    days: list[int]
    slots: pl.DataFrame
    calendar: pl.DataFrame
    firsts: pl.DataFrame

    def __len__(self) -> int:
        return self.firsts.height


def _summary(
    folder: Folder, parts: Sequence[Part], mailings: Sequence[str], days: list[int]
) -> _Summary:
    visits, slots = _visits(folder, parts, days, mailings)
    return _Summary(days, slots, _days(visits), _firsts(visits))


def _visits(
    folder: Folder, parts: Sequence[Part], days: list[int], mailings: Sequence[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Of those days: a row for each user and day, and the rows of each slot."""
    empty = {"user_id": pl.String, "day": pl.Int32, SECOND: pl.Int64, "active": pl.Boolean}
    wanted = {*empty, *_DEFAULTS} - (set() if mailings else {"event"})
    own = (
        folder.table(part.name, wanted.__contains__).filter(pl.col("day").is_in(days))
        for part in parts
        if not set(days).isdisjoint(part.days)
    )
    is_ad, revenue = pl.col("is_ad"), pl.col("revenue").cast(pl.Int64)
    is_active = pl.col("active") & ~pl.col("event").cast(pl.String).is_in(mailings).fill_null(False)
    sums = [pl.col("events", "purchases", "revenue", "ad_revenue").sum(), pl.col("stated").min()]
    visits, slots = [], []
    for rows in chain([pl.DataFrame(schema=empty)], own):
        rows = rows.with_columns(**{n: it for n, it in _DEFAULTS.items() if n not in rows.columns})
        slots.append(rows.group_by(slot=pl.col(SECOND) // SLOT_SECONDS).len("rows"))
        amounts = rows.select(
            "user_id",
            "day",
            events=is_active * pl.col("count").cast(pl.Int64),
            purchases=((revenue > 0) & ~is_ad).cast(pl.Int64),
            revenue=revenue + pl.col("ad_revenue"),
            ad_revenue=revenue * is_ad + pl.col("ad_revenue"),
            stated=pl.when(pl.col("install") > 1).then("install").cast(pl.Int32),
        )
        visits.append(amounts.group_by("user_id", "day").agg(sums))
    return (
        pl.concat(visits).group_by("user_id", "day").agg(sums) if len(visits) > 2 else visits[-1],
        pl.concat(slots).group_by("slot").sum(),
    )


def _firsts(visits: pl.DataFrame) -> pl.DataFrame:
    active_day = pl.when(pl.col("events") > 0).then("day")
    users = visits.select("user_id", "stated", first_row="day", first_active=active_day)
    users = users.group_by("user_id").min()
    return users.select(keys_of(users["user_id"]), *_FIRSTS)


def _days(visits: pl.DataFrame) -> pl.DataFrame:
    users = {"active_users": "events", "payers": "purchases", "ad_users": "ad_revenue"}
    return visits.group_by("day").agg(
        pl.col("events", "purchases", "revenue", "ad_revenue").sum(),
        **{name: (pl.col(column) > 0).sum().cast(pl.Int64) for name, column in users.items()},
    )


def _joined(folder: Folder, lists: list[str]) -> list[str]:
    small = [name for name in lists if folder.path(name).stat().st_size < _SMALL_LIST_BYTES]
    if len(small) <= _MOST_SMALL_LISTS:
        return lists
    large = [name for name in lists if name not in small]
    users = first_days(folder, small, pl.lit(True))
    return [*large, *map(folder.write, users.iter_slices(_MOST_LIST_ROWS))]
