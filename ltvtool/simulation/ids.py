"""User ids, as a function of a player's number."""

import numpy as np
import polars as pl

from ltvtool.options.simulation import GameSettings
from ltvtool.sampling import stable_draw
from ltvtool.simulation.players import AnyIntegers

_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", dtype=np.uint8)
_UUID_PATTERN = np.frombuffer(b"xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx", dtype=np.uint8)


def user_ids(numbers: AnyIntegers, settings: GameSettings) -> pl.Series:
    """`u00042`, which sorts in order of install, or a UUID, which does not."""
    if not len(numbers):
        return pl.Series("user_id", dtype=pl.String)
    present = np.zeros(numbers.max() + 1, dtype=np.bool_)
    present[numbers] = True
    distinct = pl.Series("user_id", np.flatnonzero(present)).cast(pl.String)
    if settings.ids == "uuid":
        ids = _uuids(distinct, settings.seed)
    else:
        ids = "u" + distinct.str.zfill(len(str(2 * settings.players)))
    return ids.gather((present.cumsum(dtype=np.int32) - 1)[numbers]).alias("user_id")


def _uuids(numbers: pl.Series, seed: int) -> pl.Series:
    draws = np.column_stack([stable_draw(numbers, 3 * seed + part) for part in range(3)])
    bits = (draws * 2.0**40).astype(np.int64)
    digits = bits[:, :, None] >> np.arange(0, 40, 4) & 0xF
    text = np.tile(_UUID_PATTERN, (len(numbers), 1))
    text[:, ord("x") == _UUID_PATTERN] = _HEX_DIGITS[digits.reshape(len(numbers), 30)]
    return pl.Series(text).cast(pl.List(pl.UInt8)).cast(pl.Binary).cast(pl.String)
