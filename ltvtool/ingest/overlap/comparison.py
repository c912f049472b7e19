"""One export beside older deliveries: which of their rows it repeats, and which it takes back."""

from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass

import polars as pl

from ltvtool.ingest.overlap.corrections import corrected_days, covered
from ltvtool.ingest.overlap.deliveries import DAY, HOUR
from ltvtool.ingest.overlap.evidence import Evidence, Pair
from ltvtool.ingest.overlap.losses import Losses
from ltvtool.ingest.overlap.sides import ALL, NEW, Sides, Users

_LIKELIEST = 3  # To find one repeated delivery, it is enough to judge so many.


@dataclass(frozen=True)
class Comparison:
    sides: Sides
    repeated_before: Set[int]  # Those that a store has had the export's earlier parts replace.
    dealt_with: Set[int]  # The deal that its first part is in, if any.
    maybe_newer: Set[int]  # Those whose times of writing and names do not show that they are older.

    def shows_repeats(self, at_a_glance: bool) -> bool:
        """Enough to keep two files in separate exports, though perhaps not to drop a row."""
        first, before = self.sides.first_part, [*self.sides.older.values()][-1]
        is_later = not first.was_written_with(before)
        may_be_dealt = first.is_as_long_as(before)  # However slowly they were written.
        may_be_repriced = is_later and not may_be_dealt and self.sides.grain < HOUR

        def among(users: list[Users]) -> bool:
            found, _ = self.sides.count(users, _LIKELIEST)
            if (
                ALL in found
                and len(self.sides.paths) > 1
                and self.dealt_with >= {*self.sides.older}
            ):
                found = {ALL: found[ALL]}  # One of so many may match by chance.
            return any(
                (not self._pair(at).are_dealt and it.priced.has_surplus(may_be_dealt))
                or (is_later and it.priced.is_contained)
                or (may_be_repriced and it.alike.is_contained)
                or it.same_days(self._pair(at))
                for at, it in found.items()
            )

        few, everyone = self.sides.a_few(), self.sides.everyone()
        return among(few) or (not at_a_glance and few != everyone and among(everyone))

    def settle(self, losses: defaultdict[int, Losses]) -> None:
        users = self.sides.everyone()
        found, by_event = self.sides.count(users)
        if not (same := self._same(found)):
            return
        corrected = self._corrected(found, same)
        if self.maybe_newer and self._may_be_earlier(found):
            corrected = corrected.remove(pl.col("owner").is_in(self.maybe_newer))
        spared = self._spared(by_event)
        for old, new in map(self.sides.rows, users):
            # Marking a repeated row as withdrawn too does no harm.
            withdrawn = old.join(corrected, on=["owner", "cell"], how="semi")
            withdrawn = withdrawn.join(spared, on=["owner", "what"], how="anti")
            for (owner,), rows in withdrawn.group_by("owner"):
                losses[owner].withdrawn.add(rows["line"].to_numpy())
            old = old.with_columns(
                stays=~pl.col("owner").is_in(withdrawn["owner"].unique().implode())
            )
            repeated = _repeated(_on_days(old, same), new, self.sides.ends[1])
            for (owner,), rows in repeated.group_by("owner"):
                losses[owner].repeated.add(rows["line"].to_numpy())

    def _same(self, found: Mapping[int, Evidence]) -> dict[int, set[int]]:
        """By older delivery, the days on which the export holds the same events."""
        together = found[ALL].same_days(self._pair(ALL)) if ALL in found else set()
        same = {
            owner: together
            if together.issuperset(it.alike.days.filter(pl.col("shared") > 0)["day"])
            else together | it.same_days(self._pair(owner))
            for owner, it in found.items()
            if owner != ALL
        }
        return {owner: days for owner, days in same.items() if days}

    def _pair(self, owner: int) -> Pair:
        sides = self.sides
        owners = [*sides.older] if owner == ALL else [owner]
        older = [sides.older[at] for at in owners]
        return Pair(
            is_dated=sides.grain >= HOUR,
            same_path=owner != ALL and older[0].path in sides.paths,
            sizes=(sum(one.rows for one in older), sides.new.rows),
            are_dealt=self._is_little_of_its_deal and self.dealt_with >= {*owners},
            was_repeated=all(at in self.repeated_before for at in owners),
        )

    @property
    def _is_little_of_its_deal(self) -> bool:
        """Too few of a deal's files to be an export of their own."""
        return 4 * len(self.sides.paths) <= len(self.dealt_with)

    def _corrected(
        self, found: Mapping[int, Evidence], same: Mapping[int, set[int]]
    ) -> pl.DataFrame:
        """By owner, the cells in which its rows count only if the export has them."""
        counts = {at: it.alike.cells for at, it in found.items()}
        jointly: list[int] = []
        if ALL in counts:
            whole = covered(counts[ALL])
            jointly = _cells_on(whole, corrected_days(whole, set().union(*same.values())))
        cells = pl.concat(self._corrected_of(it, counts[it], same[it], jointly) for it in same)
        fellows = [it for it in same if found[it].holds_other_lines(same[it], self._pair(it))]
        cells = cells.remove(pl.col("owner").is_in(fellows))
        # Late rows make an export seem to begin earlier, and its real start may lie amid a cell.
        first = pl.concat(counts.values()).filter(pl.col("shared") > 0)["cell"].min()
        return cells.filter(pl.col("cell") - first >= int(self.sides.grain < HOUR))

    def _corrected_of(
        self, owner: int, counts: pl.DataFrame, same: set[int], jointly: list[int]
    ) -> pl.DataFrame:
        """A small part tells little by itself, so it goes with all that are corrected `jointly`."""
        own, same_path = covered(counts), self.sides.older[owner].path in self.sides.paths
        cells = _cells_on(own, corrected_days(own, same, same_path, self._has_its_days(owner)))
        if 2 * int(own["shared"].sum()) >= int(own["old"].sum()):
            cells += jointly
        return counts.filter(pl.col("cell").is_in({*cells} - {*self._cuts(owner)})).select(
            "cell", owner=pl.lit(owner, pl.Int32)
        )

    def _has_its_days(self, owner: int) -> bool:
        old, new = self.sides.older[owner], self.sides.new
        return (old.first // DAY, old.last // DAY) == (new.first // DAY, new.last // DAY)

    def _cuts(self, owner: int) -> list[int]:
        """A file that carries on from another may be cut amid the rows of its first date or second.

        And a page may end amid the rows of its last second.
        """
        (first, last), (start, end) = self.sides.ends, self.sides.ranges[owner]
        if start < first and last >= end:
            return [first]
        is_inside = last < end and (first, last + self.sides.grain) != (start, end)
        return [last] if is_inside and self.sides.grain < HOUR else []

    def _may_be_earlier(self, found: Mapping[int, Evidence]) -> bool:
        """An export that was made before another lacks rows mostly on its last day."""
        own = [it for at, it in found.items() if at != ALL]
        is_rewritten = self.sides.grain < HOUR and any(map(self._has_its_days, self.maybe_newer))
        if is_rewritten or any(it.has_other_amounts for it in own):
            return False
        cells = pl.concat(it.priced.cells for it in own).with_columns(
            lacking=pl.col("old") - pl.col("shared")
        )
        late = cells.filter(pl.col("cell") > self.sides.ends[1] - DAY)
        rows_late, lacking_late = int(late.unique("cell")["new"].sum()), int(late["lacking"].sum())
        rows, lacking = self.sides.new.rows - rows_late, int(cells["lacking"].sum()) - lacking_late
        return 2 * rows >= rows_late and lacking_late * rows > 4 * lacking * rows_late

    def _spared(self, by_event: pl.DataFrame) -> pl.DataFrame:
        """Another file that lacks a whole kind of event is an extract of the other kinds."""
        rewritten = [at for at, one in self.sides.older.items() if one.path in self.sides.paths]
        return by_event.filter(pl.col("len") > 1, ~pl.col("owner").is_in(rewritten)).join(
            by_event.filter(owner=NEW), on="what", how="anti"
        )


def _cells_on(counts: pl.DataFrame, days: set[int]) -> list[int]:
    return counts["cell"].filter((counts["cell"] // DAY).is_in(days)).to_list()


def _on_days(rows: pl.DataFrame, days: Mapping[int, set[int]]) -> pl.DataFrame:
    """The rows on each owner's days, in their order."""
    pairs = [(owner, day) for owner, own in days.items() for day in own]
    wanted = pl.DataFrame(pairs, {"owner": pl.Int32, "day": pl.Int64}, orient="row")
    return rows.with_columns(day=pl.col("cell") // DAY).join(
        wanted, on=["owner", "day"], how="semi", maintain_order="left"
    )


def _repeated(old: pl.DataFrame, new: pl.DataFrame, last: int) -> pl.DataFrame:
    """As many older rows of each kind as the newer has.

    First those of the files that it corrects, and then those of an amount that it has.
    """
    by_amount = new.group_by("priced_key").len("priced")
    rows = old.join(new.group_by("key").len("new"), on="key", maintain_order="left")
    is_plain = rows["key"].is_unique()
    crowded = rows.filter(~is_plain).join(
        by_amount, on="priced_key", how="left", maintain_order="left"
    )
    # A file that begins amid a date has its last lines; one that ends amid it, its first.
    line = pl.col("line").cast(pl.Int64)
    crowded = crowded.sort(
        "stays", pl.col("owner").rle_id(), pl.when(cell=last).then(line).otherwise(-line)
    )
    rank = pl.int_range(pl.len())
    is_priced = rank.over("priced_key") < pl.col("priced").fill_null(0)
    crowded = crowded.sort("stays", ~is_priced, maintain_order=True).filter(
        rank.over("key") < pl.col("new")
    )
    return pl.concat([rows.filter(is_plain)["owner", "line"], crowded["owner", "line"]])
