"""A Report is plain data. The terminal, JSON and HTML each render the same one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal

from ltvtool.notes import Note
from ltvtool.wording import Unit, Value


@dataclass(frozen=True)
class Figure:
    """One labelled number. `key` names it in JSON."""

    key: str
    label: str
    value: Value
    unit: Unit = "number"
    meaning: str = ""


@dataclass(frozen=True)
class Column:
    key: str
    label: str
    unit: Unit = "number"
    is_verdict: bool = False


@dataclass(frozen=True)
class Table:
    """Rows keyed by column key, as `DataFrame.to_dicts()` gives. Other keys reach JSON only."""

    key: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Mapping[str, Value]]
    caption: str = ""
    in_terminal: bool = True


@dataclass(frozen=True)
class Series:
    """Points of a chart, with an optional band.

    A "guide" is a reference line. "area" series are stacked, the first at the bottom, and count
    as zero where they have no point.
    """

    label: str
    x: Sequence[Value]
    y: Sequence[float | None]
    style: Literal["line", "points", "bars", "area", "guide"] = "line"
    lower: Sequence[float | None] | None = None
    upper: Sequence[float | None] | None = None


@dataclass(frozen=True)
class Chart:
    """`forecast_from` is the x at which history ends: it is marked, and areas past it are pale."""

    key: str
    title: str
    series: Sequence[Series]
    x_label: str = ""
    y_label: str = ""
    x_unit: Unit = "number"
    y_unit: Unit = "number"
    caption: str = ""
    in_terminal: bool = False
    forecast_from: Value = None


@dataclass(frozen=True)
class HeatMap:
    """`cells[row][column]`; None is unknown. Not drawn in a terminal."""

    key: str
    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    cells: Sequence[Sequence[float | None]]
    row_label: str = ""
    column_label: str = ""
    unit: Unit = "percent"
    caption: str = ""


Block = Figure | Table | Chart | HeatMap


@dataclass(frozen=True)
class Headline:
    """What of a job's report opens that of `run`. `error` says how wrong the job has been."""

    answers: Sequence[str] = ()
    blocks: Sequence[Block] = ()
    error: Sequence[str] = ()
    decisions: Sequence[str] = ()  # What to do, which comes before any forecast.


@dataclass(frozen=True)
class Topic:
    """One decision: its answers, what supports them, and how wrong they have been."""

    title: str
    answers: Sequence[str]
    blocks: Sequence[Block] = ()
    error: Sequence[str] = ()


@dataclass(frozen=True)
class Report:
    """What a job found.

    `answers` are plain sentences that open the report. In JSON, each Figure's key and each entry
    of `values` is a top-level key. `parts` holds the reports of the jobs that `run` chained.
    People are shown `topics`, where there are any, in place of the answers and blocks in them.
    """

    title: str
    as_of: date | None
    answers: Sequence[str] = ()
    blocks: Sequence[Block] = ()
    notes: Sequence[Note] = ()
    values: Mapping[str, Any] = field(default_factory=dict)
    parts: Mapping[str, "Report"] = field(default_factory=dict)
    headline: Headline = Headline()
    topics: Sequence[Topic] = ()

    @property
    def other_answers(self) -> list[str]:
        told = {answer for topic in self.topics for answer in (*topic.answers, *topic.error)}
        return [answer for answer in self.answers if answer not in told]

    @property
    def other_blocks(self) -> list[Block]:
        shown = [block for topic in self.topics for block in topic.blocks]
        return [block for block in self.blocks if block not in shown]
