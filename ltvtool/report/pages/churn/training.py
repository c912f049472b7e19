"""The reports of `train-churn`, and of `predict` with a churn model."""

from dataclasses import asdict

import polars as pl

from ltvtool.activity import Activity
from ltvtool.churn.metrics import churn_metrics
from ltvtool.churn.model import ChurnModel
from ltvtool.churn.reasons import drivers
from ltvtool.churn.selection import Selection
from ltvtool.churn.training import Recipe, Trained
from ltvtool.features.snapshot_spec import logged_events
from ltvtool.notes import Note
from ltvtool.report.content import Block, Chart, Column, Figure, Headline, Report, Series, Table
from ltvtool.report.pages.churn.metrics import PAGES, USELESS_AUC, details
from ltvtool.wording import counted, shown

_DRIVERS_SHOWN = 8
_FEW_CASES = 100
_MOSTLY_CHURN = 0.75
_STALE_DAYS = 90
_AMPLE_HISTORY_DAYS = 180
_RISK_BANDS = {
    "under 3%": 0.0,
    "3% to 10%": 0.03,
    "10% to 25%": 0.1,
    "25% to 50%": 0.25,
    "50% to 75%": 0.5,
    "75% to 90%": 0.75,
    "90% or more": 0.9,
}


def training_report(trained: Trained, recipe: Recipe, activity: Activity) -> Report:
    model, rows = trained.model, trained.predictions
    definition = model.question.definition
    cards = {
        kind + " (chosen)" * (kind == model.method and recipe.kind is None): card
        for kind, card in trained.scorecards.items()
    }
    verdict = details(rows, cards)
    first, last = rows["as_of"].min(), rows["as_of"].max()
    checked = (
        f"on later snapshots, {first!s} to {last!s}, by a model that knew only what came before"
        if trained.out_of_time
        else "on a fifth of the users, whom that model never saw"
    )
    setting = (
        f"Churn is {definition.wording}. The model learnt from {trained.n_examples:,} snapshots "
        f"of {counted(trained.n_users, 'user')}; its figures were measured {checked}."
    )
    values = {
        **verdict.values,
        **{name: asdict(definition)[name] for name in ("horizon", "lead", "active_within")},
        "model": model.method,
        "model_id": model.model_id,
        "out_of_time": trained.out_of_time,
        "examples": trained.n_examples,
        "checked": rows.height,
        "remaining_days_cap": model.scorer.stay.cap if model.scorer.stay else None,
        "tuned": dict(trained.tuned),
    }
    metrics = churn_metrics(rows)
    error = (
        f"When last checked, the model expected {shown(metrics.predicted_rate, 'percent')} to "
        f"churn, and {shown(metrics.churn_rate, 'percent')} did."
    )
    return Report(
        "Churn model",
        model.as_of,
        [*verdict.answers, setting],
        [*PAGES.figures(metrics), *verdict.blocks, *_driver_blocks(trained)],
        [*trained.notes, *_outage_notes(activity), *_cautions(trained, recipe)],
        values,
        headline=Headline(error=[error]),
    )


def _driver_blocks(trained: Trained) -> list[Block]:
    model = trained.model
    features, churned = trained.checks.features, trained.predictions["churned"]
    rows = drivers(model.scorer.classifier.trees, features, churned, model.question.features)
    if not (rows := rows[:_DRIVERS_SHOWN]):
        return []
    columns = [
        Column("driver", "Driver", "text"),
        Column("share", "Weight", "percent"),
        Column("riskiest", "Worst at", "text"),
        Column("riskiest_rate", "Churn", "percent"),
        Column("safest", "Best at", "text"),
        Column("safest_rate", "Churn", "percent"),
    ]
    caption = "Each stands for a group of like features. They go with churn; they may not cause it."
    bars = Series("Weight", [row["driver"] for row in rows], [row["share"] for row in rows], "bars")
    return [
        Table("drivers", "What drives churn", columns, rows, caption),
        Chart("drivers_chart", "What drives churn", [bars], y_label="Weight", y_unit="percent"),
    ]


def _cautions(trained: Trained, recipe: Recipe) -> list[Note]:
    model = trained.model
    card, definition = trained.scorecards[model.method], model.question.definition
    rarer = min(card["actual"], 1 - card["actual"])
    notes = []
    if not trained.out_of_time:
        text = (
            "The log is too short, or too thin, to check the model on later dates. It was checked "
            "on other users from the same dates, so its figures are optimistic."
        )
        notes.append(Note(text, problem=True))
    if card["auc"] < USELESS_AUC:
        notes.append(Note("The model ranks users little better than chance.", problem=True))
    if (cases := round(rarer * card["users"])) < _FEW_CASES:
        outcome = "churn" if card["actual"] < 0.5 else "a stay"
        notes.append(Note(f"Only {cases} checked snapshots end in {outcome}: figures are rough."))
    one_day = (trained.checks.features["active_days"] == 1).sum() / card["users"]
    if card["actual"] > _MOSTLY_CHURN and one_day > 0.5 and not definition.by_cancellation:
        text = (
            f"{one_day:.0%} of active users came on one day only; --min-active-days 2 drops them."
        )
        notes.append(Note(text))
    if not trained.predictions["at_risk"].any():
        text = "No list reached --precision on the check dates: expect it to flag nobody."
        notes.append(Note(text, problem=True))
    if recipe.oversample and recipe.oversample <= rarer:
        notes.append(Note("--oversample changes little: the rarer outcome has that share already."))
    if not model.scorer.stay:
        notes.append(Note("The log is too short to tell expected remaining days."))
    elif model.scorer.stay.cap < recipe.max_days:
        cap = counted(model.scorer.stay.cap, "day")
        notes.append(Note(f"Remaining days are capped at {cap}, as far as the log follows users."))
    return notes


