"""Vendor presets: TOML files in `presets/` that say how an export's columns map to ours.

A role's value is a polars SQL expression. Columns are found whatever their case or punctuation,
and one that the file lacks is null. All are text, but for those listed in `numbers`. `a.b` is also
the key `b` in a column `a` of JSON text. `a_xxx` is `a` in any currency, and `'XXX'` its code.
"""

import re
import tomllib
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache
from importlib import resources

import polars as pl

from ltvtool.errors import UsageError
from ltvtool.ingest.rows.money.headings import currency_in
from ltvtool.names import squeezed


@dataclass(frozen=True)
class Preset:
    name: str
    title: str
    signatures: list[list[str]]  # A file with all the columns of any one list is this export.
    # user, event, revenue, ad_revenue, currency, status, order, transaction, dedupe, and refund (an
    # amount that is given back at refund_time, or else at once). These are tests: passive, in_full
    # (the sale with this dedupe key was refunded) and not_install (its install time is none).
    # A user for whom is_known never holds is joined to the one who shares their alias.
    roles: dict[str, str]
    times: dict[
        str, list[str]
    ]  # time, install, refund_time, version: the first column that is present.
    times_are_utc: bool = False
    # A pattern for the paths of files that are written again. Of those alike but for its group
    # `draft`, only the one without it counts, or else the one where it is the highest number.
    drafts: str | None = None
    numbers: list[str] = field(default_factory=list)
    skip: dict[str, str] = field(default_factory=dict)  # A reason, and the test for its rows.
    attributes: dict[str, str] = field(default_factory=dict)
    numerics: dict[str, str] = field(default_factory=dict)
    # A heading that only a download has, and the numbers of rows at which a download is cut off.
    cut_off: dict[str, list[int]] = field(default_factory=dict)
    # Names of ad, install and passive events, and of session events, of which only one is counted.
    events: dict[str, list[str]] = field(default_factory=dict)


@cache
def presets() -> dict[str, Preset]:
    files = sorted(resources.files(__package__).joinpath("presets").iterdir(), key=str)
    found = {file.name.removesuffix(".toml"): file for file in files if file.name.endswith(".toml")}
    return {
        name: Preset(name, **tomllib.loads(file.read_text("utf-8"))) for name, file in found.items()
    }


def vendor_key(column: str) -> tuple[str, bool]:
    """A `$` marks a vendor's own property: `$price` is not a studio's `price`."""
    return squeezed(column), "$" in column


@dataclass(frozen=True)
class Field:
    column: str
    key: str | None = None  # Within the column's JSON text.

    def cells(self, batch: pl.DataFrame) -> pl.Series:
        cells = batch[self.column]
        if self.key is None:
            return cells
        at = cells.str.contains(f'"{self.key}"', literal=True).arg_true()
        found = cells.gather(at).str.json_path_match(f"$['{self.key}']")
        return cells.clear(len(cells)).scatter(at, found).alias(f"{self.column}.{self.key}")


class Fields:
    """Finds what a preset names among a file's columns."""

    def __init__(self, names: list[str], schema: pl.Schema) -> None:
        self._schema = schema
        self._columns: dict[tuple[str, bool], list[str]] = defaultdict(list)
        for name in names:
            self._columns[vendor_key(name)].append(name)
        self._names = names

    def find(self, name: str) -> list[Field]:
        """Several, where JSON has `Revenue` on some events and `revenue` on others."""
        if name.endswith("_xxx"):
            return [Field(it) for it in self._converted(name)[:1]]
        if found := self._columns.get(vendor_key(name)):
            return list(map(Field, found))
        parent, _, key = name.rpartition(".")
        parents = self._columns.get(vendor_key(parent), []) if parent else []
        return [Field(it, key) for it in parents if self._schema[it] == pl.String]

    def filled_in(self, sql: str) -> str:
        named = re.search(r"\w+_xxx", sql)
        found = self._converted(named[0]) if named else []
        return sql.replace("'XXX'", f"'{currency_in(found[0])}'") if found else sql

    def _converted(self, name: str) -> list[str]:
        wanted = squeezed(name.removesuffix("_xxx"))
        found = [it for it in self._names if squeezed(it)[:-3] == wanted and currency_in(it)]
        return sorted(found, key=lambda it: currency_in(it) != "USD")


def choose_preset(columns: Collection[str], asked: str | None) -> Preset | None:
    if asked is None:
        present = set(map(squeezed, columns))
        for preset in presets().values():
            if any(present.issuperset(map(squeezed, names)) for names in preset.signatures):
                return preset
    elif asked.lower() in presets():
        return presets()[asked.lower()]
    elif asked.lower() != "none":
        raise UsageError(f"--preset {asked} is not known.", f"Use none, {', '.join(presets())}.")
    return None
