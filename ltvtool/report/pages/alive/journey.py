"""One user's P(alive), period by period."""

import numpy as np
import polars as pl

from ltvtool.alive.histories import Histories
from ltvtool.alive.model import AliveModel
from ltvtool.alive.source import Source
from ltvtool.errors import InputError
from ltvtool.features.rfm import Periods, visit_days
from ltvtool.report.content import Chart, Column, Report, Series, Table
from ltvtool.wording import counted, shown

_TERMINAL_ROWS = 45


def journey(
    model: AliveModel, source: Source, user: str, horizon: int
) -> tuple[pl.DataFrame, Report]:
    """Each row is what today's model says of the history that the user had by then."""
    path = _path(model, source, user, horizon)
    period = source.counting.period
    now, visits = path.row(-1, named=True), path.filter("visited")
    answer = (
        f"User {user} had {counted(visits.height, f'active {period}')} from {path['date'][0]} "
        f"to {visits['date'][-1]}. The chance that they are still around is "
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
    return path, Report("", source.as_of, [answer], [chart, *_tables(path)], values=values)


def _path(model: AliveModel, source: Source, user: str, horizon: int) -> pl.DataFrame:
    activity = source.log_for("--user")
    found = source.summary.users.filter(user_id=user)
    if found.is_empty():
        examples = ", ".join(source.summary.users["user_id"].head(3))
        raise InputError(
            f"--user {user} has no activity by {source.as_of}.", f"Ids here look like {examples}."
        )
    periods = Periods.of(activity, source.counting)
    ago = np.arange(found["age"][0], -1, -1)
    visited = np.isin(ago, periods.ago(visit_days(activity, source.counting, user)))
    visited[0] = True
    frequency = np.cumsum(visited) - 1
    age = np.arange(len(ago))
    recency = np.maximum.accumulate(age * visited)
    histories = Histories.of(frequency, recency, age).without_lost(periods, ago)
    forecast = model.forecast(histories, horizon)
    return pl.DataFrame(
        {
            "user_id": user,
            "date": pl.Series(source.counting.last_days(activity.as_of, -ago)).cast(pl.Date),
            "visited": visited,
            "frequency": frequency,
            "recency": recency,
            "age": age,
            "p_alive": forecast.p_alive,
            "p_active": forecast.p_active,
        }
    )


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
