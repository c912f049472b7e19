"""One way to a FeatureTable, from a log or from a saved table."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import polars as pl

from ltvtool.activity import Activity, Needs, Shard
from ltvtool.days import parse_duration
from ltvtool.errors import InputError, NotEnoughDataError
from ltvtool.features.installs import Installs, find_installs
from ltvtool.features.leaks import without_leaks
from ltvtool.features.small_logs import with_blank_numerics
from ltvtool.features.table import (
    FeatureTable,
    count_users,
    left_out_notes,
    shard_table,
    stack_tables,
)
from ltvtool.features.window import event_types
from ltvtool.features.window_spec import FeatureSpec, choose_spec
from ltvtool.names import listed
from ltvtool.notes import Note
from ltvtool.options.ltv import AgeOptions

T = TypeVar("T")

_TRAINING_BYTES_PER_CELL = 18
_MOST_PEERS = 100_000  # Enough for a few thousand payers.


@dataclass(frozen=True)
class TablePlan:
    """A table that is settled but not yet computed, as it may be larger than memory."""

    activity: Activity
    spec: FeatureSpec
    installs: Installs
    counts: Counter[str]

    @classmethod
    def choose(
        cls, activity: Activity, ages: Sequence[Sequence[int]], burn_in: int | str | None
    ) -> "TablePlan":
        """With every feature that the log supports, for these windows and horizons."""
        activity = without_leaks(activity)
        return cls.of(activity, choose_spec(activity, *ages), burn_in)

    @classmethod
    def of(cls, activity: Activity, spec: FeatureSpec, burn_in: int | str | None) -> "TablePlan":
        installs = find_installs(activity, burn_in)
        plan = cls(activity, spec, installs, count_users(activity, spec, installs))
        if not plan.counts["kept"]:
            reasons = " ".join(note.text for note in left_out_notes(plan.counts, spec))
            raise NotEnoughDataError(
                f"As of {activity.as_of_date}, no user has days 0 to {spec.windows[0]} in the "
                f"log. {reasons}",
                hint="Pass a longer log, or use a shorter --window.",
            )
        return plan

    @property
    def notes(self) -> list[Note]:
        notes = [*self.activity.notes, *self.installs.notes]
        if n_users := self.counts["in_outage"]:
            text = (
                f"The log lost some of days 0 to {self.spec.windows[0]} of {n_users:,} users. They "
                "are marked in_outage, and predicted from the days that were seen."
            )
            notes.append(Note(text))
        return [*notes, *left_out_notes(self.counts, self.spec)]

    @cached_property
    def peers(self) -> FeatureTable | None:
        """The same sample for every piece, from which to predict the users in an outage."""
        if not self.activity.missing():
            return None
        sample = self.activity.sample(_MOST_PEERS)
        return stack_tables(list(sample.map(partial(shard_table, self.spec, self.installs))))

    def map(
        self, work: Callable[[FeatureTable], T | None], peers: FeatureTable | None = None
    ) -> Iterator[T]:
        """The work's result on each piece of the table, in user_id order, unless it is None."""
        step = partial(_on_piece, work, self.spec, self.installs, self.activity.reading, peers)
        return (result for result in self.activity.map(step) if result is not None)

    def build(self, max_users: int | None = None, seed: int = 0) -> FeatureTable:
        share = _share(self.counts["kept"], max_users)
        cells = share * self.counts["kept"] * len(self.spec.windows) * len(self.spec.features)
        self.activity.check_fits(_TRAINING_BYTES_PER_CELL * cells, "Training")
        table = stack_tables(list(self.map(partial(FeatureTable.sample, share=share, seed=seed))))
        return replace(table, notes=[*self.notes, *_sample_notes(table, share)])


def _on_piece(
    work: Callable[[FeatureTable], T | None],
    spec: FeatureSpec,
    installs: Installs,
    reading: Mapping[str, Any],
    peers: FeatureTable | None,
    shard: Shard,
) -> T | None:
    piece = replace(shard_table(spec, installs, shard), reading=reading, peers=peers)
    return work(piece) if piece.users.height else None


def training_table(
    data: Activity | FeatureTable, ages: AgeOptions, max_users: int | None = None, seed: int = 0
) -> FeatureTable:
    """The table to train from. Unless given, window and horizon are a saved table's own."""
    if isinstance(data, Activity):
        return TablePlan.choose(data, ages.settled(), ages.burn_in).build(max_users, seed)
    saved = _with_burn_in(data, ages.burn_in)
    windows, horizons = ages.settled(saved.spec.windows, saved.spec.horizons)
    if not set(windows) <= set(saved.spec.windows) or horizons[-1] > saved.spec.horizon:
        raise InputError(
            f"The features table was made with --window {_as_flag(saved.spec.windows)} and "
            f"--horizon {saved.spec.horizon}, so it cannot give --window {_as_flag(windows)} and "
            f"--horizon {horizons[-1]}.",
            hint="Write it again with those, or pass the events instead.",
        )
    table = _conformed(saved, replace(saved.spec, windows=windows, horizons=horizons))
    share = _share(table.users.height, max_users)
    table = table.sample(share, seed)
    return replace(table, notes=[*_veteran_notes(table), *_sample_notes(table, share)])


