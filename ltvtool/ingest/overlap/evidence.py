"""Whether two sets of rows are the same events, or merely alike. docs/store.md words the rule.

It works on counts by `cell`, a short stretch of the time that both sets cover. Rows are of one kind
if their user, event and time are equal.

    old, new      rows on each side
    shared        rows that pair up, kind by kind; `priced` of them with the same amount too
    proofs        distinct rows among the priced; one with an order's id counts twice
    old_kinds, new_kinds   kinds on each side; `common` of them on both, `equal` as often on both
    old_once, new_once   rows that are alone of their kind on their side
"""

import math
from collections.abc import Mapping

import numpy as np
import polars as pl

from ltvtool.ingest.overlap.deliveries import DAY
from ltvtool.ingest.overlap.marks import Array

Counts = Mapping[str, int]

# The bars were set so that, in tests/ingest/test_overlap.py, a log dealt over part files at random
# or in turn loses no row, while an overlap of a few rows is still found.
_MANY = 10  # Distinct rows in common: enough to judge a day by itself.
_NEARLY_ALL = 0.9
_OWN_SHARE = {False: 0.5, True: 0.03}  # By whether the rows have dates only.
_CHANCE = {False: 0.1, True: 1e-3}
_CHANCE_OF_ONE_DAY = 1e-6  # Lower, as there are many days to try.
_LEAST_PACE = 0.25  # Below this share of its usual rows, a file has only strays in that time.


