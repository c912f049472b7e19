"""What P(alive) is fitted to: each user's visits, from a log or from a summary table."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from ltvtool.activity import Activity, Needs
from ltvtool.alive.histories import Histories
from ltvtool.arrays import IntArray
from ltvtool.errors import UsageError
from ltvtool.features.rfm import Counting, Summary, require_events, summarise
from ltvtool.features.rfm_table import RfmTable
from ltvtool.notes import Note
from ltvtool.wording import counted

_BYTES_PER_USER = 250


@dataclass(frozen=True)
class Visits:
    """`activity` is None for a summary table."""

    summary: Summary
    counting: Counting
    as_of: date | None
    activity: Activity | None = None
    notes: Sequence[Note] = ()

    @classmethod
    def of(cls, data: Activity | RfmTable, counting: Counting) -> "Visits":
        if isinstance(data, RfmTable):
            return cls(data.summary, counting, data.as_of, notes=data.notes)
        require_events(data, counting)
        data.check_fits(_BYTES_PER_USER * data.n_users, "A row for each user")
        return cls.of_log(data, counting)

    @classmethod
    def of_log(cls, activity: Activity, counting: Counting) -> "Visits":
        summary, notes = summarise(activity, counting), list(activity.notes)
        if counting.events and (left_out := activity.n_users - summary.users.height):
            events = " or ".join(counting.events)
            notes.append(Note(f"Left out {counted(left_out, 'user')}: no {events} event."))
        return cls(summary, counting, activity.as_of_date, activity, notes)

    @cached_property
    def grouped(self) -> tuple[Histories, IntArray]:
        """The distinct histories, and each user's row among them."""
        return Histories.from_summary(self.summary).grouped()

    def log_for(self, flag: str) -> Activity:
        if self.activity is None:
            raise UsageError(f"{flag} needs an event log, and this input is a summary table.")
        return self.activity


def needs_of(counting: Counting, attributes: bool = False) -> Needs:
    return Needs(attributes=attributes, event_counts=bool(counting.events), numerics=False)
