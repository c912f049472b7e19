"""Checks on the money of a whole log, and the account of what was left out of it."""

from collections import defaultdict

from ltvtool.activity import MONEY_SCALE
from ltvtool.errors import InputError
from ltvtool.ingest.audit import AFTER_AS_OF, UNREADABLE, Audit
from ltvtool.ingest.engine.day_zero import BEFORE_INSTALL
from ltvtool.ingest.rows.money.verdicts import REFUND_ROWS, reason_for
from ltvtool.ingest.rows.spellings import says
from ltvtool.names import listed
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.wording import counted, shown

MAX_TOTAL = 9e12  # Every sum of millionths then fits in 64 bits.

_SALES = {"sale", "step"}
# A meaning that is open, and those of its column's other values beside which that matters.
_IN_DOUBT_BESIDE = {
    "unknown": _SALES,
    "unlikely": _SALES,
    "step": _SALES,
    "doubtful": {*_SALES, "doubtful", "side", "neutral"},
    "side": {*_SALES, "doubtful", "side", "unknown"},
    "standing": {"cancelled", "pending", "failed"},
}
_NOTABLE_SHARE_OF_REVENUE = 0.01  # Money left out beyond this is told even under --quiet.
_MOST_LISTED = 8
_FEW_ROWS = 10  # So many orders may well all be waiting for their payment.


def check_money(audit: Audit, options: ReadOptions, name: str) -> None:
    check_meanings(audit, name)
    if len(unconverted := sorted(audit.currencies - set(options.rates()))) > 1:
        raise InputError(
            f"{name} has revenue in several currencies ({listed(unconverted)}).",
            hint=f"Convert all but one, as in --rate {unconverted[0]}=1.08, or name a column "
            "in a single currency with --revenue-col.",
        )
    if (total := audit.turnover / MONEY_SCALE) > MAX_TOTAL:
        raise InputError(
            f"{name} has amounts that add up to {total:.3g}; the limit is {MAX_TOTAL:.0e}.",
            hint="Count in thousands, with --revenue-scale 0.001, or check --revenue-col.",
        )


def check_meanings(audit: Audit, name: str) -> None:
    """Stop at an event or a status that carries money, and may or may not be a sale."""
    for column, meanings in sorted(_values_by_column(audit).items()):
        partly = [value for value, meaning in meanings.items() if meaning == "part_refunded"]
        if partly and REFUND_ROWS not in audit.priced:
            raise InputError(
                f"{name}: {column!r} has {partly[0]}, but no column says how much was refunded.",
                hint="Name that column with --refund-col, or count such sales whole, with "
                f"--means {partly[0]}=sale.",
            )
        _check_pending(audit, name, column, meanings)
        doubted = [
            value
            for value, meaning in meanings.items()
            if any(
                other != value and theirs in _IN_DOUBT_BESIDE.get(meaning, ())
                for other, theirs in meanings.items()
            )
        ]
        if doubted:
            known = [value for value in meanings if value not in doubted]
            beside = f", beside {_some(known)}" if known else ""
            counts_all = (
                f"--revenue-col {min(audit.played('revenue'))!r} to count them all, or "
                "--revenue-event for each event that earns money"
                if column in audit.played("event")
                else f"--ignore-col {column!r} if it is not about payments"
            )
            raise InputError(
                f"{name}: rows with money have {_some(doubted)} in {column!r}{beside}. "
                "Those may not be sales.",
                hint=f"Say what each is, as in --means {doubted[0]}=sale (or ad, refund, refunded, "
                f"unpaid). Or pass {counts_all}.",
            )


def _check_pending(audit: Audit, name: str, column: str, meanings: dict[str, str]) -> None:
    """A shop that is paid on delivery may never mark an order as paid."""
    for value, meaning in meanings.items():
        pending = audit.dropped[reason_for(column, value)]
        is_most = pending > max(audit.rows - audit.dropped.total(), _FEW_ROWS)
        if meaning == "pending" and is_most and not says(value, "patterns", "authorisation"):
            raise InputError(
                f"{name}: most rows are {value}. Are they unpaid, or paid on delivery?",
                hint=f"Say which, with --means {value}=unpaid or --means {value}=sale.",
            )


def left_out_notes(audit: Audit, options: ReadOptions, revenue: float) -> list[Note]:
    """The rows and the money that do not count, by reason. `revenue` is the money that does."""
    # Whoever names the as-of day, as every backtest does, knows that later money is not in it.
    expected = {AFTER_AS_OF} if options.as_of or options.settle_days else set()
    amounts = {reason: audit.money_left_out(reason) for reason in audit.dropped_money}
    lost = {reason: abs(amounts[reason]) for reason in amounts.keys() - expected}
    is_much = sum(lost.values()) > _NOTABLE_SHARE_OF_REVENUE * abs(revenue)
    notes = []
    for reason, count in sorted((+audit.dropped).items()):
        examples = f" {'; '.join(audit.unreadable)}." if reason == UNREADABLE else ""
        share = f" ({count / audit.rows:.0%})" if count >= 0.01 * audit.rows else ""
        worth = f" worth {shown(amounts[reason], 'money')}" if amounts.get(reason) else ""
        text = f"Left out {counted(count, 'row')}{share}{worth}: {reason}.{examples}"
        is_costly = is_much and bool(lost.get(reason))
        notes.append(Note(text, problem=is_costly or reason in (UNREADABLE, BEFORE_INSTALL)))
    for reason, count in sorted((+audit.uncounted).items()):
        amount = shown(amounts.get(reason, 0), "money")
        text = f"Did not count {amount} on {counted(count, 'row')} as revenue: {reason}."
        notes.append(Note(text, problem=is_much))
    if others := sorted(audit.currencies_left_out - audit.currencies - set(options.rates())):
        text = f"The money left out includes {listed(others)}, which is not converted."
        notes.append(Note(text, problem=is_much))
    return notes


def money_notes(audit: Audit, options: ReadOptions) -> list[Note]:
    """How revenue was put together, where that is more than reading one column."""
    texts = sorted(audit.played("remark"))
    for column, meanings in sorted(_values_by_column(audit).items()):
        if open_ := [it for it, meaning in meanings.items() if meaning in ("unknown", "doubtful")]:
            texts.append(f"Counted as sales: {_some(open_)} in {column!r} (--means overrides).")
    unmet = [it for it in options.meanings() if it not in audit.played("means")]
    problems = [
        Note(f"--means {value}: no row with money has that value.", True) for value in unmet
    ]
    return [*map(Note, texts), *problems]


def _values_by_column(audit: Audit) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for column, meaning, value in sorted(audit.priced - {REFUND_ROWS}):
        found[column][value] = meaning
    return found


def _some(quoted_values: list[str]) -> str:
    more = len(quoted_values) - _MOST_LISTED
    return ", ".join(quoted_values[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")
