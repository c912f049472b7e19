"""Subscriptions from their start and end dates. Payments follow from the billing period."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from ltvtool.arrays import BoolArray, FloatArray, IntArray
from ltvtool.features.subscriptions.periods import advanced, periods_between
from ltvtool.features.subscriptions.table import (
    FROM_TRIAL,
    IS_RUNNING,
    NEW,
    ORIGIN,
    SAMPLED,
    SWITCH,
    WIN_BACK,
    Subscriptions,
)
from ltvtool.notes import Note
from ltvtool.sampling import stable_draw

_ATTRIBUTES = pl.col("^attribute:.*$")
_SAME_USER = pl.col("user_id") == pl.col("user_id").shift()
# Some exports end a term on its last day, and some on the day after.
FOLLOWS_ON = (_SAME_USER & (pl.col("signup") - pl.col("end").shift()).is_between(0, 1)).fill_null(
    False
)


@dataclass(frozen=True, kw_only=True)
class Contracts(Subscriptions):
    """`listed` is sorted by user_id and signup.

    It has user_id, plan, period, price, signup, start (the day of the first payment), end,
    notice (of a cancellation, if stated) and `attribute:NAME`. Its dates may lie after `as_of`.
    """

    listed: pl.DataFrame

    @property
    def ends_on_notice(self) -> bool:
        return not self.rows["notice"].ne_missing(self.rows["end"]).any()

    @classmethod
    def of(
        cls,
        listed: pl.DataFrame,
        as_of: int,
        first_day: int,
        has_prices: bool,
        notes: Sequence[Note],
        reading: Mapping[str, Any],
    ) -> Self:
        end, notice = pl.col("end"), pl.min_horizontal("notice", "end")
        known = listed.filter(pl.col("signup") <= as_of).with_columns(
            end=pl.when(end <= as_of).then(end),
            notice=pl.when(notice <= as_of).then(notice),
            scheduled=end,
        )
        is_trial = pl.col("signup") < pl.col("start")
        has_paid = (pl.col("start") <= as_of) & ~(is_trial & (end <= pl.col("start"))).eq_missing(
            True
        )
        trials = known.filter(is_trial).select(
            *("user_id", "plan", "period", "price", _ATTRIBUTES),
            start="signup",
            due="start",
            converted=has_paid,
            cancelled=~has_paid & pl.col("notice").is_not_null(),
            notice=pl.when(~has_paid).then("notice"),
        )
        return cls(
            listed=listed,
            rows=_with_payments(_with_origins(known.filter(has_paid)), as_of),
            trials=trials,
            as_of=as_of,
            first_day=min(first_day, as_of),
            has_prices=has_prices,
            notes=notes,
            reading=reading,
        )

    def cut(self, day: int, /) -> Self:
        if day >= self.as_of:
            return self
        return self.of(self.listed, day, self.first_day, self.has_prices, self.notes, self.reading)

    def sample(self) -> Self:
        if self.listed.height <= SAMPLED:
            return self
        is_kept = stable_draw(self.listed["user_id"]) < SAMPLED / self.listed.height
        kept = self.listed.filter(is_kept)
        return self.of(kept, self.as_of, self.first_day, self.has_prices, self.notes, self.reading)

    def lifetimes(self, rows: pl.DataFrame, unit: float) -> tuple[FloatArray, BoolArray]:
        age = periods_between(rows["start"], rows["end"].fill_null(self.as_of), unit)
        return age, (rows["end"].is_not_null() & ~rows["switched"]).to_numpy()

    def billed(self, through: IntArray | int) -> pl.Series:
        made = _payments(self.rows, np.asarray(through)).clip(0)
        return self.rows["payments"].clip(0, pl.Series(made)) * self.rows["price"]

    def charges(self) -> pl.DataFrame:
        """The log that billing would have left: a row for each trial and each payment."""
        paid = self.rows.with_columns(number=pl.int_ranges("payments")).explode("number")
        paid = paid.with_columns(start=advanced(paid["start"], paid["period"], paid["number"]))
        kept = ("user_id", pl.col("start").cast(pl.Date).alias("timestamp"), "plan", _ATTRIBUTES)
        parts = [
            self.trials.select(*kept, event=pl.lit("trial"), revenue=0.0),
            paid.select(*kept, event=pl.lit("purchase"), revenue="price"),
        ]
        return pl.concat(parts).rename(lambda name: name.removeprefix("attribute:"))

    def users(self) -> pl.DataFrame:
        signed_up = self.listed.filter(pl.col("signup") <= self.as_of)
        firsts = signed_up.filter(~_SAME_USER.fill_null(False))
        return firsts.select("user_id", _ATTRIBUTES, install_day="signup")


def _with_origins(rows: pl.DataFrame) -> pl.DataFrame:
    is_switch = FOLLOWS_ON & (pl.col("plan") != pl.col("plan").shift())
    origin = (
        pl.when(is_switch)
        .then(pl.lit(SWITCH))
        .when(pl.col("signup") < pl.col("start"))
        .then(pl.lit(FROM_TRIAL))
        .when(_SAME_USER & (pl.col("end").shift() <= pl.col("signup")))
        .then(pl.lit(WIN_BACK))
        .otherwise(pl.lit(NEW))
    )
    return rows.with_columns(
        origin=origin.cast(ORIGIN), switched=is_switch.shift(-1, fill_value=False)
    )


def _with_payments(rows: pl.DataFrame, as_of: int) -> pl.DataFrame:
    """A renewal that falls on the end date is not paid. The first payment always is."""
    last_day = (rows["end"] - 1).fill_null(as_of).to_numpy()
    payments = _payments(rows, last_day).clip(1)
    rows = rows.with_columns(
        payments=payments,
        due=advanced(rows["start"], rows["period"], payments),
        first_price="price",
    )
    # With a longer term of notice, the next renewal is still paid.
    is_last = (pl.col("scheduled") <= pl.col("due")).fill_null(True)
    notice = pl.when(is_last | ~IS_RUNNING).then("notice")
    return rows.with_columns(notice=notice, cancelled=IS_RUNNING & notice.is_not_null()).drop(
        "scheduled"
    )


def _payments(rows: pl.DataFrame, last_day: IntArray) -> IntArray:
    return np.floor(periods_between(rows["start"], last_day, rows["period"])).astype(np.int64) + 1
