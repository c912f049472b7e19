"""Users who must stay out of a store, known only by salted hashes of their ids."""

import hashlib
import re
import secrets
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
import polars as pl

from ltvtool.errors import UsageError
from ltvtool.ingest.cells.labels import tidy_ids
from ltvtool.ingest.files.formats import reading
from ltvtool.ingest.overlap.deliveries import Delivery
from ltvtool.ingest.rows.roles import RowTest
from ltvtool.ingest.store.manifest import Forgotten
from ltvtool.names import find_name
from ltvtool.sampling import stable_draw

# A digest starts with one of so many buckets, which is quick to test. So few ids need SHA-256, yet
# the bucket says next to nothing about the id.
_BUCKETS = 1 << 16
_PLACEHOLDER = "(forgotten)"
_WORD = re.compile(r"[^\W_]+")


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


@dataclass(frozen=True)
class PathMask:
    """Takes forgotten ids out of paths, such as `user=u12/a.csv` or `export_u12.csv`.

    Each id gives way to some of its digest, so that a file is still known when it comes again.
    """

    stand_ins: dict[str, str]

    @classmethod
    def of(cls, paths: Iterable[str], forgotten: Forgotten) -> "PathMask":
        if not forgotten.digests:
            return cls({})
        names = {name for path in paths for name in path.split("/")}
        spelt = pl.Series(sorted({it for name in names for it in _phrases(name)}), dtype=pl.String)
        # E-mail addresses are ids in any letter case.
        ids = spelt.str.to_lowercase().zip_with(spelt.str.contains("@"), spelt)
        is_id = is_forgotten(forgotten, ids)
        found = zip(spelt.filter(is_id), _digests(forgotten.salt, ids.filter(is_id)), strict=True)
        return cls({text: f"(forgotten {digest[4:16]})" for text, digest in found})

    def __call__(self, path: str) -> str:
        for text in sorted(filter(path.__contains__, self.stand_ins), key=len, reverse=True):
            path = re.sub(rf"(?<![^\W_]){re.escape(text)}(?![^\W_])", self.stand_ins[text], path)
        return path

    def of_delivery(self, delivery: Delivery) -> Delivery:
        labels = {key: self(value) for key, value in delivery.labels.items()}
        series = delivery.series and self(delivery.series)
        return replace(delivery, path=self(delivery.path), labels=labels, series=series)


def _phrases(name: str) -> list[str]:
    """Every stretch of whole words in a file's or folder's name."""
    pairs = combinations_with_replacement(_WORD.finditer(name), 2)
    return [name[first.start() : last.end()] for first, last in pairs]


def _buckets(salt: str, ids: pl.Series) -> list[int]:
    return list((stable_draw(ids, int(salt[:8], 16)) * _BUCKETS).astype(int))


def _digests(salt: str, ids: pl.Series) -> list[str]:
    return [
        f"{bucket:04x}{hashlib.sha256(f'{salt}{user}'.encode()).hexdigest()}"
        for bucket, user in zip(_buckets(salt, ids), ids, strict=True)
    ]
