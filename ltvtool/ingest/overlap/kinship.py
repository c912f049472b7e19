"""Which files are parts of one export, by their rows alone.

Two parts of one export fill the same time with different rows. Two parts of different exports fill
it too, but have as many rows in common as chance would give them. Kinship is near 1 for the first
and near -1 for the second, and shrinks to 0 with the time that the two share.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, diags_array

from ltvtool.ingest.overlap.deliveries import DAY, HOUR
from ltvtool.ingest.overlap.evidence import NEARLY_ALL
from ltvtool.ingest.overlap.exports import Export
from ltvtool.ingest.overlap.marks import SECOND, Array, event_keys, slices

_SAMPLED_ROWS = 500_000
# Parts of one export have in common at most these shares of what chance would give. Without
# amounts the share is higher, as an order's lines then look alike.
_PRICED_SHARE, _UNPRICED_SHARE = 0.5, 0.8
_LIKENESS_BONUS = 0.2  # For two files of one length that are dealt, or meet end to start as pages.


class Kinship:
    """Among files that are written alike, by position, oldest first."""

    def __init__(self, files: Sequence[Export]) -> None:
        rows, wholes = _sample(files), [it.times.whole for it in files]
        keys = event_keys(rows, grain := wholes[0].grain)
        priced = _Holdings(keys ^ rows["amount"].view(np.uint64), rows, len(files))
        unpriced = _Holdings(keys, rows, len(files))
        first, last, length = np.array([(it.first, it.last, it.rows) for it in wholes]).T
        abut = np.equal.outer(first, last) | np.equal.outer(last, first)
        is_dealt = np.array([it.is_dealt for it in files])
        has_lines = is_dealt | np.array([it.times.kinds_a_row < 0.5 for it in files])

        # One order's lines may end one page and begin the next, which with times is all they share.
        is_cut = (unpriced.shared == 1) & abut & (grain < HOUR)
        lead = np.where(is_cut, 1, priced.lead(_PRICED_SHARE))
        # A repriced file matches its original only without amounts, but so do an order's lines.
        may_be_lines = (unpriced.shared == 1) | np.outer(has_lines, has_lines)
        self._leads = (
            lead,
            np.where(may_be_lines, unpriced.by_chance, unpriced.lead(_UNPRICED_SHARE)),
        )
        self._kinship = _scaled(lead, priced.by_chance.diagonal())
        is_as_long = abs(np.subtract.outer(length, length)) <= 1
        self._look_alike = is_as_long & (abut | np.outer(is_dealt, is_dealt))
        self._is_later_copy = np.where(has_lines, priced.later_copies(), unpriced.later_copies())

    def likely_pairs(self) -> Iterator[tuple[int, int]]:
        """Those that are kin, by how well they agree on who else is.

        Two of very many parts may share no row by luck, but they then differ about the others.
        """
        kinship = self._kinship.copy()
        np.fill_diagonal(kinship, 1)
        agreement = _scaled(kinship @ kinship, (kinship**2).sum(axis=1)).round(9)
        agreement += _LIKENESS_BONUS * self._look_alike
        ones, others = np.triu(kinship > 0, 1).nonzero()
        # A correction fits where its original does, so originals go first.
        n_copies = self._is_later_copy[[ones, others]].sum(axis=0)
        order = np.lexsort((-agreement[ones, others], n_copies))
        return zip(ones[order].tolist(), others[order].tolist(), strict=True)

    def holds_between(self, some: list[int], others: list[int]) -> bool:
        return all(lead[np.ix_(some, others)].sum() > 0 for lead in self._leads)


class _Holdings:
    """Which files have which kinds of row. Its figures are matrices of files by files."""

    def __init__(self, keys: Array, rows: dict[str, Array], n_files: int) -> None:
        _, firsts, kind, counts = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True
        )
        shape = len(counts), n_files
        self._has = csr_array((np.ones(len(kind)), (kind, rows["file"])), shape).sign()
        self._cell = cell = np.unique(rows["cell"][firsts], return_inverse=True)[1]
        # Equal rows of one export may lie in several of its parts, so the rarest kinds tell most.
        weight = counts**-3.0
        self._weight = weight * (np.bincount(cell) / np.bincount(cell, weight))[cell]

    @cached_property
    def by_chance(self) -> Array:
        """The kinds that both would have, had each drawn its own from those of the cell."""
        sizes, kinds = np.bincount(self._cell), np.arange(len(self._cell))
        weights = csr_array((self._weight, (self._cell, kinds)), (len(sizes), len(kinds)))
        by_cell = weights @ self._has
        return np.asarray((by_cell.T @ diags_array(1 / sizes) @ by_cell).toarray())

    @cached_property
    def shared(self) -> Array:
        return np.asarray((self._has.T @ self._has).toarray())

    def lead(self, share: float) -> Array:
        """Above zero where the two have less in common than this share of what chance gives."""
        weighted = self._has.T @ diags_array(self._weight) @ self._has
        return np.asarray(self.by_chance - weighted.toarray() / share)

    def later_copies(self) -> Array:
        """Whether each file has nearly the same kinds as an earlier one."""
        own = self.shared.diagonal()
        is_copy = self.shared > NEARLY_ALL * np.maximum.outer(own, own)
        return np.asarray(np.tril(is_copy, -1).any(axis=1))


def _scaled(products: Array, squares: Array) -> Array:
    lengths = np.sqrt(np.where(squares > 0, squares, 1))
    return np.asarray(products / np.outer(lengths, lengths))


def _sample(files: Sequence[Export]) -> dict[str, Array]:
    """Some users' marks, with their `file` and `cell`: a day, cut where a file starts or ends."""
    users = next(slices(sum(it.marks.rows for own in files for it in own.marks), _SAMPLED_ROWS))
    loaded = [(at, it.marks.load(*users)) for at, own in enumerate(files) for it in own.marks]
    rows = {name: np.concatenate([it[name] for _, it in loaded]) for name in loaded[0][1]}
    wholes = (it.times.whole for it in files)
    ends = np.unique([(it.first, it.last + it.grain) for it in wholes])
    return rows | {
        "file": np.concatenate([np.full(len(it[SECOND]), at) for at, it in loaded]),
        "cell": rows[SECOND] // DAY + np.searchsorted(ends, rows[SECOND], side="right"),
    }
