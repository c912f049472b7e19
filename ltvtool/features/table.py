"""The features table: each user's first days, and what came of them so far."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from ltvtool.activity import MONEY_SCALE, Activity, Shard, passing, renumbering
from ltvtool.arrays import FloatArray
from ltvtool.columnwise import rows_where, with_series
from ltvtool.days import date_of
from ltvtool.features.installs import Installs
from ltvtool.features.window import through_age, window_features
from ltvtool.features.window_spec import FeatureSpec
from ltvtool.notes import Note
from ltvtool.outages import Outages
from ltvtool.sampling import stable_draw

# Chosen: with fewer whole windows than this, partly lost ones are what a model will mostly score.
_LEAST_WHOLE = 0.25


@dataclass(frozen=True)
class FeatureTable:
    """Users who have finished a window. Every frame is sorted by `user`, the row of `users`.

    users, sorted by user_id: user, user_id, install_day, veteran (not to be learned from).
    features: for each window, user and `spec.features`, of the users who have finished it.
    revenue: user, age, revenue (net, with ads), ad_revenue, purchases; for ages 0 to the horizon,
        or to as-of where that is sooner. Days without money have no row.
    visits: user, age; the active days over the same ages.
    Revenue and visits on the days in `outages` are unknown, not zero.
    `peers`, where this is part of a table with outages, is the whole table or a sample of it.
    """

    spec: FeatureSpec
    as_of: int
    users: pl.DataFrame
    features: Mapping[int, pl.DataFrame]
    revenue: pl.DataFrame
    visits: pl.DataFrame
    outages: Outages = field(default_factory=Outages)
    reading: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[Note] = ()
    peers: "FeatureTable | None" = None

    @property
    def as_of_date(self) -> date:
        return date_of(self.as_of)

    def logged(self, column: str, age: int) -> FloatArray:
        """Each user's sum of a money column on days 0 to `age`, as far as they have lived."""
        earned = rows_where(self.revenue["user", column], self.revenue["age"] <= age)
        millionths = np.rint(earned[column].to_numpy() * MONEY_SCALE)
        return np.bincount(earned["user"].to_numpy(), millionths, self.users.height) / MONEY_SCALE

    def earned(self, age: int) -> pl.Series:
        """Each user's logged revenue on days 0 to `age`; null until that day has passed."""
        total = self.logged("revenue", age)
        is_known = self.users["install_day"].to_numpy() + age <= self.as_of
        return pl.Series("actual_ltv", np.where(is_known, total, np.nan), nan_to_null=True)

    def actual(self, age: int) -> pl.Series:
        """That revenue as an outcome: null too where the log lost much of it."""
        install_days = self.users["install_day"].to_numpy()
        is_whole = self.outages.missing("purchases", "ads").covers(install_days, install_days + age)
        return self.earned(age).set(pl.Series(~is_whole), None)

    def in_outage(self, window: ArrayLike, users: pl.Series) -> pl.Series:
        """Whether any stream lost one of these users' days 0 to `window`."""
        install_days = self.users["install_day"].gather(users).to_numpy()
        lost = self.outages.missing().lost(install_days, np.add(install_days, window))
        return pl.Series("in_outage", lost > 0)

    def with_whole_windows(self) -> "FeatureTable":
        """The users to learn from: less those in an outage, unless that is nearly everyone."""
        if not self.outages.missing():
            return self
        whole = {
            window: rows.filter(~self.in_outage(window, rows["user"]))
            for window, rows in self.features.items()
        }
        features = {
            window: whole[window] if whole[window].height >= _LEAST_WHOLE * rows.height else rows
            for window, rows in self.features.items()
        }
        return replace(self, features=features).with_features()

    def keep_users(self, keep: pl.Expr | pl.Series) -> "FeatureTable":
        """Only the users that pass a test on `users`, numbered anew."""
        kept = passing(self.users, keep)
        if kept.all():
            return self
        renumber = renumbering(kept)
        return replace(
            self,
            users=renumber(self.users),
            features={window: renumber(rows) for window, rows in self.features.items()},
            revenue=renumber(self.revenue),
            visits=renumber(self.visits),
            peers=self.peers or (self if self.outages.missing() else None),
        )

    def cut(self, day: int) -> "FeatureTable":
        """The table as it stood on an earlier day."""
        if day >= self.as_of:
            return self

        def lived(rows: pl.DataFrame, age: pl.Expr | int) -> pl.DataFrame:
            return rows.filter(day - pl.lit(self.users["install_day"].gather(rows["user"])) >= age)

        return replace(
            self,
            as_of=day,
            features={window: lived(rows, window) for window, rows in self.features.items()},
            revenue=lived(self.revenue, pl.col("age")),
            visits=lived(self.visits, pl.col("age")),
            outages=self.outages.cut(day),
            peers=None,
        ).with_features()

    def with_features(self) -> "FeatureTable":
        """Only the users who have the features of some window."""
        has_row = np.zeros(self.users.height, dtype=np.bool_)
        for rows in self.features.values():
            has_row[rows["user"].to_numpy()] = True
        return self.keep_users(pl.Series(has_row))

    def sample(self, share: float, seed: int = 0) -> "FeatureTable":
        """About that share of the users, chosen by id alone."""
        if share >= 1:
            return self
        return self.keep_users(pl.Series(stable_draw(self.users["user_id"], seed) < share))


