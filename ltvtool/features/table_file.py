"""The features table as one flat frame that describes itself, and back.

A row per user and finished window. Columns that start with `actual_` hold the future.
"""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from pydantic import TypeAdapter, ValidationError

from ltvtool.errors import InputError, UsageError
from ltvtool.features.table import FeatureTable
from ltvtool.features.typed_columns import typed_columns
from ltvtool.features.window_spec import FeatureSpec, parse_ages
from ltvtool.ingest.tables.user_table import UserTable
from ltvtool.options.reading import ReadOptions

FORMAT_VERSION = 1
MARKS = frozenset({"observed_revenue", "actual_revenue_ages"})

_EVENT_PREFIX = "event_count_"
_REVENUE_LISTS = {
    "age": ("actual_revenue_ages", pl.Int32),
    "revenue": ("actual_revenue_by_age", pl.Float64),
    "ad_revenue": ("actual_ad_revenue_by_age", pl.Float64),
    "purchases": ("actual_purchases_by_age", pl.Int32),
}
_VISIT_LISTS = {"age": ("actual_active_ages", pl.Int32)}
_REWRITE = "Write it again with `ltvtool features`, or pass the events instead."


@dataclass(frozen=True)
class _About:
    """What the columns cannot say. It stands on every row, so that CSV and filtering keep it."""

    format: int
    horizons: tuple[int, ...] = ()
    text_attributes: tuple[str, ...] = ()
    numeric_attributes: tuple[str, ...] = ()
    numerics: tuple[str, ...] = ()
    outages: tuple[int, ...] = ()
    reading: dict[str, Any] = field(default_factory=dict)


def to_frame(table: FeatureTable) -> pl.DataFrame:
    spec = table.spec
    about = _About(
        FORMAT_VERSION,
        spec.horizons,
        spec.text_attributes,
        spec.numeric_attributes,
        spec.numerics,
        table.outages,
        dict(table.reading),
    )
    about_text = json.dumps({key: it for key, it in vars(about).items() if it}, separators=",:")  # type: ignore[arg-type]
    who = table.users.select("user_id", install_date=pl.col("install_day").cast(pl.Date))
    outcomes = table.users.select(
        "veteran",
        *(table.actual(age).alias(f"actual_ltv_d{age}") for age in spec.horizons[:-1]),
        table.actual(spec.horizon),
        *_packed(table.revenue, _REVENUE_LISTS, table.users.height),
        *_packed(table.visits, _VISIT_LISTS, table.users.height),
    )

    def rows_of(window: int, features: pl.DataFrame) -> pl.DataFrame:
        user = features["user"] if features.height < who.height else slice(None)
        return pl.concat([who[user], features, outcomes[user]], how="horizontal").with_columns(
            window=pl.lit(window, pl.Int32),
            horizon=pl.lit(spec.horizon, pl.Int32),
            as_of=table.as_of_date,
            about=pl.lit(about_text, pl.Enum([about_text])),
        )

    rows = pl.concat(rows_of(window, features) for window, features in table.features.items())
    return (rows.sort("user", "window") if len(spec.windows) > 1 else rows).drop("user")


def _packed(rows: pl.DataFrame, lists: dict[str, Any], n_users: int) -> list[pl.Series]:
    """For each column, every user's values as one list."""
    present = rows.set_sorted("user").group_by("user", maintain_order=True).agg(*lists)
    with_empty = pl.concat(
        [present, present.clear(1).with_columns(pl.exclude("user").fill_null([]))]
    )
    place = np.full(n_users, present.height, dtype=np.uint32)
    place[present["user"].to_numpy()] = np.arange(present.height)
    return [with_empty[column].gather(place).alias(name) for column, (name, _) in lists.items()]


