"""Revenue beside the subscriptions, which the value model forecasts as it does any other."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from ltvtool.errors import NotEnoughDataError
from ltvtool.features.installs import find_installs
from ltvtool.features.subscriptions.billing_log import BillingLog
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.notes import Note
from ltvtool.subscriptions.billing import BillingForecast
from ltvtool.value.forecast import Forecast, Forecaster, ForecastModel, Terms
from ltvtool.wording import shown

_NEGLIGIBLE = 0.002  # Of revenue. Prorations and stray charges come to less.
_MONEY = ("existing", "new", "revenue", "lower", "upper")


@dataclass(frozen=True)
class OneOffs:
    """Without a `forecast`, it adds nothing."""

    notes: tuple[Note, ...] = ()
    forecast: Forecast | None = None
    users: pl.DataFrame | None = None

    @classmethod
    def of(cls, data: Subscriptions, terms: Terms, seed: int) -> Self:
        if not isinstance(data, BillingLog):
            return cls()
        others = float(data.one_offs()["revenue"].sum())
        share = others / max(others + float(data.payments["revenue"].sum()), 1e-9)
        if share < _NEGLIGIBLE:
            return cls()
        subject = f"One-off purchases and ads are {shown(share, 'percent')} of revenue so far"
        rest = data.without_subscriptions()
        try:
            installs = find_installs(rest, data.burn_in)
            model = ForecastModel.fit(rest, installs, seed=seed, n_origins=0)
        except NotEnoughDataError as error:
            return cls((Note(f"{subject}, and are not forecast. {error.message}", problem=True),))
        forecaster = Forecaster(model.value, installs, terms)
        users, sums = zip(*forecaster.pieces(rest), strict=True)
        note = Note(f"{subject}, and are included.")
        return cls((note,), forecaster.summed(sums), pl.concat(users))

    def added_to_users(self, rows: pl.DataFrame) -> pl.DataFrame:
        """To their `expected_revenue` and `p_pay`."""
        if self.users is None:
            return rows
        rest = self.users.select("user_id", more="expected_revenue", chance="p_pay")
        return (
            rows.join(rest, on="user_id", how="left", maintain_order="left")
            .with_columns(
                (pl.col("expected_revenue") + pl.col("more")).round(6),
                p_pay=(1 - (1 - pl.col("p_pay")) * (1 - pl.col("chance"))).round(6),
            )
            .drop("more", "chance")
        )

    def added_to(self, billing: BillingForecast) -> BillingForecast:
        if self.forecast is None:
            return billing
        others, span = self.forecast, ["period_start", "period_end"]
        total = pl.DataFrame([others.total._asdict()]).with_columns(key=0)
        return BillingForecast(
            _added(billing.table, others.table, [*span, *others.terms.by, "group"]),
            _added(billing.overall, others.overall, span),
            _added(billing.total.with_columns(key=0), total, ["key"]),
        )


def _added(billing: pl.DataFrame, others: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The two forecasts' errors are taken to be independent."""
    both = billing.join(
        others.select(*keys, *_MONEY),
        on=keys,
        how="full",
        nulls_equal=True,
        coalesce=True,
        suffix="_",
    )
    both = both.with_columns(pl.col(pl.Float64).exclude(keys).fill_null(0))
    revenue = pl.col("revenue") + pl.col("revenue_")

    def reach(end: str) -> pl.Expr:
        own, other = pl.col(end) - pl.col("revenue"), pl.col(f"{end}_") - pl.col("revenue_")
        return (own**2 + other**2).sqrt()

    sums = {name: pl.col(name) + pl.col(f"{name}_") for name in ("existing", "new", "revenue")}
    sums |= {"lower": revenue - reach("lower"), "upper": revenue + reach("upper")}
    rounded = {name: value.round(6) for name, value in sums.items()}
    return (
        both.with_columns(**rounded, one_offs="revenue_")
        .select(*billing.columns, "one_offs")
        .sort(keys, nulls_last=True)
    )