def shard_table(spec: FeatureSpec, installs: Installs, shard: Shard) -> FeatureTable:
    """The table of one shard's users. Attributes that the log lacks are null."""
    sums = ["revenue", "ad_revenue", "purchases"]
    lived = through_age(shard.days["user", "day", "events", *sums], shard.users, spec.horizon)
    is_earning = (lived["revenue"] != 0) | (lived["ad_revenue"] != 0) | (lived["purchases"] > 0)
    money = rows_where(lived["user", "age", *sums], is_earning)
    if len(spec.windows) > 1:
        early = partial(through_age, users=shard.users, last_age=spec.windows[-1])
        shard = replace(shard, days=early(shard.days), event_counts=early(shard.event_counts))
    return FeatureTable(
        spec=spec,
        as_of=shard.as_of,
        users=shard.users.select("user", "user_id", "install_day", veteran=installs.is_veteran()),
        features={window: _features(spec, installs, shard, window) for window in spec.windows},
        revenue=with_series(
            money,
            # In numpy: polars multiplies by the reciprocal, which can miss the nearest float.
            revenue=pl.Series(money["revenue"].to_numpy() / MONEY_SCALE),
            ad_revenue=pl.Series(money["ad_revenue"].to_numpy() / MONEY_SCALE),
        ),
        visits=rows_where(lived["user", "age"], lived["events"] > 0),
        outages=installs.outages,
    ).with_features()


def _has_finished(window: int, installs: Installs, shard: Shard) -> pl.Expr:
    return pl.col("install_day").is_between(installs.log_start, shard.as_of - window)


def _features(spec: FeatureSpec, installs: Installs, shard: Shard, window: int) -> pl.DataFrame:
    columns = window_features(shard, window, spec.events, spec.numerics).to_dict()
    attributes = shard.attributes(pl.col("install_day") + window).to_dict()
    columns |= {
        column: attributes[name]
        for name, column in spec.attribute_columns.items()
        if name in attributes
    }
    unknown = pl.Series([None]).new_from_index(0, shard.users.height)
    features = {
        feature.name: columns.get(feature.name, unknown).cast(feature.dtype, strict=False)
        for feature in spec.features
    }
    has_finished = passing(shard.users, _has_finished(window, installs, shard))
    return rows_where(with_series(shard.users[["user"]], **features), has_finished)


def stack_tables(tables: Sequence[FeatureTable]) -> FeatureTable:
    """One table from those of consecutive shards."""
    offsets = np.cumsum([0, *(table.users.height for table in tables[:-1])]).tolist()

    def stack(frames: Iterator[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat(
            frame.with_columns(pl.col("user") + offset)
            for frame, offset in zip(frames, offsets, strict=True)
        )

    return replace(
        tables[0],
        users=stack(table.users for table in tables),
        features={
            window: stack(table.features[window] for table in tables)
            for window in tables[0].features
        },
        revenue=stack(table.revenue for table in tables),
        visits=stack(table.visits for table in tables),
        peers=None,
    )


def count_users(activity: Activity, spec: FeatureSpec, installs: Installs) -> Counter[str]:
    """How many users are `kept` (`mature` and `veterans` among them), and why the rest are not."""
    counted = activity.reduce(partial(_count_users, spec, installs), ()).sum()
    return Counter(counted.row(0, named=True))


def _count_users(spec: FeatureSpec, installs: Installs, shard: Shard) -> pl.DataFrame:
    install_day, window = pl.col("install_day"), spec.windows[0]
    before_log = install_day < installs.log_start
    too_young = ~before_log & (install_day + window > shard.as_of)
    kept = _has_finished(window, installs, shard)
    return shard.users.select(
        kept=kept.sum(),
        mature=(kept & (install_day + spec.horizon <= shard.as_of)).sum(),
        veterans=(kept & installs.is_veteran()).sum(),
        before_log=before_log.sum(),
        too_young=too_young.sum(),
        in_outage=(kept & ~installs.is_logged(window)).sum(),
    )


def left_out_notes(counts: Counter[str], spec: FeatureSpec) -> list[Note]:
    reasons = {
        "too_young": f"they have not finished day {spec.windows[0]}",
        "before_log": "they installed before the log starts, so their first days are not in it",
    }
    return [
        Note(f"{counts[key]:,} users are left out: {reason}.", excludes=key != "too_young")
        for key, reason in reasons.items()
        if counts[key]
    ]
