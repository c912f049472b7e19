"""The usual headings of a table with a row per subscription."""

import re
from dataclasses import dataclass
from typing import Self

import polars as pl

from ltvtool.errors import InputError
from ltvtool.features.subscriptions.periods import MONTH
from ltvtool.ingest.rows.spellings import USUAL
from ltvtool.ingest.tables.user_table import TOTAL, UserTable
from ltvtool.names import find_name, snake_case
from ltvtool.options.reading import ReadOptions

# Best first. A heading may also open with a word of _SUBJECT and close with one of _DATED.
_SUBJECT = (
    "(subscription|sub|contract|membership|member|policy|plan|service|account|customer|period|term"
    "|valid|active|effective)s?"
)
_DATED = r"(date|at|on|time|day|dt|ts|timestamp|datetime)"
_START = (
    "start started subscribed begin effective inception activation activated signup sign_up "
    "signed_up join joined enrolment enrollment registration issue from since created"
)
_NOTICE = "cancel cancelled canceled cancellation cancelation unsubscribed unsubscribe"
_END = (
    f"end ended ends termination terminated churn churned {_NOTICE} lapse lapsed deactivation "
    "deactivated left leave leaving dropout exit stop expiry expiration expired expires until to "
    "current_period_end paid_through paid_until"
)
_LAST_PAYMENT = "last_payment last_paid last_charge last_charged last_billed last_billing"
_PLAN = "plan plan_name plan_type subscription_type membership_type plan_tier tier product package"
_PRICE = (
    "price amount plan_price plan_amount subscription_price subscription_cost subscription_fee "
    "recurring_amount plan_unit_price unit_price plan_list_price fee cost premium revenue"
)
_MONTHLY_PRICE = (
    "mrr mrr_amount monthly_price monthly_fee monthly_charges monthly_amount monthly_revenue"
)
_YEARLY_PRICE = "arr annual_price annual_fee annual_premium yearly_price"
_PERIOD = (*USUAL["billing"], "interval", "period", "frequency", "term", "contract")
_COUNTED_PERIOD = re.compile(
    r"(billing|billing_period|billing_cycle|(payment_)?plan)_(days|months)"
)
_FAR_OFF = r"(9999|2999|2099|2100|3000|0000|0001)"
_STILL_RUNS = (
    r"(?i)^((still )?active|current|ongoing|present|open|running|never|-+|0|"
    rf"{_FAR_OFF}(\D.*|1231)|(.*\D)?\d\d?[-./ ]\w+[-./ ]{_FAR_OFF}\b.*)$"
)
_SHORTEST = 7  # Days that the median subscription lasts, at the least.
_FLAG_VALUES = 3
_IDS = (
    *("customers_id", "member_no", "membership_id", "membership_number", "account"),
    *("subscription_id", "contract_id", "policy_id", "policy_number", "policy_no", "id"),
)


@dataclass(frozen=True)
class SubscriptionColumns:
    """`end` is the `last_payment` where a table has no other, and its `status` says the rest."""

    user: str | None
    start: str | None
    end: str | None
    last_payment: str | None
    notice: str | None
    is_cancelled: str | None
    trial_end: str | None
    plan: str | None
    period: str | None
    period_count: str | None
    price: str | None
    monthly_price: str | None
    yearly_price: str | None
    quantity: str | None
    status: str | None
    currency: str | None

    @classmethod
    def of(cls, columns: list[str], options: ReadOptions) -> Self:
        names = [name for name in columns if not find_name([name], options.ignore_col)]

        def named(flagged: str | None, *usual: str) -> str | None:
            return find_name(names, [flagged] if flagged else usual)

        status = named(options.status_col, "status", "subscription_status", "state")
        last_payment = _dated(names, _LAST_PAYMENT)
        end = named(options.end_col) if options.end_col else _dated(names, _END)
        unit = named(None, "billing_period_unit", "period_unit", "interval_unit")
        counted = [name for name in names if _COUNTED_PERIOD.fullmatch(snake_case(name))]
        period = find_name(names, [*options.billing, *_PERIOD, *counted])
        plan = named(None, *_PLAN.split(), "plan_id", "product_id")
        if not (end or options.end_col) and status and (plan or period):
            end = last_payment
        return cls(
            user=named(options.user_col, *USUAL["user"], *_IDS),
            start=named(options.start_col) if options.start_col else _dated(names, _START),
            end=end,
            last_payment=last_payment if last_payment == end else None,
            notice=_dated([name for name in names if name != end], _NOTICE, closings=1),
            is_cancelled=named(None, "cancel_at_period_end"),
            trial_end=_dated(names, "trial_end trial_ends trial_ended"),
            plan=plan,
            period=unit or period,
            period_count=period if unit else named(None, "interval_count", "plan_interval_count"),
            price=named(options.revenue_col, *_PRICE.split()),
            monthly_price=named(None, *_MONTHLY_PRICE.split()),
            yearly_price=named(None, *_YEARLY_PRICE.split()),
            quantity=named(None, "quantity"),
            status=status,
            currency=named(options.currency_col, "currency"),
        )

    def starts(self, table: UserTable) -> pl.Series:
        """Null in a row of totals."""
        return table.dates_but(str(self.start), TOTAL)

    def ends(self, table: UserTable) -> pl.Series:
        """Null for those that still run, however the table says so."""
        return table.dates_but(str(self.end), _STILL_RUNS)

    def notices(self, table: UserTable) -> pl.Series:
        return table.dates_but(str(self.notice), _STILL_RUNS)

    def are_of_subscriptions(self, table: UserTable, has_times: bool) -> bool:
        """Sessions start and end too, orders are cancelled, and a log may repeat a churn date."""
        try:
            start = self.starts(table)
            lengths = (self.ends(table) - start).drop_nulls()
        except InputError:
            # With a yes or no for its end it is another kind. Its reader names any other fault.
            return not has_times and table.text(str(self.end)).n_unique() > _FLAG_VALUES
        is_long = len(lengths) and 2 * (lengths.dt.total_days() >= _SHORTEST).sum() >= len(lengths)
        is_stay = not (self.plan or self.period) and len(lengths) == start.count()
        if is_stay and (lengths.dt.total_days() < MONTH).all():  # Bookings, or rentals.
            return False
        if not has_times:
            return bool(is_long or lengths.is_empty())
        time = find_name(table.columns, USUAL["time"]) or ""
        if (time != self.start and "created" not in snake_case(time)) or table.find(
            "event", "event_name"
        ):
            return False
        users = table.frame[self.user] if self.user else start
        is_each_once = users.n_unique() > len(users) / 2 and len(lengths) > len(users) / 10
        return bool(is_long and (self.period or table.find("plan", "plan_name") or is_each_once))


def _dated(names: list[str], words: str, closings: int = 2) -> str | None:
    """`churn_date` is preferred to `churned`, which is more often a yes or no."""
    spelt = " ".join(map(snake_case, names))
    for closing in (f"_?{_DATED}", "")[:closings]:
        for word in (it for it in words.split() if it in spelt):  # Patterns are slow to compile.
            pattern = re.compile(rf"({_SUBJECT}_?)?({word}{closing}|date_(of_)?{word})(_utc)?")
            if found := [name for name in names if pattern.fullmatch(snake_case(name))]:
                return found[0]
    return None
