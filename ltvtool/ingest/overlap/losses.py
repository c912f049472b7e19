"""The rows of a delivery that do not count, and why."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ltvtool.ingest.audit import Audit
from ltvtool.ingest.files.batches import LINE
from ltvtool.ingest.overlap.marks import SECOND, SLOT_SECONDS, Array, LineBitmap

REPEATED = "repeated in a newer file"
WITHDRAWN = "missing from a newer file that corrects their time"
DRAFT = "of a draft that the vendor has replaced"


@dataclass
class Losses:
    """The rows of one delivery that do not count."""

    is_draft: bool = False
    repeated: LineBitmap = field(default_factory=LineBitmap)
    withdrawn: LineBitmap = field(default_factory=LineBitmap)

    def reasons(self, lines: Array) -> dict[str, Array]:
        """Which of these rows each reason applies to. No row has two."""
        if self.is_draft:
            return {DRAFT: np.ones(len(lines), dtype=bool)}
        is_repeated = self.repeated.holds(lines)
        return {REPEATED: is_repeated, WITHDRAWN: self.withdrawn.holds(lines) & ~is_repeated}

    def without(self, rows: pl.DataFrame, audit: Audit) -> pl.DataFrame:
        """The delivery's placed rows that count. The audit, which has seen them all, is told."""
        reasons = self.reasons(rows[LINE].to_numpy())
        for reason, applies in reasons.items():
            audit.leave_out(reason, rows.filter(applies))
        is_lost = np.any([*reasons.values()], axis=0)
        for slot, count in (rows[SECOND].filter(is_lost) // SLOT_SECONDS).value_counts().rows():
            audit.slots[slot] -= count
            if not audit.slots[slot]:
                del audit.slots[slot]
        return rows.filter(~is_lost)
