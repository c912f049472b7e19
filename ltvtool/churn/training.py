"""Training: fit on earlier snapshots, check and choose on later ones, then refit on them all."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import polars as pl

from ltvtool.activity import Activity
from ltvtool.churn.classifier import MEMBERS, Classifier, Fitting, Kind
from ltvtool.churn.definition import Definition
from ltvtool.churn.examples import Past, Question, Schedule, gather, pose
from ltvtool.churn.model import ChurnModel, IdleRule, Scorer
from ltvtool.churn.scoring import identified, stamped
from ltvtool.churn.selection import Selection
from ltvtool.churn.stakes import Stay, Worth
from ltvtool.days import date_of
from ltvtool.errors import NotEnoughDataError
from ltvtool.evaluation.classification import scorecard
from ltvtool.fitting.boosting import Params, parse_params
from ltvtool.notes import Note
from ltvtool.options.churn import ChurnRecipe

DEFAULT_MAX_DAYS = 180

_LEAST_USERS = 10  # Who churned, and who stayed.
_LEAST_CHECKED_USERS = 3
# The ensemble is the safer bet, so a lone model must beat its log loss by more than luck would:
# this share over the root of the snapshots checked, which is 1% on a thousand.
_CLEAR_WIN = 0.3


@dataclass(frozen=True)
class Recipe:
    """How to learn. `kind` None is auto."""

    kind: Kind | None = None
    tune: int = 0
    oversample: float | None = None
    params: Params = field(default_factory=dict)
    max_days: int = DEFAULT_MAX_DAYS
    selection: Selection = field(default_factory=Selection)
    seed: int = 0

    @classmethod
    def of(cls, options: ChurnRecipe, selection: Selection) -> Self:
        kind = None if options.model == "auto" else options.model
        params = parse_params(options.param)
        return cls(
            kind,
            options.tune,
            options.oversample,
            params,
            options.max_days,
            selection,
            options.seed,
        )


@dataclass(frozen=True)
class Trained:
    """A model, and the evidence on it.

    `predictions` are of `checks`, by the model fitted without them. `scorecards` compares each
    kind that was tried there.
    """

    model: ChurnModel
    checks: Past
    predictions: pl.DataFrame
    scorecards: Mapping[Kind, Mapping[str, Any]]
    out_of_time: bool
    n_examples: int
    n_users: int
    tuned: Mapping[str, Params]
    notes: tuple[Note, ...]


def train_model(
    activity: Activity, definition: Definition, usage_col: str | None, recipe: Recipe
) -> Trained:
    activity, question = pose(activity, definition, usage_col)
    past, schedule = gather(activity, question, recipe.seed)
    spread = past.filter(~pl.col("is_check"))
    known = spread.filter(pl.col("churned").is_not_null())
    earlier, checks, out_of_time = _split(past, known, schedule, question.definition)

    first = _first_fitting(earlier, recipe)
    kind, cards = _choose(first, checks, recipe)
    scored = _checked(_scorer(first.classifier(kind), earlier, question), checks, question)
    flags = recipe.selection.flags(scored, schedule.check_share)

    final = Fitting(
        known,
        known.matrix(),
        recipe.seed,
        hold_out=recipe.oversample is not None,
        oversample=recipe.oversample,
        params=first.refit_params(),
    )
    classifier = final.classifier(kind)
    stay = Stay.fit(spread, classifier.trees, recipe.max_days, recipe.seed)
    scorer = replace(_scorer(classifier, known, question), stay=stay)
    model = ChurnModel(
        question=question,
        first_day=date_of(activity.first_day),
        as_of=activity.as_of_date,
        method=kind,
        scorer=scorer,
        selection=recipe.selection,
        reading=activity.reading,
    )
    return Trained(
        model=model,
        checks=checks,
        predictions=stamped(scored.with_columns(at_risk=flags), model, in_sample=False),
        scorecards=cards,
        out_of_time=out_of_time,
        n_examples=len(known),
        n_users=known.rows["user_id"].n_unique(),
        tuned=first.params if recipe.tune else {},
        notes=tuple(activity.notes),
    )


def _split(
    past: Past, known: Past, schedule: Schedule, definition: Definition
) -> tuple[Past, Past, bool]:
    """Snapshots to fit and to check on, and whether the checks come later or are other users."""
    churners, stayers = _outcome_users(known)
    if min(churners, stayers) >= _LEAST_USERS:
        earlier = known.filter(pl.col("day") <= schedule.last_before_checks)
        checks = past.filter(pl.col("is_check") & pl.col("churned").is_not_null())
        if _will_do(earlier, checks):
            return earlier, checks, True
        others, checks = known.filter(~pl.col("held_out")), known.filter(pl.col("held_out"))
        if _will_do(others, checks):
            return others, checks, False
    raise NotEnoughDataError(
        f"Too few outcomes to learn from and check on: with churn as {definition.wording}, "
        f"{churners:,} users were seen to churn and {stayers:,} to stay.",
        hint="It takes a few dozen of each. Try another --horizon, or a longer log.",
    )


def _will_do(fitted: Past, checks: Past) -> bool:
    enough_to_fit = min(_outcome_users(fitted)) >= _LEAST_USERS
    return enough_to_fit and min(_outcome_users(checks)) >= _LEAST_CHECKED_USERS


def _outcome_users(past: Past) -> tuple[int, int]:
    ids, churned = past.rows["user_id"], past.rows["churned"] == 1
    return ids.filter(churned).n_unique(), ids.filter(~churned).n_unique()


def _first_fitting(earlier: Past, recipe: Recipe) -> Fitting:
    """--param and --tune go to the forest where that is the model, else to the boosted trees."""
    main: Kind = "forest" if recipe.kind == "forest" else "gbm"
    matrix = earlier.matrix()
    fitting = Fitting(earlier, matrix, recipe.seed, True, recipe.oversample, {main: recipe.params})
    return fitting.tuned(main, recipe.tune) if recipe.tune else fitting


def _choose(fitting: Fitting, checks: Past, recipe: Recipe) -> tuple[Kind, dict[Kind, Any]]:
    """The kind to use, and the scorecard of each that was tried."""
    later = fitting.matrix.encoding.encode(checks.features)
    cards = {
        kind: scorecard(checks["churned"], fitting.classifier(kind).predict(later))
        for kind in ([recipe.kind] if recipe.kind else MEMBERS)
    }
    favour = {"ensemble": 1 - _CLEAR_WIN / len(checks) ** 0.5}
    return min(cards, key=lambda kind: cards[kind]["log_loss"] * favour.get(kind, 1)), cards


def _checked(scorer: Scorer, checks: Past, question: Question) -> pl.DataFrame:
    scores = scorer.score(checks.features).drop("expected_remaining_days")
    return identified(scores, checks.rows["user_id"], checks.features, question).with_columns(
        as_of=checks.rows["day"].cast(pl.Int32).cast(pl.Date),
        churned=checks.rows["churned"].cast(pl.Boolean),
    )


def _scorer(classifier: Classifier, past: Past, question: Question) -> Scorer:
    worth = Worth.fit(past) if question.features.has_revenue else None
    return Scorer(classifier, IdleRule.fit(past), worth)
