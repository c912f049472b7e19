"""Future revenue by decile of the prediction, as a table and a chart."""

import polars as pl

from ltvtool.report.content import Block, Chart, Column, Series, Table

MONEY_COLUMNS = (
    Column("users", "Users", "count"),
    Column("predicted", "Predicted", "money"),
    Column("actual", "Actual", "money"),
)


def decile_blocks(deciles: pl.DataFrame) -> list[Block]:
    return [_decile_table(deciles), _decile_chart(deciles)]


def _decile_table(deciles: pl.DataFrame) -> Table:
    columns = [
        Column("decile", "Decile", "count"),
        *MONEY_COLUMNS,
        Column("captured", "Cumulative share", "percent"),
    ]
    caption = "Highest prediction first. Amounts are per user, without what was already observed."
    return Table("deciles", "Future revenue by decile", columns, deciles.to_dicts(), caption)


def _decile_chart(deciles: pl.DataFrame) -> Chart:
    return Chart(
        "by_decile",
        "Predicted and actual future revenue, by decile",
        [
            Series(name.capitalize(), deciles["decile"].to_list(), deciles[name].to_list(), "bars")
            for name in ("predicted", "actual")
        ],
        x_label="Decile, highest prediction first",
        y_label="Per user",
        x_unit="count",
        y_unit="money",
    )
