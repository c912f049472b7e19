"""The campaign tables and sentences of `predict`."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from ltvtool.errors import NotEnoughDataError
from ltvtool.features.costs import Costs
from ltvtool.groups import group_heading, group_label
from ltvtool.ltv.campaigns import Worth, numbered, returns_table, worth_table
from ltvtool.ltv.costs import UNSCORED_DAYS, match_costs
from ltvtool.notes import Note
from ltvtool.report.content import Block, Chart, Column, Figure, Headline, Report, Series, Table
from ltvtool.wording import counted, shown

_CURVES_DRAWN = 6
_BARS_DRAWN = 15
_GROUPS_NAMED = 4
_TOLERATED_INSTALL_GAP = 0.2


@dataclass(frozen=True)
class Terms:
    """How the installs are grouped, priced and judged."""

    by: Sequence[str] = ()
    costs: Costs | None = None
    store_fee: float = 0.0
    target_roas: float = 1.0

    @property
    def basis(self) -> str:
        if not self.store_fee:
            return "gross"
        return f"net of a {shown(self.store_fee, 'percent')} store fee on purchases"


def overview(users: pl.DataFrame, terms: Terms) -> Report:
    """What one of these installs is worth."""
    users = numbered(users, ())
    worth = Worth.of(users, terms.store_fee)
    whole = worth_table(users, (), worth, terms.target_roas).row(0, named=True)
    first, last = users.select(pl.min("install_date"), last=pl.max("install_date")).row(0)
    answer = (
        f"An install is worth {shown(whole['ltv_per_install'], 'money')} through day "
        f"{worth.ages[-1]} ({terms.basis}; 80% range {shown(whole['lower'], 'money')} to "
        f"{shown(whole['upper'], 'money')}), over {counted(whole['installs'], 'install')} from "
        f"{first} to {last}."
    )
    blocks: list[Block] = [
        Figure(
            "ltv_per_install", "LTV per install", whole["ltv_per_install"], "money", terms.basis
        ),
        Figure(
            "observed_per_install",
            "Already earned",
            whole["observed_per_install"],
            "money",
            "per install, within the window",
        ),
        Figure("total_ltv", "LTV of all installs", float(worth.total[0]), "money"),
    ]
    if not terms.by:
        blocks.append(_curves(worth, {0: "All installs"}, terms))
    values = {key: whole[key] for key in ("installs", "lower", "upper")}
    return Report(
        "LTV", None, [answer], blocks, values=values, headline=Headline([answer], blocks[:1])
    )


def campaigns(
    users: pl.DataFrame, attributes: Sequence[str], terms: Terms
) -> tuple[pl.DataFrame, Report]:
    """A row per group, and its report."""
    users = numbered(users, terms.by)
    worth = Worth.of(users, terms.store_fee)
    table = worth_table(users, terms.by, worth, terms.target_roas)
    table = table.with_columns(label=group_label(terms.by) if terms.by else pl.lit("all"))
    largest = table.sort("installs", "group", descending=[True, False])
    answers = []
    blocks: list[Block] = [_worth_block(_in_reading_order(table, terms.by), terms)]
    if terms.by:
        blocks.append(
            _curves(worth, dict(largest.head(_CURVES_DRAWN)["group", "label"].rows()), terms)
        )
    notes: list[Note] = []
    unmatched = None
    if terms.costs is not None:
        matched = match_costs(terms.costs, users, terms.by, attributes)
        if not matched.has_cost.any():
            raise _nothing_matches(terms.costs, users)
        returns = returns_table(users, matched, terms.store_fee)
        table = table.join(returns, on="group", how="left", maintain_order="left")
        answers = [_who_pays_back(table, worth.ages[-1])]
        blocks += _return_blocks(_in_reading_order(table, terms.by), matched.unmatched, terms)
        notes = [*terms.costs.notes, *_cost_notes(table), *_unscored_days_note(matched.unmatched)]
        unmatched = matched.unmatched.to_dicts()
    table = table.drop("group", "label")
    values = {"campaigns": table.to_dicts(), "unmatched": unmatched}
    headline = Headline(answers, [block for block in blocks if block.key == "returns"])
    return table, Report("Campaigns", None, answers, blocks, notes, values, headline=headline)


def _in_reading_order(table: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """Periods stay in order of time. Other groups come largest first."""
    if any(table[name].dtype == pl.Date for name in by):
        return table
    return table.sort("installs", "group", descending=[True, False])


def _table(
    key: str, title: str, columns: list[Column], rows: pl.DataFrame, terms: Terms, caption: str
) -> Table:
    columns = [Column("label", group_heading(terms.by), "text"), *columns]
    return Table(
        key, title, columns, rows.select(column.key for column in columns).to_dicts(), caption
    )


def _worth_block(table: pl.DataFrame, terms: Terms) -> Table:
    columns = [
        Column("installs", "Installs", "count"),
        Column("observed_per_install", "Observed", "money"),
        Column("ltv_per_install", "LTV", "money"),
        Column("lower", "Low", "money"),
        Column("upper", "High", "money"),
        Column("max_bid", "Max bid", "money"),
    ]
    caption = (
        f"Per install, {terms.basis}. Low to high is the 80% range. Paying the maximum bid returns "
        f"{shown(terms.target_roas, 'times')} the spend."
    )
    return _table("worth", "What an install is worth", columns, table, terms, caption)


def _return_blocks(table: pl.DataFrame, unmatched: pl.DataFrame, terms: Terms) -> list[Block]:
    columns = [
        Column("spend", "Spend", "money"),
        Column("cpi", "CPI", "money"),
        Column("roas", "ROAS", "times"),
        Column("roas_lower", "Low", "times"),
        Column("roas_upper", "High", "times"),
        Column("payback_day", "Payback day", "days"),
        Column("p_payback", "Chance", "percent"),
    ]
    caption = (
        f"ROAS is LTV over spend, {terms.basis}, of the installs whose cost is known. Chance is "
        "that of paying back by the horizon; no day means that it is not expected to."
    )
    costed = table.drop_nulls("spend")
    paid = costed.drop_nulls("roas")
    drawn = paid.head(_BARS_DRAWN).to_dict(as_series=False)
    bars = Series(
        "ROAS", drawn["label"], drawn["roas"], "bars", drawn["roas_lower"], drawn["roas_upper"]
    )
    unmatched_columns = [
        Column("source", "Source", "text"),
        Column("first", "From", "text"),
        Column("last", "To", "text"),
        Column("spend", "Spend", "money"),
        Column("reason", "Why", "text"),
    ]
    blocks: list[Block] = [
        Figure("spend", "Spend matched", float(costed["spend"].sum()), "money"),
        Figure("unmatched_spend", "Spend not matched", float(unmatched["spend"].sum()), "money"),
        _table("returns", "What the spend returns", columns, paid, terms, caption),
        Chart("roas", "Return on spend, with its 80% range", [bars], x_unit="text", y_unit="times"),
    ]
    if (unmatched["reason"] != UNSCORED_DAYS).any():
        blocks.append(Table("unmatched", "Spend left out", unmatched_columns, unmatched.to_dicts()))
    return blocks


def _curves(worth: Worth, labels: dict[int, str], terms: Terms) -> Chart:
    """The band at each age is the horizon's, in proportion to what is still unobserved."""
    series = []
    for group, label in labels.items():
        curve, observed = worth.curve[group], worth.observed[group]
        unobserved = (curve - observed).clip(0) / max(curve[-1] - observed, 1e-12)
        lower, upper = (curve + unobserved * (end - curve[-1]) for end in worth.interval[group])
        y, *band = ((values / worth.installs[group]).tolist() for values in (curve, lower, upper))
        series.append(Series(label, worth.ages, y, "line", *band))
    return Chart(
        "payback_curves",
        "Revenue per install by age, with its 80% range",
        series,
        x_label="Days since install",
        y_label=f"Per install, {terms.basis}",
        x_unit="days",
        y_unit="money",
    )


