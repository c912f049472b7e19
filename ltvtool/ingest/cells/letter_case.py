"""Values of an attribute that differ only in letter case, such as `US` and `us`, are one."""

import unicodedata
from collections import defaultdict

import polars as pl

from ltvtool.ingest.audit import Audit
from ltvtool.ingest.cells.enums import values_of


def count_spellings(name: str, cells: pl.Series, audit: Audit) -> None:
    """Only a vocabulary that holds such values needs counting, and few do."""
    values = values_of(cells.dtype).to_list()
    if len(set(map(_folded, values))) < len(values):
        counts = cells.drop_nulls().alias("value").value_counts()
        audit.spellings.update({f"{name}:{value}": count for value, count in counts.iter_rows()})


def usual_spellings(schema: pl.Schema, audit: Audit) -> dict[str, dict[str, str]]:
    """For each attribute's column, the commonest spelling of each rarer one."""
    found: dict[str, dict[str, str]] = {}
    for column, dtype in schema.items():
        kind, _, name = column.partition(":")
        if kind == "attribute" and isinstance(dtype, pl.Enum):
            alike = defaultdict(list)
            for value in dtype.categories:
                alike[_folded(value)].append(value)
            for values in alike.values():
                usual = max(values, key=lambda value: audit.spellings[f"{name}:{value}"])
                for rare in set(values) - {usual}:
                    found.setdefault(column, {})[rare] = usual
    return found


def in_usual_spelling(text: pl.Series) -> pl.Series:
    """The same for one whole column of text."""
    value = pl.col("value")
    counted = text.to_frame("value").with_columns(count=pl.len().over(value))
    folded = value.str.normalize("NFKC").str.to_lowercase()
    usual = value.sort_by("count", value, descending=[True, False]).first().over(folded)
    return counted.select(usual.alias(text.name)).to_series()


def _folded(value: str) -> str:
    return unicodedata.normalize("NFKC", value).lower()
