"""What counts as active and as churned, as the user states it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

from pydantic import Field

from ltvtool.activity import Activity, Needs
from ltvtool.errors import NotEnoughDataError
from ltvtool.features.snapshot_spec import logged_events
from ltvtool.features.window import slug
from ltvtool.options.churn import DEFAULT_HORIZON, MAX_DAYS, LabelOptions
from ltvtool.outages import MissingDays, Outages

Days = Annotated[int, Field(ge=1, le=MAX_DAYS)]
DaysFromZero = Annotated[int, Field(ge=0, le=MAX_DAYS)]

_RESUMING = re.compile(
    r"(subscription_|subscriber_)?(re_?)?"
    r"(subscribed?|subscription|reactivat(ed?|ion)|renew(al|ed)?|uncancel(led|lation)?|resumed?)"
    r"|(start_subscription|subscription_(start(ed)?|created)|initial_purchase|payment|sign_?up)"
)


@dataclass(frozen=True)
class Definition:
    """Churn is silence, or a cancellation, in the `horizon` days that follow `lead` days.

    A subscriber is active again after a later purchase or one of `resume_events`; with
    `resumes_on_use`, for logs that have neither, after use that outlasts any paid-up month.
    """

    horizon: Days = DEFAULT_HORIZON
    lead: DaysFromZero = 0
    active_within: Days | None = DEFAULT_HORIZON
    min_active_days: DaysFromZero = 1
    churn_events: tuple[str, ...] = ()
    churn_date_col: str | None = None
    resume_events: tuple[str, ...] = ()
    resumes_on_use: bool = False

    @classmethod
    def of(cls, horizon: int, labels: LabelOptions) -> Self:
        cancels, least_days = labels.by_cancellation, labels.min_active_days
        return cls(
            horizon=horizon,
            lead=labels.lead,
            active_within=labels.active_within or (None if cancels else horizon),
            min_active_days=(0 if cancels else 1) if least_days is None else least_days,
            churn_events=_slugs(labels.churn_event),
            churn_date_col=labels.churn_date_col or None,
            resume_events=_slugs(labels.resume_event),
        )

    @property
    def by_cancellation(self) -> bool:
        return bool(self.churn_events or self.churn_date_col)

    @property
    def reach(self) -> int:
        """The days after a snapshot that its outcome takes."""
        return self.lead + self.horizon

    @property
    def needs(self) -> Needs:
        return Needs(dates=(self.churn_date_col,) if self.churn_date_col else ())

    def outcome_missing(self, outages: Outages) -> MissingDays:
        """The days that an outcome's window skips. Subscriptions run on, logged or not."""
        return MissingDays() if self.by_cancellation else outages.activity

    def settled(self, activity: Activity) -> Self:
        """Checked against a log, and with that log's signs of resubscribing."""
        if not self.by_cancellation:
            return self
        logged = logged_events(activity)
        for flag, names in (("churn", self.churn_events), ("resume", self.resume_events)):
            if missing := sorted(set(names) - logged):
                raise NotEnoughDataError(
                    f"--{flag}-event {missing[0]}: the log has no such event by "
                    f"{activity.as_of_date}.",
                    hint=f"Its events are: {', '.join(sorted(logged)[:30]) or 'unnamed'}.",
                )
        usual = sorted(filter(_RESUMING.fullmatch, logged - set(self.churn_events)))
        resume_events = self.resume_events or tuple(usual)
        no_sign = not (resume_events or activity.calendar["purchases"].sum())
        return replace(self, resume_events=resume_events, resumes_on_use=no_sign)


def _slugs(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted(set(map(slug, names))))
