"""Why: the topics that raise a user's risk, in plain words, and those that matter overall."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray
from ltvtool.features.snapshot_spec import RECENT_DAYS, Described
from ltvtool.features.window import slug
from ltvtool.fitting.boosting import Booster, top_features
from ltvtool.wording import shown

REASONS = ("reason_1", "reason_2", "reason_3")

_DRIVER_ROWS = 10_000
_LEAST_GROUP = 30


class Explained(Protocol):
    """A model's features, and the column of use that some of them count."""

    @property
    def features(self) -> Sequence[Described]: ...

    @property
    def usage(self) -> str | None: ...


def reasons(trees: Booster, features: pl.DataFrame, spec: Explained) -> pl.DataFrame:
    """For each row, the three topics that raise its risk most; null where fewer do."""
    leads, credit = _credit_by_topic(trees, features, spec)
    for index, lead in enumerate(leads):
        credit[_is_no_reason(lead.topic, features).to_numpy(), index] = 0
    top = top_features(credit, len(REASONS))
    rows, places = np.nonzero(top >= 0)
    topics = top[rows, places]
    found = {name: pl.repeat(None, len(top), dtype=pl.String, eager=True) for name in REASONS}
    for topic in np.unique(topics):
        cited = topics == topic
        sentence = _sentence(leads[topic], spec, features.schema)
        texts = features[rows[cited]].select(sentence).to_series()
        for place, name in enumerate(REASONS):
            here = places[cited] == place
            found[name].scatter(rows[cited][here], texts.filter(here))
    return pl.DataFrame(found)


