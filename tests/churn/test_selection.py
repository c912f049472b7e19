import numpy as np
import polars as pl
import pytest

from ltvtool.churn.selection import Selection
from ltvtool.errors import UsageError
from ltvtool.options.churn import ListOptions


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    chances = rng.random(4000) * 0.8
    columns = {"p_churn": chances, "churned": rng.random(4000) < chances}
    return pl.DataFrame(columns).with_columns(revenue_at_risk=1 - pl.col("p_churn"), as_of=0)


def listed(rows, precision=None, recall=None, top=None, rank_by=None):
    selection = Selection().changed(
        ListOptions.of({"precision": precision, "recall": recall, "top": top, "rank_by": rank_by})
    )
    return rows.filter(selection.flags(rows))


def test_a_precision_gives_the_longest_list_expected_to_reach_it(rows):
    found = listed(rows, precision="60%")
    assert 0.6 <= found["p_churn"].mean() < 0.601
    assert found["churned"].mean() == pytest.approx(0.6, abs=0.03)


def test_a_recall_gives_the_shortest_list_expected_to_reach_it(rows):
    found = listed(rows, recall=0.5)
    assert 0.5 <= found["p_churn"].sum() / rows["p_churn"].sum() < 0.501
    assert found["churned"].sum() / rows["churned"].sum() == pytest.approx(0.5, abs=0.03)
    assert listed(rows, recall=1).height == rows.height


@pytest.mark.parametrize(
    ("top", "size"), [(None, 400), ("7%", 280), (0.25, 1000), ("1", 1), (30, 30), (9999, 4000)]
)
def test_top_is_a_count_or_a_share(rows, top, size):
    assert listed(rows, top=top)["p_churn"].min() == rows["p_churn"].sort()[-size]
    assert listed(rows.with_columns(p_churn=0.5), top=top).height == size


def test_top_by_revenue_ranks_by_revenue_at_risk(rows):
    assert listed(rows, top=5, rank_by="revenue")["p_churn"].max() == rows["p_churn"].sort()[4]


def test_a_precision_out_of_reach_flags_nobody(rows):
    assert listed(rows, precision=0.9).is_empty()


@pytest.mark.parametrize(
    "given",
    [
        {"top": 5, "recall": 0.5},
        {"top": 0},
        {"top": "lots"},
        {"precision": 80},
        {"recall": 0.5, "rank_by": "revenue"},
    ],
)
def test_bad_selections_are_refused(rows, given):
    with pytest.raises(UsageError, match="--"):
        listed(rows, **given)
