"""The spare columns: numbers become features, and text with few values attributes."""

from collections.abc import Collection
from dataclasses import dataclass, field

import polars as pl

from ltvtool.errors import InputError
from ltvtool.ingest.cells.dates import looks_like_dates
from ltvtool.ingest.files.batches import RawTable
from ltvtool.ingest.personal import personal_detail
from ltvtool.ingest.rows.sample import first_values, is_numeric
from ltvtool.ingest.rows.spellings import A_LABEL, NOT_A_FEATURE, USUAL
from ltvtool.names import snake_case, squeezed

MAX_ATTRIBUTE_VALUES = 2_000
MAX_EXTRA_COLUMNS = 200


@dataclass
class Extras:
    attributes: dict[str, str] = field(default_factory=dict)
    numerics: dict[str, str] = field(default_factory=dict)
    personal: set[str] = field(default_factory=set)


def find_extras(
    table: RawTable,
    names: list[str],
    user: str,
    as_text: Collection[str],
    personal: Collection[str],
) -> Extras:
    spare = {squeezed(name) for role in ("user", "time", "install") for name in USUAL[role]}
    spare |= {"currency", "currencycode", "transactionid", "orderid"}
    extras = {
        column: snake_case(column)
        for column in names
        if squeezed(column) not in spare
        and not NOT_A_FEATURE.fullmatch(snake_case(column))
        and can_be_feature(table.schema[column])
    }
    if len(extras) > MAX_EXTRA_COLUMNS:
        raise InputError(
            f"{table.name} has {len(extras):,} columns besides those with a role; "
            f"the limit is {MAX_EXTRA_COLUMNS}.",
            hint="Export fewer, or leave some out with --ignore-col.",
        )
    found = Extras()
    for column, name in extras.items():
        is_label = A_LABEL.fullmatch(name) or column in table.files[0].partition
        if name in as_text:
            found.attributes[name] = column
        elif column in personal or _is_personal(table, column, user):
            found.personal.add(column)
        elif table.schema[column].is_numeric() and not is_label:
            found.numerics[name] = column
        elif len(cells := first_values(table, column)):
            if not is_label and is_numeric(cells):
                found.numerics[name] = column
            elif cells.n_unique() <= MAX_ATTRIBUTE_VALUES and not looks_like_dates(cells):
                found.attributes[name] = column
    return found


def _is_personal(table: RawTable, column: str, user: str) -> bool:
    cells = table.sample[column]
    if cells.count():
        return personal_detail(column, cells, table.sample[user]) is not None
    return personal_detail(column, first_values(table, column)) is not None


def can_be_feature(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean)
