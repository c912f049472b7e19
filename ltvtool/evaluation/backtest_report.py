"""The report of a backtest: by date, against the baselines, and what retraining gains."""

from collections.abc import Sequence

import polars as pl

from ltvtool.days import date_of
from ltvtool.evaluation.backtest import DEFAULT, FROZEN, Trial
from ltvtool.evaluation.family import HEADLINE_FIGURES
from ltvtool.report.content import Block, Chart, Column, Figure, Report, Series, Table
from ltvtool.wording import Unit, counted, shown


def trials_table(trials: Sequence[Trial]) -> pl.DataFrame:
    """A row per date and model, with a column for each figure."""
    rows = [
        {"date": date_of(trial.day), "model": trial.model, "judged": trial.n_rows}
        | {figure.key: figure.value for figure in trial.figures}
        for trial in trials
    ]
    table = pl.DataFrame(rows, infer_schema_length=None)
    return table.with_columns(pl.col(pl.Null).cast(pl.Float64))


def backtest_report(
    subject: str, trials: Sequence[Trial], error: str, total: str, part: str
) -> Report:
    """Models are ranked by the figure `error`. `total` and `part` are what bias and MAPE are of."""
    yardstick = next(figure for figure in trials[0].figures if figure.key == error)
    table = trials_table(trials).with_columns(absolute_bias=pl.col("bias").abs())
    own = table.filter(model=DEFAULT)
    figures = [figure for figure in trials[0].figures if own[figure.key].dtype.is_numeric()]
    means = own.select(pl.col(figure.key for figure in figures).mean()).row(0, named=True)
    headline = [figure for figure in figures[:HEADLINE_FIGURES] if means[figure.key] is not None]
    columns = [Column(figure.key, figure.label, figure.unit) for figure in headline]
    contest = _side_by_side(table.filter(pl.col("model") != FROZEN))
    retraining = _side_by_side(table.filter(pl.col("model").is_in([DEFAULT, FROZEN])))
    blocks: list[Block] = [
        Table(
            "dates",
            "The default model, by the date it was trained",
            [Column("date", "Trained", "text"), Column("judged", "Judged", "count"), *columns],
            own.drop("model").to_dicts(),
        ),
        *_comparison("models", "Against the baselines", contest, columns),
        *_comparison(
            "retraining", "Retrained against frozen on the first date", retraining, columns
        ),
        _chart(table, "bias", "Bias", "change"),
        _chart(table, "mape", "MAPE", "percent"),
    ]
    gain = _mean_of(retraining, FROZEN, error), _mean_of(retraining, DEFAULT, error)
    values = means | {
        "absolute_bias": own["absolute_bias"].mean(),
        "retraining_gain": None if gain[0] is None or gain[1] is None else gain[0] - gain[1],
        "trials": table.to_dicts(),
    }
    answers = [
        _how_wrong(own, total, part),
        *_baseline_answer(contest, yardstick),
        *_retraining_answer(*gain, yardstick),
    ]
    return Report(f"Backtest: {subject}", None, answers, blocks, values=values)


def _side_by_side(table: pl.DataFrame) -> pl.DataFrame:
    """Each model's means over the dates on which every one of them ran."""
    shared = table.filter(pl.len().over("date") == table["model"].n_unique())
    means = pl.selectors.numeric().mean()
    return shared.group_by("model", maintain_order=True).agg(means, dates=pl.len())


def _comparison(key: str, title: str, means: pl.DataFrame, columns: list[Column]) -> list[Table]:
    if means.height < 2:
        return []
    sized = [
        Column("absolute_bias", "Size of bias", "percent") if column.key == "bias" else column
        for column in columns
    ]
    caption = f"Means over the {counted(means['dates'][0], 'date')} on which all of them ran."
    return [
        Table(key, title, [Column("model", "Model", "text"), *sized], means.to_dicts(), caption)
    ]


def _mean_of(means: pl.DataFrame, model: str, key: str) -> float | None:
    found = means.filter(model=model)[key]
    return found[0] if len(found) else None


def _how_wrong(own: pl.DataFrame, total: str, part: str) -> str:
    typical, worst, mape = own.select(
        pl.col("absolute_bias").mean(),
        worst=pl.col("absolute_bias").max(),
        mape=pl.col("mape").mean(),
    ).row(0)
    answer = (
        f"Replayed on {counted(own.height, 'past date')} with only what was known then, the "
        f"forecast of {total} was off by {shown(typical, 'percent')}"
    )
    if own.height > 1:
        answer += f" on average ({shown(worst, 'percent')} at worst)"
    answer += f", and {part} by {shown(mape, 'percent')} (MAPE)"
    if "mape_by_luck" in own.columns and own["mape_by_luck"].count():
        luck = own.select(pl.mean("mape_by_luck")).item()
        answer += f", where luck alone gives about {shown(luck, 'percent')}"
        answer += f" with {shown(own['judged'].to_numpy().mean(), 'count')} installs to a date"
    answer += "."
    if "coverage" in own.columns and own["coverage"].count():
        coverage = own.select(pl.mean("coverage")).item()
        answer += f" Its 80% ranges held {shown(coverage, 'percent')} of the time."
    return answer


def _baseline_answer(contest: pl.DataFrame, yardstick: Figure) -> list[str]:
    key = yardstick.key
    rivals = contest.filter(pl.col("model") != DEFAULT).drop_nulls(key).sort(key, "model")
    if rivals.is_empty():
        return []

    def result(model: str) -> str:
        error = shown(_mean_of(contest, model, key), yardstick.unit)
        return f"{error} (mean bias {shown(_mean_of(contest, model, 'bias'), 'change')})"

    best = rivals["model"][0]
    return [
        f"By {yardstick.label}, the default had {result(DEFAULT)} and the best baseline, {best}, "
        f"{result(best)}."
    ]


def _retraining_answer(
    frozen: float | None, retrained: float | None, yardstick: Figure
) -> list[str]:
    if frozen is None or retrained is None:
        return []
    return [
        f"With retraining, {yardstick.label} was {shown(retrained, yardstick.unit)}; with the "
        f"first model left in place, {shown(frozen, yardstick.unit)}."
    ]


def _chart(table: pl.DataFrame, key: str, label: str, unit: Unit) -> Chart:
    series = [
        Series(
            rows["model"][0],
            rows["date"].to_list(),
            rows[key].to_list(),
            "line" if rows.height > 1 else "points",
        )
        for rows in table.partition_by("model")
    ]
    return Chart(
        f"{key}_by_date",
        f"{label} by training date",
        series,
        y_label=label,
        x_unit="text",
        y_unit=unit,
    )