def _who_pays_back(table: pl.DataFrame, horizon: int) -> str:
    paid = table.filter(pl.col("spend") > 0).sort("spend", "group", descending=[True, False])
    if paid.is_empty():
        return "Nothing was spent on these installs."
    spend, returned = paid.select(pl.sum("spend"), (pl.col("roas") * pl.col("spend")).sum()).row(0)
    answer = (
        f"Spend of {shown(spend, 'money')} is expected to return "
        f"{shown(returned / spend, 'times')} by day {horizon}."
    )
    winners = paid.drop_nulls("payback_day")
    losers = paid.filter(pl.col("payback_day").is_null())
    if winners.height:
        named = [f"{label} (day {day})" for label, day in winners["label", "payback_day"].rows()]
        answer += f" Paying back: {_first_few(named)}."
    if losers.height:
        named = [
            f"{label} ({shown(roas, 'times')})" for label, roas in losers["label", "roas"].rows()
        ]
        answer += f" Not paying back: {_first_few(named)}."
    return answer


def _first_few(names: list[str]) -> str:
    more = len(names) - _GROUPS_NAMED
    return ", ".join(names[:_GROUPS_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _unscored_days_note(unmatched: pl.DataFrame) -> list[Note]:
    """Usual, as the newest installs have not finished a window."""
    return [
        Note(
            f"Spend of {shown(spend, 'money')} from {first} to {last} is left out: no "
            "installs of its days were scored."
        )
        for spend, first, last in unmatched.filter(reason=UNSCORED_DAYS)[
            "spend", "first", "last"
        ].rows()
    ]


def _cost_notes(table: pl.DataFrame) -> list[Note]:
    notes = []
    uncosted = table.with_columns(n=pl.col("installs") - pl.col("costed_installs").fill_null(0))
    uncosted = uncosted.filter(pl.col("n") > 0).sort("n", "group", descending=[True, False])
    if uncosted.height:
        notes.append(
            Note(
                f"The cost of {counted(int(uncosted['n'].sum()), 'install')} is unknown, so they "
                f"are left out of CPI and ROAS: {_first_few(uncosted['label'].to_list())}."
            )
        )
    gap = (pl.col("costed_installs") - pl.col("reported_installs")).abs()
    apart = table.filter(gap > _TOLERATED_INSTALL_GAP * pl.col("reported_installs"))
    if apart.height:
        reported, scored = apart.select("reported_installs", "costed_installs").sum().row(0)
        text = (
            f"For {_first_few(apart['label'].to_list())}, the costs report {reported:,.0f} "
            f"installs and the log has {scored:,}. CPI and ROAS set all spend against the log's."
        )
        notes.append(Note(text, problem=True))
    return notes


def _nothing_matches(costs: Costs, users: pl.DataFrame) -> NotEnoughDataError:
    installed = users["install_date"]
    return NotEnoughDataError(
        f"No spend in {costs.label} matches a scored install; those run from "
        f"{installed.min()!s} to {installed.max()!s}.",
        hint="Its dates must be install dates, and its sources spelt as the users' attributes are.",
    )