def scoring_needs(spec: FeatureSpec) -> Needs:
    """What `map_table` needs of a log."""
    return Needs(
        numerics=bool(spec.numerics),
        text_attributes=spec.text_attributes,
        event_counts_through=spec.windows[-1],
    )


def map_table(
    work: Callable[[FeatureTable], T | None],
    spec: FeatureSpec,
    data: Activity | FeatureTable,
    also: Sequence[str] = (),
    burn_in: int | str | None = None,
) -> tuple[Iterator[T], list[Note]]:
    """The work's result on each piece of the table that a model expects, and the notes on it.

    Those of `also` that are attributes of the data come along, used by the model or not.
    """
    if isinstance(data, Activity):
        activity = with_blank_numerics(data, spec.numerics)
        _check_inputs(spec, activity.attributes, activity.numerics)
        plan = TablePlan.of(activity, spec.with_attributes(also, activity.attributes), burn_in)
        return plan.map(work, plan.peers), [*plan.notes, *_unseen_events(spec, activity)]
    saved = _with_burn_in(data, burn_in)
    windows = tuple(window for window in spec.windows if window in saved.spec.windows)
    if not windows:
        raise InputError(
            f"The model scores users from --window {_as_flag(spec.windows)}, and the features "
            f"table has --window {_as_flag(saved.spec.windows)}.",
            hint="Write it again with the model's window, or pass the events instead.",
        )
    offered = tuple(saved.spec.attribute_columns)
    _check_inputs(spec, offered, saved.spec.numerics)
    if saved.spec.horizon < spec.horizon:
        raise InputError(
            f"The model has --horizon {spec.horizon}, and the features table only "
            f"{saved.spec.horizon}.",
            hint="Write it again with the model's horizon, or pass the events instead.",
        )
    result = work(_conformed(saved, spec.with_attributes(also, offered)))
    return iter([] if result is None else [result]), []


def _check_inputs(spec: FeatureSpec, attributes: Sequence[str], numerics: Sequence[str]) -> None:
    """A model scores users wrongly, and all in one direction, without a column that it learned."""
    missing = [name for name in spec.attribute_columns if name not in attributes]
    missing += [name for name in spec.numerics if name not in numerics]
    if missing:
        raise InputError(
            f"The model was trained with {', '.join(map(repr, missing))}, which this input lacks.",
            hint="Pass the same kind of files as in training (with --users FILE if that was used), "
            "or train again with --ignore-col.",
        )


def _unseen_events(spec: FeatureSpec, activity: Activity) -> list[Note]:
    """A rare event may be absent by chance. When most are, they were renamed or not exported."""
    seen = next(activity.map(event_types, ())) if spec.events else []
    unseen = sorted(set(spec.events) - set(seen))
    if not unseen:
        return []
    text = f"This log lacks event types that the model knows (so 0): {listed(unseen)}."
    return [Note(text, problem=2 * len(unseen) > len(spec.events))]


def _with_burn_in(table: FeatureTable, burn_in: int | str | None) -> FeatureTable:
    if burn_in is None:
        return table
    end = pl.col("install_day").min() + parse_duration(burn_in, "--burn-in", least=0)
    return replace(table, users=table.users.with_columns(veteran=pl.col("install_day") < end))


def _conformed(table: FeatureTable, spec: FeatureSpec) -> FeatureTable:
    """The table with that spec's windows, horizon and columns. An event never seen counts zero."""
    template = table.features[table.spec.windows[0]]
    columns = [
        (pl.col(feature.name) if feature.name in template.columns else pl.lit(0))
        .cast(feature.dtype, strict=False)
        .alias(feature.name)
        for feature in spec.features
    ]
    features = {
        window: table.features.get(window, template.clear()).select("user", *columns)
        for window in spec.windows
    }
    if all(rows.is_empty() for rows in features.values()):
        raise NotEnoughDataError(
            f"As of {table.as_of_date}, no user in the features table has finished day "
            f"{spec.windows[0]}."
        )
    return replace(
        table,
        spec=spec,
        features=features,
        revenue=table.revenue.filter(pl.col("age") <= spec.horizon),
        visits=table.visits.filter(pl.col("age") <= spec.horizon),
    ).with_features()


def _share(n_users: int, max_users: int | None) -> float:
    return 1.0 if max_users is None else min(1.0, max_users / n_users)


def _veteran_notes(table: FeatureTable) -> list[Note]:
    n_veterans = table.users["veteran"].sum()
    text = f"{n_veterans:,} users count as veterans, not installs (--burn-in 0 keeps everyone)."
    return [Note(text, excludes=True)] if n_veterans else []


def _sample_notes(table: FeatureTable, share: float) -> list[Note]:
    if share == 1:
        return []
    return [Note(f"A sample of {table.users.height:,} users is used, {share:.0%} of all.")]


def _as_flag(days: Sequence[int]) -> str:
    return ",".join(map(str, days))
