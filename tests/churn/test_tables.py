"""`train-churn --target`, on tables drawn from known models."""

import numpy as np
import polars as pl
import pytest

import ltvtool
from ltvtool import LtvError, evaluate, predict, train_churn
from ltvtool.churn.tables.lifetimes import RemainingLife
from ltvtool.evaluation.classification import auc, deciles
from ltvtool.fitting.special import sigmoid

CONTRACTS = ["Month-to-month", "One year", "Two year"]


def customers(n, seed=0, offset=0.0):
    """A table like a telecom's, and each customer's true chance of churn."""
    rng = np.random.default_rng(seed)
    tenure, charges = rng.integers(0, 73, n), rng.uniform(18, 120, n).round(2)
    calls, contract = rng.poisson(1.5, n), rng.choice(CONTRACTS, n, p=[0.55, 0.25, 0.2])
    fibre, monthly = rng.random(n) < 0.4, contract == CONTRACTS[0]
    log_odds = offset - 1.8 - 0.025 * tenure + 1.1 * (calls >= 4) + 1.2 * monthly
    chances = sigmoid(log_odds + 0.02 * (charges - 50) * fibre + 0.8 * monthly * (tenure < 12))
    columns = {
        "customerID": [f"{seed}-{number:05}" for number in range(n)],
        "gender": rng.choice(["Female", "Male"], n),
        "tenure": tenure,
        "Contract": contract,
        "Fibre": np.where(fibre, "Yes", "No"),
        "SupportCalls": calls,
        "MonthlyCharges": charges,
        "TotalCharges": np.where(tenure > 0, (tenure * charges).round(2).astype(str), " "),
        "Churn": np.where(rng.random(n) < chances, "Yes", "No"),
    }
    return pl.DataFrame(columns), chances


def quick(table, target="Churn", **options):
    return train_churn(table, target=target, model="gbm", param="num_iterations=8", **options)


def notes(result):
    return " ".join(note.text for note in result.report.notes)


