from datetime import date

import pytest

from ltvtool import fit_retention
from ltvtool.errors import InputError, UsageError
from ltvtool.ingest.inputs import read_cohorts
from ltvtool.ingest.tables.retention import CohortLayout, typed_cohorts
from ltvtool.options.reading import ReadOptions
from ltvtool.retention.observations import Points


def curve(cohorts):
    points = Points.pooled(cohorts.cells).between(1)
    return dict(zip(points.periods, points.rates, strict=True))


SAME_CURVE = {
    "fractions": "day,retention\n1,0.4\n2,0.3\n7,0.2\n",
    "percents": "Day,Retention %\nDay 1,40\nDay 2,30\nDay 7,20\n",
    "out of order": "period,retention,users\n7,20%,50\n0,100%,50\n2,30%,50\n1,40%,50\n",
    "counts alone": "day,users\n0,500\n1,200\n2,150\n7,100\n",
    "counts and rates": "CohortDate,CohortSize,DaysLater,TotalRetained,PercentRetained\n"
    "2024/01/01,500,1,200,40\n2024/01/01,500,2,150,30\n2024/01/01,500,7,100,20\n",
    "weighted by size": "cohort,day,retention,users\n"
    "a,1,0.3,3000\nb,1,0.7,1000\na,2,0.3,3000\na,7,0.2,3000\nb,2,,1000\n",
    "wide counts": 'Cohort,Users,Day 0,Day 1,Day 2,Day 7\nAll Users,"4,000","4,000",9,9,9\n'
    'Jan 1,"3,000","3,000","1,100",900,600\nJan 2,"1,000","1,000",500,12*,-\n',
    "wide percents": "Retention report\n\nDate;Installs;D1;D2;D7\n13.02.2024;200;40,0%;30%;20%\n",
    "ad network": "day,installs,retention_1,retention_2,retention_7,pub_revenue_1\n"
    "2024-01-01,1000,0.4,0.3,0.2,3.2\n",
    "first day": 'Date,Total profiles,< 1 Day,Day 1,Day 2,Day 7\n"\tJan 1",50,100%,40%,30%,20%\n',
    "size in period 0": "cohort,M0,M1,M2,M7\na,500,40%,30%,20%\n",
    "bare periods": "cohort,0,1,2,7\na,50,20,15,10\n",
    "two groups": "group,0.0,1.0,2.0,7.0\nAll Stars,1,0.5,0.3,0.2\nb,1,0.3,0.3,0.2\n",
    "percents of 100": "cohort,users,W0,W1,W2,W7\na,80,100,40,30,20\n",
}


@pytest.mark.parametrize("text", SAME_CURVE.values(), ids=SAME_CURVE)
def test_every_shape_of_table_gives_the_same_curve(csv, text):
    assert curve(read_cohorts(csv(text), ReadOptions(), CohortLayout())) == pytest.approx(
        {1: 0.4, 2: 0.3, 7: 0.2}
    )


@pytest.mark.parametrize(
    "points", ["1=40%, 7=0.5%", "d7=0.005,d1=.4", "1=40,7=0.5", {1: 0.4, 7: 0.005}]
)
def test_points_are_percentages_or_fractions(points):
    assert curve(typed_cohorts(points, CohortLayout())) == pytest.approx({1: 0.4, 7: 0.005})


@pytest.mark.parametrize("points", ["", "1=40%,7", "1=40%,7=0.5", "1=140%,2=9%", "1=4%,1=3%"])
def test_bad_points_name_the_flag(points):
    with pytest.raises(UsageError, match="--points"):
        typed_cohorts(points, CohortLayout())


def test_zeros_that_pad_young_cohorts_are_unknown_but_true_zeros_count(csv):
    padded = "Date,Week 0,Week 1,Week 2,Week 3\na,1000,300,200,0\nb,1000,300,0,0\nc,1000,0,0,0\n"
    cohorts = read_cohorts(csv(padded), ReadOptions(), CohortLayout())
    assert cohorts.unit == "week"
    assert curve(cohorts) == pytest.approx({1: 0.3, 2: 0.2})
    small = "Date,Week 0,Week 1,Week 2,Week 3\na,10,3,3,0\nb,10,3,0,0\nc,10,0,0,0\n"
    assert curve(read_cohorts(csv(small), ReadOptions(), CohortLayout())) == pytest.approx(
        {1: 0.2, 2: 0.1, 3: 0}
    )


def test_as_of_drops_the_cells_that_had_not_finished(csv):
    table = csv("Date,Installs,D1,D7\n2024-01-01,100,0.4,0.2\n2024-01-02,100,0.3,0.01\n")
    cohorts = read_cohorts(table, ReadOptions(as_of=date(2024, 1, 8)), CohortLayout())
    assert curve(cohorts) == pytest.approx({1: 0.35, 7: 0.2})


def test_users_that_fall_with_retention_are_not_the_cohorts_size(csv):
    table = csv("day,users,retention\n0,500,1\n1,200,0.4\n2,150,0.3\n")
    assert read_cohorts(table, ReadOptions(), CohortLayout()).cells["users"].to_list() == [500] * 3


def test_cells_that_could_be_counts_or_percentages_are_not_guessed(csv):
    table = csv("Date,Installs,D1,D7\n2024-01-01,200,40,20\n")
    with pytest.raises(InputError, match="--values"):
        read_cohorts(table, ReadOptions(), CohortLayout())
    assert curve(read_cohorts(table, ReadOptions(), CohortLayout(values="counts")))[1] == 0.2
    assert curve(read_cohorts(table, ReadOptions(), CohortLayout(values="percents")))[1] == 0.4


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("day,retention\n1,0.4\n2,1.3\n", {}, "line 3.*130%"),
        ("day,retention\n1,0.4\n2,-0.3\n", {}, "line 3"),
        ("day,retention\n1,0.4\n2,0.3\n2,0.2\n", {}, "line 4.*second time"),
        ("day,retention\n1,0.4\n2.5,0.3\n", {}, "line 3.*not a period"),
        ("day,retention\n1,0.4\n2,lots\n", {}, "line 3.*not a number"),
        ("cohort,D1,D2\na,400,300\n", {}, "cohort's size"),
        ("cohort,2023,2024\na,1,0.4\n", {}, "look like dates"),
        ("cohort,D1,W1,W2\na,0.4,0.3,0.2\n", {}, "mixes units"),
        ("day,retention\n1,0.4\n2,0.3\n", {"by": "country"}, "--by country"),
        ("day,retention\n1,0.4\n2,0.5\n", {"kind": "survival"}, "cannot rise"),
    ],
)
def test_a_bad_table_says_what_and_where(csv, text, options, words):
    with pytest.raises(InputError, match=words):
        fit_retention(csv(text), **options)


def test_a_table_of_days_cannot_be_read_as_weeks(csv):
    with pytest.raises(UsageError, match="counts days"):
        fit_retention(csv(SAME_CURVE["fractions"]), period="week")


def test_our_own_output_can_be_fitted_again(tmp_path):
    first = fit_retention(points="1=40%,2=31%,7=19%", period="week", cohort_size=900)
    first.write_table(tmp_path / "curve.csv")
    assert fit_retention(tmp_path / "curve.csv").table.equals(first.table)