def count_cells(old: pl.DataFrame, new: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The counts that involve the older rows, by `owner` and cell, and the rest, by cell."""
    n, m = pl.col("n").cast(pl.Int64), pl.col("m").cast(pl.Int64).fill_null(0)
    kinds = new.group_by("key").agg(pl.col("cell").first(), m=pl.len())
    paired = (
        old.group_by("owner", "key")
        .agg(pl.col("cell").first(), n=pl.len())
        .join(kinds.drop("cell"), on="key", how="left")
        .select(
            "owner",
            "cell",
            old=n,
            shared=pl.min_horizontal(n, m),
            old_kinds=1,
            common=m > 0,
            equal=n == m,
            old_once=n == 1,
        )
    )
    priced = (
        old.group_by("owner", "key", "amount")
        .agg(pl.col("cell", "has_order").first(), n=pl.len())
        .join(new.group_by("key", "amount").len("m"), on=["key", "amount"])
        .select("owner", "cell", priced=pl.min_horizontal(n, m), proofs=1 + pl.col("has_order"))
    )
    theirs = kinds.select("cell", new=m, new_kinds=1, new_once=m == 1)
    own = pl.concat([_summed(it, "owner", "cell") for it in (paired, priced)], how="diagonal")
    return own, _summed(theirs, "cell")


def _summed(counts: pl.DataFrame, *keys: str) -> pl.DataFrame:
    return counts.group_by(keys).agg(pl.exclude(keys).cast(pl.Int64).sum())


def _by_day(cells: pl.DataFrame) -> pl.DataFrame:
    kinds = pl.col("old_kinds") + pl.col("new_kinds") - pl.col("common")
    return _summed(cells.with_columns(day=pl.col("cell") // DAY, kinds=kinds).drop("cell"), "day")


def same_days(
    cells: pl.DataFrame, is_dated: bool, same_path: bool, sizes: tuple[int, int]
) -> set[int]:
    """The days on which rows of one kind are one event. `sizes` are the whole files' rows."""
    days = _by_day(cells)
    total = days.sum().row(0, named=True)
    # Stray rows widen a file's range, so a day is also judged between its first and last match.
    matched, day_of = pl.col("cell").filter(pl.col("shared") > 0), pl.col("cell") // DAY
    is_between = pl.col("cell").is_between(matched.min().over(day_of), matched.max().over(day_of))
    same = {
        day["day"]
        for day in _by_day(cells.filter(is_between)).iter_rows(named=True)
        if day["common"] >= _MANY
        and _mostly_shared(day, is_dated)
        and (_chance(day) <= _CHANCE_OF_ONE_DAY or day["equal"] == day["kinds"])
    }
    smaller = min(total["old"], total["new"])
    if total["common"] >= _MANY:
        smaller = int(days.select(pl.min_horizontal("old", "new").sum()).item())
    is_strict = is_dated and not same_path
    # One kind of row, where one file ends and the next begins, is a cut between equal rows.
    is_cut = total["common"] == 1 and (is_dated or cells.height == 1)
    is_telling = (
        bool(same)
        or total["shared"] >= (min(sizes) if same_path else max(sizes))
        or (total["equal"] == total["kinds"] and max(total["kinds"], total["proofs"]) >= 2)
        or (not is_cut and _chance(total, smaller) <= _CHANCE[is_strict])
    )
    if is_telling and _mostly_shared(total, is_strict, smaller):
        same |= {
            day["day"]
            for day in days.filter(pl.col("shared") > 0).iter_rows(named=True)
            if _mostly_shared(day, is_strict, spare_rows=1)
        }
    on_those_days = days.filter(pl.col("day").is_in(same)).sum().row(0, named=True)
    return same if same_path or _amounts_agree(on_those_days, is_dated) else set()


def _novelty(counts: Counts) -> float:
    """The chance that a further real row is like none on the larger side (Good and Turing)."""
    side = max(("old", "new"), key=counts.__getitem__)
    return (counts[f"{side}_once"] + 1) / (counts[side] + 2)


def _mostly_shared(
    counts: Counts, is_dated: bool, smaller: int | None = None, spare_rows: int = 0
) -> bool:
    """Far fewer of the smaller side's rows are its own than a part file would have.

    The bar is stricter for dates, since dealing sorted rows in turn puts equal ones in each part.
    """
    smaller = smaller or min(counts["old"], counts["new"])
    own = smaller - counts["shared"] - spare_rows
    return own < smaller * _novelty(counts) * _OWN_SHARE[is_dated]


def _chance(counts: Counts, smaller: int | None = None) -> float:
    """Chernoff's bound on the chance that a part file has so few rows of its own."""
    smaller = smaller or min(counts["old"], counts["new"])
    seen, expected = 1 - counts["shared"] / smaller, _novelty(counts)
    if seen >= expected:
        return 1.0
    pairs = ((seen, expected), (1 - seen, 1 - expected))
    return math.exp(-smaller * sum(p * math.log(p / q) for p, q in pairs if p))


def _amounts_agree(counts: Counts, is_dated: bool) -> bool:
    """Two ad networks may pay for the same users and days, but not at the same moments."""
    is_repriced = counts["equal"] >= max(_MANY, _NEARLY_ALL * counts["kinds"]) and not is_dated
    return is_repriced or 2 * counts["priced"] >= counts["shared"]


def covered(cells: pl.DataFrame) -> pl.DataFrame:
    """The cells in which the newer side can take rows back. Stray rows do not widen that time.

    Nor does it pass the older side's real end: an export by arrival lacks rows dated ahead.
    """
    cells = cells.sort("cell")
    old, new, shared = (cells[name].to_numpy() for name in ("old", "new", "shared"))
    lower, upper = np.searchsorted(shared.cumsum(), np.array([0.25, 0.75]) * shared.sum())
    middle = slice(lower, upper + 1)
    pace = new[middle].sum() / old[middle].sum()
    before, after = slice(lower, None, -1), slice(upper, None)
    start = lower + 1 - _reach(new[before], old[before] * min(1, pace))
    stop = upper + min(
        _reach(new[after], old[after] * min(1, pace)),
        _reach(old[after], new[after] * min(1, 1 / pace)),
    )
    return cells[int(start) : int(stop)]


def _reach(rows: Array, usual: Array) -> int:
    """For how many cells the rows keep up. With strays beyond, the last may be only part full."""
    lead = np.cumsum(rows - _LEAST_PACE * usual)
    last = int(np.argmax(lead))
    if lead[last] - lead[-1] < 1:  # Too few are missing to tell.
        return len(rows)
    return last + (not rows[last + 1 :].any())


def corrected_days(
    cells: pl.DataFrame, same: set[int], same_path: bool = False, same_period: bool = False
) -> set[int]:
    """Of the days that a newer file repeats, those on which what it lacks was taken back.

    A file that repeats only some of another's rows is an extract, and takes nothing back.
    """
    days = _by_day(cells)
    if not (same_path and same_period):
        days = days.filter(pl.col("day").is_in(same), 2 * pl.col("shared") >= pl.col("old"))
    old, shared = int(days["old"].sum()), int(days["shared"].sum())
    is_correction = shared >= 2 and (same_path or shared >= min(old - 1, _NEARLY_ALL * old))
    return set(days["day"]) if is_correction else set()
