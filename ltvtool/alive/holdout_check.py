"""`--holdout`: the same recipe, fitted without the last periods and evaluated on them."""

from dataclasses import replace

import polars as pl

from ltvtool.alive.metrics import OUTCOME, outcomes
from ltvtool.alive.scoring import score
from ltvtool.alive.training import AliveRecipe, train
from ltvtool.alive.visits import Visits
from ltvtool.days import date_of
from ltvtool.errors import NotEnoughDataError
from ltvtool.evaluation.splits import rolling_origins
from ltvtool.wording import counted


def held_out_predictions(source: Visits, recipe: AliveRecipe, periods: int) -> pl.DataFrame:
    activity, counting = source.log_for("--holdout"), source.counting
    length = counted(periods, counting.period)
    (split,) = rolling_origins(activity, periods, shift=counting.last_day)
    if split.origin <= activity.first_day:
        raise NotEnoughDataError(
            f"--holdout {length} leaves nothing to fit: the log runs from "
            f"{date_of(activity.first_day)} to {activity.as_of_date}."
        )
    before = Visits.of_log(split.past, counting)
    try:
        model = train(before, replace(recipe, horizon=periods)).model
    except NotEnoughDataError as error:
        raise NotEnoughDataError(
            f"As of {before.as_of}: {error.message}", hint="Use a shorter --holdout."
        ) from None
    rows = outcomes(score(model, before, periods, discount_rate=0), activity)
    if rows[OUTCOME].has_nulls():
        raise NotEnoughDataError(f"The log lost too many days of --holdout {length} to score it.")
    return rows
