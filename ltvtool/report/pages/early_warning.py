"""What `evaluate` says of predictions whose horizon has not passed: their pace, and drift."""

from collections.abc import Iterator

import polars as pl

from ltvtool.evaluation.drift import LARGE_DRIFT
from ltvtool.evaluation.early_warning import EarlyWarning, Pace
from ltvtool.notes import Note
from ltvtool.report.content import Block, Column, Figure, Report, Table
from ltvtool.report.sections import too_high_or_low
from ltvtool.wording import counted, shown

_DRIFT_ROWS_SHOWN = 5
_WEEKS_SHOWN = 12


def early_warning_sections(
    early: EarlyWarning, stands_alone: bool, is_grouped: bool
) -> Iterator[Report]:
    """Standing alone, the pace's projections are the report's `bias` and `mape`."""
    if early.pace:
        yield _pace(early.pace, "" if stands_alone else "early_", is_grouped)
    if early.drift is not None:
        yield _drift(early.drift)
    if early.why_no_drift:
        yield Report("", None, notes=[Note(f"Drift is not measured: {early.why_no_drift}")])


def _pace(pace: Pace, prefix: str, is_grouped: bool) -> Report:
    answers = [
        f"Short of the horizon, {counted(pace.n_users, 'user')} have earned "
        f"{shown(pace.earned, 'money')} since they were scored, against "
        f"{shown(pace.expected, 'money')} expected by now: "
        f"{'more than' if pace.is_significant else 'within'} sampling noise."
    ]
    if pace.bias is not None:
        answers.append(f"At that pace their predicted LTV is {too_high_or_low(pace.bias)}.")
    columns = [
        Column("cohort", "Cohort", "text"),
        Column("users", "Users", "count"),
        Column("expected", "Expected", "money"),
        Column("earned", "Earned", "money"),
        Column("pace", "Pace", "change"),
        Column("bias", "Projected bias", "change"),
    ]
    blocks: list[Block] = [
        Figure("early_users", "Users short of the horizon", pace.n_users, "count"),
        Figure("expected_so_far", "Expected so far", pace.expected, "money", "after the window"),
        Figure("actual_so_far", "Earned so far", pace.earned, "money", "after the window"),
        Figure("early_luck", "Sampling noise", pace.noise, "percent", "the gap that chance allows"),
        Figure("early_is_beyond_luck", "Beyond noise", pace.is_significant, "text"),
        Figure(f"{prefix}bias", "Projected bias", pace.bias, "change", "if that pace holds"),
        Figure(f"{prefix}mape", "Projected MAPE", pace.mape, "percent", "if each cohort's holds"),
        Table(
            "early_cohorts",
            "Revenue so far, after the window",
            columns,
            pace.cohorts.to_dicts(),
            in_terminal=is_grouped or pace.cohorts.height <= _WEEKS_SHOWN,
        ),
    ]
    values = {"early_bias": pace.bias, "early_mape": pace.mape}
    return Report("", None, answers, blocks, values=values)


def _drift(moved: pl.DataFrame) -> Report:
    level = pl.col("level").cast(pl.String)
    moved = moved.with_columns(
        description=pl.when(level.is_null())
        .then("description")
        .otherwise(pl.format("Share with {} {}", "feature", level))
    )
    large = moved.filter(pl.col("psi") > LARGE_DRIFT)["feature"].to_list()
    answer = (
        f"These users differ from those in training, most in {', '.join(large[:3])}."
        if large
        else "In their first days these users look like those in training."
    )
    columns = [
        Column("description", "Feature", "text"),
        Column("before", "Training"),
        Column("after", "Scored"),
        Column("psi", "Drift", "score"),
    ]
    caption = f"Means, and the population stability index: above {LARGE_DRIFT} is a large shift."
    most_moved = moved.head(max(_DRIFT_ROWS_SHOWN, len(large))).to_dicts()
    blocks: list[Block] = [
        Figure("drift", "Drift", moved["psi"][0], "score", "of the feature that moved most"),
        Table("drift", "Features that moved most since training", columns, most_moved, caption),
    ]
    return Report("", None, [answer], blocks)
