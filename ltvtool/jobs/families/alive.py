"""`predict` for P(alive): every user's row, or one user's history."""

from ltvtool.activity import Activity
from ltvtool.alive.family import AliveFamily
from ltvtool.alive.model import KIND, AliveModel, parse_horizon
from ltvtool.alive.scoring import score
from ltvtool.alive.source import Source, needs_of
from ltvtool.errors import UsageError
from ltvtool.features.rfm import Counting
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.inputs import read_input
from ltvtool.ingest.tables.rfm import RfmReader
from ltvtool.jobs.families import FamilyJobs
from ltvtool.options.alive import PredictAliveOptions
from ltvtool.options.fields import FamilyOptions
from ltvtool.options.reading import ReadOptions
from ltvtool.options.tables import Monetary
from ltvtool.report.pages.alive.journey import journey
from ltvtool.report.pages.alive.metrics import PAGES
from ltvtool.report.pages.alive.overview import overview
from ltvtool.report.sections import joined
from ltvtool.result import Result


def predict(
    model: AliveModel, source: Inputs | Activity | None, given: FamilyOptions, reading: ReadOptions
) -> Result:
    options = given.chosen(PredictAliveOptions, KIND)
    if source is None:
        raise UsageError("A P(alive) model scores a log or a summary: name it after the model.")
    horizon = model.horizon if options.horizon is None else options.horizon
    periods = parse_horizon(horizon, model.counting.period)
    rate = model.discount_rate if options.discount_rate is None else options.discount_rate
    read = read_source(source, model.counting, reading, options.monetary)
    return applied(model, read, periods, rate, options.user)


def read_source(
    source: Inputs | Activity, counting: Counting, reading: ReadOptions, monetary: Monetary | None
) -> Source:
    data = read_input(source, reading, needs_of(counting), RfmReader(counting, monetary))
    return Source.of(data, counting)


def applied(
    model: AliveModel, source: Source, horizon: int, discount_rate: float, user: str | None
) -> Result:
    """Every user's row and what they add up to, or one user's history."""
    if user is None:
        table = score(model, source, horizon, discount_rate)
        title, section = "Who is still around", overview(model, source, table, horizon)
    else:
        table, section = journey(model, source, str(user), horizon)
        title = "P(alive) of one user"
    return Result(joined(title, source.as_of, [section], source.notes), table, model)


JOBS = FamilyJobs(AliveFamily(), PAGES, AliveModel.from_file, predict)
