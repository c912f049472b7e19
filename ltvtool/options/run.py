"""The options of `run`."""

from typing import Any, Literal, Self

from pydantic import model_validator

from ltvtool.options.churn import ChurnDays
from ltvtool.options.fields import OWN, option
from ltvtool.options.ltv import DEFAULT_HORIZON, CampaignOptions, Horizons, Windows, check_ages
from ltvtool.options.reading import ReadOptions
from ltvtool.options.shared import BurnIn
from ltvtool.options.subscriptions import RenewalOptions
from ltvtool.options.values import Days, Listed, calendar_option, seed_option


class RunOptions(BurnIn):
    window: Windows = option(OWN, "DAYS", "Predict LTV from days 0 to each of these.", (1, 3, 7))
    horizon: Horizons = option(
        OWN, "DAYS", "LTV and retention run through this day.", (DEFAULT_HORIZON,)
    )
    churn_horizon: ChurnDays | None = option(
        OWN,
        "DAYS",
        "So many silent days are churn. Default: 14, or up to 90 where visits are rare.",
    )
    skip: Listed = option(
        OWN, "JOB", "Leave out ltv, backtest, forecast, churn, retention, p-alive or features.", ()
    )
    format: Literal["csv", "csv.gz", "parquet", "jsonl", "xlsx"] = option(
        OWN, "KIND", "Tables as csv, csv.gz, parquet, jsonl or xlsx.", "csv"
    )
    recent: Days = option(OWN, "DAYS", "Report on the installs of so many latest days.", 90)
    calendar: Any = calendar_option()
    campaigns: CampaignOptions
    seed: int = seed_option()
    renewals: RenewalOptions
    reading: ReadOptions

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_ages(self.window, self.horizon)
        return self