@pytest.fixture(scope="module")
def small():
    return customers(400, seed=2)[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    customers(7_000)[0].write_csv(folder / "customers.csv")
    return folder


@pytest.fixture(scope="module")
def trained(folder):
    result = train_churn(folder / "customers.csv", target="churn", revenue_col="MonthlyCharges")
    result.model.save(folder / "churn.model")
    return result


def test_auc_is_within_a_hundredth_of_the_true_chances(trained, folder):
    table, truth = customers(7_000)
    assert trained.summary()["auc"] == pytest.approx(auc(table["Churn"] == "Yes", truth), abs=0.01)
    later, truth = customers(20_000, seed=1)
    chances = predict(folder / "churn.model", later.drop("Churn")).table["p_churn"]
    churned = later["Churn"] == "Yes"
    assert auc(churned, chances) > auc(churned, truth) - 0.01
    by_decile = deciles(truth, chances)
    # Two standard errors of a decile's churn rate in the training table.
    assert (by_decile["predicted"] - by_decile["actual"]).abs().max() < 2 * (0.25 / 700) ** 0.5


def test_the_report_says_that_its_figures_are_not_out_of_time(trained):
    assert trained.summary()["out_of_time"] is False
    assert "not out of time" in trained.report.answers[-1]
    assert trained.model.table.columns["total_charges"] == "number"


def test_cross_validation_finds_nothing_in_noise_even_with_copied_rows():
    noise = customers(1_200)[0].drop("customerID").with_columns(pl.col("Churn").shuffle(1))
    assert train_churn(pl.concat([noise] * 2), target="Churn").summary()["auc"] < 0.58


def test_the_list_has_ids_reasons_and_revenue(trained):
    later = customers(300, seed=3)[0]
    result = predict(trained.model, later.drop("Churn").reverse(), top=30, by="Contract")
    rows = result.table
    assert rows["user_id"].to_list() == later["customerID"].to_list()
    assert rows["at_risk"].sum() == rows["reason_1"].count() == 30
    assert "contract is Month-to-month" in rows["reason_1"]
    expected = rows["p_churn"] * later["MonthlyCharges"]
    assert rows["revenue_at_risk"].to_numpy() == pytest.approx(expected, abs=1e-5)
    groups = result.summary()["tables"]["groups"]
    assert [group["group"] for group in groups] == CONTRACTS


def test_a_score_depends_on_its_own_row_alone(trained):
    later = customers(300, seed=3)[0]
    whole = predict(trained.model, later).table["p_churn"]
    shouted = later.head(1).with_columns(pl.col("Contract").str.to_uppercase(), Churn=pl.lit("No"))
    assert predict(trained.model, shouted[:, ::-1]).table["p_churn"].item() == whole[0]
    with pytest.raises(LtvError, match="has no column 'contract'"):
        predict(trained.model, later.drop("Contract"))
    recoded = later.with_columns(Fibre=(pl.col("Fibre") == "Yes").cast(pl.Int8))
    assert "'fibre' is blank, or holds mostly values" in notes(predict(trained.model, recoded))


def test_evaluate_leaves_out_the_rows_that_were_trained_on(trained):
    both = pl.concat([customers(7_000)[0].head(500), customers(300, seed=3)[0]])
    assert evaluate(predict(trained.model, both).table).summary()["judged"] == 300
    assert evaluate(trained.table).summary()["auc"] == pytest.approx(
        trained.summary()["auc"], abs=1e-4
    )


def test_evaluate_takes_the_labels_from_a_later_table(trained, tmp_path):
    later = customers(300, seed=3)[0]
    rows = predict(trained.model, later.drop("Churn")).table
    rows.write_csv(tmp_path / "list.csv")
    known = later.select("customerID", "Churn").head(250).reverse()
    result = evaluate(tmp_path / "list.csv", known, min_auc=0.99, by="contract")
    expected = auc(later["Churn"][:250] == "Yes", rows["p_churn"][:250])
    assert result.summary()["auc"] == pytest.approx(expected)
    assert result.failed_gates


def test_oversampling_leaves_the_chances_calibrated():
    table, _ = customers(4_000, offset=-2)
    model = train_churn(table, target="Churn", model="gbm", oversample="50%").model
    later, truth = customers(4_000, seed=1, offset=-2)
    assert predict(model, later).table["p_churn"].mean() == pytest.approx(truth.mean(), rel=0.2)


@pytest.mark.parametrize(
    ("target", "churner", "stayer"),
    [
        ("Exited", 1, 0),
        ("churn", "True.", "False."),
        ("y", True, False),
        ("is_active", 0, 1),
        ("not_renewed", "Y", "n"),
        ("Attrition_Flag", "Attrited Customer", "Existing Customer"),
        ("status", "Churned", "Not churned"),
        ("class=2", 2, 1),
        ("gone=x", "x", None),
    ],
)
def test_labels_are_read_as_people_write_them(small, target, churner, stayer):
    churned = small["Churn"] == "Yes"
    labels = pl.Series(target.partition("=")[0], [churner if it else stayer for it in churned])
    rows = quick(small.drop("Churn").with_columns(labels), target).table
    assert rows["churned"].to_list() == churned.to_list()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"Churn": pl.col("SupportCalls") + 1}, {}, "not clear which values"),
        ({"Churn": pl.lit("No")}, {}, "0 customers who churned"),
        ({"customerID": pl.col("tenure")}, {}, "on an earlier row too"),
        ({"tenure": -pl.col("tenure")}, {"tenure_col": "tenure"}, "is negative"),
        ({}, {"horizon": 30}, "--horizon cannot be used with --target"),
        ({}, {"lead": 3}, "--lead cannot be used with --target"),
        ({}, {"ignore_col": "gendre"}, "no column 'gendre'"),
        ({}, {"target": "Chrun"}, "no column 'Chrun'"),
    ],
)
def test_what_cannot_be_learnt_from_is_refused_by_its_cause(small, change, options, message):
    with pytest.raises(LtvError, match=message):
        quick(small.with_columns(**change), **options)


def test_blank_labels_are_unknown_and_not_stays(small):
    blanked = small.with_columns(Churn=pl.when(pl.row_index() >= 50).then("Churn"))
    assert quick(blanked).table["user_id"].to_list() == small["customerID"][50:].to_list()


@pytest.mark.parametrize("extra", [{}, {"date": pl.date(2024, 1, 1 + pl.col("tenure") % 28)}])
def test_without_a_target_the_likely_column_is_named(small, extra):
    table = small.with_columns(active_member=pl.col("tenure") % 2, **extra)
    with pytest.raises(LtvError, match="is a table of customers") as error:
        train_churn(table)
    assert "--target Churn" in error.value.hint
    assert "--target Churn" in ltvtool.inspect(table).report.answers[0]


