"""Users' days as plain arrays: all that the value model reads, of a log or of a features table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import polars as pl

from ltvtool.activity import MONEY_SCALE, Activity, Shard, Tables
from ltvtool.arrays import BoolArray, FloatArray, IntArray
from ltvtool.columnwise import rows_where, with_series
from ltvtool.economics.net_revenue import net_of_fee
from ltvtool.features.installs import Installs
from ltvtool.features.table import FeatureTable
from ltvtool.outages import MissingDays, Outages
from ltvtool.sampling import stable_draw
from ltvtool.value.constants import SAMPLE_USERS

Stream = Literal["purchases", "ads", "revenue"]

_OLDEST_AGE = 7_305  # Twenty years before the log: an earlier install date is a placeholder.
_BYTES_PER_SAMPLE_DAY = 250  # At the peak of a fit, measured on a simulated game.
_TABLES: Tables = ("days",)
_PER_USER = ("number", "install_day", "is_veteran", "weight", "draw")
_PER_DAY = ("day", "revenue", "ad_revenue", "is_active")


class Coverage(NamedTuple):
    """The days that a log shows. A features table also ends at each user's `last_age`."""

    first_day: int
    as_of: int
    outages: Outages
    last_age: int | None = None

    def missing(self, stream: Stream) -> MissingDays:
        streams = ("purchases", "ads") if stream == "revenue" else (stream,)
        return self.outages.missing(*streams)


