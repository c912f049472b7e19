"""`backtest` for subscribers. One renewal model is behind every job, so one replay checks them."""

from ltvtool.days import day_number, parse_duration
from ltvtool.errors import NotEnoughDataError
from ltvtool.evaluation.gates import failed_gates
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.options.any_family import DEFAULT_DATES, MAX_DATES, BacktestOptions
from ltvtool.report.pages.subscriptions.record import backtest_page
from ltvtool.result import Result
from ltvtool.subscriptions.replay import metrics_of, replays, table_of

USES = ("for_", "horizon", "every", "dates", "start", "baselines", "max_bias", "max_mape")

_YEAR, _QUARTER = 365, 91


def fit(data: Subscriptions, options: BacktestOptions) -> Result:
    """The default horizon is a year, or less where the data is shorter than two."""
    span = data.as_of - data.first_day
    usual = _YEAR if span >= 2 * _YEAR else min(_QUARTER, max(span // 3, 1))
    horizon = parse_duration(options.horizon or usual, "--horizon")
    n_dates = options.dates or DEFAULT_DATES
    if options.start:
        first = day_number(options.start)
        n_dates = min(
            (data.as_of - horizon - first) // options.every + 1, options.dates or MAX_DATES
        )
        skipped = data.as_of - horizon - first - (n_dates - 1) * options.every
        data = data.cut(data.as_of - skipped) if n_dates > 0 else data
    record = replays(data, horizon, options.renewals.assume_renewal, max(n_dates, 0), options.every)
    if not record:
        raise NotEnoughDataError(
            f"No past date has both enough subscribers and {horizon} days after it.",
            hint="Shorten --horizon.",
        )
    failed = failed_gates(options.gates, metrics_of(record))
    return Result(backtest_page(data, record), table_of(record), failed_gates=failed)
