"""A features table that `ltvtool features` wrote, read back."""

from dataclasses import dataclass
from typing import Any, ClassVar

import polars as pl
from pydantic import TypeAdapter, ValidationError

from ltvtool.days import day_number
from ltvtool.errors import InputError, UsageError
from ltvtool.features.table import FeatureTable
from ltvtool.features.table_file import FORMAT_VERSION, REVENUE_LISTS, VISIT_LISTS, About
from ltvtool.features.window_spec import FeatureSpec
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.tables.kinds import FEATURES, Kind
from ltvtool.ingest.tables.typed_columns import typed_columns
from ltvtool.ingest.tables.user_table import UserTable, read_table
from ltvtool.options.ltv import AgeOptions
from ltvtool.options.reading import ReadOptions
from ltvtool.outages import STREAMS, MissingDays, Outages

_EVENT_PREFIX = "event_count_"
_REWRITE = "Write it again with `ltvtool features`, or pass the events instead."


@dataclass(frozen=True)
class FeaturesReader:
    kind: ClassVar[Kind] = FEATURES

    def read(self, source: Inputs, options: ReadOptions) -> FeatureTable:
        # The options that a model remembers are about logs, not about our own tables.
        table = _feature_table(read_table(source))
        if options.as_of is None:
            return table
        if options.as_of > table.as_of_date:
            raise InputError(
                f"--as-of {options.as_of} is after the features table's {table.as_of_date}."
            )
        return table.cut(day_number(options.as_of))


def _feature_table(saved: UserTable) -> FeatureTable:
    """The table that `to_frame` wrote, whatever the order of its rows and columns."""
    keys = typed_columns(saved, {"user_id": pl.String, "window": pl.Int32, "about": pl.String})
    about = _read_about(_only_value(keys["about"], saved), saved)
    events = [name for name in saved.columns if name.startswith(_EVENT_PREFIX)]
    windows = keys["window"].drop_nulls().unique().to_list()
    spec = FeatureSpec(
        *AgeOptions.of({"window": windows, "horizon": about.horizons}).settled(),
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
            name: pl.List(dtype) for name, dtype in (*REVENUE_LISTS.values(), *VISIT_LISTS.values())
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
        revenue=_unpacked(first_rows, REVENUE_LISTS, spec.horizon, saved),
        visits=_unpacked(first_rows, VISIT_LISTS, spec.horizon, saved),
        outages=Outages(
            *(MissingDays.of(about.money_outages.get(it, about.outages)) for it in STREAMS)
        ),
        reading=about.reading,
    )


def _only_value(column: pl.Series, saved: UserTable) -> Any:
    if column.n_unique() > 1 or column.has_nulls():
        raise InputError(
            f"{saved.name} mixes rows of different features tables: {column.name!r} varies.",
            _REWRITE,
        )
    return column[0]


def _read_about(text: str, saved: UserTable) -> About:
    try:
        about = TypeAdapter(About).validate_json(text)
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
