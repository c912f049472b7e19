"""The `predict` job: score new data with a saved model of any family."""

from os import PathLike

from ltvtool.activity import Activity
from ltvtool.ingest.files.sources import Inputs
from ltvtool.jobs.families import family_in
from ltvtool.modelfile import Model, read_model_file
from ltvtool.options.any_family import PredictOptions
from ltvtool.result import Result


def predict(
    model: Model | str | PathLike[str],
    events: Inputs | Activity | None = None,
    *,
    options: PredictOptions,
) -> Result:
    """Score `events`, or whatever else the model was trained from, read as in training.

    Each family takes its own options. LTV's row per group is `tables["campaigns"]`, and a
    retention model needs no `events`.
    """
    file = model.to_file() if isinstance(model, Model) else read_model_file(model)
    jobs = family_in(file)
    fitted = model if isinstance(model, Model) else jobs.load(file)
    return jobs.predict(fitted, events, options.family, options.reading.over(file.reading))
