"""Retention tables as SQL, pandas and GA4 write them. Lines are joined by `|`."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import ltvtool
from ltvtool.errors import InputError
from ltvtool.ingest.inputs import read_cohorts
from ltvtool.ingest.tables.retention import CohortLayout
from ltvtool.options.reading import ReadOptions


def cohorts_in(source, **layout):
    return read_cohorts(source, ReadOptions(), CohortLayout(**layout))


def curve(source):
    cells = cohorts_in(source).cells.filter(pl.col("period") > 0)
    return dict(cells.group_by("period").agg(pl.sum("active") / pl.sum("users")).rows())


GA4_TITLE = "# ----------|# Shop|# Cohort exploration|# 20240101-20240121|# ----------||"
SAME_CURVE = {
    "numbered from 1": "CohortMonth,1,2,3|2024-01-01,1.0,0.30,0.25|2024-02-01,1.0,0.30,",
    "percents from 1": "Cohort,Month 1,Month 2,Month 3|Jan 2024,100%,30%,25%|Feb 2024,100%,30%,",
    "counts from 1": "CohortIndex,1,2,3|CohortMonth,,,|2024-01,200.0,60.0,50.0|2024-02,400,120,",
    "an index of months": "CohortMonth,MonthIndex,RetentionRate|2024-01,0,1.0|2024-01,1,0.3|"
    "2024-01,2,0.25|2024-02,0,1.0|2024-02,1,0.3|2024-02,2,",
    "days after": "days_after_registration,retention|0,1.0|1,0.3|2,0.25",
    "weeks since": "signup_week,weeks_since_signup,pct_active|1,1,30|1,2,25|2,1,30",
    "rates beside counts": "total_installed_users,day_1_retention_pct,day_2_retention_pct,"
    "day_1_active_users|1000,30,25,300",
    "named counts": "install_date,installs,d1_users,d2_users|2024-01-01,200,60,50",
    "retained in percent": "signup_month,subscribers,retained_1m_%,retained_2m_%|2024-01,40,30,25",
    "beside revenue": "CohortMonth,CohortIndex,Customers,Revenue,CohortSize,RetentionRate|"
    "2024-01-01,1,200,9.5,200,1.0|2024-01-01,2,60,3.5,200,0.3|2024-01-01,3,50,4.5,200,0.25",
    "pandas' nunique": ",CohortMonth,CohortIndex,CustomerID|0,2024-01,1,200|1,2024-01,2,60|"
    "2,2024-01,3,50",
    "pandas' offsets": "cohort,period_number,n_customers|2024-01,<0 * MonthEnds>,200|"
    "2024-01,<MonthEnd>,60|2024-01,<2 * MonthEnds>,50",
    "pandas' spans": "cohort,age,users|2024-01-01,0 days,200|2024-01-01,1 days,60|"
    "2024-01-01,2 days,50",
    "a cohort to a column": "CohortPeriod,2024-01,2024-02|1,1.0,1.0|2,0.3,0.3|3,0.25,",
    "two dates": "cohort_month,order_month,customers|2024-01,2024-01,200|2024-01,2024-02,60|"
    "2024-01,2024-03,50|2024-02,2024-02,100|2024-02,2024-03,30",
    "two dates and a period": "cohort,seen,week_number,active_users|2024-01-01,2024-01-01,0,200|"
    "2024-01-01,2024-01-08,1,60|2024-01-01,2024-01-15,2,50",
    "columns by the calendar": "cohort,2024-01,2024-02,2024-03|2024-01,200,60,50|2024-02,0,300,90",
    "an outer join": "cohort_month,total_users,month_number,active_user|202401,200,NULL,80|"
    "202401,200,1,60|202401,200,2,50",
    "numbered groups": "activated,month_number,active_users|0,0,200|0,1,60|0,2,50|"
    "1,0,20|1,1,6|1,2,5",
    "rated cohorts": "cohort_month,cohort_size,month_1,month_2,quality|2024-01,200,0.2,0.25,Best|"
    "2024-02,200,0.4,,Average",
    "beside another share": "day,pct_paying,retention|1,5,0.3|2,4,0.25",
    "a spreadsheet's pivot": "Count of id,Column Labels,,,|Row Labels,1,2,3,Total|"
    "2024-01-01 00:00:00+05:30,200,60,50,310|2024-02-01 00:00:00+05:30,400,120,,520|"
    "Grand Total,600,180,50,830",
    "GA4's API": "cohort,cohortNthDay,cohortActiveUsers,cohortTotalUsers|cohort_0,0000,200,200|"
    "cohort_0,0001,60,200|cohort_0,0002,50,200",
    "GA4's exploration": GA4_TITLE + "Weekly cohort,Date,Cohort total users,Active users|"
    ",,200,200,Grand total|0001,RESERVED_TOTAL,200,1|0000,20240101-20240107,200,200|"
    "0001,20240101-20240107,200,60|0002,20240101-20240107,200,50",
    "GA4's overview": GA4_TITLE + "Date,Week 0,Week 1,Week 2|20240101-20240107,200,60,50|"
    "20240108-20240114,100,30,-1",
}


@pytest.mark.parametrize("shape", SAME_CURVE)
def test_every_shape_gives_the_same_curve_and_inspect_agrees(write, shape):
    path = write(SAME_CURVE[shape])
    assert curve(path) == pytest.approx({1: 0.3, 2: 0.25})
    assert "`fit-retention` accepts it" in ltvtool.inspect(path).report.answers[0]


def test_sizes_follow_from_counts_beside_rates(write):
    table = write("cohort,day,active_users,retention_rate|a,1,60,30|a,2,50,25|b,1,40,40")
    assert cohorts_in(table).cells["users"].to_list() == [200, 200, 100]


def test_one_of_two_curves_is_not_picked_at_random(write):
    with pytest.raises(InputError, match="'ios_pct', 'android_pct'"):
        curve(write("day,ios_pct,android_pct|1,40,30|7,20,10"))


def test_a_contract_that_nobody_can_leave_is_not_renumbered(write):
    assert curve(write("month,retention|1,1|2,1|3,0.5")) == {1: 1, 2: 1, 3: 0.5}


def test_a_period_with_no_row_is_zero_only_where_that_could_be(write):
    def table(scale):
        counts = {0: 200, 1: 20, 2: 10, 3: 6, 4: 4, 6: 4, 8: 2}
        rows = [
            f"2024-01-0{cohort},{day},{count * scale}"
            for cohort in (1, 2)
            for day, count in counts.items()
            if (cohort, day) != (2, 6)
        ]
        return write("|".join(["cohort_date,day_number,active_users", *rows]))

    assert [curve(table(1))[day] for day in (5, 6, 7)] == pytest.approx([0, 0.01, 0])
    assert curve(table(100)).keys() == {1, 2, 3, 4, 6, 8}
    assert curve(table(100))[6] == pytest.approx(0.02)


def test_checkpoints_have_no_zeros_between_them(write):
    assert curve(write("day,users|0,20|1,8|3,4|7,2|14,1")).keys() == {1, 3, 7, 14}


TRUE_ZEROS = (
    "first_week,0,1,2,3|2024-01-01,1.0,0.1,0.06,0.04|2024-01-08,1.0,0.1,0.06,0|"
    "2024-01-15,1.0,0.1,0,0|2024-01-22,1.0,0,0,0|2024-03-04,1.0,0.1,0.06,0.04|"
    "2024-03-11,1.0,0.1,0.06,{0}|2024-03-18,1.0,0.1,{0},{0}"
)


@pytest.mark.parametrize("future", ["", "0"])
def test_zeros_are_true_where_a_younger_cohort_has_come_further(write, future):
    assert curve(write(TRUE_ZEROS.format(future))) == pytest.approx({1: 0.6 / 7, 2: 0.04, 3: 0.016})


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", ["group by", "pivot", "pivot filled with zeros"])
def test_sparse_cohorts_give_the_true_curve(shape, seed):
    random = np.random.default_rng(seed)
    truth = pl.DataFrame(
        [
            (date(2024, 1, 1) + timedelta(weeks=start), week, 40, active)
            for start in range(12)
            for week in range(min(12 - start, 7))
            for active in [random.binomial(40, 0.12 / week) if week else 40]
        ],
        ["cohort", "week", "size", "active"],
        orient="row",
    )
    table = truth.filter(pl.col("active") > 0)
    if shape != "group by":
        table = table.sort("week").pivot("week", index=["cohort", "size"], values="active")
    expected = truth.filter(pl.col("week") > 0).group_by("week").agg(pl.mean("active") / 40)
    found = curve(table.fill_null(0) if "zeros" in shape else table)
    assert found == pytest.approx(dict(expected.rows()))


def test_a_last_period_that_is_far_too_low_is_pointed_out(write):
    rows = (
        "2024-01,900,300,250,200,40|2024-02,900,300,250,50,|2024-03,900,300,60,,|2024-04,900,70,,,"
    )
    notes = cohorts_in(write(f"cohort,M0,M1,M2,M3,M4|{rows}")).notes
    assert any(note.problem and "--as-of 2024-04-30" in note.text for note in notes)


@pytest.mark.parametrize(
    "text",
    [
        "cohort,installs,D1,D3,D7|2026-03-23,819,0.175,0.21,0.256|2026-03-30,729,0.117,0.145,",
        "cohort,users,Day 0,Day 1,Day 7|a,900,4%,9%,21%",
        "cohort,users,W1,W2|a,900,$0.40,$0.30",
        "date,installs,ltv_d1,ltv_d7|2024-01-01,900,0.4,0.3",
        "date,installs,d1_roas,d7_roas,d30_roas|2024-01-01,900,0.1,0.3,0.6",
        "cohort,day,users,cumulative_revenue|a,1,900,5|a,2,900,7|a,3,900,9",
        "cohort,day,arpu|a,1,0.1|a,2,0.2",
    ],
)
def test_cumulative_revenue_is_never_taken_for_retention(write, text):
    with pytest.raises(InputError, match="cumulative revenue"):
        ltvtool.fit_retention(write(text))
    assert ltvtool.inspect(write(text)).summary()["kind"] == "table of cumulative revenue"


def test_inspect_does_not_offer_a_table_that_the_command_refuses(write):
    answer = ltvtool.inspect(write("Date,Installs,D1,D7|2024-01-01,200,40,20")).report.answers[0]
    assert "accepts" not in answer
    assert "--values" in answer
