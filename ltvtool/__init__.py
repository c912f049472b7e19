"""Lifetime value, retention, P(alive) and churn from event files, or from polars frames.

Each job is a function named as its command is, with the command's flags as keywords.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ltvtool.errors import LtvError

if TYPE_CHECKING:
    from ltvtool.ingest.reader import read_events
    from ltvtool.jobs.backtest import backtest
    from ltvtool.jobs.evaluate import evaluate
    from ltvtool.jobs.families import load_model
    from ltvtool.jobs.features import build_features
    from ltvtool.jobs.fit_retention import fit_retention
    from ltvtool.jobs.ingest import update_store
    from ltvtool.jobs.inspect import inspect
    from ltvtool.jobs.p_alive import p_alive
    from ltvtool.jobs.predict import predict
    from ltvtool.jobs.run import run
    from ltvtool.jobs.simulate import simulate
    from ltvtool.jobs.train_churn import train_churn
    from ltvtool.jobs.train_ltv import train_ltv

# Imported on first use, so that `ltvtool --help` does not wait for polars.
_HOMES = {
    "read_events": "ingest.reader",
    "backtest": "jobs.backtest",
    "build_features": "jobs.features",
    "evaluate": "jobs.evaluate",
    "fit_retention": "jobs.fit_retention",
    "inspect": "jobs.inspect",
    "load_model": "jobs.families",
    "p_alive": "jobs.p_alive",
    "predict": "jobs.predict",
    "run": "jobs.run",
    "simulate": "jobs.simulate",
    "train_churn": "jobs.train_churn",
    "train_ltv": "jobs.train_ltv",
    "update_store": "jobs.ingest",
}

__all__ = [
    "LtvError",
    "backtest",
    "build_features",
    "evaluate",
    "fit_retention",
    "inspect",
    "load_model",
    "p_alive",
    "predict",
    "read_events",
    "run",
    "simulate",
    "train_churn",
    "train_ltv",
    "update_store",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ltvtool' has no attribute {name!r}")
    return getattr(import_module(f"ltvtool.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
