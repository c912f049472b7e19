"""A dozen day-7 features and the day-180 label with pandas: EVENTS OUTPUT.parquet."""

import sys

import pandas as pd


def read_events(path: str) -> pd.DataFrame:
    if path.endswith(".parquet"):
        return pd.read_parquet(path, read_dictionary=["event", "country"])
    return pd.read_csv(
        path,
        engine="pyarrow",
        dtype={"event": "category", "country": "category", "level": "float32"},
        parse_dates=["timestamp"],
    )


def day_7_features(events: pd.DataFrame) -> pd.DataFrame:
    events["user"], user_ids = pd.factorize(events.pop("user_id"))
    day = events.pop("timestamp").dt.normalize()
    events["install_date"] = day.groupby(events["user"]).transform("min")
    events["age"] = (day - events["install_date"]).dt.days

    early = events[events["age"] <= 7]
    bought = early["event"] == "purchase"
    early = early.assign(
        active_age=early["age"].where(~early["event"].isin(["push_received", "refund"])),
        session=early["event"] == "session_start",
        ad=early["event"] == "ad_impression",
        gift=early["event"] == "gift_sent",
        price=early["revenue"].where(bought),
        purchase_age=early["age"].where(bought),
    )
    features = early.groupby("user").agg(
        install_date=("install_date", "first"),
        country=("country", "first"),
        observed_revenue=("revenue", "sum"),
        active_days=("active_age", "nunique"),
        last_active_day=("active_age", "max"),
        sessions=("session", "sum"),
        purchases=("price", "count"),
        largest_purchase=("price", "max"),
        first_purchase_day=("purchase_age", "min"),
        last_purchase_day=("purchase_age", "max"),
        ads=("ad", "sum"),
        gifts=("gift", "sum"),
        max_level=("level", "max"),
    )
    days_lived = (day.max() - features["install_date"]).dt.days
    ltv = events["revenue"].where(events["age"] <= 180).groupby(events["user"]).sum()
    features["actual_ltv"] = ltv.where(days_lived >= 180)
    features.insert(0, "user_id", user_ids)
    return features[days_lived >= 7]


if __name__ == "__main__":
    source, output = sys.argv[1:]
    day_7_features(read_events(source)).to_parquet(output, index=False)