def from_saved(saved: UserTable) -> FeatureTable:
    """The table that `to_frame` wrote, whatever the order of its rows and columns."""
    keys = typed_columns(saved, {"user_id": pl.String, "window": pl.Int32, "about": pl.String})
    about = _read_about(_only_value(keys["about"], saved), saved)
    events = [name for name in saved.columns if name.startswith(_EVENT_PREFIX)]
    spec = FeatureSpec(
        *parse_ages(keys["window"].drop_nulls().unique().to_list(), about.horizons),
        text_attributes=about.text_attributes,
        numeric_attributes=about.numeric_attributes,
        events=tuple(sorted(name.removeprefix(_EVENT_PREFIX) for name in events)),
        numerics=about.numerics,
    )
    rows = typed_columns(
        saved,
        {"install_date": pl.Date, "as_of": pl.Date, "veteran": pl.Boolean}
        | {feature.name: feature.dtype for feature in spec.features}
        | {
            name: pl.List(dtype)
            for name, dtype in (*_REVENUE_LISTS.values(), *_VISIT_LISTS.values())
        },
    )
    rows = rows.with_columns(keys["user_id"], keys["window"]).sort("user_id", "window")
    _check_rows(rows, saved)
    rows = rows.with_columns(user=pl.col("user_id").rle_id().cast(pl.UInt32))
    first_rows = rows.filter(pl.col("user").is_first_distinct())
    names = [feature.name for feature in spec.features]
    return FeatureTable(
        spec=spec,
        as_of=_only_value(rows["as_of"].cast(pl.Int32), saved),
        users=first_rows.select(
            "user", "user_id", install_day=pl.col("install_date").cast(pl.Int32), veteran="veteran"
        ),
        features={
            window: rows.select("user", *names).filter(rows["window"] == window)
            for window in spec.windows
        },
        revenue=_unpacked(first_rows, _REVENUE_LISTS, spec.horizon, saved),
        visits=_unpacked(first_rows, _VISIT_LISTS, spec.horizon, saved),
        outages=about.outages,
        reading=about.reading,
    )


def _only_value(column: pl.Series, saved: UserTable) -> Any:
    if column.n_unique() > 1 or column.has_nulls():
        raise InputError(
            f"{saved.name} mixes rows of different features tables: {column.name!r} varies.",
            _REWRITE,
        )
    return column[0]


def _read_about(text: str, saved: UserTable) -> _About:
    try:
        about = TypeAdapter(_About).validate_json(text)
        ReadOptions.of(about.reading)
    except (ValidationError, UsageError):
        raise InputError(f"{saved.name}: the column 'about' is damaged.", _REWRITE) from None
    if about.format > FORMAT_VERSION:
        raise InputError(
            f"{saved.name} has features format {about.format}, and this ltvtool reads up to "
            f"{FORMAT_VERSION}.",
            hint="Upgrade ltvtool.",
        )
    return about


def _check_rows(rows: pl.DataFrame, saved: UserTable) -> None:
    for name in ("user_id", "window", "install_date", "veteran", "observed_revenue"):
        if rows[name].has_nulls():
            raise InputError(f"{saved.name}: the column {name!r} has blanks.", _REWRITE)
    user_id, window = pl.col("user_id"), pl.col("window")
    repeated = rows.filter((user_id == user_id.shift()) & (window == window.shift()))["user_id"]
    if len(repeated):
        raise InputError(f"{saved.name} has the user {repeated[0]!r} twice.", _REWRITE)


def _unpacked(
    users: pl.DataFrame, lists: dict[str, Any], horizon: int, saved: UserTable
) -> pl.DataFrame:
    packed = users.select("user", **{column: name for column, (name, _) in lists.items()})
    sizes = packed.select(pl.exclude("user").list.len().fill_null(0))
    if all(size.equals(sizes["age"]) for size in sizes):
        rows = packed.filter(sizes["age"] > 0).explode(*lists)
        is_whole = not any(column.has_nulls() for column in rows)
        if is_whole and rows["age"].is_between(0, horizon).all():
            return rows
    raise InputError(
        f"{saved.name}: the lists that go with {lists['age'][0]!r} are damaged.", _REWRITE
    )
