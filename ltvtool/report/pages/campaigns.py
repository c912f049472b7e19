"""The campaign table's sentences, tables and charts."""

import numpy as np
import polars as pl

from ltvtool.economics.campaigns import IS_SHORT, TARGET_AGE, Campaigns, SpendFigures
from ltvtool.economics.cells import ROAS_AGES
from ltvtool.economics.spend import UNSCORED_DAYS
from ltvtool.economics.verdicts import VERDICTS
from ltvtool.groups import GROUP, group_heading, group_label
from ltvtool.notes import Note
from ltvtool.report.content import Block, Chart, Column, Figure, Headline, Report, Series, Table
from ltvtool.report.pages.nouns import Nouns
from ltvtool.report.sections import joined, revenue_basis
from ltvtool.wording import Value, counted, shown

_CURVES_DRAWN = 6
_BARS_DRAWN = 15
_GROUPS_NAMED = 4


def campaigns_section(campaigns: Campaigns, nouns: Nouns) -> Report:
    blocks: list[Block] = [_ltv_table(campaigns, nouns)]
    if campaigns.terms.by:
        blocks.append(revenue_curves(campaigns, nouns))
    values = {"campaigns": campaigns.table.to_dicts(), "unmatched": None}
    sections = [Report("", None, blocks=blocks, values=values)]
    if campaigns.spending:
        sections.append(_returns(campaigns, campaigns.spending, nouns))
    return joined("Campaigns", None, [*sections, _decisions(campaigns, nouns)])


def revenue_curves(campaigns: Campaigns, nouns: Nouns) -> Chart:
    """Of the largest groups."""
    largest = _largest_first(campaigns.rows.filter(pl.col("installs") > 0)).head(_CURVES_DRAWN)
    series = []
    for group, label in zip(largest[GROUP], _labels(largest, campaigns), strict=True):
        curve = campaigns.curves.filter(pl.col(GROUP) == group).to_dict(as_series=False)
        series.append(
            Series(label, curve["age"], curve["ltv"], "line", curve["lower"], curve["upper"])
        )
    return Chart(
        "payback_curves",
        f"Revenue per {nouns.install} by age, with its 80% interval",
        series,
        x_label="Age in days",
        y_label=f"Per {nouns.install}, {revenue_basis(campaigns.terms.store_fee)}",
        x_unit="days",
        y_unit="money",
    )


def _ltv_table(campaigns: Campaigns, nouns: Nouns) -> Table:
    terms = campaigns.terms
    columns = [
        Column("installs", nouns.installs_heading, "count"),
        Column("to_date_per_install", "To date", "money"),
        Column("ltv_per_install", "pLTV", "money"),
        Column("lower", "80% from", "money"),
        Column("upper", "to", "money"),
    ]
    caption = (
        f"How these {nouns.install}s will end up by day {campaigns.horizon}, "
        f"{revenue_basis(terms.store_fee)}."
    )
    title = f"Predicted LTV per {nouns.install}"
    return Table("worth", title, *_by_group(campaigns.rows, campaigns, columns), caption)


def _decisions(campaigns: Campaigns, nouns: Nouns) -> Report:
    rows, target = campaigns.rows, shown(campaigns.terms.target_roas, "times")
    columns = [
        Column("next_ltv", "Next LTV", "money"),
        Column("next_lower", "80% from", "money"),
        Column("next_upper", "to", "money"),
        Column("max_bid", "Max bid", "money"),
        Column(f"target_roas_d{TARGET_AGE}", f"D{TARGET_AGE} goal", "times"),
    ]
    caption = (
        f"Next LTV is what one more {nouns.install} should bring, pooled with like sources as far "
        f"as its own are too few to tell. At the maximum bid it returns {target}. The goal is the "
        f"ROAS at day {TARGET_AGE} that leads to {target} by day {campaigns.horizon}."
    )
    answers = []
    if campaigns.spending and rows["verdict"].count():
        columns = [
            Column("verdict", "Verdict", "text"),
            Column("p_target", "P(target)", "percent"),
            Column("cpi", nouns.cpi, "money"),
            *columns,
        ]
        if rows["installs_needed"].count():
            columns.append(Column("installs_needed", "Wait for", "count"))
        caption += f" P(target) is the probability of {target} or more at the same {nouns.cpi}."
        answers = _verdicts(campaigns, nouns)
    title = f"What the next {nouns.install} is worth"
    table = Table("decisions", title, *_by_group(rows, campaigns, columns), caption)
    return Report(
        "",
        None,
        answers,
        [table],
        headline=Headline(blocks=[table] if answers else [], decisions=answers),
    )


