"""The `backtest` job: replay deployment at past dates, for any family."""

from dataclasses import replace

from ltvtool.activity import Activity, Needs
from ltvtool.days import parse_duration
from ltvtool.evaluation.backtest import Backtest, run_backtest
from ltvtool.evaluation.gates import failed_gates
from ltvtool.features.leaks import without_leaks
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.inputs import read_input
from ltvtool.jobs.contractual import with_contractual_view
from ltvtool.jobs.families import family_named
from ltvtool.options.any_family import BacktestOptions
from ltvtool.report.pages.backtest import backtest_page, trials_table
from ltvtool.result import Result


def _needs(options: BacktestOptions) -> Needs:
    needs = family_named(options.for_).family.trainer(options.family, options.seed, False).needs
    return replace(needs, attributes=True) if options.by else needs


@with_contractual_view(
    "backtest", _needs, ordinary_with=("model", "event", "churn_event", "churn_date_col")
)
def backtest(events: Inputs | Activity, *, options: BacktestOptions) -> Result:
    """Train on each of several past dates, `every` days apart, and evaluate on what came next.

    The dates are the latest whose outcomes are known, or run from `start`. The table has a row
    per date and model.
    """
    pages = family_named(options.for_).pages
    replayed, activity = replay(events, options)
    return Result(
        backtest_page(replayed, pages, activity, options),
        trials_table(replayed, pages),
        failed_gates=failed_gates(options.gates, replayed.typical),
    )


def replay(events: Inputs | Activity, options: BacktestOptions) -> tuple[Backtest, Activity]:
    family = family_named(options.for_).family
    trainer = family.trainer(options.family, options.seed, options.baselines)
    given = f"{family.default_horizon}d" if options.horizon is None else options.horizon
    horizon = parse_duration(given, "--horizon", trainer.period)
    # A column written with hindsight shows best in the whole log, and would flatter every date.
    activity = without_leaks(read_input(events, options.reading, _needs(options)))
    return run_backtest(family, trainer, activity, horizon, options), activity
