"""Guests who later turn out to be a known user, by an e-mail address or a device in common."""

import polars as pl

from ltvtool.ingest.audit import Audit
from ltvtool.ingest.cells.labels import as_text

_MOST_PIECES = 16


def note_links(user: pl.Series, alias: pl.Series, is_known: pl.Series, audit: Audit) -> None:
    links = pl.DataFrame(
        {"user": as_text(user), "alias": as_text(alias), "is_known": is_known.fill_null(False)}
    )
    audit.links.append(links.drop_nulls().unique().with_columns(pl.col("alias").hash()))
    if len(audit.links) > _MOST_PIECES:
        audit.links = [pl.concat(audit.links).unique()]


def guests_to_join(audit: Audit) -> dict[str, str]:
    """From the id of each guest to that of the one known user who shares their alias."""
    if not audit.links:
        return {}
    links = pl.concat(audit.links).with_columns(pl.col("is_known").any().over("user"))
    known, guests = (links.filter(is_known=it).unique() for it in (True, False))
    pairs = guests.join(known, on="alias").select("user", "user_right").unique()
    return dict(pairs.filter(pl.col("user").is_unique()).rows())
