"""Which window features a table or a model has, and what each one means."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, Self

import polars as pl

from ltvtool.activity import Activity, Shard
from ltvtool.features.window import slug, through_age

MAX_EVENT_TYPES = 30

Group = Literal["snapshot", "retention", "monetization", "engagement"]


class Feature(NamedTuple):
    name: str
    group: Group
    description: str
    dtype: type[pl.DataType] = pl.Float32
    is_money: bool = False


_FIXED = (
    Feature("observed_revenue", "snapshot", "Revenue, net of refunds, with ads", pl.Float64, True),
    Feature("purchases", "snapshot", "Number of purchases", pl.Int64),
    Feature("sessions", "snapshot", "Number of sessions", pl.Int64),
    Feature("active_days", "retention", "Days with any activity", pl.Int32),
    Feature("last_active_day", "retention", "Last day with activity", pl.Int32),
    Feature("longest_gap", "retention", "Most days in a row without activity", pl.Int32),
    Feature("longest_streak", "retention", "Most days in a row with activity", pl.Int32),
    Feature("ad_revenue", "monetization", "Revenue from ads", pl.Float64, True),
    Feature("refunds", "monetization", "Refunds, as a negative amount", pl.Float64, True),
    Feature("purchase_days", "monetization", "Days with a purchase", pl.Int32),
    Feature("first_purchase_day", "monetization", "Day of the first purchase", pl.Int32),
    Feature("last_purchase_day", "monetization", "Day of the last purchase", pl.Int32),
    Feature("largest_purchase", "monetization", "Largest purchase", pl.Float64, True),
    Feature("mean_purchase", "monetization", "Mean purchase, before refunds", pl.Float64, True),
    Feature("purchases_gradient", "monetization", "Trend in daily purchases"),
    Feature("revenue_gradient", "monetization", "Trend in daily revenue", pl.Float32, True),
    Feature("events", "engagement", "Number of events that are activity", pl.Int64),
    Feature("sessions_std", "engagement", "Unevenness of daily sessions"),
    Feature("sessions_gradient", "engagement", "Trend in daily sessions"),
)

# Attributes keep their own names in tables, unless these columns have taken the name.
_RESERVED_NAMES = {feature.name for feature in _FIXED} | {
    *("users", "installs", "label", "spend", "reason", "date", "cpi", "roas", "lower", "upper"),
    *(
        "user",
        "user_id",
        "install_day",
        "install_date",
        "veteran",
        "in_outage",
        "window",
        "horizon",
        "as_of",
    ),
    *("revenue_to_date", "ad_revenue_to_date", "correction"),
    *("about", "in_sample", "model_id", "value_tier", "trained_through", "p_pay", "group"),
    *("observed_ad_revenue", "future_variance", "shared_error", "reason_1", "reason_2", "reason_3"),
}
_RESERVED_PREFIXES = (
    "actual_",
    "predicted_",
    "updated_",
    "event_count_",
    "observed_",
    "highest_",
    "total_",
    "progress_",
)


@dataclass(frozen=True)
class FeatureSpec:
    """Enough to compute the same columns from another log. Windows and horizons ascend."""

    windows: tuple[int, ...]
    horizons: tuple[int, ...]
    text_attributes: tuple[str, ...] = ()
    numeric_attributes: tuple[str, ...] = ()
    events: tuple[str, ...] = ()
    numerics: tuple[str, ...] = ()

    @property
    def horizon(self) -> int:
        return self.horizons[-1]

    @cached_property
    def attribute_columns(self) -> dict[str, str]:
        """The column that holds each attribute."""
        return {
            name: f"attribute_{name}"
            if name in _RESERVED_NAMES or name.startswith(_RESERVED_PREFIXES)
            else name
            for name in (*self.text_attributes, *self.numeric_attributes)
        }

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        """Every feature in column order, attributes first. Text attributes have dtype String."""
        found = [
            Feature(
                column,
                "snapshot",
                f"The user's {name}",
                pl.String if name in self.text_attributes else pl.Float64,
            )
            for name, column in self.attribute_columns.items()
        ]
        found += _FIXED
        for name in self.events:
            found += [
                Feature(f"event_count_{name}", "engagement", f"Number of {name} events"),
                Feature(f"event_std_{name}", "engagement", f"Unevenness of daily {name} events"),
                Feature(f"event_gradient_{name}", "engagement", f"Trend in daily {name} events"),
            ]
        for name in self.numerics:
            found += [
                Feature(f"highest_{slug(name)}", "snapshot", f"Highest {name}"),
                Feature(f"total_{slug(name)}", "engagement", f"Sum of {name}"),
                Feature(f"progress_{slug(name)}", "engagement", f"Rise in each day's top {name}"),
            ]
        return tuple(found)

    @property
    def money_columns(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features if feature.is_money)

    def with_attributes(self, wanted: Sequence[str], offered: Sequence[str]) -> Self:
        """With those wanted that are on offer added, as text."""
        added = [name for name in wanted if name in offered and name not in self.attribute_columns]
        return replace(self, text_attributes=(*self.text_attributes, *added))

    def to_json(self) -> dict[str, Any]:
        return {name: list(values) for name, values in asdict(self).items()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{name: tuple(values) for name, values in stored.items()})


def choose_spec(activity: Activity, windows: Sequence[int], horizons: Sequence[int]) -> FeatureSpec:
    """All that the log offers, with the event types seen on most user-days inside the window."""
    user_days: Counter[str] = Counter()
    numeric: set[str] = set()
    for counted, numeric_here in activity.map(partial(_survey, max(windows)), ("event_counts",)):
        user_days += counted
        numeric |= numeric_here
    commonest = sorted(user_days, key=lambda name: (-user_days[name], name))[:MAX_EVENT_TYPES]
    return FeatureSpec(
        windows=tuple(windows),
        horizons=tuple(horizons),
        text_attributes=tuple(sorted(set(activity.attributes) - numeric)),
        numeric_attributes=tuple(sorted(set(activity.attributes) & numeric)),
        events=tuple(sorted(commonest)),
        numerics=tuple(sorted(activity.numerics)),
    )


def _survey(window: int, shard: Shard) -> tuple[Counter[str], set[str]]:
    early = through_age(shard.event_counts["user", "day", "event"], shard.users, window)
    user_days: Counter[str] = Counter()
    for name, count in early["event"].drop_nulls().value_counts().iter_rows():
        user_days[slug(name)] += count
    numeric = {
        name.removeprefix("attribute:")
        for name, dtype in shard.users.schema.items()
        if name.startswith("attribute:") and dtype.is_numeric()
    }
    return user_days, numeric
