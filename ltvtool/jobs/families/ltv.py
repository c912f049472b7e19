"""`predict` for LTV: a row per user, and what the installs are worth together."""

from dataclasses import replace
from functools import partial

from ltvtool.activity import Activity
from ltvtool.days import day_number
from ltvtool.economics.campaigns import CampaignTerms
from ltvtool.errors import NotEnoughDataError, UsageError
from ltvtool.features.table_plan import map_table, scoring_needs
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.inputs import read_input
from ltvtool.ingest.tables.costs import read_costs
from ltvtool.ingest.tables.saved_features import FeaturesReader
from ltvtool.jobs.families import FamilyJobs
from ltvtool.jobs.families.gathering import gathered
from ltvtool.ltv.family import LtvFamily
from ltvtool.ltv.models.current import LtvModel
from ltvtool.ltv.models.format_1 import Format1Model
from ltvtool.ltv.models.windowed import KIND, WindowedModel
from ltvtool.ltv.totals import LtvSummary, score_and_sum
from ltvtool.modelfile import ModelFile
from ltvtool.options.fields import FamilyOptions
from ltvtool.options.ltv import PredictLtvOptions
from ltvtool.options.reading import ReadOptions
from ltvtool.report.pages.ltv.metrics import PAGES
from ltvtool.report.pages.ltv.prediction import prediction_page
from ltvtool.report.pages.nouns import nouns_for
from ltvtool.result import Result


def predict(
    model: WindowedModel,
    source: Inputs | Activity | None,
    given: FamilyOptions,
    reading: ReadOptions,
) -> Result:
    options = given.chosen(PredictLtvOptions, KIND)
    if source is None:
        raise UsageError("An LTV model scores events or a features table: name it after the model.")
    asked = options.campaigns
    costs = None if asked.costs is None else read_costs(asked.costs, reading, asked)
    terms = CampaignTerms(asked.by, costs, asked.store_fee, asked.target_roas or 1.0)
    needs = replace(
        scoring_needs(model.features), since=day_number(options.since) if options.since else None
    )
    data = read_input(source, reading, needs, FeaturesReader())

    score = partial(score_and_sum, model, terms, options.explain, options.since)
    pieces, notes = map_table(score, model.features, data, terms.columns, options.burn_in)
    rows, totals = gathered(pieces, reading.memory_limit)
    if not totals:
        raise NotEnoughDataError(
            f"No user who installed since {options.since} has finished a window."
        )
    summary = LtvSummary.of(totals, terms, options.since, options.recent)

    nouns = nouns_for(isinstance(data, Activity) and data.is_shop)
    report = prediction_page(summary, model, nouns, asked.target_roas is not None, notes)
    return Result(report, rows, tables={"campaigns": summary.campaigns.table})


def load(file: ModelFile) -> WindowedModel:
    return (Format1Model if file.version == 1 else LtvModel).from_file(file)


JOBS = FamilyJobs(LtvFamily(), PAGES, load, predict)
