"""Day-180 LTV from pandas features and one LightGBM model: EVENTS.csv OUTPUT.parquet."""

import sys

import lightgbm
import pandas as pd

from benchmarks.peers.pandas_features import day_7_features, read_events


def predict_ltv(users: pd.DataFrame) -> pd.Series:
    """Learn the revenue after day 7, stopping early on the latest fifth of the labelled users."""
    features = users.drop(columns=["user_id", "install_date", "actual_ltv"])
    future = (users["actual_ltv"] - users["observed_revenue"]).dropna()
    installed = users["install_date"][future.index]
    is_later = installed > installed.quantile(0.8)
    earlier, later = (
        lightgbm.Dataset(features.loc[rows.index], rows)
        for rows in (future[~is_later], future[is_later])
    )
    model = lightgbm.train(
        {"objective": "l2", "learning_rate": 0.05, "min_data_in_leaf": 200, "verbose": -1},
        earlier,
        num_boost_round=1_000,
        valid_sets=[later],
        callbacks=[lightgbm.early_stopping(30, verbose=False)],
    )
    return users["observed_revenue"] + model.predict(features)


if __name__ == "__main__":
    source, output = sys.argv[1:]
    users = day_7_features(read_events(source))
    users.assign(predicted_ltv=predict_ltv(users)).to_parquet(output, index=False)
