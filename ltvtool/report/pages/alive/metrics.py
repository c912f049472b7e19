"""How P(alive) predictions compare with what their users went on to do."""

import polars as pl

from ltvtool.alive.metrics import EXPECTED, OUTCOME, alive_metrics, frequency_bands
from ltvtool.evaluation import classification, regression
from ltvtool.notes import Note
from ltvtool.report.content import Block, Chart, Column, Figure, Report, Series, Table
from ltvtool.report.pages.calibration import calibration_chart, decile_table
from ltvtool.report.pages.metrics import Label, MetricPages
from ltvtool.wording import counted, shown

_LABELS = {
    "bias": Label("Bias", "change", "predicted activity over actual, less 1"),
    "mape": Label("MAPE", "percent", "mean size of bias by frequency, or by --by"),
    "auc": Label("AUC", "score", "0.5 is a coin, 1 perfect"),
    "brier": Label("Brier", "score", "0 is perfect"),
    "returners_bias": Label("Returners' bias", "change"),
    "revenue_bias": Label("Revenue bias", "change", only_if_known=True),
}


def details(rows: pl.DataFrame) -> Report:
    returned = rows[OUTCOME] > 0
    deciles = classification.deciles(returned, rows["p_active"])
    blocks: list[Block] = [
        *by_frequency(rows, "Predicted against actual activity, by frequency"),
        decile_table(deciles, "returned"),
        calibration_chart(deciles, "returned"),
    ]
    period = rows["period"][0] if "period" in rows.columns else "day"
    answer = f"The forecast was {forecast_against_actual(rows, period)}"
    return Report("", None, [answer], blocks, _notes(rows))


def forecast_against_actual(rows: pl.DataFrame, period: str) -> str:
    """The end of a sentence."""
    predicted, actual = (shown(float(rows[name].sum()), "count") for name in (EXPECTED, OUTCOME))
    bias = regression.bias(rows[OUTCOME], rows[EXPECTED])
    returners = counted(round(float(rows["p_active"].sum())), "returning user")
    return (
        f"{predicted} active {period}s against an actual {actual} ({shown(bias, 'change')}), and "
        f"{returners} against {(rows[OUTCOME] > 0).sum():,}."
    )


def holdout_section(rows: pl.DataFrame, period: str) -> Report:
    periods = rows["horizon"][0]
    length = counted(periods, period)
    figures = PAGES.figures(alive_metrics(rows))
    answer = (
        f"Fitted without the last {length}, the model forecast "
        f"{forecast_against_actual(rows, period)}"
    )
    totals = {
        "as_of": rows["as_of"][0],
        "periods": periods,
        "predicted": rows[EXPECTED].sum(),
        "actual": rows[OUTCOME].sum(),
    }
    blocks: list[Block] = [
        *(
            Figure(f"holdout_{each.key}", f"Held out: {each.label}", each.value, each.unit)
            for each in figures
        ),
        *by_frequency(rows, f"The held-out {length}, by earlier frequency"),
    ]
    values = {"holdout": totals | {figure.key: figure.value for figure in figures}}
    return Report("", None, [answer], blocks, values=values)


def by_frequency(rows: pl.DataFrame, title: str) -> tuple[Table, Chart]:
    bands, everyone = frequency_bands(rows)
    columns = [
        Column("frequency", "Frequency", "text"),
        Column("users", "Users", "count"),
        Column("predicted", "Predicted", "count"),
        Column("actual", "Actual", "count"),
        Column("bias", "Bias", "change"),
        Column("p_active", "P(active)", "percent"),
        Column("returned", "Returned", "percent"),
    ]
    series = [
        Series(
            name.capitalize(),
            bands["frequency"].to_list(),
            (bands[name] / bands["users"]).to_list(),
        )
        for name in ("predicted", "actual")
    ]
    return (
        Table("by_frequency", title, columns, [*bands.to_dicts(), *everyone.to_dicts()]),
        Chart("activity_by_frequency", title, series, "Frequency", "Visits per user", "text"),
    )


def _notes(rows: pl.DataFrame) -> list[Note]:
    notes = []
    if "logged_share" in rows.columns and (rows["logged_share"] < 1).any():
        notes.append("The log lost days of the horizon, so expected totals are scaled to the rest.")
    if "discount_rate" in rows.columns:
        notes.append("Expected revenue is discounted and actual revenue is not.")
    return [Note(text) for text in notes]


PAGES = MetricPages(
    "P(alive)",
    _LABELS,
    details,
    total="the total of active {period}s in the next {span}",
    part="a group of users",
)
