from datetime import UTC, datetime

import polars as pl
import pytest

from ltvtool.ingest.cells.dates import DateReader

MOMENT = datetime(2024, 3, 25, 9, 30, 15, 250_000, tzinfo=UTC)
MICROSECONDS = int(MOMENT.timestamp()) * 10**6 + 250_000


def instants(*cells, zone="Europe/Berlin"):
    column = pl.Series(cells)
    return DateReader("test", lambda: [column], zone, to_utc=True).times(column).to_list()


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-25T09:30:15.25Z",
        "2024-03-25 10:30:15.250",
        "2024-03-25T04:30:15.250000-05:00",
        "25 March 2024, 10:30:15,25 am",
        "25/03/2024 10:30:15.25",
        MICROSECONDS / 1e6,
        MICROSECONDS // 1_000,
        MICROSECONDS,
        MICROSECONDS * 1_000 + 999,
        str(MICROSECONDS * 1_000 + 999),
        MOMENT,
    ],
)
def test_every_spelling_of_a_moment_gives_the_same_instant(cell):
    assert instants(cell) == [MICROSECONDS]


def test_instants_keep_their_seconds_and_their_order_when_the_clocks_change():
    repeated_hour = instants("2024-10-27T02:30:01+02:00", "2024-10-27T02:30:02+01:00")
    assert repeated_hour[1] - repeated_hour[0] == 3_601 * 10**6
    assert instants("2024-03-31 02:30:00") == instants("2024-03-31T01:30:00Z")