def _verdicts(campaigns: Campaigns, nouns: Nouns) -> list[str]:
    """Each sentence states the least probability of the groups that it names."""
    target = shown(campaigns.terms.target_roas, "times")
    sentences = []
    for verdict in VERDICTS:
        rows = _largest_first(campaigns.rows.filter(verdict=verdict), "spend")
        if rows.is_empty():
            continue
        chances = rows["p_target"].to_numpy()
        least = int(np.maximum(chances, 1 - chances).min() * 100 + 1e-9)
        likely = f"{'each ' * (rows.height > 1)}at least {least}% likely to"
        needed = f"{rows['installs_needed'].sum():,} more {nouns.install}s"
        reason = {
            "scale": f"{likely} return {target} or more",
            "hold": f"too near {target} to call, and more {nouns.install}s would change little",
            "cut": f"{likely} return less than {target}",
            "wait": f"about {needed}{' in all' * (rows.height > 1)} should tell",
        }[verdict]
        action = "Wait on" if verdict == "wait" else verdict.capitalize()
        sentences.append(f"{action} {_named(rows, campaigns)}: {reason}.")
    return sentences


def _returns(campaigns: Campaigns, spending: SpendFigures, nouns: Nouns) -> Report:
    paid = campaigns.rows.drop_nulls("roas")
    actual = [
        Column("spend", "Spend", "money"),
        Column("cpi", nouns.cpi, "money"),
        *(Column(f"roas_d{age}", f"Day {age}", "times") for age in ROAS_AGES),
        Column("roas_to_date", "To date", "times"),
    ]
    forecast = [
        Column("roas", "ROAS", "times"),
        Column("roas_lower", "80% from", "times"),
        Column("roas_upper", "to", "times"),
        Column("payback_day", "Payback day", "days"),
        Column("p_payback", "P(payback)", "percent"),
    ]
    if paid["imputed_installs"].sum():
        forecast.append(Column("imputed_share", "Imputed", "percent"))
    basis = revenue_basis(campaigns.terms.store_fee)
    so_far = Table(
        "returns_to_date",
        "Return on ad spend so far",
        *_by_group(paid, campaigns, actual),
        f"Revenue over spend, {basis}. Each day's is of the {nouns.install}s that have reached it.",
    )
    table = Table(
        "returns",
        f"Return on ad spend by day {campaigns.horizon}",
        *_by_group(paid, campaigns, [*actual[:2], *forecast]),
        f"Revenue so far and the forecast of the rest, {basis}, of the {nouns.install}s whose cost "
        f"is known. Where there is no payback day, none is expected by day {campaigns.horizon}.",
    )
    drawn = _in_reading_order(paid, campaigns).head(_BARS_DRAWN)
    roas, *band = (drawn[name].to_list() for name in ("roas", "roas_lower", "roas_upper"))
    bars = Series("ROAS", _labels(drawn, campaigns), roas, "bars", *band)
    blended = f"all {nouns.install}s, organic ones too, over all spend"
    blocks: list[Block] = [
        Figure("spend", "Spend matched", spending.spend, "money"),
        Figure("unmatched_spend", "Spend not matched", spending.unmatched_spend, "money"),
        Figure("roas", "ROAS", spending.roas, "times", f"of the {nouns.install}s bought"),
        Figure("blended_roas", "Blended ROAS", spending.blended_roas, "times", blended),
        so_far,
        table,
        Chart("roas", "ROAS, with its 80% interval", [bars], x_unit="text", y_unit="times"),
    ]
    if (spending.unmatched["reason"] != UNSCORED_DAYS).any():
        blocks.append(_unmatched_table(spending.unmatched))
    answers = [_overall_return(campaigns, spending, nouns)]
    return Report(
        "",
        None,
        answers,
        blocks,
        _cost_notes(campaigns, spending, nouns),
        {"unmatched": spending.unmatched.to_dicts()},
        headline=Headline(blocks=[table], decisions=answers),
    )


