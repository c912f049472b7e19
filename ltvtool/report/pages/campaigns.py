"""The campaign table's sentences, tables and charts."""

import polars as pl

from ltvtool.economics.campaigns import Campaigns, SpendFigures
from ltvtool.economics.spend import UNSCORED_DAYS
from ltvtool.groups import GROUP, group_heading, group_label
from ltvtool.notes import Note
from ltvtool.report.content import Block, Chart, Column, Figure, Headline, Report, Series, Table
from ltvtool.report.pages.nouns import Nouns
from ltvtool.report.sections import joined, revenue_basis
from ltvtool.wording import Value, counted, shown

_CURVES_DRAWN = 6
_BARS_DRAWN = 15
_GROUPS_NAMED = 4
_LIKELY = 0.9  # The whole 80% interval is then on one side of break-even.


def campaigns_section(campaigns: Campaigns, nouns: Nouns) -> Report:
    blocks: list[Block] = [_ltv_table(campaigns, nouns)]
    if campaigns.terms.by:
        blocks.append(revenue_curves(campaigns, nouns))
    values = {"campaigns": campaigns.table.to_dicts(), "unmatched": None}
    sections = [Report("", None, blocks=blocks, values=values)]
    if campaigns.spending:
        sections.append(_returns(campaigns, campaigns.spending, nouns))
    return joined("Campaigns", None, sections)


def revenue_curves(campaigns: Campaigns, nouns: Nouns) -> Chart:
    """Of the largest groups."""
    largest = _largest_first(campaigns.rows).head(_CURVES_DRAWN)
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
        Column("observed_per_install", "Observed", "money"),
        Column("ltv_per_install", "pLTV", "money"),
        Column("lower", "80% from", "money"),
        Column("upper", "to", "money"),
        Column("max_bid", "Max bid", "money"),
    ]
    caption = (
        f"Through day {campaigns.horizon}, {revenue_basis(terms.store_fee)}. Paying the maximum "
        f"bid returns {shown(terms.target_roas, 'times')} the spend."
    )
    title = f"Predicted LTV per {nouns.install}"
    return Table("worth", title, *_by_group(campaigns.rows, campaigns, columns), caption)


def _returns(campaigns: Campaigns, spending: SpendFigures, nouns: Nouns) -> Report:
    columns = [
        Column("spend", "Spend", "money"),
        Column("cpi", nouns.cpi, "money"),
        Column("roas", "ROAS", "times"),
        Column("roas_lower", "80% from", "times"),
        Column("roas_upper", "to", "times"),
        Column("payback_day", "Payback day", "days"),
        Column("p_payback", "P(payback)", "percent"),
    ]
    caption = (
        f"ROAS is LTV over spend, {revenue_basis(campaigns.terms.store_fee)}, of the "
        f"{nouns.install}s whose cost is known. Where there is no payback day, none is expected "
        f"by day {campaigns.horizon}."
    )
    paid = campaigns.rows.drop_nulls("roas")
    table = Table("returns", "Return on ad spend", *_by_group(paid, campaigns, columns), caption)
    drawn = _in_reading_order(paid, campaigns).head(_BARS_DRAWN)
    roas, *band = (drawn[name].to_list() for name in ("roas", "roas_lower", "roas_upper"))
    bars = Series("ROAS", _labels(drawn, campaigns), roas, "bars", *band)
    blocks: list[Block] = [
        Figure("spend", "Spend matched", spending.spend, "money"),
        Figure("unmatched_spend", "Spend not matched", spending.unmatched_spend, "money"),
        table,
        Chart("roas", "ROAS, with its 80% interval", [bars], x_unit="text", y_unit="times"),
    ]
    if (spending.unmatched["reason"] != UNSCORED_DAYS).any():
        blocks.append(_unmatched_table(spending.unmatched))
    answers = _who_pays_back(campaigns, spending, nouns)
    return Report(
        "",
        None,
        answers,
        blocks,
        _cost_notes(campaigns, spending, nouns),
        {"unmatched": spending.unmatched.to_dicts()},
        headline=Headline(answers, [table]),
    )


def _who_pays_back(campaigns: Campaigns, spending: SpendFigures, nouns: Nouns) -> list[str]:
    if spending.roas is None:
        return [f"Nothing was spent on these {nouns.install}s."]
    answer = (
        f"Spend of {shown(spending.spend, 'money')} is expected to return "
        f"{shown(spending.roas, 'times')} by day {campaigns.horizon}."
    )
    paid = _largest_first(campaigns.rows.drop_nulls("roas"), "spend")
    p_payback = pl.col("p_payback")
    sides = {
        "Likely to pay back": paid.filter(p_payback >= _LIKELY),
        "May pay back": paid.filter(p_payback < _LIKELY, 1 - p_payback < _LIKELY),
        "Unlikely to pay back": paid.filter(1 - p_payback >= _LIKELY),
    }
    named = [f"{side}: {_named(rows, campaigns)}." for side, rows in sides.items() if rows.height]
    return [answer, " ".join(named)]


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
        reported, scored = miscounted.select("reported_installs", "costed_installs").sum().row(0)
        text = (
            f"For {_named(miscounted, campaigns)}, the costs report {reported:,.0f} {installs} and "
            f"the log has {scored:,}. {nouns.cpi} and ROAS set all spend against the log's."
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
