"""The one way to LightGBM: train, predict, explain, save and load a set of trees."""

import os

from ltvtool.fitting.boosting.booster import Booster, top_features
from ltvtool.fitting.boosting.encoding import Encoding, Matrix
from ltvtool.fitting.boosting.training import Examples, train
from ltvtool.options.boosting import Params, parse_params

__all__ = [
    "Booster",
    "Encoding",
    "Examples",
    "Matrix",
    "Params",
    "parse_params",
    "top_features",
    "train",
]

# Read when LightGBM loads. Its waiting threads spin for so long that a busy host trains several
# times slower; with no spinning at all, an idle one does.
os.environ.setdefault("GOMP_SPINCOUNT", "400")