@dataclass(frozen=True)
class RevenueHistories:
    """Some users, and their days sorted by `user`, which is a position in the per-user arrays.

    In a sample, `weight` is how many users each stands for. `installs` has everyone's
    install_day and their number, `len`. `draw` is a uniform number that depends on the id alone,
    and `number` the user's row in the shard or table that they came from.
    """

    coverage: Coverage
    installs: pl.DataFrame
    number: IntArray
    install_day: IntArray
    is_veteran: BoolArray
    weight: FloatArray
    draw: FloatArray
    attributes: pl.DataFrame
    user: IntArray
    day: IntArray
    revenue: FloatArray
    ad_revenue: FloatArray
    is_active: BoolArray

    @classmethod
    def of_shard(cls, shard: Shard, installs: Installs, seed: int = 0) -> Self:
        coverage = Coverage(installs.log_start, shard.as_of, installs.outages)
        users = shard.users.select("user_id", "install_day", veteran=installs.is_veteran())
        days = with_series(shard.days, is_active=shard.days["events"] > 0)
        return cls._of(
            coverage, users, shard.attributes(pl.lit(shard.as_of)), days, MONEY_SCALE, seed
        )

    @classmethod
    def of_table(cls, table: FeatureTable, seed: int = 0, through_age: int | None = None) -> Self:
        """With `through_age`, later days are left out: a view from that age has no use for them."""
        install_day, last_age = table.users["install_day"], table.spec.horizon
        first_day = int(install_day.to_numpy().min(initial=table.as_of))
        coverage = Coverage(first_day, table.as_of, table.outages, last_age)
        oldest = last_age if through_age is None else through_age
        visits, money = (
            rows_where(it, it["age"] <= oldest) for it in (table.visits, table.revenue)
        )
        days = _merged(visits, money, install_day.to_numpy())
        columns = table.spec.attribute_columns
        known = pl.concat(
            rows.select("user", *columns.values()) for rows in table.features.values()
        )
        latest = np.zeros(table.users.height, np.int64)
        np.maximum.at(latest, known["user"].to_numpy(), np.arange(known.height))
        attributes = pl.DataFrame({name: known[own][latest] for name, own in columns.items()})
        return cls._of(coverage, table.users, attributes, days, 1, seed)

    @classmethod
    def _of(
        cls,
        coverage: Coverage,
        users: pl.DataFrame,
        attributes: pl.DataFrame,
        days: pl.DataFrame,
        money_scale: int,
        seed: int,
    ) -> Self:
        install_day = users["install_day"].cast(pl.Int64).clip(coverage.first_day - _OLDEST_AGE)
        return cls(
            coverage=coverage,
            installs=install_day.value_counts(name="len"),
            number=np.arange(users.height),
            install_day=install_day.to_numpy(),
            is_veteran=users["veteran"].to_numpy(),
            weight=np.ones(users.height),
            draw=stable_draw(users["user_id"], seed),
            attributes=attributes,
            user=days["user"].to_numpy().astype(np.int64, copy=False),
            day=days["day"].to_numpy().astype(np.int64, copy=False),
            revenue=days["revenue"].to_numpy() / money_scale,
            ad_revenue=days["ad_revenue"].to_numpy() / money_scale,
            is_active=days["is_active"].to_numpy(),
        )

    def __len__(self) -> int:
        return len(self.install_day)

    @property
    def as_of(self) -> int:
        return self.coverage.as_of

    @cached_property
    def starts(self) -> IntArray:
        """Each user's first row, and then the number of rows."""
        return np.append(0, np.bincount(self.user, minlength=len(self)).cumsum())

    @cached_property
    def age(self) -> IntArray:
        return self.day - self.install_day[self.user]

    def amount(self, stream: Stream) -> FloatArray:
        if stream == "purchases":
            return self._purchases
        return self.ad_revenue if stream == "ads" else self.revenue

    @cached_property
    def _purchases(self) -> FloatArray:
        return (self.revenue - self.ad_revenue).round(6)

    def paying(self, stream: Stream) -> Self:
        """With only the days on which that stream has money."""
        if stream not in self._paying:
            self._paying[stream] = self.keep_days(self.amount(stream) != 0)
        return self._paying[stream]

    @cached_property
    def _paying(self) -> dict[Stream, Self]:
        return {}

    @cached_property
    def visiting(self) -> Self:
        """With only the active days."""
        return self.keep_days(self.is_active)

    def net_revenue(self, store_fee: float) -> FloatArray:
        return net_of_fee(self.amount("purchases"), self.ad_revenue, store_fee)

    def per_user(self, values: FloatArray | BoolArray) -> FloatArray:
        return np.bincount(self.user, values, len(self)).astype(np.float64, copy=False)

    def keep_users(self, kept: BoolArray) -> Self:
        """Only those users, numbered anew. `installs` stays everyone's."""
        if kept.all():
            return self
        fewer = self.keep_days(kept[self.user])
        return replace(
            fewer,
            user=(kept.cumsum() - 1)[fewer.user],
            attributes=self.attributes.filter(kept) if self.attributes.width else self.attributes,
            **{name: getattr(self, name)[kept] for name in _PER_USER},
        )

    def installed_by(self, day: int) -> Self:
        earlier = replace(self, installs=self.installs.filter(pl.col("install_day") <= day))
        return earlier.keep_users(self.install_day <= day)

    def cut(self, day: int) -> Self:
        """As they stood on an earlier day."""
        coverage = self.coverage._replace(as_of=day, outages=self.coverage.outages.cut(day))
        return replace(self.keep_days(self.day <= day), coverage=coverage).installed_by(day)

    def through_age(self, age: int) -> Self:
        return self.keep_days(self.age <= age)

    def chunks(self, n_users: int) -> Iterator[Self]:
        """The same users in runs, to bound the memory of what is worked out for each."""
        for first in range(0, max(len(self), 1), n_users):
            users = slice(first, first + n_users)
            rows = slice(self.starts[first], self.starts[min(first + n_users, len(self))])
            yield replace(
                self,
                user=self.user[rows] - first,
                attributes=self.attributes[users],
                **{name: getattr(self, name)[users] for name in _PER_USER},
                **{name: getattr(self, name)[rows] for name in _PER_DAY},
            )

    def keep_days(self, kept: BoolArray) -> Self:
        rows = np.flatnonzero(kept)
        if len(rows) == len(kept):
            return replace(self)  # Not itself, which it may keep, in a cycle.
        return replace(
            self, **{name: getattr(self, name).take(rows) for name in ("user", *_PER_DAY)}
        )

    @cached_property
    def _signs(self) -> FloatArray:
        """Users by what makes one worth learning from: being a user, visits, paying, and money."""
        bought = self.keep_days(self.revenue != self.ad_revenue)
        paid = bought.per_user(np.abs(bought.amount("purchases")))
        signs = (self.per_user(self.is_active), paid > 0, paid, self.per_user(self.ad_revenue))
        return np.array([np.ones(len(self)), *signs]).clip(0).T

    def sign_totals(self) -> IntArray:
        """In thousandths, as integers, so that their sum does not depend on the shards."""
        return np.asarray(np.rint(self._signs * 1_000).astype(np.int64).sum(axis=0))

    def sample(self, totals: IntArray | None = None) -> Self:
        """A sample with Horvitz-Thompson weights, in which payers are kept and the idle thinned.

        Where these users are part of a log, `totals` is the sum of `sign_totals` over all of it.
        """
        sums = (self.sign_totals() if totals is None else totals) / 1_000
        if sums[0] <= SAMPLE_USERS:
            return self
        shares = self._signs[:, sums > 0] / sums[sums > 0]
        chance = np.minimum(SAMPLE_USERS * shares.mean(axis=1), 1)
        kept = self.draw < chance
        # Over its chance, the draw of a user who was kept is uniform again.
        return replace(self, weight=1 / chance, draw=self.draw / chance).keep_users(kept)


