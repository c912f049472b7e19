"""Every constant of the retention models that is not estimated from the user's data.

One set serves every product. All were set by hand while looking at the error and coverage that
benchmarks/accuracy_retention.py reports, on its real curves and on other draws of its simulations.
Unless it says otherwise, a spread is a standard deviation of the log cumulative hazard.
"""

from typing import NamedTuple


class LogNormal(NamedTuple):
    median: float
    log_sd: float


# Of the prior's sample. A fifth as many moved the benchmark's real error by about 1%.
CURVES_PER_FAMILY = 10_000
LOYAL_CURVES = 1_000

# The prior's bent power laws.
FIRST_CHURN_ODDS = LogNormal(4, 1.6)
LOG_LOG_SLOPE = LogNormal(0.55, 0.8)
SLOPE_PERIOD = 4  # Where the curve has that slope.
BEND_MEAN, BEND_SD = 0.1, 0.04

# The prior's mixed lifetimes. Scales count periods.
HETEROGENEITY_SHAPE = LogNormal(1.3, 0.7)
WEIBULL_SHAPE = LogNormal(0.9, 0.3)
LIFETIME_SCALE = LogNormal(4, 1.6)
SHARE_WITH_CORE = 0.5
CORE_ODDS = LogNormal(0.1, 1)
CORE_LASTS_TIMES = LogNormal(20, 1)
ATTRITION_SCALE = LogNormal(550, 1.5)
# The share of the living who show up is uniform, raised to one of these powers, each with its
# probability. Subscribers always show up, players often, and shoppers seldom.
ATTENDANCE_POWERS = {0.0: 0.15, 0.7: 0.65, 2.0: 0.2}

# The prior's loyal curves: the ends of uniform ranges, the first in logs. A shape below 0 is 0.
LOYAL_FIRST_HAZARD = (1e-6, 0.1)
LOYAL_WEIBULL_SHAPE = (-0.2, 1.3)

# The Gaussian process by which a curve departs from its prior shape.
LEVEL_SD = 0.2
SLOPE_SD = 0.02
SLOPE_WALK_SD = 0.035
FIRST_PERIOD_SD = 0.05  # Trials and first impressions make it unlike the rest.
# Weekdays, seasons and promotions move whole cohorts, and some products have far more of them.
JITTER_SDS = {0.008: 0.75, 0.032: 0.25}  # Each with its probability.
JITTER_LENGTH_SCALE = 0.7  # In log age.

# The same users are counted in every period, so this share of sampling noise is correlated.
NOISE_CORRELATION = 0.4
NOISE_LENGTH_SCALE = 1.5  # In log age.
# A table of bare rates may have the users that are assumed, or this many times more.
ASSUMED_USERS_TIMES = (1, 25)
# Calibrated on the benchmark's real curves, of which the unscaled 80% interval held nearly 90%.
STANDARD_ERROR_SCALE = 0.85

# A rhythm must stand this many standard errors above the curve, which itself may be this far off.
RHYTHM_EVIDENCE = 2.5
RHYTHM_CURVE_SD = 0.15  # In log retention.

# The grid over which a group's distance from the whole is estimated: in level, and in shape as a
# share of how far the prior's curves lie from each other.
GROUP_LEVEL_SDS = (0.005, 0.02, 0.06, 0.18, 0.54)
GROUP_SHAPE_SHARES = (0.02, 0.08, 0.25, 0.75)
GROUP_JITTER_SD = 0.005
GROUP_PSEUDO_COUNTS = 200.0  # Users on the group's pooled curve, whom a formula sees too.
COHORT_SD_PERIODS = 12  # The first, which have the most users.
MAX_COHORT_SD = 1.0

# Revenue per active user. Its last step is carried to the horizon, so it must rest on this share
# of all return visits.
LEAST_LAST_STEP_SHARE = 0.15
# Coefficients of variation: between groups; between single visits' ad revenue; and of its change
# past the ages seen, for each unit of log age.
ARPDAU_GROUP_CV = 0.5
AD_VISIT_CV = 3.0
ARPDAU_DRIFT_CV = 0.25
