"""The report of `predict` for LTV: what an install is worth, and then its campaigns."""

from collections.abc import Sequence

from ltvtool.days import date_of
from ltvtool.ltv.models.current import HoldoutRecord, LtvModel
from ltvtool.ltv.totals import LtvSummary
from ltvtool.modelfile import Model
from ltvtool.notes import Note
from ltvtool.report.content import Block, Figure, Headline, Report
from ltvtool.report.pages.campaigns import campaigns_section, revenue_curves
from ltvtool.report.pages.nouns import Nouns
from ltvtool.report.sections import joined, revenue_basis, too_high_or_low, with_interval
from ltvtool.wording import counted


def prediction_page(
    summary: LtvSummary, model: Model, nouns: Nouns, has_target: bool, notes: Sequence[Note]
) -> Report:
    sections = [_users(summary, model.model_id, nouns), _ltv(summary, nouns)]
    if isinstance(model, LtvModel) and model.record:
        sections.append(_past_error(model.record, nouns))
    terms = summary.campaigns.terms
    if terms.by or terms.costs or has_target:
        sections.append(campaigns_section(summary.campaigns, nouns))
    return joined("Predicted LTV", summary.as_of, sections, notes)


def _users(summary: LtvSummary, model_id: str, nouns: Nouns) -> Report:
    notes = []
    if summary.n_in_sample:
        text = (
            "The model was trained on the outcome of "
            f"{counted(summary.n_in_sample, nouns.user)}. They are marked in_sample, and "
            "`evaluate` leaves them out."
        )
        notes.append(Note(text))
    if summary.n_veterans:
        notes.append(Note("Veterans have rows, marked veteran, but are in none of these figures."))
    values = {"kind": "ltv", "model_id": model_id, "horizon": summary.whole.horizon}
    users = Figure("users", f"{nouns.user.capitalize()}s scored", summary.n_users, "count")
    return Report("", None, blocks=[users], notes=notes, values=values)


def _ltv(summary: LtvSummary, nouns: Nouns) -> Report:
    whole = summary.whole.table.row(0, named=True)
    ltv, store_fee = whole["ltv_per_install"], summary.whole.terms.store_fee
    amount = with_interval(ltv, whole["lower"], whole["upper"], "money")
    answer = (
        f"For {nouns.install}s since {summary.first_install}, {'net ' if store_fee else ''}LTV "
        f"through day {summary.whole.horizon} is predicted at {amount}."
    )
    installs = counted(whole["installs"], nouns.install)
    extent = f"{installs} from {summary.first_install} to {summary.last_install}"
    per_install = f"per {nouns.install}"
    blocks: list[Block] = [
        Figure("ltv_per_install", f"LTV {per_install}", ltv, "money", revenue_basis(store_fee)),
        Figure(
            "to_date_per_install",
            "Already earned",
            whole["to_date_per_install"],
            "money",
            f"{per_install}, to date",
        ),
        Figure("total_ltv", "Total LTV", ltv * whole["installs"], "money", extent),
    ]
    if not summary.campaigns.terms.by:
        blocks.append(revenue_curves(summary.whole, nouns))
    values = {key: whole[key] for key in ("installs", "observed_per_install", "lower", "upper")}
    headline = Headline([answer], blocks[:1])
    return Report("", None, [answer], blocks, values=values, headline=headline)


def _past_error(record: HoldoutRecord, nouns: Nouns) -> Report:
    if record.updated is None:
        return Report("", None)
    answer = (
        f"On {date_of(record.updated_on)}, the same forecast of day-{record.horizon} LTV, for "
        f"{nouns.install}s after {date_of(record.last_trained)}, would have been "
        f"{too_high_or_low(record.updated)}."
    )
    if not record.is_strict:
        answer += f" That check is optimistic: it saw later revenue of earlier {nouns.user}s."
    values = {"past_bias": record.updated}
    return Report("", None, [answer], values=values, headline=Headline(error=[answer]))
