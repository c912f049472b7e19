"""Made-up files in the shapes of real exports, and the figures that `inspect` must give."""

from pathlib import Path

import pytest

from ltvtool import inspect, update_store
from ltvtool.errors import InputError

EXPORTS = Path(__file__).with_name("exports")

FIGURES = {
    "ad_file": {"payers": 1, "ad_revenue": 0.05},
    "adjust_cents.csv": {"revenue": 4.99},
    "adjust_either_id.csv": {"revenue": 4.99},
    "adjust_sub_sandbox.csv": {"revenue": 0},
    "af_app_currency.csv": {"revenue": 7.5},
    "amp_warehouse.csv": {"revenue": 4.99},
    "anonymous_money.csv": {"revenue": 20},
    "checkout_price.csv": {"revenue": 9.99},
    "email_case.csv": {"users": 2},
    "ga_resent_next_day.json": {"revenue": 10.81},
    "ga_resent_one_odd.json": {"revenue": 110},
    "gems.csv": {"revenue": 15.97},
    "grand_total.csv": {"revenue": 40},
    "member_and_account.csv": {"users": 5},
    "minor_units.csv": {"revenue": 30.05},
    "mp_case2.json": {"revenue": 10, "ad_revenue": 0.01},
    "mp_types_emptylist_obj.json": {"users": 1, "revenue": 4.99},
    "order_status.csv": {"revenue": 210},
    "paypal_activity.csv": {"revenue": 250},
    "placeholder_transaction.csv": {"revenue": 20},
    "rc_corrected": {"revenue": 29.99},
    "rc_imported.csv": {"revenue": 39.96},
    "rc_v3_flags.csv": {"revenue": 9.99},
    "rc_v3_refund": {"revenue": 1, "refunds": -9.99},
    "refunds_file": {"revenue": 30},
    "rewarded_ads.csv": {"payers": 1, "ad_revenue": 0.05},
    "shopify_orders.csv": {"revenue": 180, "refunds": -100, "purchases": 4},
    "stripe_no_refund_column.csv": {"revenue": 10},
    "total_on_each_line.csv": {"revenue": 42, "purchases": 2},
    "two_items_one_price.csv": {"revenue": 20, "purchases": 2},
    "two_revenue_columns.csv": {"revenue": 25.99},
}
FLAGS = {"minor_units.csv": {"revenue_scale": 0.01, "rate": "JPY=0.0067"}}


def figures(source, names, **flags):
    found = inspect(source, **flags).summary()
    return {name: found[name] for name in names}


@pytest.mark.parametrize("name", FIGURES)
def test_an_export_and_a_store_of_it_give_the_true_figures(name, tmp_path):
    right, flags = FIGURES[name], FLAGS.get(name, {})
    assert figures(EXPORTS / name, right, **flags) == pytest.approx(right, abs=1e-6)
    update_store(EXPORTS / name, tmp_path / "store", **flags)
    assert figures(tmp_path / "store", right) == pytest.approx(right, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "flags"),
    [("local_currency.csv", {}), ("stripe_two_currencies.csv", {"revenue_col": "Amount"})],
)
def test_yen_are_never_added_to_dollars(name, flags):
    with pytest.raises(InputError, match="--rate"):
        inspect(EXPORTS / name, **flags)


def test_money_left_out_is_named_and_survives_quiet_only_above_one_percent(read, write):
    def note(amount):
        path = write(f"user_id,date,amount|a,2024-01-01,1000|,2024-01-01,{amount}")
        return next(it for it in read(path).activity.notes if "no user id" in it.text)

    assert (note(11).problem, note(9).problem) == (True, False)
    assert "worth 900.00" in read(EXPORTS / "anonymous_money.csv").notes
