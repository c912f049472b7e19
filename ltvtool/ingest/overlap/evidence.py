"""Whether two sets of rows are the same events, or merely alike. docs/store.md words the rule.

It works on counts by `cell`, a short stretch of the time that both sets cover. Rows are of one kind
if their user, event and time are equal. They are counted a second time with the amount as part of
the kind, since an order's lines differ in nothing else.

    old, new      rows on each side
    shared        rows that pair up, kind by kind
    old_kinds, new_kinds   kinds on each side; `common` of them on both, `equal` as often on both
    proofs        the common kinds; one with an order's id counts twice
    old_once, new_once   rows that are alone of their kind on their side
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from ltvtool.ingest.overlap.deliveries import DAY

Counts = Mapping[str, int]

# The bars were set so that a log dealt over part files at random or in turn loses no row, while an
# overlap of a few rows is still found. benchmarks/accuracy_overlap.py measures both.
_MANY = 10  # Distinct rows in common: enough to judge a day by itself.
NEARLY_ALL = 0.9
_OWN_SHARE = {False: 0.5, True: 0.03}  # By whether the rows have dates only.
_CHANCE = {False: 0.1, True: 1e-3}
_CHANCE_OF_ONE_DAY = 1e-6  # Lower, as there are many days to try.
_CHANCE_OF_SURPLUS = 0.3
_MOST_ROWS_ELSEWHERE = 100  # Other days count for no more, as they may be unlike these.


def count_cells(
    old: pl.DataFrame, new: pl.DataFrame, key: str
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The counts that involve the older rows, by `owner` and cell, and the rest, by cell."""
    n, m = pl.col("n").cast(pl.Int64), pl.col("m").cast(pl.Int64).fill_null(0)
    kinds = new.group_by(key).agg(pl.col("cell").first(), m=pl.len())
    paired = (
        old.group_by("owner", key)
        .agg(pl.col("cell", "has_order").first(), n=pl.len())
        .join(kinds.drop("cell"), on=key, how="left")
        .select(
            "owner",
            "cell",
            old=n,
            shared=pl.min_horizontal(n, m),
            old_kinds=1,
            common=m > 0,
            equal=n == m,
            proofs=(m > 0) * (1 + pl.col("has_order")),
            old_once=n == 1,
        )
    )
    theirs = kinds.select("cell", new=m, new_kinds=1, new_once=m == 1)
    return _summed(paired, "owner", "cell"), _summed(theirs, "cell")


def _summed(counts: pl.DataFrame, *keys: str) -> pl.DataFrame:
    return counts.group_by(keys).agg(pl.exclude(keys).cast(pl.Int64).sum())


