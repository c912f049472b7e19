from ltvtool import fit_retention, predict

VISITS = [(user, day) for user in range(400) for day in range(12) if user * (day + 1) < 400]


def fitted(log, pays):
    events = log([(user, day, 10.0 * pays(user)) for user, day in VISITS], "revenue")
    return fit_retention(events, horizon=30, burn_in=0, as_of="2024-01-12", cpi=5)


def test_a_shop_is_told_of_customers_also_by_its_saved_model(log, tmp_path):
    shop, game = fitted(log, lambda user: True), fitted(log, lambda user: user % 10 == 0)
    shop.model.save(tmp_path / "shop.model")
    for result in (shop, predict(tmp_path / "shop.model", cpi=5)):
        told = " ".join(result.report.answers)
        assert "A CAC of 5.00" in told
        assert "install" not in told
    assert "A CPI of 5.00" in " ".join(game.report.answers)
    assert shop.summary().keys() == game.summary().keys()


def test_roas_is_shown_as_a_multiple():
    result = fit_retention(points="1=50%,2=25%", model="geometric", horizon=3, arpdau=2, cpi=3)
    assert "A CPI of 3.00 returns 1.25x" in " ".join(result.report.answers)


def test_the_headline_says_what_is_extrapolated_and_how_wrong_it_was(log):
    result = fitted(log, lambda user: True)
    extrapolated, error = result.report.headline.error
    assert extrapolated == "After day 11, retention is extrapolated."
    assert f"{result.summary()['held_out_error']:.1%} off" in error
