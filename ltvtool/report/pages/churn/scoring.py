"""The page of `predict` with a churn model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from ltvtool.activity import Activity
from ltvtool.churn.model import ChurnModel
from ltvtool.churn.scoring import risk_totals
from ltvtool.churn.selection import Selection
from ltvtool.features.snapshot_spec import logged_events
from ltvtool.groups import group_heading, group_label
from ltvtool.notes import Note
from ltvtool.report.content import Block, Column, Figure, Headline, Report, Table
from ltvtool.report.pages.churn.wording import churn_in_words, outage_notes
from ltvtool.report.pages.nouns import nouns_for
from ltvtool.wording import Unit, counted, shown

_STALE_DAYS = 90
_STAKES_KEPT = 0.5
_AMPLE_HISTORY_DAYS = 180
_RISK_BANDS = {
    "under 3%": 0.0,
    "3% to 10%": 0.03,
    "10% to 25%": 0.1,
    "25% to 50%": 0.25,
    "50% to 75%": 0.5,
    "75% to 90%": 0.75,
    "90% or more": 0.9,
}


class Remaining(NamedTuple):
    """The mean of a list's column `expected_KEY`, as a figure and as a table's column."""

    key: str
    label: str
    heading: str
    unit: Unit
    meaning: str


class ListWording(NamedTuple):
    user: str
    churn_is: str
    revenue_at_risk_is: str
    remaining: Remaining | None


def scoring_page(
    rows: pl.DataFrame,
    model: ChurnModel,
    activity: Activity,
    selection: Selection,
    by: Sequence[str],
) -> Report:
    definition, stays, remaining = model.task.definition, model.scorer.remaining_days, None
    if stays:
        meaning = f"mean; no stay counts above {counted(stays.cap, 'day')}"
        remaining = Remaining("remaining_days", "Remaining days", "Days left", "days", meaning)
    at_risk_is = "what leavers would have brought in the horizon"
    wording = ListWording(
        f"active {nouns_for(activity.is_shop).user}",
        churn_in_words(definition),
        at_risk_is,
        remaining,
    )
    page = list_page(rows, selection, by, wording)
    values = {
        "horizon": definition.horizon,
        "model": model.method,
        "model_id": model.model_id,
        "remaining_days_cap": stays.cap if stays else None,
    }
    notes = [*activity.notes, *outage_notes(activity), *_mismatch_notes(model, activity)]
    return replace(page, as_of=activity.as_of_date, notes=[*notes, *page.notes], values=values)


def list_page(
    rows: pl.DataFrame, selection: Selection, by: Sequence[str], wording: ListWording
) -> Report:
    """What any at-risk list adds up to."""
    whole, listed = (
        risk_totals(each).row(0, named=True) for each in (rows, rows.filter("at_risk"))
    )
    leaving, at_stake = whole["expected_churners"], whole["revenue_at_risk"]
    rate, noun = leaving / rows.height, wording.user.split()[-1]
    answers = [
        f"About {leaving:,.0f} of {counted(rows.height, wording.user)} ({rate:.0%}) will churn: "
        f"{wording.churn_is}."
        + (f" That puts {shown(at_stake, 'money')} of revenue at risk." if at_stake else ""),
        f"Flagged: {counted(listed['users'], noun)}, {_list_in_words(selection)}. About "
        f"{listed['expected_churners']:,.0f} of them will churn"
        + (f", with {shown(listed['revenue_at_risk'], 'money')} at risk." if at_stake else "."),
    ]
    figures = [
        Figure("users", f"{wording.user.capitalize()}s", rows.height, "count"),
        Figure("expected_churners", "Expected to churn", leaving, "count"),
        Figure("predicted_rate", "Mean p_churn", rate, "percent"),
        Figure("at_risk", "Flagged at risk", listed["users"], "count"),
    ]
    if "newly_at_risk" in rows.columns:
        newly = int(rows["newly_at_risk"].sum())
        figures.append(Figure("newly_at_risk", "Newly flagged", newly, "count"))
    if at_stake is not None:
        meaning = wording.revenue_at_risk_is
        figures.append(Figure("revenue_at_risk", "Revenue at risk", at_stake, "money", meaning))
    if left := wording.remaining:
        figures.append(Figure(left.key, left.label, whole[left.key], left.unit, left.meaning))
    notes = []
    if not listed["users"]:
        highest = shown(rows["p_churn"].to_numpy().max(), "percent")
        text = f"Nobody is flagged: the highest p_churn, {highest}, is below --precision."
        notes.append(Note(text, problem=True))
    totals = [
        Column("users", f"{noun.capitalize()}s", "count"),
        Column("expected_churners", "Will churn", "count"),
        Column("at_risk", "Flagged", "count"),
        *([Column(left.key, left.heading, left.unit)] if left else []),
        *([] if at_stake is None else [Column("revenue_at_risk", "Revenue at risk", "money")]),
    ]
    blocks: list[Block] = [*figures, _by_risk(rows, totals), *_by_group(rows, by, totals)]
    leading = [
        each for each in figures if each.key in ("users", "expected_churners", "revenue_at_risk")
    ]
    keep = [_worth_keeping(rows, noun)] if at_stake else []
    headline = Headline([answers[0], *keep], leading)
    return Report(
        "Churn risk", None, [answers[0], *keep, answers[1]], blocks, notes, headline=headline
    )


def _worth_keeping(rows: pl.DataFrame, noun: str) -> str:
    stakes = rows["revenue_at_risk"].drop_nulls().sort(descending=True)
    held = stakes.cum_sum() / float(stakes.sum())
    count = int((held < _STAKES_KEPT).sum()) + 1
    return (
        f"Start with the {counted(count, noun)} of highest revenue_at_risk in the churn table, "
        f"who account for {held[count - 1]:.0%} of it."
    )


def _list_in_words(selection: Selection) -> str:
    if selection.rule in ("precision", "recall"):
        return f"the list for an expected {selection.rule} of {selection.amount * 100:g}%"
    size = (
        f"{selection.amount:,.0f}" if selection.rule == "count" else f"{selection.amount * 100:g}%"
    )
    return f"the top {size} by {'revenue at risk' if selection.rank_by == 'revenue' else 'risk'}"


def _by_risk(rows: pl.DataFrame, totals: list[Column]) -> Table:
    band = pl.sum_horizontal(pl.col("p_churn") >= least for least in _RISK_BANDS.values()) - 1
    bands = risk_totals(rows.with_columns(band=band), ["band"]).reverse()
    bands = bands.with_columns(pl.col("band").replace_strict(dict(enumerate(_RISK_BANDS))))
    return _table("by_risk", "By risk", [Column("band", "p_churn", "text"), *totals], bands)


def _by_group(rows: pl.DataFrame, by: Sequence[str], totals: list[Column]) -> list[Table]:
    if not by:
        return []
    groups, heading = risk_totals(rows, by).with_columns(group=group_label(by)), group_heading(by)
    columns = [Column("group", heading, "text"), *totals]
    return [_table("groups", f"By {heading.lower()}", columns, groups)]


def _table(key: str, title: str, columns: list[Column], rows: pl.DataFrame) -> Table:
    return Table(key, title, columns, rows.select(each.key for each in columns).to_dicts())


def _mismatch_notes(model: ChurnModel, activity: Activity) -> list[Note]:
    """Ways in which the scored log is not what the model was made for."""
    notes = []
    age = (activity.as_of_date - model.as_of).days
    if age < 0:
        notes.append(Note(f"The model has seen the log through {model.as_of}: rows are in-sample."))
    if age > _STALE_DAYS:
        notes.append(Note(f"The model is {age} days old. Check it with evaluate, or train again."))
    span, trained_span = activity.as_of - activity.first_day, (model.as_of - model.first_day).days
    if age >= 0 and span < min(trained_span / 2, _AMPLE_HISTORY_DAYS):
        text = (
            f"The log covers {counted(span + 1, 'day')}, and the model learnt from "
            f"{trained_span + 1}: long-time users will look new. Pass their whole history."
        )
        notes.append(Note(text, problem=True))
    cancels = model.task.definition.churn_events
    if cancels and logged_events(activity).isdisjoint(cancels):
        text = f"The log has no {cancels[0]} event, so users who cancelled will count as active."
        notes.append(Note(text, problem=True))
    return notes