def _overall_return(campaigns: Campaigns, spending: SpendFigures, nouns: Nouns) -> str:
    if spending.blended_roas is None:
        return f"Nothing was spent on these {nouns.install}s."
    by_horizon = f"by day {campaigns.horizon}"
    blended = shown(spending.blended_roas, "times")
    if spending.roas is None or spending.is_blended or spending.is_understated:
        return (
            f"Spend of {shown(spending.blended_spend, 'money')} has a blended ROAS of {blended} "
            f"{by_horizon}, which counts every {nouns.install}, bought or not."
        )
    imputed = round(float(campaigns.rows.filter(~IS_SHORT)["imputed_installs"].sum()))
    counting = f", counting {counted(imputed, 'unattributed ' + nouns.install)}" * bool(imputed)
    is_part = shown(spending.blended_spend, "money") != shown(spending.accounted_spend, "money")
    return (
        f"Spend of {shown(spending.accounted_spend, 'money')} is expected to return "
        f"{shown(spending.roas, 'times')} {by_horizon}{counting}. Blended, with every "
        f"{nouns.install}{' and all spend' * is_part}, it is {blended}."
    )


def _unmatched_table(unmatched: pl.DataFrame) -> Table:
    columns = [
        Column("source", "Source", "text"),
        Column("first", "From", "text"),
        Column("last", "To", "text"),
        Column("spend", "Spend", "money"),
        Column("reason", "Why", "text"),
    ]
    return Table("unmatched", "Spend left out", columns, unmatched.to_dicts())


def _cost_notes(campaigns: Campaigns, spending: SpendFigures, nouns: Nouns) -> list[Note]:
    terms, installs = campaigns.terms, f"{nouns.install}s"
    notes = list(terms.costs.notes if terms.costs else ())
    if spending.is_blended:
        text = (
            f"The costs have {', '.join(terms.cost_columns)}, and the {nouns.user}s do not. So all "
            f"spend is set against all {installs}, organic ones too, which flatters ROAS. Pass "
            "--users to split it."
        )
        notes.append(Note(text, problem=True))
    if (uncosted := _largest_first(campaigns.uncosted())).height:
        text = (
            f"The cost of {counted(int(uncosted['installs'].sum()), nouns.install)} is unknown, so "
            f"they are left out of {nouns.cpi} and ROAS: {_named(uncosted, campaigns)}."
        )
        notes.append(Note(text))
    if (miscounted := campaigns.miscounted()).height:
        found = pl.sum_horizontal("costed_installs", "imputed_installs")
        reported, scored = miscounted.select("reported_installs", found).sum().row(0)
        text = (
            f"For {_named(miscounted, campaigns)}, the costs report {reported:,.0f} {installs} and "
            f"the log has {scored:,.0f}, unattributed ones included. {nouns.cpi} and ROAS set all "
            "spend against the log's. A source that is short by over a fifth has no verdict, and "
            "is not in the overall ROAS."
        )
        notes.append(Note(text, problem=True))
    if spending.is_understated:
        text = (
            f"{counted(spending.unclaimed_installs, nouns.install)} have no source. If some were "
            f"bought, each source's ROAS is too low and its {nouns.cpi} too high. Give the costs a "
            "column of installs, and the missing ones are imputed."
        )
        notes.append(Note(text, problem=True))
    # Usual, as the newest installs have not finished a window.
    for row in spending.unmatched.filter(reason=UNSCORED_DAYS).to_dicts():
        text = (
            f"Spend of {shown(row['spend'], 'money')} from {row['first']} to {row['last']} is left "
            f"out: no {installs} of its days were scored."
        )
        notes.append(Note(text))
    return notes


def _by_group(
    rows: pl.DataFrame, campaigns: Campaigns, columns: list[Column]
) -> tuple[list[Column], list[dict[str, Value]]]:
    """A table's columns and rows, led by the groups' names."""
    by = campaigns.terms.by
    rows = _in_reading_order(rows, campaigns).with_columns(label=group_label(by))
    columns = [Column("label", group_heading(by), "text"), *columns]
    return columns, rows.select(column.key for column in columns).to_dicts()


def _in_reading_order(rows: pl.DataFrame, campaigns: Campaigns) -> pl.DataFrame:
    """Periods stay in order of time."""
    is_dated = any(rows[name].dtype == pl.Date for name in campaigns.terms.by)
    return rows if is_dated else _largest_first(rows)


def _largest_first(rows: pl.DataFrame, size: str = "installs") -> pl.DataFrame:
    return rows.sort(size, GROUP, descending=[True, False])


def _labels(rows: pl.DataFrame, campaigns: Campaigns) -> list[str]:
    return rows.with_columns(label=group_label(campaigns.terms.by))["label"].to_list()


def _named(rows: pl.DataFrame, campaigns: Campaigns) -> str:
    more = rows.height - _GROUPS_NAMED
    names = ", ".join(_labels(rows.head(_GROUPS_NAMED), campaigns))
    return f"{names} and {more:,} more" if more > 0 else names
