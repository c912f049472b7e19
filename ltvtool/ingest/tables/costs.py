"""A costs file: spend by day, week or month, and by source."""

import polars as pl

from ltvtool.errors import InputError
from ltvtool.features.costs import Costs, cost_column
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.tables.user_table import read_table
from ltvtool.names import snake_case
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.wording import counted

_DATE_NAMES = ("date", "day", "install_date", "cohort_date", "week", "month")
_SPEND_NAMES = ("spend", "cost", "costs", "amount_spent", "spend_usd", "cost_usd")
_INSTALLS_NAMES = ("installs", "install_count")


def read_costs(source: Inputs, options: ReadOptions) -> Costs:
    table = read_table(source, options)
    date, spend = table.require(*_DATE_NAMES), table.require(*_SPEND_NAMES)
    installs = table.find(*_INSTALLS_NAMES)
    columns = {
        snake_case(name): name for name in table.columns if name not in (date, spend, installs)
    }
    rows = pl.DataFrame({"date": table.dates(date), "spend": table.numbers(spend)}).with_columns(
        *(table.text(header).alias(cost_column(name)) for name, header in columns.items()),
        reported_installs=table.numbers(installs) if installs else pl.lit(None, pl.Float64),
    )
    known = rows.drop_nulls(["date", "spend"])
    if known.is_empty():
        raise InputError(f"{table.name} has no row with a date and a spend.")
    notes = []
    if blank := rows.height - known.height:
        text = (
            f"{table.name}: a blank date or spend is unknown, not free ({counted(blank, 'row')})."
        )
        notes.append(Note(text))
    if length := _period_length(known["date"]):
        known = _spread(known, length)
        period = "month" if length == "1mo" else "week"
        notes.append(Note(f"{table.name} is by {period}: each spend is spread over its {period}."))
    return Costs(known, tuple(columns), table.name, notes)


def _period_length(dates: pl.Series) -> str | None:
    """A week's spend, set against the installs of its first day, would overstate CPI sevenfold."""
    distinct = dates.unique().sort()
    if len(distinct) < 2:
        return None
    if (distinct.dt.day() == 1).all():
        return "1mo"
    return "1w" if distinct.dt.weekday().n_unique() == 1 else None


def _spread(rows: pl.DataFrame, length: str) -> pl.DataFrame:
    days = pl.date_ranges("date", pl.col("date").dt.offset_by(length), closed="left")
    shared = pl.col("spend", "reported_installs") / days.list.len()
    return rows.with_columns(shared, date=days).explode("date")
