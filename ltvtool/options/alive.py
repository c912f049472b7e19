"""The options of `p-alive`, and of the other jobs where they serve P(alive)."""

from ltvtool.days import Period
from ltvtool.options.fields import Options, option
from ltvtool.options.reading import ReadOptions
from ltvtool.options.shared import Discounting, Grouping
from ltvtool.options.subscriptions import RenewalOptions
from ltvtool.options.tables import SummaryOptions
from ltvtool.options.values import Duration, Names, seed_option

DEFAULT_HORIZON = 30

ALIVE = "P(alive)"


class VisitOptions(Options):
    """What a visit is, and which model of visits is fitted."""

    model: str = option(
        ALIVE, "NAME", "auto is a blend. Or name one, such as bg-nbd or pareto-nbd.", "auto"
    )
    event: Names = option(ALIVE, "NAME", "Count only this event as activity.", ())
    period: Period = option(ALIVE, "", "The unit of time.", "day")


class PredictAliveOptions(SummaryOptions, Discounting, Grouping):
    horizon: Duration | None = option(
        ALIVE, "N", f"How far ahead. Default: {DEFAULT_HORIZON}d, or a saved model's."
    )
    user: str | None = option(
        ALIVE, "ID", "Show this user's history instead.", coerce_numbers_to_str=True
    )


class PAliveOptions(Options):
    visits: VisitOptions
    scoring: PredictAliveOptions
    holdout: Duration | None = option(
        ALIVE, "DAYS", "Also fit without the last days, and check on them."
    )
    seed: int = seed_option()
    renewals: RenewalOptions
    reading: ReadOptions
