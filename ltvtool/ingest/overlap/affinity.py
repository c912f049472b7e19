"""Which files are parts of one export, by their rows alone.

Two parts of one export fill the same time with different rows. Two parts of different exports fill
it too, but have as many rows in common as chance would give them. Affinity is near 1 for the first
and near -1 for the second, and shrinks to 0 with the time that the two share.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ltvtool.ingest.overlap.deliveries import HOUR
from ltvtool.ingest.overlap.evidence import NEARLY_ALL
from ltvtool.ingest.overlap.exports import Export
from ltvtool.ingest.overlap.holdings import Holdings, sample
from ltvtool.ingest.overlap.marks import Array, event_keys, priced_keys

Pairs = Iterable[tuple[int, int]]

# Parts of one export have in common at most these shares of what chance would give. Without
# amounts the share is higher, as more rows then look alike.
_PRICED_SHARE, _UNPRICED_SHARE = 0.5, 0.8
_MOST_PRICES = 2.5  # Rows that differ only in more amounts than this are an order's lines.
_LIKENESS_BONUS = 0.2  # For two files of one length that are dealt, or meet end to start as pages.
_NEARLY_AS_WELL = 0.95
_NEAREST = 3  # In turn, a file tries so many of the likely parts before it.


class Affinity:
    """Among files that are written alike, by position, oldest first."""

    def __init__(self, files: Sequence[Export]) -> None:
        rows, wholes = sample(files), [it.times.whole for it in files]
        keys = event_keys(rows, grain := wholes[0].grain)
        priced = Holdings(priced_keys(keys, rows), rows, len(files))
        unpriced = Holdings(keys, rows, len(files))
        prices = np.bincount(unpriced.kind[priced.firsts])[unpriced.kind]
        has_lines = np.bincount(rows["file"], prices - _MOST_PRICES, len(files)) > 0
        first, last, length = np.array([(it.first, it.last, it.rows) for it in wholes]).T
        is_as_long = abs(np.subtract.outer(length, length)) <= 1
        are_pages = is_as_long & (np.equal.outer(first, last) | np.equal.outer(last, first))

        # One order's lines may end one page and begin the next, which with times is all they share.
        is_one_order = unpriced.shared == 1
        lead = np.where(is_one_order & are_pages & (grain < HOUR), 1, priced.lead(_PRICED_SHARE))
        # A repriced file matches its original only without amounts, but so do an order's lines.
        are_lines = is_one_order | np.outer(has_lines, has_lines)
        self._leads = lead, np.where(are_lines, unpriced.by_chance, unpriced.lead(_UNPRICED_SHARE))
        self._affinity = _scaled(lead, priced.by_chance.diagonal())
        np.fill_diagonal(self._affinity, 1)

        is_dealt = [it.is_dealt for it in files]
        self._look_alike = are_pages | is_as_long & np.outer(is_dealt, is_dealt)
        self._is_copy = priced.later_copies(0.5) | ~has_lines & unpriced.later_copies(NEARLY_ALL)

    def likely_pairs(self) -> Pairs:
        """In the order in which to join them.

        That is the files' own, unless they are mixed. A correction fits its original's export as
        well as the original does, and only the order shows which of the two belongs there.
        """
        runs, ranked = self._runs(), self._ranked()
        if self._fit(runs) < _NEARLY_AS_WELL * self._fit(self.clusters(ranked)):
            return ranked
        return (
            (start + int(near), file)
            for file, start in enumerate(runs.tolist())
            for near in np.flatnonzero(self._affinity[file, start:file] > 0)[::-1][:_NEAREST]
        )

    def clusters(self, pairs: Pairs, join: Callable[[int, int], bool] = lambda *_: True) -> Array:
        """Each file's cluster, by its first file. Two join if their affinity is positive in sum."""
        heads, refused = np.arange(len(self._affinity)), set()
        for one, other in pairs:
            head, more = sorted((heads[one], heads[other]))
            if head != more and (head, more) not in refused:
                between = np.ix_(heads == head, heads == more)
                if all(lead[between].sum() > 0 for lead in self._leads) and join(head, more):
                    heads[heads == more] = head
                else:
                    refused.add((head, more))
        return heads

    def _runs(self) -> Array:
        """Where each file's run starts, if one ends only at a file that is its rival."""
        starts = np.zeros(len(self._affinity), int)
        for file in range(1, len(starts)):
            is_rival = any(lead[file, starts[file - 1] : file].sum() < 0 for lead in self._leads)
            starts[file] = file if is_rival else starts[file - 1]
        return starts

    def _ranked(self) -> Pairs:
        """Pairs of positive affinity, by how well they agree on other files; originals first.

        Sampling noise may leave two rival parts no row in common, but they then differ on the rest.
        """
        affinity = self._affinity
        agreement = _scaled(affinity @ affinity, (affinity**2).sum(axis=1)).round(9)
        agreement += _LIKENESS_BONUS * self._look_alike
        ones, others = np.triu(affinity > 0, 1).nonzero()
        order = np.lexsort((-agreement[ones, others], self._is_copy[[ones, others]].sum(axis=0)))
        return list(zip(ones[order].tolist(), others[order].tolist(), strict=True))

    def _fit(self, groups: Array) -> float:
        return float(np.triu(self._leads[0] * np.equal.outer(groups, groups), 1).sum())


def _scaled(products: Array, squares: Array) -> Array:
    lengths = np.sqrt(np.where(squares > 0, squares, 1))
    return np.asarray(products / np.outer(lengths, lengths))
