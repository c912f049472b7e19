"""Retention curves, from cohorts to decisions.

training.py     fits a model: the default (forecast.py), a formula (formulas.py), and groups
                (pooling.py), each of the observations (observations.py)
model.py        what is saved
projection.py   a model carried to a horizon, with LTV, payback and DAU (outlook.py, arpdau.py)
review.py       how well the fit did
    family.py       the same for `evaluate` and `backtest`, by metrics.py
"""
