"""Vendor presets: TOML files in `presets/` that say how an export's columns map to ours.

A role's value is a polars SQL expression. Columns are found whatever their case or punctuation,
and one that the file lacks is null. All are text, but for those listed in `numbers`.
"""

import tomllib
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache
from importlib import resources

from ltvtool.errors import UsageError
from ltvtool.names import squeezed


@dataclass(frozen=True)
class Preset:
    name: str
    title: str
    signatures: list[list[str]]  # A file with all the columns of any one list is this export.
    # user, event, revenue, ad_revenue, currency, order, transaction, dedupe, passive (a test),
    # and refund (an amount that is given back at refund_time, or else at once).
    roles: dict[str, str]
    times: dict[str, list[str]]  # time, install, refund_time: the first column that is present.
    times_are_utc: bool = False
    # A pattern for the paths of files that are written again. Of those alike but for its group
    # `draft`, only the one without it counts, or else the one where it is the highest number.
    drafts: str | None = None
    numbers: list[str] = field(default_factory=list)
    skip: dict[str, str] = field(default_factory=dict)  # A reason, and the test for its rows.
    attributes: dict[str, str] = field(default_factory=dict)
    numerics: dict[str, str] = field(default_factory=dict)
    # Names of ad and passive events, and of session events, of which only one is counted.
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
