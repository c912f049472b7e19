"""What both of churn's pages say."""

from ltvtool.activity import Activity
from ltvtool.churn.definition import Definition
from ltvtool.notes import Note
from ltvtool.wording import counted


def churn_in_words(definition: Definition) -> str:
    """Completes "Churn is ..."."""
    what = "a cancellation" if definition.by_cancellation else "no activity"
    days = counted(definition.horizon, "day")
    if definition.lead:
        return f"{what} in the {days} that follow a lead of {counted(definition.lead, 'day')}"
    return f"{what} in the next {days}"


def outage_notes(activity: Activity) -> list[Note]:
    lost = activity.missing("activity")
    if not lost:
        return []
    days = counted(len(lost), "day")
    return [
        Note(f"An outage is not churn: gaps and silences do not count {days} missing from the log.")
    ]
