"""Lifetime value, retention, P(alive) and churn from event files, or from data frames.

Each job is a function named as its command is, with the command's flags as keywords.
"""

from functools import cache
from importlib import import_module
from typing import Any

from ltvtool.errors import LtvError

# Imported on first use, so that `ltvtool --help` does not wait for polars.
_JOBS = {
    "backtest": "jobs.backtest",
    "build_features": "jobs.features",
    "compare": "jobs.compare",
    "evaluate": "jobs.evaluate",
    "fit_retention": "jobs.fit_retention",
    "fit_revenue": "jobs.fit_revenue",
    "forecast": "jobs.forecast",
    "inspect": "jobs.inspect",
    "p_alive": "jobs.p_alive",
    "predict": "jobs.predict",
    "read_events": "ingest.inputs",
    "run": "jobs.run",
    "simulate": "jobs.simulate",
    "train_churn": "jobs.train_churn",
    "train_ltv": "jobs.train_ltv",
    "update_store": "jobs.ingest",
}

__all__ = ["LtvError", "load_model"]
__all__ += _JOBS


@cache
def __getattr__(name: str) -> Any:
    if name == "load_model":
        return import_module("ltvtool.jobs.families").load_model
    if name not in _JOBS:
        raise AttributeError(f"module 'ltvtool' has no attribute {name!r}")
    from ltvtool.keywords import with_keywords

    job = with_keywords(getattr(import_module(f"ltvtool.{_JOBS[name]}"), name))
    job.__module__ = __name__  # Where pickle looks for it.
    return job


def __dir__() -> list[str]:
    return __all__
