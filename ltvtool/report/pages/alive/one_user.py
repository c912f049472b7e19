"""One user's P(alive), period by period."""

import polars as pl

from ltvtool.alive.model import AliveModel
from ltvtool.report.content import Chart, Column, Report, Series, Table
from ltvtool.wording import counted, shown

_TERMINAL_ROWS = 45


def one_user_section(path: pl.DataFrame, model: AliveModel, horizon: int) -> Report:
    user, period = path["user_id"][0], model.counting.period
    now, visits = path.row(-1, named=True), path.filter("visited")
    answer = (
        f"User {user} had {counted(visits.height, f'active {period}')} from {path['date'][0]} "
        f"to {visits['date'][-1]}. The chance that they are alive is "
        f"{shown(now['p_alive'], 'percent')}, and of a visit in the next "
        f"{counted(horizon, period)} {shown(now['p_active'], 'percent')}."
    )
    chart = Chart(
        "p_alive_by_date",
        f"P(alive) of user {user}",
        [
            Series("P(alive)", path["date"].to_list(), path["p_alive"].to_list()),
            Series("Visits", visits["date"].to_list(), visits["p_alive"].to_list(), "points"),
        ],
        x_unit="text",
        y_unit="percent",
        in_terminal=True,
    )
    values = {"model": model.name, "user_id": user, "horizon": horizon, "period": period}
    values |= {name: now[name] for name in ("p_alive", "p_active")}
    return Report("", None, [answer], [chart, *_tables(path)], values=values)


def _tables(path: pl.DataFrame) -> list[Table]:
    """A long history is abridged for the terminal."""
    columns = [
        Column("date", "Date", "text"),
        Column("visited", "Visited", "text"),
        Column("frequency", "Frequency", "count"),
        Column("recency", "Recency", "count"),
        Column("age", "Age", "count"),
        Column("p_alive", "P(alive)", "percent"),
        Column("p_active", "P(active)", "percent"),
    ]
    is_short = path.height <= _TERMINAL_ROWS
    whole = Table("history", "The whole history", columns, path.to_dicts(), in_terminal=is_short)
    if is_short:
        return [whole]
    visited = pl.col("visited")
    turns = path.filter(visited | visited.shift(-1, fill_value=True)).tail(_TERMINAL_ROWS)
    caption = "The latest visits and the eve of each. -o writes every row."
    return [Table("turning_points", "Turning points", columns, turns.to_dicts(), caption), whole]
