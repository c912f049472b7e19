"""Columns of a labelled table that were filled in once the outcome was known."""

import re
from dataclasses import dataclass

import polars as pl

from ltvtool.features.leaks import share_explained

# Of the outcome's variance. One honest number would need an AUC of about 0.96 to explain the
# first, and 0.88 the second. A copy of the label with 5% of its rows wrong explains about 0.8.
_DECIDES = 0.65
_SUSPICIOUS = 0.4
_ABOUT_LEAVING = re.compile(r"churn|attrit|cancel|terminat|(^|_)exit|unsubscri|reason")
_EXPLAINED_IF_SO_NAMED = 0.1
# A value that only churners have, such as a reason for leaving.
_PURITY = 0.995
_LEAST_SHARE_OF_CHURNERS = 0.2
_LEAST_CHURNERS = 20
_MOST_ROWS = 50_000


@dataclass(frozen=True)
class Suspect:
    column: str
    explained: float
    is_leak: bool


def find_suspects(features: pl.DataFrame, churned: pl.Series) -> list[Suspect]:
    step = 1 + len(churned) // _MOST_ROWS
    features, churned = features.gather_every(step), churned.gather_every(step)
    found = []
    for values in features:
        explained = share_explained(values, churned)
        least = _EXPLAINED_IF_SO_NAMED if _ABOUT_LEAVING.search(values.name) else _DECIDES
        marks = (_only_churners_have(it, churned) for it in (values, values.is_null()))
        is_leak = explained > least or any(marks)
        if is_leak or explained > _SUSPICIOUS:
            found.append(Suspect(values.name, explained, is_leak))
    return found


def _only_churners_have(values: pl.Series, churned: pl.Series) -> bool:
    """Where nearly everyone churns, so would nearly all who have any value."""
    groups = (
        pl.DataFrame({"value": values, "churned": churned})
        .group_by("value")
        .agg(pl.len(), pl.col("churned").sum())
    )
    least = max(_LEAST_SHARE_OF_CHURNERS * int(churned.sum()), _LEAST_CHURNERS)
    stayers_expected = pl.col("len") * (~churned).mean()
    is_pure = pl.col("churned") >= _PURITY * pl.col("len")
    is_large = (pl.col("churned") >= least) & (stayers_expected >= _LEAST_CHURNERS)
    return groups.filter(is_pure & is_large).height > 0
