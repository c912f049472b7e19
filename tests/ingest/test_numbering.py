import numpy as np
import polars as pl

from ltvtool.ingest.cells.numbering import Numbering


def test_numbers_lead_back_to_their_values_across_batches_and_growth():
    random = np.random.default_rng(0)
    numbering, seen = Numbering(), set()
    for distinct in (1, 300, 40_000, 50):
        cells = pl.Series(random.integers(0, distinct, 30_000)).cast(pl.String).scatter(7, None)
        numbers = numbering.number(cells)
        seen.update(cells)
        assert numbering.values().gather(numbers).equals(cells)
        assert numbering.size == len(seen)