def drivers(
    trees: Booster, features: pl.DataFrame, churned: pl.Series, spec: Explained
) -> list[dict[str, Any]]:
    """Topics by their share of what moves predictions, with who churns most and least in each."""
    sample = features.gather_every(1 + features.height // _DRIVER_ROWS)
    leads, credit = _credit_by_topic(trees, sample, spec)
    sizes = np.abs(credit).mean(axis=0)
    return [
        {
            "driver": leads[topic].description,
            "share": float(sizes[topic] / sizes.sum()),
            **_extremes(features.get_column(leads[topic].name).rename("value"), churned),
        }
        for topic in np.argsort(-sizes, kind="stable")
        if sizes[topic] > 0
    ]


def _is_no_reason(topic: str, features: pl.DataFrame) -> pl.Series:
    """Nobody is at risk for having come today; and where visits are purchases, once is enough."""
    tests = {
        "idle": pl.col("idle_days") == 0,
        "purchase": pl.col("days_since_purchase") == pl.col("idle_days"),
    }
    test = tests.get(topic, pl.repeat(False, pl.len()))
    return features.select(test.fill_null(False)).to_series()


def _credit_by_topic(
    trees: Booster, features: pl.DataFrame, spec: Explained
) -> tuple[list[Described], FloatArray]:
    """Each topic's leading feature, and rows by topics. The weekday is nobody's own reason."""
    credit = trees.contributions(features)
    leads: dict[str, Described] = {}
    totals: dict[str, FloatArray] = {}
    for index, feature in enumerate(spec.features):
        if feature.topic != "weekday":
            leads.setdefault(feature.topic, feature)
            totals[feature.topic] = totals.get(feature.topic, 0.0) + credit[:, index]
    return list(leads.values()), np.column_stack(list(totals.values()))


def _extremes(values: pl.Series, churned: pl.Series) -> dict[str, Any]:
    groups = _bands(values) if values.dtype.is_numeric() else values.cast(pl.String)
    rates = (
        pl.DataFrame({"group": groups.fill_null("none"), "churned": churned})
        .group_by("group")
        .agg(pl.len(), rate=pl.col("churned").mean())
        .filter(pl.col("len") >= _LEAST_GROUP)
        .sort("rate", "group")
    )
    if rates.height < 2:
        return dict.fromkeys(("riskiest", "riskiest_rate", "safest", "safest_rate"))
    return {
        "riskiest": rates["group"][-1],
        "riskiest_rate": rates["rate"][-1],
        "safest": rates["group"][0],
        "safest_rate": rates["rate"][0],
    }


def _bands(values: pl.Series) -> pl.Series:
    """Each value's band, as its range. The outer bands are narrow, as rare values tell most."""
    known = values.drop_nulls().to_numpy()
    if not len(known):
        return values.cast(pl.String)
    edges = np.unique(np.quantile(known, [0.1, 0.35, 0.65, 0.9], method="lower"))
    bands = np.searchsorted(edges, values.to_numpy())
    labels = {}
    for band in np.unique(bands[values.is_not_null()]):
        members = values.filter(bands == band).drop_nulls().to_numpy()
        least, most = (shown(round(float(end), 2)) for end in (members.min(), members.max()))
        labels[band] = least if least == most else f"{least} to {most}"
    named = pl.Series(bands).replace_strict(labels, default=None, return_dtype=pl.String)
    return named.set(values.is_null(), None)


def _sentence(lead: Described, spec: Explained, types: pl.Schema) -> pl.Expr:
    topic, _, name = lead.topic.partition(":")
    value = pl.col(lead.name)
    match topic:
        case "attribute":
            text = _number(value, 2) if types[lead.name].is_numeric() else value.cast(pl.String)
            return pl.format("{} is {}", pl.lit(name), text.fill_null("unknown"))
        case "event":
            return _event_sentence(name)
        case "numeric":
            reached = _ago(f"days_since_best_{slug(name)}")
            best = pl.format("highest {} is {}, reached {}", pl.lit(name), _number(value), reached)
            return best.fill_null(f"no {name} recorded")
        case _:
            return _fixed_sentences(pl.lit(spec.usage or "events"))[topic].fill_null("no visit yet")


def _event_sentence(name: str) -> pl.Expr:
    recent, total = pl.col(f"event_30d_{name}"), pl.col(f"event_count_{name}")
    counts = pl.format(
        f"{{}} in the last {RECENT_DAYS} days, of {{}} in all",
        _counted(recent, f"{name} event"),
        _number(total),
    )
    return pl.when(total > 0).then(counts).otherwise(pl.lit(f"no {name} event yet"))


def _number(value: pl.Expr | str, digits: int = 1) -> pl.Expr:
    number = (pl.col(value) if isinstance(value, str) else value).cast(pl.Float64)
    rounded = pl.when(number.abs() < 100).then(number.round(digits)).otherwise(number.round())
    return rounded.cast(pl.String).str.strip_suffix(".0")


def _money(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Float64).round(2).cast(pl.Decimal(38, 2), strict=False)


def _counted(value: pl.Expr | str, noun: str) -> pl.Expr:
    number = _number(value)
    return number + pl.when(number == "1").then(pl.lit(f" {noun}")).otherwise(pl.lit(f" {noun}s"))


def _ago(name: str) -> pl.Expr:
    return (
        pl.when(pl.col(name) == 0).then(pl.lit("today")).otherwise(_counted(name, "day") + " ago")
    )


def _fixed_sentences(unit: pl.Expr) -> dict[str, pl.Expr]:
    """Null for a subscriber who has never visited."""
    idle, one_visit = _counted("idle_days", "day"), pl.col("active_days") == 1
    trend = _number(100 * pl.col("visit_trend"), digits=0)
    return {
        "idle": pl.when(one_visit)
        .then(pl.format("their only visit was {}", _ago("idle_days")))
        .otherwise(
            pl.format(
                "{} since last visit; the longest gap before was {}", idle, _number("longest_gap")
            )
        ),
        "gaps": pl.when(one_visit)
        .then(pl.lit("has not come back since the first day"))
        .otherwise(pl.format("visits every {} on average", _counted("mean_gap", "day"))),
        "tenure": pl.format("joined {}", _ago("tenure_days")),
        "recent": pl.format(
            "active on {} of the last 30 days, and {} of the last 7",
            _number("active_days_30d"),
            _number("active_days_7d"),
        ),
        "habit": pl.format(
            "active on {} of {} since joining",
            _number("active_days"),
            _counted(pl.col("tenure_days") + 1, "day"),
        ),
        "trend": pl.format("visiting at {}% of their usual rate", trend),
        "usage": pl.format(
            "{} per day lately: {}, which is {}% of their average",
            unit,
            _number("usage_mean_30d", digits=2),
            _number(100 * pl.col("usage_ratio_30d").fill_null(0), digits=0),
        ),
        "depth": pl.format(
            "{} on the last visit: {}; their most in a day is {}",
            unit,
            _number("usage_last"),
            _number("usage_highest"),
        ),
        "spend": pl.when((pl.col("purchases") == 0) & (pl.col("revenue") == 0))
        .then(pl.lit("has never paid"))
        .otherwise(
            pl.format(
                "brought {} in the last 30 days, and {} in all",
                _money("revenue_30d"),
                _money("revenue"),
            )
        ),
        "purchase": pl.format("last purchase {}", _ago("days_since_purchase")).fill_null(
            "no purchase yet"
        ),
        "refunds": pl.format("refunds so far: {}", _money("refunds").abs()),
        "subscribed": pl.format("subscribed {}", _ago("subscribed_days")),
        "cancelled": _counted("cancellations", "earlier cancellation"),
    }