def scoring_report(
    rows: pl.DataFrame, model: ChurnModel, activity: Activity, selection: Selection
) -> Report:
    definition, stay = model.question.definition, model.scorer.stay
    listed = rows.filter("at_risk")
    leaving, rate = float(rows["p_churn"].sum()), float(rows["p_churn"].to_numpy().mean())
    at_stake = float(rows["revenue_at_risk"].sum()) if model.scorer.worth else None
    listed_stake = float(listed["revenue_at_risk"].sum()) if model.scorer.worth else None
    answers = [
        f"About {leaving:,.0f} of {counted(rows.height, 'active user')} ({rate:.0%}) are slipping "
        f"away: expect {definition.wording}."
        + (f" That puts {shown(at_stake, 'money')} of revenue at stake." if at_stake else ""),
        f"Flagged: {counted(listed.height, 'user')}, {selection.wording}. About "
        f"{listed['p_churn'].sum():,.0f} of them will churn"
        + (f", with {shown(listed_stake, 'money')} at stake." if at_stake else "."),
    ]
    figures = [
        Figure("users", "Active users", rows.height, "count"),
        Figure("expected_churners", "Expected to churn", leaving, "count"),
        Figure("predicted_rate", "Mean p_churn", rate, "percent"),
        Figure("at_risk", "Flagged at risk", listed.height, "count"),
    ]
    if "newly_at_risk" in rows.columns:
        newly = int(rows["newly_at_risk"].sum())
        figures.append(Figure("newly_at_risk", "Newly flagged", newly, "count"))
    if at_stake is not None:
        meaning = "what leavers would have brought in the horizon"
        figures.append(Figure("revenue_at_risk", "Revenue at risk", at_stake, "money", meaning))
    if stay:
        mean_days = float(rows["expected_remaining_days"].to_numpy().mean())
        meaning = f"mean; no stay counts above {counted(stay.cap, 'day')}"
        figures.append(Figure("remaining_days", "Remaining days", mean_days, "days", meaning))
    values = {
        "horizon": definition.horizon,
        "model": model.method,
        "model_id": model.model_id,
        "remaining_days_cap": stay.cap if stay else None,
    }
    notes = [*activity.notes, *_outage_notes(activity), *_mismatch_notes(model, activity)]
    if listed.is_empty():
        highest = shown(rows["p_churn"].to_numpy().max(), "percent")
        text = f"Nobody is flagged: the highest p_churn, {highest}, is below --precision."
        notes.append(Note(text, problem=True))
    blocks: list[Block] = [*figures, _by_risk(rows)]
    leading = [
        each for each in figures if each.key in ("users", "expected_churners", "revenue_at_risk")
    ]
    headline = Headline(answers[:1], leading)
    return Report(
        "Churn risk", activity.as_of_date, answers, blocks, notes, values, headline=headline
    )


def _by_risk(rows: pl.DataFrame) -> Table:
    band = pl.sum_horizontal(pl.col("p_churn") >= least for least in _RISK_BANDS.values()) - 1
    bands = rows.group_by(band=band, maintain_order=True).agg(
        users=pl.len(),
        expected_churners=pl.col("p_churn").sum(),
        at_risk=pl.col("at_risk").sum(),
        remaining_days=pl.col("expected_remaining_days").mean(),
        revenue_at_risk=pl.col("revenue_at_risk").sum(),
    )
    names = pl.col("band").replace_strict(dict(enumerate(_RISK_BANDS)))
    columns = [
        Column("band", "p_churn", "text"),
        Column("users", "Users", "count"),
        Column("expected_churners", "Will churn", "count"),
        Column("at_risk", "Flagged", "count"),
    ]
    if not rows["expected_remaining_days"].has_nulls():
        columns.append(Column("remaining_days", "Days left", "days"))
    if not rows["revenue_at_risk"].has_nulls():
        columns.append(Column("revenue_at_risk", "Revenue at risk", "money"))
    table = bands.sort("band", descending=True).with_columns(names)
    return Table("by_risk", "By risk", columns, table.select(it.key for it in columns).to_dicts())


def _outage_notes(activity: Activity) -> list[Note]:
    lost = activity.missing("activity")
    if not lost:
        return []
    days = counted(len(lost), "day")
    return [
        Note(f"An outage is not churn: gaps and silences do not count {days} missing from the log.")
    ]


def _mismatch_notes(model: ChurnModel, activity: Activity) -> list[Note]:
    """Ways in which the scored log is not what the model was made for."""
    notes = []
    age = (activity.as_of_date - model.as_of).days
    if age < 0:
        notes.append(Note(f"The model has seen the log through {model.as_of}: rows are in-sample."))
    if age > _STALE_DAYS:
        notes.append(Note(f"The model is {age} days old. Check it with evaluate, or train again."))
    span, trained_span = activity.as_of - activity.first_day, (model.as_of - model.first_day).days
    if age >= 0 and span < min(trained_span / 2, _AMPLE_HISTORY_DAYS):
        text = (
            f"The log covers {counted(span + 1, 'day')}, and the model learnt from "
            f"{trained_span + 1}: long-time users will look new. Pass their whole history."
        )
        notes.append(Note(text, problem=True))
    cancels = model.question.definition.churn_events
    if cancels and logged_events(activity).isdisjoint(cancels):
        text = f"The log has no {cancels[0]} event, so users who cancelled will count as active."
        notes.append(Note(text, problem=True))
    return notes
