"""The constants of `fit-revenue` that the value model has not already set.

"Tuned" means compared at two or three values on weekly tables of seven real logs and five simulated
games; docs/fit-revenue.md has the figures. Standard deviations are in logs.
"""

# Of cohorts' quality: a random walk over a year, and single cohorts. A table shows less of a
# cohort than a log does, so more of a drift is left to the calendar (tuned).
COHORT_SDS = (0.1, 0.08)
FIRST_BAND_POWER = 1 / 3  # Cohorts that start 33% higher go on to earn 10% more (tuned).

# What looks like a new level is often a season or a whale. So the level ahead returns to its
# mean over the table, with this time constant (tuned).
REVERSION_DAYS = 180

# A table's whales cannot be seen, so its cells are winsorised, at so many standard deviations above
# the fit: for the age curve and the cohorts, and for the calendar, where one would pass for a
# lasting change (tuned).
WINSORISED_SDS = 2.5
CALENDAR_WINSORISED_SDS = 0.5
LEAST_CV = 0.01  # Of a mean cell, so that a table with no noise at all can be fitted too.

# The grid of persistence.py. It spans the chain ladder and the mean curve.
FIRST_WEIGHTS = (0.3, 1.0, 2.0)
FORGETTING = (0.0, 1.0, 2.0, 4.0)
PSEUDO_COUNTS = (0.007, 0.02, 0.06, 0.18, 0.5, 1.5)  # In mean installs' revenue of these days:
PSEUDO_COUNT_DAYS = 90
FADES = (0.0, 0.25, 0.5)
