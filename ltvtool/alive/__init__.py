"""P(alive): who has not left, and how often they will come.

visits, histories   The input: each user's frequency, recency and age.
visit_models/       The buy-till-you-die models. `spend` has Gamma-Gamma.
training            Fits one of them, or the default: `stacking` weighs a `blend` of them on
                    `holdout` periods, and `calendar` adds season and trend.
model, scoring      What is saved, and its table, with `segments`.
totals, views       What the report shows of them.
holdout_check       `--holdout`. It shares `metrics` with `evaluate` and `backtest` (`family`).
"""