def by_day(cells: pl.DataFrame) -> pl.DataFrame:
    kinds = pl.col("old_kinds") + pl.col("new_kinds") - pl.col("common")
    return _summed(cells.with_columns(day=pl.col("cell") // DAY, kinds=kinds).drop("cell"), "day")


@dataclass(frozen=True)
class Pair:
    """What is known of two sides, apart from their rows."""

    is_dated: bool
    same_path: bool
    sizes: tuple[int, int]  # The whole files' rows.
    are_dealt: bool  # Both are in one deal, of which the newer is but a little.
    was_repeated: bool  # By the newer side's earlier parts.


@dataclass(frozen=True)
class Matches:
    """The counts by one meaning of a kind."""

    cells: pl.DataFrame
    elsewhere: int  # Some newer rows of other times, which show how rare equal rows are.
    once_elsewhere: int

    @cached_property
    def days(self) -> pl.DataFrame:
        return by_day(self.cells)

    @cached_property
    def total(self) -> Counts:
        return self.days.sum().row(0, named=True)

    @property
    def is_contained(self) -> bool:
        """One side's rows are all on the other, but for the last day, which may have gone on."""
        days = self.days.sort("day").head(max(1, self.days.height - 1)).sum().row(0, named=True)
        return bool(0 < days["shared"] == min(days["old"], days["new"]))

    def same_days(self, pair: Pair, is_cut: bool) -> set[int]:
        days, is_strict = self.days, pair.is_dated and not pair.same_path
        same, total = set() if is_cut else self._evident_days(pair.is_dated), self.total
        chance = _CHANCE[is_strict or pair.are_dealt]  # A deal has many files to try.
        smaller = min(total["old"], total["new"])
        if total["common"] >= _MANY:
            smaller = int(days.select(pl.min_horizontal("old", "new").sum()).item())
        is_telling = (
            total["shared"] >= (min(pair.sizes) if pair.same_path else max(pair.sizes))
            or (total["equal"] == total["kinds"] and total["proofs"] >= 2)
            or (not is_cut and _chance(total, self._novelty(total), smaller) <= chance)
        )
        is_known = bool(same) or pair.was_repeated
        if is_known or (is_telling and self._mostly_shared(total, is_strict, smaller)):
            same |= {
                day["day"]
                for day in days.filter(pl.col("shared") > 0).iter_rows(named=True)
                if self._mostly_shared(day, is_strict, spare_rows=1)
            }
        return same

    def has_surplus(self, may_be_dealt: bool) -> bool:
        """More rows pair up than they would with two tries at an equal row, or than by dealing."""
        novelty = self._novelty(self.total)
        own = novelty * min(novelty, _OWN_SHARE[False] if may_be_dealt else 1)
        return _chance(self.total, own) <= _CHANCE_OF_SURPLUS

    def _evident_days(self, is_dated: bool) -> set[int]:
        """Stray rows widen a file's range, so a day is judged between its first and last match."""
        matched, day_of = pl.col("cell").filter(pl.col("shared") > 0), pl.col("cell") // DAY
        between = pl.col("cell").is_between(matched.min().over(day_of), matched.max().over(day_of))
        return {
            day["day"]
            for day in by_day(self.cells.filter(between)).iter_rows(named=True)
            if day["common"] >= _MANY
            and self._mostly_shared(day, is_dated)
            and (
                _chance(day, self._novelty(day)) <= _CHANCE_OF_ONE_DAY
                or day["equal"] == day["kinds"]
            )
        }

    def _novelty(self, counts: Counts) -> float:
        """The chance that a further real row is like none on the larger side (Good and Turing)."""
        side = max(("old", "new"), key=counts.__getitem__)
        weight = _MOST_ROWS_ELSEWHERE / max(self.elsewhere, _MOST_ROWS_ELSEWHERE)
        once = counts[f"{side}_once"] + weight * self.once_elsewhere
        return (once + 1) / (counts[side] + weight * self.elsewhere + 2)

    def _mostly_shared(
        self, counts: Counts, is_strict: bool, smaller: int | None = None, spare_rows: int = 0
    ) -> bool:
        """Far fewer of the smaller side's rows are its own than a part file would have.

        The bar is stricter for dates, as dealing sorted rows in turn puts equal ones in each part.
        """
        smaller = smaller or min(counts["old"], counts["new"])
        own = smaller - counts["shared"] - spare_rows
        return own < smaller * self._novelty(counts) * _OWN_SHARE[is_strict]


def _chance(counts: Counts, expected: float, smaller: int | None = None) -> float:
    """Chernoff's bound on the chance that a part file has so few rows of its own."""
    smaller = smaller or min(counts["old"], counts["new"])
    seen = 1 - counts["shared"] / smaller
    if seen >= expected:
        return 1.0
    pairs = ((seen, expected), (1 - seen, 1 - expected))
    return math.exp(-smaller * sum(p * math.log(p / q) for p, q in pairs if p))


@dataclass(frozen=True)
class Evidence:
    alike: Matches
    priced: Matches

    @property
    def has_other_amounts(self) -> bool:
        return self.priced.total["shared"] < self.alike.total["shared"]

    def same_days(self, pair: Pair) -> set[int]:
        """The days on which rows of one kind are one event."""
        # One kind of row, where one file ends and the next begins, is a cut between such rows.
        is_cut = self.alike.total["common"] == 1 and (pair.is_dated or self.alike.cells.height == 1)
        same = self.alike.same_days(pair, is_cut)
        if not self._amounts_agree(same, pair):
            same = set()
        return same | self.priced.same_days(pair, is_cut)

    def holds_other_lines(self, days: set[int], pair: Pair) -> bool:
        """The older side has some of the newer's orders, but not the same lines of them."""
        total = self.alike.total
        are_as_long = total["equal"] >= NEARLY_ALL * total["common"] and not pair.are_dealt
        return not (are_as_long or self._amounts_agree(days, pair))

    def _amounts_agree(self, days: set[int], pair: Pair) -> bool:
        """Two ad networks may pay for the same users and days, but not at the same moments.

        And an order's lines, dealt over parts, share their moment, and some of them an amount.
        """
        alike, priced = (
            it.days.filter(pl.col("day").is_in(days)).sum().row(0, named=True)
            for it in (self.alike, self.priced)
        )
        is_repriced = alike["equal"] >= max(_MANY, NEARLY_ALL * alike["kinds"])
        is_repriced &= not (pair.is_dated or pair.are_dealt)
        distinct_share = 1 if pair.is_dated else priced["old_once"] / max(priced["old"], 1)
        most_unequal = alike["shared"] * distinct_share / 2
        return bool(
            pair.same_path or is_repriced or alike["shared"] - priced["shared"] <= most_unequal
        )
