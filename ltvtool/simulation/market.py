"""Where players come from, and what they cost."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray


@dataclass(frozen=True)
class Segment:
    """A channel, country or device. A player's three segments combine their effects."""

    name: str
    share: float
    affinity: float = 0.0  # In standard deviations of how much players like the game.
    paying: float = 1.0  # On the probability of being willing to pay.
    late_spending: float = 1.0
    price: float = 1.0  # Cost per install for a channel; otherwise a factor on it and on ad rates.
    utc_offset: int = 0


CHANNELS = (
    Segment("organic", 0.32, affinity=0.15, paying=1.0, late_spending=1.05, price=0.0),
    Segment("social_ads", 0.26, affinity=0.0, paying=1.15, price=1.8),
    Segment("search_ads", 0.14, affinity=0.25, paying=1.3, late_spending=1.15, price=2.9),
    Segment("video_ads", 0.21, affinity=-0.2, paying=0.8, late_spending=0.9, price=1.2),
    Segment("offerwall", 0.07, affinity=-0.55, paying=1.0, late_spending=0.4, price=0.6),
)
COUNTRIES = (
    Segment("US", 0.30, paying=1.4, price=1.6, utc_offset=-6),
    Segment("GB", 0.10, paying=1.2, price=1.2),
    Segment("DE", 0.11, affinity=0.05, paying=1.1, price=1.1, utc_offset=1),
    Segment("JP", 0.08, affinity=0.2, paying=1.6, late_spending=1.2, price=1.7, utc_offset=9),
    Segment("FR", 0.08, paying=0.95, price=0.9, utc_offset=1),
    Segment("BR", 0.16, affinity=-0.05, paying=0.45, price=0.35, utc_offset=-3),
    Segment("IN", 0.17, affinity=-0.15, paying=0.25, price=0.15, utc_offset=5),
)
DEVICES = (
    Segment("android", 0.58, affinity=-0.04, paying=0.75, price=0.8),
    Segment("iphone", 0.34, affinity=0.04, paying=1.35, price=1.3),
    Segment("ipad", 0.08, affinity=0.12, paying=1.4, price=1.2),
)
DIMENSIONS = {"channel": CHANNELS, "country": COUNTRIES, "device": DEVICES}

Codes = NDArray[np.uint8]


def _column(segments: tuple[Segment, ...], effect: str) -> NDArray[np.float64]:
    return np.array([getattr(segment, effect) for segment in segments], dtype=np.float64)


@dataclass(frozen=True)
class SimulatedInstalls:
    """Each new player's channel, country and device, as positions in the tables above."""

    channel: Codes
    country: Codes
    device: Codes

    @classmethod
    def draw(
        cls, rng: np.random.Generator, count: int, moved_to_offerwall: float
    ) -> "SimulatedInstalls":
        shares = {name: _column(segments, "share") for name, segments in DIMENSIONS.items()}
        shares["channel"] *= 1 - moved_to_offerwall
        shares["channel"][-1] += moved_to_offerwall
        return cls(
            *(
                np.searchsorted(share.cumsum()[:-1], rng.random(count)).astype(np.uint8)
                for share in shares.values()
            )
        )

    def effects(self, effect: str) -> NDArray[np.float64]:
        """One row each for channel, country and device; a column per player."""
        return np.array(
            [_column(table, effect)[getattr(self, name)] for name, table in DIMENSIONS.items()]
        )


def segment_names(dimension: str, codes: Codes) -> pl.Series:
    return pl.Series(dimension, [segment.name for segment in DIMENSIONS[dimension]]).gather(codes)
