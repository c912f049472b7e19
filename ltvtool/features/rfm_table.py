"""Customers who were summarised before ltvtool saw them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from ltvtool.features.rfm import Summary
from ltvtool.notes import Note


@dataclass(frozen=True)
class RfmTable:
    summary: Summary
    as_of: date | None
    notes: Sequence[Note] = ()
