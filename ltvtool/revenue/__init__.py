"""LTV from a cohort table of cumulative revenue, on the value model's age curve and calendar.

surface.py      what an average install brings, by age, calendar and cohort
groups.py       how each campaign or country differs from that
calibration.py  what those two miss of each band, and the largest outlier
persistence.py  how much of a row's own record carries on
model.py        all of them together, and the part that is saved
valuation.py    a fit carried to a horizon: LTV, its interval, ROAS and payback
past_error.py   the same fit from earlier dates, beside chain_ladder.py
"""
