"""P(alive) and the next 30 days' visits with lifetimes: EVENTS.csv OUTPUT.csv MODEL WAY.

The WAY `manual` is the one in lifetimes' manual. `tuned` sums the visits with pandas, and fits and
scores each distinct history once.
"""

import sys

import numpy as np
import pandas as pd
import pyarrow.csv
from lifetimes import BetaGeoFitter, ParetoNBDFitter
from lifetimes.utils import summary_data_from_transaction_data

FITTERS = {"bg-nbd": BetaGeoFitter, "pareto-nbd": ParetoNBDFitter}


def summarise(visits: pd.DataFrame) -> pd.DataFrame:
    user, user_ids = pd.factorize(visits["user_id"])
    day = visits["timestamp"].to_numpy().astype("datetime64[D]").astype(np.int64)
    pairs = pd.unique(user << 16 | day)
    days = pd.Series(pairs & 0xFFFF).groupby(pairs >> 16).agg(["size", "min", "max"])
    summary = {
        "frequency": days["size"] - 1,
        "recency": days["max"] - days["min"],
        "T": day.max() - days["min"],
    }
    return pd.DataFrame(summary).set_axis(user_ids.rename("user_id"))


if __name__ == "__main__":
    source, output, model, way = sys.argv[1:]
    np.random.seed(0)  # The Pareto/NBD fitter draws its starting point from numpy's global state.
    events = pd.read_csv(
        source,
        engine="pyarrow",
        usecols=["user_id", "timestamp", "event"],
        dtype={"event": "category"},
        parse_dates=["timestamp"],
    )
    visits = events[events["event"] != "refund"]
    columns = ["frequency", "recency", "T"]
    if way == "manual":
        users = histories = summary_data_from_transaction_data(visits, "user_id", "timestamp")
        weights = None
    else:
        users = summarise(visits)
        histories = users.value_counts(columns).reset_index()
        weights = histories.pop("count")
    history = [histories[name] for name in columns]
    fitter = FITTERS[model]().fit(*history, weights=weights)
    histories["p_alive"] = fitter.conditional_probability_alive(*history)
    histories["expected_active_days"] = fitter.conditional_expected_number_of_purchases_up_to_time(
        30, *history
    )
    users = users.reset_index()
    if way == "manual":
        users.rename(columns={"T": "age"}).to_csv(output, index=False)
    else:
        scored = users.merge(histories, on=columns).rename(columns={"T": "age"})
        pyarrow.csv.write_csv(pyarrow.Table.from_pandas(scored, preserve_index=False), output)
    fitter.params_.to_json(f"{output}.json")