def test_a_log_with_a_churn_column_is_still_a_log(tmp_path):
    users = np.tile(np.arange(3_000), 2)
    log = {"user_id": users, "date": np.repeat(["2024-01-01", "2024-01-02"], 3_000)}
    pl.DataFrame(log | {"churned": users % 2}).write_csv(tmp_path / "log.csv")
    assert ltvtool.read_events(tmp_path / "log.csv").n_users == 3_000


def test_columns_filled_in_after_the_outcome_are_left_out(small):
    churned, row = pl.col("Churn") == "Yes", pl.row_index()
    leaky = small.with_columns(
        account_state=pl.when(churned ^ (row % 50 == 0)).then(pl.lit("B")).otherwise(pl.lit("A")),
        rival=pl.when(churned & (row % 5 < 2)).then(pl.lit("Acme") + (row % 3).cast(pl.String)),
    )
    result = quick(leaky)
    assert result.summary()["leaks"] == ["account_state", "rival"]
    assert result.table["p_churn"].to_list() == quick(small).table["p_churn"].to_list()
    assert quick(leaky, attribute="account_state").summary()["auc"] > 0.9


def test_a_strong_honest_column_is_kept():
    rng = np.random.default_rng(0)
    idle = rng.normal(size=2_000)
    table = pl.DataFrame({"idle": idle, "Churn": rng.random(2_000) < sigmoid(3 * idle - 1)})
    result = quick(table)
    assert "may be a leak" in notes(result)
    assert result.summary()["auc"] > 0.88


def test_personal_details_and_row_numbers_reach_no_model_or_list(small):
    row = pl.row_index()
    table = small.with_columns(
        RowNumber=row, contact=pl.format("someone{}@example.com", row % 9), Surname=pl.lit("Okafor")
    ).with_columns(Surname=pl.when(row % 2 == 0).then("Surname").otherwise(pl.lit("Smith")))
    result = quick(table)
    assert result.model.model_id == quick(small).model.model_id
    assert not {"contact", "surname", "row_number"} & set(result.table.columns)


def test_remaining_life_matches_known_hazards():
    """With a hazard of h a month, the life left up to a cap is (1 - (1 - h)^cap) / h."""
    rng = np.random.default_rng(0)
    plan, price = rng.integers(0, 2, 6_000), rng.uniform(20, 40, 6_000)
    hazard = np.array([0.08, 0.02])[plan]
    life, observed = rng.geometric(hazard), rng.integers(0, 61, 6_000)
    months = np.minimum(life, observed)
    columns = {"plan": plan, "months": months, "paid": months * price, "Churn": life <= observed}
    table = pl.DataFrame(columns)
    result = quick(table, tenure_col="months")
    truth = (1 - (1 - hazard) ** result.summary()["remaining_life_cap"]) / hazard
    found = predict(result.model, table).table["expected_remaining_life"].to_numpy()
    assert np.abs(found / truth - 1).mean() < 0.06


def test_remaining_life_crosses_the_steps_of_the_hazard():
    life = RemainingLife(starts=(0.0, 2.0), hazards=(0.5, 0.1), cap=10.0, trees=None)
    early = (1 - np.exp(-0.5)) / 0.5 + np.exp(-0.5) * (1 - np.exp(-0.9)) / 0.1
    late = (1 - np.exp(-1)) / 0.1
    assert life.predict(pl.DataFrame(), np.array([1.0, 5.0])) == pytest.approx([early, late])


def test_a_feature_cannot_pass_for_a_column_of_the_list(small):
    named = {"veteran": "Fibre", "predicted_ltv": "MonthlyCharges", "horizon": "tenure"}
    result = quick(small.with_columns(**named))
    assert evaluate(result.table).summary()["judged"] == small.height


def test_hard_rules_several_columns_deep_are_learnt():
    def ruled(n, seed):
        rng = np.random.default_rng(seed)
        x = rng.random((8, n))
        risky = ((x[0] > 0.6) & (x[1] < 0.4) & (x[2] > 0.3)) | ((x[3] > 0.8) & (x[4] > 0.5))
        chances = sigmoid(-2.5 + 3 * risky + x[5])
        return pl.DataFrame(x.T).with_columns(Churn=rng.random(n) < chances), chances

    later, chances = ruled(10_000, seed=1)
    found = predict(train_churn(ruled(5_000, seed=0)[0], target="Churn").model, later).table
    labels = later["Churn"].to_numpy()
    assert auc(labels, found.sort("user_id")["p_churn"].to_numpy()) > auc(labels, chances) - 0.015
