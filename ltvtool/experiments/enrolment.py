"""Who is in the experiment, in which arm, and from which day."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from ltvtool.activity import Activity, Needs, Shard
from ltvtool.arrays import IntArray
from ltvtool.days import day_number
from ltvtool.errors import InputError, NotEnoughDataError, UsageError
from ltvtool.features.installs import Installs
from ltvtool.groups import check_group_names, group_label
from ltvtool.names import listed, squeezed
from ltvtool.options.compare import Design

MAX_ARMS = 20
FEWEST_USERS = 10  # In an arm. Fewer cannot give a 95% interval by any method.

_CONTROLS = ("control", "ctrl", "controlgroup", "baseline", "holdout", "a", "0", "false", "off")


def needs_of(design: Design) -> Needs:
    """The arm is text, even where it is logged as 0 and 1."""
    dates = (design.assigned_col,) if design.assigned_col else ()
    return Needs(event_counts=False, numerics=False, dates=dates, text_attributes=design.by)


def assignments(design: Design, installs: Installs, shard: Shard) -> pl.DataFrame:
    """A row per user of the shard: `arm`, `entry` (their day 0), and `is_in`.

    A user is left out only for what was settled before they entered, never for what came of it.
    """
    entry, is_known = pl.col("install_day"), ~installs.is_veteran()
    if design.assigned_col:
        entry, is_known = pl.col(f"dates:{design.assigned_col}").list.min(), pl.lit(True)
        entry = pl.when(entry.is_not_null()).then(pl.max_horizontal(entry, "install_day"))
    elif design.start:
        entry, is_known = entry.clip(day_number(design.start)), pl.lit(True)
    has_arm = pl.all_horizontal(pl.col(design.by).is_not_null())
    attributes = shard.attributes(pl.lit(shard.as_of))
    arms = attributes.select(arm=pl.when(has_arm).then(group_label(design.by)))
    is_logged = is_known & entry.is_between(installs.log_start, shard.as_of)
    users = shard.users.select(entry=entry.cast(pl.Int64), is_in=is_logged.fill_null(False))
    return users.hstack(arms).with_columns(pl.col("is_in") & pl.col("arm").is_not_null())


@dataclass(frozen=True)
class Enrolment:
    """The users who are in, by user id. `arm` is a position in `arms`, of which 0 is the control.

    `n_unlogged` had an arm but no day of entry within the log.
    """

    arms: list[str]
    arm: IntArray
    entry: IntArray
    n_without_arm: int
    n_unlogged: int

    @classmethod
    def of(cls, activity: Activity, design: Design, installs: Installs) -> Self:
        attributes = activity.attributes
        check_group_names(attributes, [*design.by], attributes)
        users = activity.reduce(partial(assignments, design, installs), ())
        enrolled = users.filter("is_in")
        if enrolled.is_empty():
            raise NotEnoughDataError(
                f"No user with a value of {', '.join(design.by)} entered the test within the log, "
                f"which ends on {activity.as_of_date}.",
                hint="For a test on existing users, give its first day with --start.",
            )
        arms = _control_first(enrolled["arm"], design)
        arm = enrolled["arm"].cast(pl.Enum(arms)).to_physical().to_numpy().astype(np.int64)
        n_without_arm = users["arm"].null_count()
        n_unlogged = users.height - n_without_arm - enrolled.height
        return cls(arms, arm, enrolled["entry"].to_numpy(), n_without_arm, n_unlogged)

    @property
    def sizes(self) -> IntArray:
        return np.bincount(self.arm)


def _control_first(arm: pl.Series, design: Design) -> list[str]:
    by, sizes = ",".join(design.by), dict(arm.value_counts().sort("arm").iter_rows())
    names = list(sizes)
    if not 2 <= len(names) <= MAX_ARMS:
        raise InputError(
            f"--by {by} has {'only ' * (len(names) == 1)}{listed(names)}. A comparison takes 2 to "
            f"{MAX_ARMS} groups.",
            hint="Users with no value are left out: if they are the control, give them one.",
        )
    if small := [name for name in names if sizes[name] < FEWEST_USERS]:
        raise NotEnoughDataError(
            f"--by {by}: {listed(small)} has under {FEWEST_USERS} users, too few to compare.",
            hint=f"Leave it out, as in --where '{design.by[0]}!={small[0]}'.",
        )
    if design.control is not None:
        control = find_arm(names, design.control, "--control")
    elif found := [name for usual in _CONTROLS for name in names if squeezed(name) == usual]:
        control = found[0]
    else:
        raise UsageError(f"Name the control with --control. The groups are {listed(names)}.")
    return [control, *(name for name in names if name != control)]


def find_arm(arms: list[str], typed: str, flag: str) -> str:
    """As typed, or else in another letter case."""
    alike = [name for name in arms if name.casefold() == typed.strip().casefold()]
    if typed not in arms and len(alike) != 1:
        raise InputError(
            f"{flag} {typed}: no user is in that group. The groups are {listed(arms)}."
        )
    return typed if typed in arms else alike[0]
