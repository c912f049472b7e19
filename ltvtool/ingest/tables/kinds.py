"""What kind of input a source is. Every command and `inspect` ask here, so they cannot disagree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import NamedTuple

from ltvtool.errors import InputError
from ltvtool.ingest.files.sources import Inputs, as_list
from ltvtool.ingest.rows.spellings import USUAL
from ltvtool.ingest.rows.vendors import choose_preset
from ltvtool.ingest.tables.retention_cells import is_retention_table
from ltvtool.ingest.tables.user_table import is_store, peek_columns
from ltvtool.modelfile import is_model_file
from ltvtool.names import find_name
from ltvtool.options.reading import ReadOptions


@dataclass(frozen=True)
class Kind:
    name: str
    use: str = ""


class Predicted(NamedTuple):
    subject: str
    marks: set[str]  # The columns by which a family's prediction tables are known.

    @property
    def kind(self) -> Kind:
        return Kind(f"table of {self.subject} predictions", "`evaluate` judges it.")


LOG = Kind("log")
STORE = Kind("store")
MODEL = Kind("model", "`predict` scores a log with it.")
FEATURES = Kind("features table", "`train-ltv` and `predict` accept it in place of events.")
RFM = Kind("frequency and recency summary", "`p-alive` accepts it in place of events.")
RETENTION = Kind("retention table", "`fit-retention` accepts it in place of events.")
COSTS = Kind("table of costs", "Pass it to `predict` or `run` as --costs.")
USERS = Kind("users file", "Pass it with the events, as --users.")
PREDICTIONS = {
    "ltv": Predicted("LTV", {"predicted_ltv"}),
    "churn": Predicted("churn", {"p_churn"}),
    "p-alive": Predicted("P(alive)", {"p_active"}),
    "retention": Predicted("retention", {"period", "predicted"}),
}

_FEATURES_MARKS = {"observed_revenue", "actual_revenue_ages"}


def kinds_of(source: Inputs, options: ReadOptions) -> list[Kind]:
    """What the source can be read as, likeliest first, going by its first file's header."""
    given = as_list(source)
    if any(map(is_store, given)):
        return [STORE]
    if any(isinstance(item, str | PathLike) and is_model_file(item) for item in given):
        return [MODEL]
    own = _own_columns(given)
    if own >= _FEATURES_MARKS:
        return [FEATURES]
    columns = peek_columns(given, options)
    if options.time_col or choose_preset(columns, options.preset):
        return [LOG]
    found = [predicted.kind for predicted in PREDICTIONS.values() if predicted.marks <= own]
    found += [kind for kind, is_one in _TESTS if is_one(columns, options)]
    return [*found, LOG] if not found or _is_log(columns, options) else found


def _own_columns(source: Inputs) -> set[str]:
    """Read with no options: those that a model remembers are about logs, not our own tables."""
    try:
        return set(peek_columns(source))
    except InputError:
        return set()  # Reading it with the options will succeed, or say why not.


def _has(columns: Sequence[str], *spellings: str) -> bool:
    return find_name(columns, spellings) is not None


def _has_users(columns: Sequence[str], options: ReadOptions) -> bool:
    return bool(options.user_col) or _has(columns, *USUAL["user"])


def _has_times(columns: Sequence[str]) -> bool:
    return _has([name.removesuffix("_utc") for name in columns], *USUAL["time"])


def _is_log(columns: Sequence[str], options: ReadOptions) -> bool:
    return _has_users(columns, options) and _has_times(columns)


def _is_rfm(columns: Sequence[str], options: ReadOptions) -> bool:
    return _has(columns, "frequency", "frequency_cal", "x") and _has(
        columns, "recency", "recency_cal", "t_x"
    )


def _is_retention(columns: Sequence[str], options: ReadOptions) -> bool:
    return not options.user_col and is_retention_table(columns)


def _is_costs(columns: Sequence[str], options: ReadOptions) -> bool:
    return _has(columns, "spend", "cost") and not _has_users(columns, options)


def _is_users(columns: Sequence[str], options: ReadOptions) -> bool:
    has_installs = _has(columns, *USUAL["install"])
    return _has_users(columns, options) and has_installs and not _has_times(columns)


# A new kind of table is a Kind, a line here, and a reader that `read_input` is handed.
_TESTS: list[tuple[Kind, Callable[[Sequence[str], ReadOptions], bool]]] = [
    (RFM, _is_rfm),
    (RETENTION, _is_retention),
    (COSTS, _is_costs),
    (USERS, _is_users),
]
