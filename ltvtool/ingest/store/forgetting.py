"""Users who must stay out of a store, known only by salted hashes of their ids."""

import hashlib
import secrets
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from ltvtool.errors import UsageError
from ltvtool.ingest.cells.labels import tidy_ids
from ltvtool.ingest.files.formats import reading
from ltvtool.ingest.rows.roles import RowTest
from ltvtool.ingest.store.manifest import Forgotten
from ltvtool.names import find_name
from ltvtool.sampling import stable_draw

# A digest starts with one of so many buckets, which is quick to test. So few ids need SHA-256, yet
# the bucket says next to nothing about the id.
_BUCKETS = 1 << 16
_PLACEHOLDER = "(forgotten)"


def ids_to_forget(given: Sequence[str]) -> pl.Series:
    """Each is an id, or `@FILE` for a file with an id a line."""
    ids = []
    for item in given:
        with reading(item[1:]):
            ids += Path(item[1:]).read_text("utf-8-sig").splitlines() if item[:1] == "@" else [item]
    found = tidy_ids(pl.Series(ids, dtype=pl.String).str.strip_chars('"'), "--forget")
    if given and not found.count():
        raise UsageError("--forget names no id.")
    return found.drop_nulls().unique()


def with_more(forgotten: Forgotten, ids: pl.Series) -> Forgotten:
    salt = forgotten.salt or secrets.token_hex(16)
    return Forgotten(salt, sorted({*forgotten.digests, *_digests(salt, ids)}))


def is_forgotten(forgotten: Forgotten, ids: pl.Series) -> pl.Series:
    """For each of these tidy ids."""
    found = ids.clear()
    if forgotten.digests:
        digests, distinct = set(forgotten.digests), ids.drop_nulls().unique()
        buckets = [int(digest[:4], 16) for digest in digests]
        likely = distinct.filter(np.isin(_buckets(forgotten.salt, distinct), buckets))
        is_listed = [digest in digests for digest in _digests(forgotten.salt, likely)]
        found = likely.filter(pl.Series(is_listed, dtype=pl.Boolean))
    return ids.is_in(found.implode()).fill_null(False)


def hidden_tests(
    where: Iterable[str], id_columns: Collection[str], forgotten: Forgotten
) -> dict[str, str]:
    """Each `--where` that names a forgotten user, and the same test without the id."""
    hidden = {}
    for test in map(RowTest.parse, where):
        if test.operator in ("=", "!=") and find_name(id_columns, [test.column]):
            values = pl.Series(test.value.split(","))
            if (is_id := is_forgotten(forgotten, tidy_ids(values, "--where"))).any():
                shown = ",".join(values.set(is_id, _PLACEHOLDER))
                hidden[test.text] = f"{test.column}{test.operator}{shown}"
    return hidden


def _buckets(salt: str, ids: pl.Series) -> list[int]:
    return list((stable_draw(ids, int(salt[:8], 16)) * _BUCKETS).astype(int))


def _digests(salt: str, ids: pl.Series) -> list[str]:
    return [
        f"{bucket:04x}{hashlib.sha256(f'{salt}{user}'.encode()).hexdigest()}"
        for bucket, user in zip(_buckets(salt, ids), ids, strict=True)
    ]
