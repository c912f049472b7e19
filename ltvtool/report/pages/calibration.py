"""Predicted chances against what happened, by decile."""

import polars as pl

from ltvtool.report.content import Chart, Column, Series, Table


def decile_table(deciles: pl.DataFrame, outcome: str) -> Table:
    """`outcome` is a past participle, such as "churned" or "returned"."""
    columns = [
        Column("decile", "Decile", "count"),
        Column("users", "Users", "count"),
        Column("predicted", "Predicted", "percent"),
        Column("actual", outcome.capitalize(), "percent"),
        Column("lift", "Lift", "times"),
        Column("captured", "Found so far", "percent"),
    ]
    caption = "Highest chance first. Lift is a decile's rate over everyone's."
    return Table("deciles", "Calibration and lift", columns, deciles.to_dicts(), caption)


def calibration_chart(deciles: pl.DataFrame, outcome: str) -> Chart:
    predicted, actual = deciles["predicted"].to_list(), deciles["actual"].to_list()
    span = [min(predicted + actual), max(predicted + actual)]
    return Chart(
        "calibration",
        f"Predicted chance against the share who {outcome}",
        [
            Series("Deciles", predicted, actual, "points"),
            Series("Ideal", span, span, "guide"),
        ],
        x_label="Predicted chance",
        y_label=f"Share who {outcome}",
        x_unit="percent",
        y_unit="percent",
        caption="Points on the line mean that the chances can be taken at face value.",
    )
