"""The options of `run`, checked before the log is read."""

from dataclasses import dataclass, replace
from typing import Any, Self

from ltvtool.days import parse_duration
from ltvtool.evaluation.arguments import Rate, parse_rate
from ltvtool.evaluation.groups import By
from ltvtool.features.window_spec import Days, parse_ages
from ltvtool.ingest.tables.costs import read_costs
from ltvtool.options.reading import ReadOptions


@dataclass(frozen=True)
class Plan:
    window: Days
    horizon: Days
    churn_horizon: int | str | None
    burn_in: int | str | None
    costs: Any
    by: By
    recent: int | str
    store_fee: Rate
    target_roas: Rate
    seed: int

    @property
    def last_window(self) -> int:
        return parse_ages(self.window, self.horizon)[0][-1]

    @property
    def last_horizon(self) -> int:
        return parse_ages(self.window, self.horizon)[1][-1]

    def checked(self, options: ReadOptions) -> Self:
        """A slip that shows only after training would waste the run."""
        parse_ages(self.window, self.horizon)
        if self.churn_horizon is not None:
            parse_duration(self.churn_horizon, "--churn-horizon")
        parse_duration(self.recent, "--recent")
        parse_rate(self.store_fee, "--store-fee", most=0.99)
        if self.costs is None:
            return self
        # Each further column splits the installs into groups too small to judge.
        columns = read_costs(self.costs, options).columns
        return replace(self, by=self.by or columns[:1])
