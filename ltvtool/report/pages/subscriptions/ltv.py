"""The report of `train-ltv` for subscribers."""

from collections.abc import Sequence

from ltvtool.arrays import FloatArray
from ltvtool.features.subscriptions.periods import is_whole_periods
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.report.content import Block, Column, Figure, Headline, Report, Table
from ltvtool.report.pages.subscriptions.plans import page
from ltvtool.report.pages.subscriptions.record import record_section
from ltvtool.report.sections import with_interval
from ltvtool.subscriptions.lifetime import LifetimeValue
from ltvtool.subscriptions.replay import BillingReplay
from ltvtool.subscriptions.saved import SubscriptionModel
from ltvtool.wording import Unit, counted, shown

_PLANS_NAMED = 3
_NOTICEABLE = 0.005


def lifetime_page(
    model: SubscriptionModel,
    data: Subscriptions,
    values: Sequence[LifetimeValue],
    record: Sequence[BillingReplay],
) -> Report:
    value = values[-1]
    per_user, lower, upper = value.per_user.tolist()
    answers = [
        f"In the {value.horizon} days from signing up, a paying subscriber is worth "
        f"{_ranged(value.per_payer, 'money')}."
    ]
    blocks: list[Block] = [Figure("ltv_per_payer", "LTV per payer", value.per_payer[0], "money")]
    if value.conversion is not None and value.per_trial is not None:
        answers.append(
            f"{_ranged(value.conversion, 'percent')} of trials convert, so a trial is worth "
            f"{_ranged(value.per_trial, 'money')}."
        )
        blocks += [
            Figure("trial_conversion", "Trial conversion", value.conversion[0], "percent"),
            Figure("ltv_per_trial", "LTV per trial", value.per_trial[0], "money"),
        ]
    headline = Headline(answers[1:], [*blocks])  # `run` gives the LTV of recent sign-ups itself.
    extras = {"one-off purchases and ads": value.one_offs, "win-backs": value.win_backs}
    besides = [
        f"{shown(amount, 'money')} from {source}"
        for source, amount in extras.items()
        if amount > _NOTICEABLE * per_user
    ]
    if abs(per_user / value.per_payer[0] - 1) > _NOTICEABLE:
        including = f", with {' and '.join(besides)}" * bool(besides)
        answers.append(
            f"A new user, paying or not, is worth {_ranged(value.per_user, 'money')}{including}."
        )
    held = ", ".join(
        f"{counted(plan['payments'], 'payment')} of {plan['plan']!r}"
        for plan in value.plans.head(_PLANS_NAMED).to_dicts()
    )
    edge = "is left out" if is_whole_periods(value.horizon) else "counts"
    answers.append(f"The horizon holds up to {held}. One that falls as it ends {edge}.")
    blocks += [
        Figure("ltv_per_install", "LTV per new user", per_user, "money", "paying or not"),
        _plans(value),
        *([_horizons(values)] if len(values) > 1 else []),
    ]
    figures = {"horizon": value.horizon, "lower": lower, "upper": upper}
    figures |= {"one_offs": value.one_offs, "win_backs": value.win_backs}
    section = Report("", None, answers, blocks, values=figures, headline=headline)
    return page("Subscriber LTV", model, data, [section, record_section(record)])


def _ranged(figure: FloatArray, unit: Unit) -> str:
    value, lower, upper = figure.tolist()
    return with_interval(value, lower, upper, unit)


def _plans(value: LifetimeValue) -> Table:
    columns = [
        Column("plan", "Plan", "text"),
        Column("share", "Of payers", "percent"),
        Column("payments", "Payments at most", "count"),
        Column("ltv", "LTV", "money"),
        Column("lower", "80% from", "money"),
        Column("upper", "80% to", "money"),
    ]
    return Table("plans", "LTV per payer, by plan", columns, value.plans.drop("period").to_dicts())


def _horizons(values: Sequence[LifetimeValue]) -> Table:
    columns = [
        Column("horizon", "Days", "count"),
        Column("ltv_per_payer", "Per payer", "money"),
        Column("ltv_per_install", "Per new user", "money"),
    ]
    rows = [
        {"horizon": it.horizon, "ltv_per_payer": it.per_payer[0], "ltv_per_install": it.per_user[0]}
        for it in values
    ]
    return Table("horizons", "LTV by horizon", columns, rows)
