"""Training: fit on earlier snapshots, check and choose on later ones, then refit on them all."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from ltvtool.activity import Activity
from ltvtool.churn.classifier import MEMBERS, Classifier, Fitting, Kind
from ltvtool.churn.definition import Definition
from ltvtool.churn.examples import ChurnTask, Schedule, TrainingSet, gather, settle_task
from ltvtool.churn.model import ChurnModel, ChurnScorer, IdleRule
from ltvtool.churn.reasons import drivers
from ltvtool.churn.scoring import identified, stamped
from ltvtool.churn.selection import Selection
from ltvtool.churn.stakes import RemainingDays, StayerRevenue
from ltvtool.days import date_of
from ltvtool.errors import NotEnoughDataError
from ltvtool.evaluation.classification import scorecard
from ltvtool.fitting.boosting import Params, parse_params
from ltvtool.notes import Note
from ltvtool.options.churn import ChurnRecipe
from ltvtool.value.valuation import Valuation

_LEAST_USERS = 10  # Who churned, and who stayed.
_LEAST_CHECKED_USERS = 3
# The ensemble is the safer bet, so a lone model must beat its log loss by more than sampling noise:
# this share over the root of the snapshots checked, which is 1% on a thousand.
_CLEAR_WIN = 0.3


@dataclass(frozen=True)
class ChurnFit:
    """A model, and the evidence on it.

    `predictions` are of `checks`, by the model fitted without them. `scorecards` compares each
    kind that was tried there.
    """

    model: ChurnModel
    checks: TrainingSet
    predictions: pl.DataFrame
    scorecards: Mapping[Kind, Mapping[str, Any]]
    out_of_time: bool
    n_examples: int
    n_users: int
    tuned: Mapping[str, Params]
    notes: tuple[Note, ...]

    @cached_property
    def drivers(self) -> list[dict[str, Any]]:
        trees, spec = self.model.scorer.classifier.trees, self.model.task.features
        return drivers(trees, self.checks.features, self.predictions["churned"], spec)


def train_model(
    log: Activity,
    definition: Definition,
    usage_col: str | None,
    recipe: ChurnRecipe,
    selection: Selection,
) -> ChurnFit:
    activity, task = settle_task(log, definition, usage_col)
    examples, schedule = gather(activity, task, recipe.seed)
    spread = examples.filter(~pl.col("is_check"))
    known = spread.filter(pl.col("churned").is_not_null())
    earlier, checks, out_of_time = _split(examples, known, schedule, task.definition)

    first = first_fitting(earlier, recipe)
    cards = _scorecards(first, checks, recipe)
    kind = best_kind(cards)
    scored = _checked(_scorer(first.classifier(kind), earlier, task), checks, task)
    flags = selection.flags(scored, schedule.check_share)

    final = Fitting(
        known,
        known.matrix(),
        recipe.seed,
        hold_out=recipe.oversample is not None,
        oversample=recipe.oversample,
        params=first.refit_params(),
    )
    classifier = final.classifier(kind)
    remaining_days = RemainingDays.fit(spread, classifier.trees, recipe.max_days, recipe.seed)
    scorer = replace(_scorer(classifier, known, task), remaining_days=remaining_days)
    leavers_bring_nothing = not (task.definition.by_cancellation or task.definition.lead)
    model = ChurnModel(
        task=task,
        first_day=date_of(activity.first_day),
        as_of=activity.as_of_date,
        method=kind,
        scorer=scorer,
        selection=selection,
        valuation=log.once(Valuation.fit, recipe.seed) if leavers_bring_nothing else None,
        reading=activity.reading,
    )
    return ChurnFit(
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
    examples: TrainingSet, known: TrainingSet, schedule: Schedule, definition: Definition
) -> tuple[TrainingSet, TrainingSet, bool]:
    """Snapshots to fit and to check on, and whether the checks come later or are other users."""
    churners, stayers = _outcome_users(known)
    if min(churners, stayers) >= _LEAST_USERS:
        earlier = known.filter(pl.col("day") <= schedule.last_before_checks)
        checks = examples.filter(pl.col("is_check") & pl.col("churned").is_not_null())
        if _will_do(earlier, checks):
            return earlier, checks, True
        others, checks = known.filter(~pl.col("held_out")), known.filter(pl.col("held_out"))
        if _will_do(others, checks):
            return others, checks, False
    raise NotEnoughDataError(
        f"Too few outcomes to learn from and check on: within {definition.horizon} days, "
        f"{churners:,} users were seen to churn and {stayers:,} to stay.",
        hint="It takes a few dozen of each. Try another --horizon, or a longer log.",
    )


def _will_do(fitted: TrainingSet, checks: TrainingSet) -> bool:
    enough_to_fit = min(_outcome_users(fitted)) >= _LEAST_USERS
    return enough_to_fit and min(_outcome_users(checks)) >= _LEAST_CHECKED_USERS


def _outcome_users(examples: TrainingSet) -> tuple[int, int]:
    ids, churned = examples.rows["user_id"], examples.rows["churned"] == 1
    return ids.filter(churned).n_unique(), ids.filter(~churned).n_unique()


def first_fitting(examples: TrainingSet, recipe: ChurnRecipe, independent: bool = False) -> Fitting:
    """--param and --tune go to the forest where that is the model, else to the boosted trees."""
    main: Kind = "forest" if recipe.model == "forest" else "gbm"
    matrix, params = examples.matrix(), {str(main): parse_params(recipe.param)}
    fitting = Fitting(examples, matrix, recipe.seed, True, recipe.oversample, params, independent)
    return fitting.tuned(main, recipe.tune) if recipe.tune else fitting


def kinds_to_try(recipe: ChurnRecipe) -> list[Kind]:
    """The first has the members of them all."""
    return list(MEMBERS) if recipe.model == "auto" else [recipe.model]


def best_kind(cards: Mapping[Kind, Mapping[str, Any]]) -> Kind:
    def loss(kind: Kind) -> float:
        favour = _CLEAR_WIN / cards[kind]["users"] ** 0.5 if kind == "ensemble" else 0
        return float(cards[kind]["log_loss"] * (1 - favour))

    return min(cards, key=loss)


def _scorecards(fitting: Fitting, checks: TrainingSet, recipe: ChurnRecipe) -> dict[Kind, Any]:
    later = fitting.matrix.encoding.encode(checks.features)
    tried = {kind: fitting.classifier(kind) for kind in kinds_to_try(recipe)}
    members = {name: member for it in tried.values() for name, member in it.members.items()}
    chances = {name: member.predict(later) for name, member in members.items()}
    return {kind: scorecard(checks["churned"], it.combine(chances)) for kind, it in tried.items()}


def _checked(scorer: ChurnScorer, checks: TrainingSet, task: ChurnTask) -> pl.DataFrame:
    scores = scorer.score(checks.features).drop("expected_remaining_days")
    return identified(scores, checks.rows["user_id"], checks.features, task).with_columns(
        as_of=checks.rows["day"].cast(pl.Int32).cast(pl.Date),
        churned=checks.rows["churned"].cast(pl.Boolean),
    )


def _scorer(classifier: Classifier, examples: TrainingSet, task: ChurnTask) -> ChurnScorer:
    stayer_revenue = StayerRevenue.fit(examples) if task.features.has_revenue else None
    return ChurnScorer(classifier, IdleRule.fit(examples), stayer_revenue)
