"""Made-up games that age in different ways, which those of the simulator do not."""

from datetime import date

import numpy as np
import polars as pl

HORIZON, START = 180, date(2024, 1, 1)
PAYING = 0.06
DAY = pl.col("install") + pl.col("age")


def parameters(random):
    """The shape and log scale of a Weibull lifetime, and the slope and curvature of spending."""
    return random.normal([0.42, 3.2, 0, 0], [0.07, 0.55, 0.22, 0.07])


def user_days(random, game, n_users, n_days, paying=PAYING):
    """Those who would pay stay eight times as long, and have log-normal budgets."""
    shape, log_scale, slope, curvature = game
    pays = random.random(n_users) < paying
    life = random.weibull(shape, n_users) * np.exp(log_scale) * np.where(pays, 2, 0.25)
    days = np.minimum(life, HORIZON).astype(int) + 1
    user = np.repeat(np.arange(n_users), days)
    age = np.arange(len(user)) - (days.cumsum() - days)[user]
    plays = (age == 0) | (random.random(len(user)) < random.beta(2, 2, n_users)[user])
    user, age = user[plays], age[plays]
    x = np.log((age + 2) / 10)
    appetite = pays * random.gamma(2, 0.5, n_users)
    rate = 0.15 * np.exp(slope * x + curvature * x**2) * appetite[user]
    revenue = random.poisson(rate) * random.lognormal(1, 1, n_users)[user]
    install = random.integers(n_days, size=n_users)[user]
    return pl.DataFrame({"user_id": user, "install": install, "age": age, "revenue": revenue})


def dated(days):
    return START + pl.duration(days=days)


def as_log(rows, n_days):
    return rows.filter(n_days > DAY).select("user_id", pl.col("revenue").round(2), date=dated(DAY))
