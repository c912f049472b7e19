"""The `p-alive` job: fit a model of visiting and leaving, and score every user with it."""

from ltvtool.activity import Activity
from ltvtool.alive.holdout_check import held_out_predictions
from ltvtool.alive.model import parse_horizon
from ltvtool.alive.training import AliveRecipe, counting_of, train
from ltvtool.ingest.files.sources import Inputs
from ltvtool.jobs.contractual import with_contractual_view
from ltvtool.jobs.families.alive import read_visits, scored, visit_needs
from ltvtool.options.alive import DEFAULT_HORIZON, PAliveOptions
from ltvtool.report.pages.alive.page import alive_page
from ltvtool.result import Result
from ltvtool.threads import importing


@with_contractual_view(
    "p-alive",
    lambda options: visit_needs(counting_of(options.visits), options.scoring, options.reading),
    ordinary_with=("model", "event"),
)
def p_alive(events: Inputs | Activity, *, options: PAliveOptions) -> Result:
    """Who is still alive, and what they will do in the `horizon` (default: 30 days).

    `events` is a log or a summary table. The result's table has a row per user, or with `user` a
    row per period of that user's life. Its model scores later logs through `predict`.
    """
    counting, scoring = counting_of(options.visits), options.scoring
    given = f"{DEFAULT_HORIZON}d" if scoring.horizon is None else scoring.horizon
    horizon = parse_horizon(given, counting.period)
    holdout = None
    if options.holdout is not None:
        holdout = parse_horizon(options.holdout, counting.period, "--holdout")
    recipe = AliveRecipe(options.visits.model, horizon, scoring.discount_rate or 0.0, options.seed)

    with importing("scipy.optimize"):
        source = read_visits(events, counting, scoring, options.reading)
    held_out = held_out_predictions(source, recipe, holdout) if holdout else None
    fit = train(source, recipe)
    table = scored(fit.model, source, horizon, scoring)
    page = alive_page(fit.model, source, table, horizon, scoring, fit, held_out)
    return Result(page, table, fit.model)
