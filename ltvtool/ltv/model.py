"""The LTV model: for each window, the streams of revenue that follow it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from ltvtool.features.table import FeatureTable
from ltvtool.features.window_spec import FeatureSpec
from ltvtool.ltv.explain import reasons
from ltvtool.ltv.incomplete import with_lost_days
from ltvtool.ltv.ledger import Floats
from ltvtool.ltv.recipe import Recipe
from ltvtool.ltv.stream import WindowModel
from ltvtool.modelfile import Model, ModelFile

KIND = "ltv"
VALUE_TIERS = ("low", "medium", "high", "top")

_CHECKPOINTS = (3, 7, 14, 21, 30, 45, 60, 90, 120, 180, 270, 365, 540, 730, 1095, 1825)
_USERS_AT_ONCE = 250_000


@dataclass(frozen=True)
class LtvModel(Model):
    """`trained_through` is the last install day whose later revenue the model has seen."""

    features: FeatureSpec
    as_of: int
    trained_through: int
    recipe: Recipe
    by_window: Mapping[int, WindowModel]

    @property
    def windows(self) -> tuple[int, ...]:
        return self.features.windows

    @property
    def horizons(self) -> tuple[int, ...]:
        return self.features.horizons

    @property
    def checkpoints(self) -> tuple[int, ...]:
        """Ages short of the horizon, enough to draw the curve by."""
        ages = {*_CHECKPOINTS, *self.horizons}
        return tuple(sorted(age for age in ages if self.windows[0] < age < self.horizons[-1]))

    def predict(
        self, table: FeatureTable, ages: Sequence[int] = (), explain: bool = False
    ) -> pl.DataFrame:
        """A row per user, from the longest window that they have finished.

        Each of `ages`, and each horizon but the last, adds the column predicted_ltv_dAGE.
        """
        ages = sorted({*ages, *self.horizons[:-1]})
        rows = with_lost_days(partial(self._as_logged, ages=ages, explain=explain), table)
        tier = np.zeros(rows.height, dtype=np.int64)
        for window, model in self.by_window.items():
            is_own = rows["window"].to_numpy() == window
            tier[is_own] = np.searchsorted(model.tier_bounds, rows["predicted_ltv"].filter(is_own))
        rows = rows.with_columns(value_tier=pl.Series(VALUE_TIERS).gather(tier))
        return as_predictions(table, rows, self.trained_through)

    def _as_logged(self, table: FeatureTable, ages: Sequence[int], explain: bool) -> pl.DataFrame:
        so_far = {age: table.earned(age) for age in ages if age <= self.windows[-1]}
        pieces = []
        for window, rows in longest_windows(table, self.windows):
            for chunk in rows.iter_slices(_USERS_AT_ONCE):
                seen = {age: so_far[age].gather(chunk["user"]) for age in ages if age <= window}
                pieces.append(self._predicted(table, window, chunk, ages, seen, explain))
        return pl.concat(pieces)

    def _predicted(
        self,
        table: FeatureTable,
        window: int,
        rows: pl.DataFrame,
        ages: Sequence[int],
        seen: Mapping[int, pl.Series],
        explain: bool,
    ) -> pl.DataFrame:
        model = self.by_window[window]
        install_days = table.users["install_day"].gather(rows["user"]).to_numpy().astype(np.int64)
        forecasts = [stream.forecast(rows, install_days) for stream in model.streams]
        both = list(zip(model.streams, forecasts, strict=True))
        observed = rows["observed_revenue"].to_numpy()

        def future(age: int) -> Floats:
            return np.asarray(sum(made.by_band @ own.payback.reached(age) for own, made in both))

        whole = future(self.horizons[-1])
        made = rows.select(
            "user",
            *table.spec.attribute_columns.values(),
            window=pl.lit(window, pl.Int32),
            observed_revenue="observed_revenue",
            predicted_future=whole,
            predicted_ltv=observed + whole,
            **{
                f"predicted_ltv_d{age}": seen[age] if age <= window else observed + future(age)
                for age in ages
            },
            p_pay=forecasts[0].chance,
            value_tier=None,
            predicted_future_ads=sum(own.ad_share * made.total for own, made in both),
            future_variance=sum(made.variance for made in forecasts),
            shared_error=np.sqrt(sum(made.shared_error**2 for made in forecasts)),
        )
        if explain:
            made = made.hstack(reasons(model, self.features, rows, forecasts))
        return made

    def to_file(self) -> ModelFile:
        from ltvtool.ltv.storage import to_file

        return to_file(self)

    @classmethod
    def from_file(cls, file: ModelFile) -> "LtvModel":
        from ltvtool.ltv.storage import from_file

        return from_file(file)


def longest_windows(
    table: FeatureTable, windows: Sequence[int]
) -> Iterator[tuple[int, pl.DataFrame]]:
    """Each window, with the features of the users who have finished no longer one."""
    is_taken = np.zeros(table.users.height, dtype=np.bool_)
    for window in sorted(set(windows) & table.features.keys(), reverse=True):
        users = table.features[window]["user"].to_numpy()
        rows = table.features[window].filter(~is_taken[users])
        is_taken[users] = True
        yield window, rows


def as_predictions(table: FeatureTable, predicted: pl.DataFrame, through: int) -> pl.DataFrame:
    """Predictions by `user`, in order, with who each user is and what they turned out to bring."""
    predicted = predicted.sort("user")
    users = table.users[predicted["user"]]
    return predicted.select(
        "user",
        users["user_id"],
        users["install_day"].cast(pl.Date).alias("install_date"),
        pl.exclude("user"),
        table.actual(table.spec.horizon).gather(predicted["user"]),
        (users["install_day"] <= through).alias("in_sample"),
    )