def _merged(visits: pl.DataFrame, money: pl.DataFrame, install_day: IntArray) -> pl.DataFrame:
    """A table's two lists as one, with each user's visits before their money."""
    sizes = np.array(
        [np.bincount(it["user"], minlength=len(install_day)) for it in (visits, money)]
    )
    is_active = np.tile([True, False], len(install_day)).repeat(sizes.T.ravel())
    at_visits, at_money = np.flatnonzero(is_active), np.flatnonzero(~is_active)
    day = install_day.astype(np.int64).repeat(sizes.sum(axis=0))
    day[at_visits] += visits["age"].to_numpy()
    day[at_money] += money["age"].to_numpy()
    columns: dict[str, Any] = {
        "user": np.arange(len(install_day)).repeat(sizes.sum(axis=0)),
        "day": day,
    }
    for name in ("revenue", "ad_revenue"):
        columns[name] = np.zeros(len(day))
        columns[name][at_money] = money[name].to_numpy()
    return pl.DataFrame({**columns, "is_active": is_active})


def training_sample(activity: Activity, installs: Installs, seed: int = 0) -> RevenueHistories:
    """What the model is fitted to: everyone, or a weighted sample of a large log."""
    is_large = activity.n_users > SAMPLE_USERS
    totals = (
        np.sum(list(activity.map(partial(_totals, installs), _TABLES)), axis=0)
        if is_large
        else None
    )
    users = _stacked(list(activity.map(partial(_sample, installs, totals, seed), _TABLES)))
    activity.check_fits(_BYTES_PER_SAMPLE_DAY * len(users.day), "Fitting the value model")
    return users


def arrivals(activity: Activity, installs: Installs) -> RevenueHistories:
    """All that a series of installs is fitted to: their counts, and the last veterans."""
    return _stacked(list(activity.map(partial(_last_veterans, installs), ())))


def _last_veterans(installs: Installs, shard: Shard) -> RevenueHistories:
    users = RevenueHistories.of_shard(shard, installs)
    last = users.install_day[users.is_veteran].max(initial=-_OLDEST_AGE)
    return users.keep_users(users.is_veteran & (users.install_day == last))


def _totals(installs: Installs, shard: Shard) -> IntArray:
    return RevenueHistories.of_shard(shard, installs).sign_totals()


def _sample(
    installs: Installs, totals: IntArray | None, seed: int, shard: Shard
) -> RevenueHistories:
    return RevenueHistories.of_shard(shard, installs, seed).sample(totals)


def _stacked(parts: Sequence[RevenueHistories]) -> RevenueHistories:
    offsets = np.cumsum([0, *map(len, parts[:-1])])
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in (*_PER_USER, *_PER_DAY)
    }
    return replace(
        parts[0],
        installs=pl.concat(part.installs for part in parts).group_by("install_day").sum(),
        attributes=pl.concat(part.attributes for part in parts),
        user=np.concatenate([part.user + at for part, at in zip(parts, offsets, strict=True)]),
        **arrays,
    )
