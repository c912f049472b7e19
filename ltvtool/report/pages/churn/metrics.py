"""How good churn predictions were: the figures, tables and charts of training and `evaluate`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from ltvtool.evaluation.classification import (
    Ranking,
    auc,
    deciles,
    scorecard,
)
from ltvtool.report.content import Block, Chart, Column, Report, Series, Table
from ltvtool.report.pages.calibration import calibration_chart, decile_table
from ltvtool.report.pages.metrics import Label, MetricPages
from ltvtool.wording import shown

IDLE_RULE = "days since last seen"

_LIST_SHARES = (0.01, 0.05, 0.1, 0.2, 0.3, 0.5)
_TENURE_BANDS = {"0 to 7": 7, "8 to 30": 30, "31 to 90": 90, "91 to 365": 365, "over 365": np.inf}
_NOTICEABLE_BIAS = 0.1
USELESS_AUC = 0.55

_LABELS = {
    "auc": Label("AUC", "score", "0.5 is a coin, 1 is perfect"),
    "pr_auc": Label("PR-AUC", "score", "guessing scores the churn rate"),
    "brier": Label("Brier", "score", "squared error; lower is better"),
    "bias": Label("Bias", "change", "predicted churners against actual"),
    "mape": Label("MAPE", "percent", "the same by decile of risk, or by group"),
    "lift": Label("Lift", "times", "riskiest decile against everyone"),
    "churn_rate": Label("Churned", "percent"),
    "predicted_rate": Label("Predicted", "percent"),
}


def details(rows: pl.DataFrame, others: Mapping[str, Mapping[str, Any]] | None = None) -> Report:
    """`others` holds the scorecards to show in place of the table's own."""
    card = scorecard(rows["churned"], rows["p_churn"])
    rule = _idle_rule(rows)
    cards = {**(others or {"model": card}), **({IDLE_RULE: rule} if rule else {})}
    by_decile = deciles(rows["churned"], rows["p_churn"])
    blocks: list[Block] = [
        _comparison(cards, "Beside the usual rule" if rule else "By method"),
        decile_table(by_decile, "churned"),
        calibration_chart(by_decile, "churned"),
        *_trade_off(rows),
        *_by_tenure(rows),
    ]
    values: dict[str, Any] = (
        {"baseline": {key: rule[key] for key in ("auc", "pr_auc", "brier")}} if rule else {}
    )
    answers = [_ranking_answer(card, rule), _level_answer(card)]
    if "at_risk" in rows.columns and (listed := rows.filter("at_risk")).height:
        caught, churners = int(listed["churned"].sum()), int(rows["churned"].sum())
        precision, recall = caught / listed.height, caught / churners if churners else None
        values = {**values, "precision": precision, "recall": recall}
        answers.append(
            f"Of those flagged at risk, {shown(precision, 'percent')} churned; they were "
            f"{shown(recall, 'percent')} of all who did."
        )
    return Report("", None, answers, blocks, values=values)


def _idle_rule(rows: pl.DataFrame) -> dict[str, Any] | None:
    """Ranked by the idle days themselves, with the past churn rate for those days as the chance."""
    if not {"idle_days", "p_idle_rule"} <= set(rows.columns):
        return None
    if rows["idle_days"].has_nulls() or rows["p_idle_rule"].has_nulls():
        return None
    ranked = scorecard(rows["churned"], rows["idle_days"] / (rows["idle_days"] + 1))
    by_chance = scorecard(rows["churned"], rows["p_idle_rule"])
    return by_chance | {key: ranked[key] for key in ("auc", "pr_auc", "lift")}


def _ranking_answer(card: Mapping[str, Any], rule: Mapping[str, Any] | None) -> str:
    if card["auc"] is None:
        return "Every user had the same outcome, so the ranking cannot be judged."
    answer = f"The model ranks a leaver above a stayer {card['auc']:.0%} of the time"
    if rule:
        answer += f"; going by days since last seen does so {rule['auc']:.0%} of the time"
    return answer + "."


def _level_answer(card: Mapping[str, Any]) -> str:
    answer = (
        f"It expected {shown(card['predicted'], 'percent')} of users to churn, and "
        f"{shown(card['actual'], 'percent')} did."
    )
    if abs(card["bias"] or 0) > _NOTICEABLE_BIAS and (card["auc"] or 0) >= USELESS_AUC:
        answer += " Trust its ranking more than its totals."
    return answer


def _comparison(cards: Mapping[str, Mapping[str, Any]], title: str) -> Table:
    columns = [
        Column("method", "Method", "text"),
        Column("auc", "AUC", "score"),
        Column("pr_auc", "PR-AUC", "score"),
        Column("brier", "Brier", "score"),
        Column("lift", "Lift", "times"),
        Column("bias", "Bias", "change"),
    ]
    rows = [{"method": name, **card} for name, card in cards.items()]
    return Table("methods", title, columns, rows)


def _trade_off(rows: pl.DataFrame) -> list[Block]:
    ranking = Ranking.of(rows["churned"], rows["p_churn"])
    if not ranking.has_both_outcomes:
        return []
    shares = np.array(_LIST_SHARES)
    caught = ranking.positives_in_top(shares)
    lists = pl.DataFrame(
        {
            "share": shares,
            "least_p_churn": ranking.scores[np.searchsorted(ranking.rows, shares * rows.height)],
            "precision": caught / (shares * rows.height),
            "recall": caught / ranking.positives[-1],
        }
    )
    columns = [
        Column("share", "--top", "percent"),
        Column("least_p_churn", "p_churn from", "percent"),
        Column("precision", "Precision", "percent"),
        Column("recall", "Recall", "percent"),
    ]
    caption = "Precision: how many on the list churned. Recall: how many churners it held."
    grid = np.linspace(0, 1, 51)
    found = ranking.positives_in_top(grid) / ranking.positives[-1]
    chart = Chart(
        "lift",
        "Churners found as the list grows",
        [
            Series("Riskiest first", grid.tolist(), found.tolist()),
            Series("At random", [0.0, 1.0], [0.0, 1.0], "guide"),
        ],
        x_label="Share of users on the list",
        y_label="Share of churners found",
        x_unit="percent",
        y_unit="percent",
    )
    return [Table("trade_off", "How long a list", columns, lists.to_dicts(), caption), chart]


def _by_tenure(rows: pl.DataFrame) -> list[Table]:
    if not {"tenure_days", "idle_days"} <= set(rows.columns):
        return []
    bands = np.searchsorted(list(_TENURE_BANDS.values()), rows["tenure_days"].to_numpy())
    groups = {name: rows.filter(bands == band) for band, name in enumerate(_TENURE_BANDS)}
    columns = [
        Column("tenure", "Days since install", "text"),
        Column("users", "Users", "count"),
        Column("predicted", "Predicted", "percent"),
        Column("actual", "Churned", "percent"),
        Column("auc", "AUC", "score"),
        Column("idle_rule_auc", "Rule's AUC", "score"),
    ]
    scored = [
        {
            "tenure": name,
            **scorecard(group["churned"], group["p_churn"]),
            "idle_rule_auc": auc(group["churned"], group["idle_days"]),
        }
        for name, group in groups.items()
        if group.height
    ]
    return [Table("by_tenure", "By tenure", columns, scored)]


PAGES = MetricPages(
    "churn",
    _LABELS,
    details,
    total="the number who churned within {span}",
    part="a decile of users",
    ranked_by="brier",
)
