"""Which files have which kinds of row, in a sample of users, and so what any two have in common."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, diags_array

from ltvtool.ingest.overlap.deliveries import DAY
from ltvtool.ingest.overlap.exports import Export
from ltvtool.ingest.overlap.marks import SECOND, Array, slices

_SAMPLED_ROWS = 500_000


def sample(files: Sequence[Export]) -> dict[str, Array]:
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


class Holdings:
    """Rows with equal keys are of one kind. The matrices are of files by files."""

    def __init__(self, keys: Array, rows: dict[str, Array], n_files: int) -> None:
        _, self.firsts, self.kind, counts = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True
        )
        shape = len(counts), n_files
        self._has = csr_array((np.ones(len(keys)), (self.kind, rows["file"])), shape).sign()
        self._cell = cell = np.unique(rows["cell"][self.firsts], return_inverse=True)[1]
        # Equal rows of one export may lie in several of its parts, so the rarest kinds tell most.
        weight = counts**-3.0
        self._weight = weight * (np.bincount(cell) / np.bincount(cell, weight))[cell]

    @cached_property
    def shared(self) -> Array:
        return np.asarray((self._has.T @ self._has).toarray())

    @cached_property
    def by_chance(self) -> Array:
        """The kinds that both would have, had each drawn its own from those of the cell."""
        sizes, kinds = np.bincount(self._cell), np.arange(len(self._cell))
        weights = csr_array((self._weight, (self._cell, kinds)), (len(sizes), len(kinds)))
        by_cell = weights @ self._has
        return np.asarray((by_cell.T @ diags_array(1 / sizes) @ by_cell).toarray())

    def lead(self, share: float) -> Array:
        """Above zero where the two have less in common than this share of what chance gives."""
        weighted = self._has.T @ diags_array(self._weight) @ self._has
        return np.asarray(self.by_chance - weighted.toarray() / share)

    def later_copies(self, share: float) -> Array:
        """Whether each file has over this share of its kinds in common with one earlier file."""
        own = self.shared.diagonal()
        is_copy = self.shared > share * np.maximum.outer(own, own)
        return np.asarray(np.tril(is_copy, -1).any(axis=1))
