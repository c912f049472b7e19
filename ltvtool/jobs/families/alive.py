"""`predict` for P(alive): every user's row, or one user's history."""

import polars as pl

from ltvtool.activity import Activity, Needs
from ltvtool.alive.family import AliveFamily
from ltvtool.alive.model import KIND, AliveModel, parse_horizon
from ltvtool.alive.scoring import score, with_groups_and_attributes
from ltvtool.alive.views import history_of_user
from ltvtool.alive.visits import Visits, needs_of
from ltvtool.errors import UsageError
from ltvtool.features.rfm import Counting
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.inputs import read_input
from ltvtool.ingest.tables.rfm import RfmReader
from ltvtool.jobs.families import FamilyJobs
from ltvtool.options.alive import PredictAliveOptions
from ltvtool.options.fields import FamilyOptions
from ltvtool.options.reading import ReadOptions
from ltvtool.report.pages.alive.metrics import PAGES
from ltvtool.report.pages.alive.page import alive_page
from ltvtool.result import Result


def predict(
    model: AliveModel, source: Inputs | Activity | None, given: FamilyOptions, reading: ReadOptions
) -> Result:
    options = given.chosen(PredictAliveOptions, KIND)
    if source is None:
        raise UsageError("A P(alive) model scores a log or a summary: name it after the model.")
    given_horizon = model.horizon if options.horizon is None else options.horizon
    horizon = parse_horizon(given_horizon, model.counting.period)
    visits = read_visits(source, model.counting, options, reading)
    table = scored(model, visits, horizon, options)
    return Result(alive_page(model, visits, table, horizon, options), table, model)


def read_visits(
    source: Inputs | Activity,
    counting: Counting,
    options: PredictAliveOptions,
    reading: ReadOptions,
) -> Visits:
    needs = visit_needs(counting, options, reading)
    data = read_input(source, reading, needs, RfmReader(counting, options.monetary))
    return Visits.of(data, counting)


def visit_needs(counting: Counting, options: PredictAliveOptions, reading: ReadOptions) -> Needs:
    """The models use no attribute, so those are read only where the options ask for some."""
    return needs_of(counting, bool(options.by or reading.attribute) or reading.users is not None)


def scored(
    model: AliveModel, visits: Visits, horizon: int, options: PredictAliveOptions
) -> pl.DataFrame:
    if options.user is not None:
        options.refuse_all_but({"user", "horizon", "discount_rate"}, "with --user")
        return history_of_user(model, visits, options.user, horizon)
    rate = model.discount_rate if options.discount_rate is None else options.discount_rate
    return with_groups_and_attributes(score(model, visits, horizon, rate), visits, options.by)


JOBS = FamilyJobs(AliveFamily(), PAGES, AliveModel.from_file, predict)
