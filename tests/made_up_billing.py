"""Made-up subscription businesses, whose truth can be worked out by hand."""

from datetime import date

import numpy as np
import polars as pl

START = date(2022, 1, 1)


def after(column, months):
    return pl.col(column).dt.offset_by(pl.format("{}mo", months))


def subscribers(n, months, plan_months, price, lapse, seed=0, prefix="u"):
    """Sign-ups spread evenly over so many months. Each renewal fails with the chance `lapse`."""
    random = np.random.default_rng(seed)
    days = random.integers((last_day(months) - START).days + 1, size=n)
    return pl.DataFrame(
        {
            "user_id": [f"{prefix}{number}" for number in range(n)],
            "start_date": (pl.Series(days) + (START - date(1970, 1, 1)).days).cast(pl.Date),
            "payments": random.geometric(lapse, n).clip(1, 200),
        }
    ).with_columns(months=plan_months, price=price)


def last_day(months):
    return pl.select(pl.lit(START).dt.offset_by(f"{months}mo").dt.offset_by("-1d")).item()


def as_log(rows, months):
    charges = rows.with_columns(number=pl.int_ranges("payments")).explode("number")
    timestamp = after("start_date", pl.col("number") * pl.col("months"))
    log = charges.select("user_id", timestamp=timestamp, revenue="price")
    return log.filter(pl.col("timestamp") <= last_day(months))


def as_table(rows, months):
    end = after("start_date", pl.col("payments") * pl.col("months"))
    return rows.select(
        pl.exclude("payments", "months"),
        end_date=pl.when(end <= last_day(months)).then(end),
        plan=pl.when(pl.col("months") == 12).then(pl.lit("annual")).otherwise(pl.lit("monthly")),
    )


def steady_app(months, n=6_000):
    """Two thirds pay 4 a month and lapse at 20%; a third pay 24 a year and lapse at 50%."""
    monthly = subscribers(2 * n // 3, months, 1, 4.0, 0.2, prefix="m")
    return pl.concat([monthly, subscribers(n // 3, months, 12, 24.0, 0.5, seed=1, prefix="a")])


def charges(**users):
    """Thirty monthly subscribers at 10 and ten annual at 60, and (date, amount) of other users."""
    base = [subscribers(30, 3, 1, 10.0, 0.05), subscribers(10, 3, 12, 60.0, 0.05, prefix="a")]
    rows = [(user, date.fromisoformat(day), x) for user, own in users.items() for day, x in own]
    schema = {"user_id": pl.String, "timestamp": pl.Date, "revenue": pl.Float64}
    return pl.concat([as_log(pl.concat(base), 18), pl.DataFrame(rows, schema, orient="row")])
