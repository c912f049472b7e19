"""P(alive) seen closer: one user period by period, and a grid of frequency against silence."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ltvtool.alive.histories import Histories
from ltvtool.alive.model import AliveModel
from ltvtool.alive.scoring import share_outlasting_outage
from ltvtool.alive.visits import Visits
from ltvtool.errors import InputError
from ltvtool.features.rfm import VisitPeriods, visit_days

_GRID_STEPS = 14


@dataclass(frozen=True)
class AliveGrid:
    """`p_alive[frequency][silence]` of a user of that `age`; None where no such history can be."""

    age: int
    frequencies: list[int]
    silences: list[int]
    p_alive: list[list[float | None]]


def alive_grid(model: AliveModel, source: Visits, horizon: int) -> AliveGrid:
    histories = source.grouped[0]
    age = max(int(histories.age.max()), 1)
    most = max(min(int(histories.frequency.max()), age), 1)
    frequencies, silences = (
        np.unique(np.round(np.geomspace(1, top, _GRID_STEPS)).astype(int)) for top in (most, age)
    )
    silences = np.append(0, silences[silences < age])
    frequency, silence = np.meshgrid(frequencies[::-1], silences, indexing="ij")
    possible = frequency <= age - silence
    grid = Histories.of(frequency[possible], age - silence[possible], np.full(possible.sum(), age))
    cells = np.full(possible.shape, None)
    cells[possible] = model.forecast(grid, horizon, source.as_of).p_alive.tolist()
    return AliveGrid(age, frequencies[::-1].tolist(), silences.tolist(), cells.tolist())


def history_of_user(model: AliveModel, source: Visits, user: str, horizon: int) -> pl.DataFrame:
    """Each row is what today's model says of the history that the user had by then."""
    activity = source.log_for("--user")
    found = source.summary.users.filter(user_id=user)
    if found.is_empty():
        examples = ", ".join(source.summary.users["user_id"].head(3))
        raise InputError(
            f"--user {user} has no activity by {source.as_of}.", f"Ids here look like {examples}."
        )
    periods = VisitPeriods.of(activity, source.counting)
    ago = np.arange(found["age"][0], -1, -1)
    visited = np.isin(ago, periods.ago(visit_days(activity, source.counting, user)))
    visited[0] = True
    frequency = np.cumsum(visited) - 1
    age = np.arange(len(ago))
    recency = np.maximum.accumulate(age * visited)
    histories = Histories.of(frequency, recency, age).without_outages(periods, ago)
    forecast = model.forecast(histories, horizon, source.as_of)
    # As in the main table, today's row allows for leaving unseen during an outage.
    (own,) = share_outlasting_outage(model, source, horizon)[
        source.summary.users["user_id"] == user
    ]
    lasting = np.where(ago == 0, own, 1.0)
    return pl.DataFrame(
        {
            "user_id": user,
            "date": pl.Series(source.counting.last_days(activity.as_of, -ago)).cast(pl.Date),
            "visited": visited,
            "frequency": frequency,
            "recency": recency,
            "age": age,
            "p_alive": forecast.p_alive * lasting,
            "p_active": forecast.p_active * lasting,
        }
    )
