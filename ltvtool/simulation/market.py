"""Where players come from, and what they cost."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ltvtool.arrays import BoolArray
from ltvtool.options.simulation import GameSettings


@dataclass(frozen=True)
class Segment:
    """A channel, campaign, country or device. A player's segments combine their effects."""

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

# Campaigns of one channel differ by so much, in logs, and their prices follow only in part.
_CAMPAIGN_PAYING_SD, _CAMPAIGN_PRICE_SD = 0.4, 0.25
_CAMPAIGN_AFFINITY_SD = 0.15
_SOURCE = ("channel", "campaign")

Codes = NDArray[np.uint8]


def _column(segments: tuple[Segment, ...], effect: str) -> NDArray[np.float64]:
    return np.array([getattr(segment, effect) for segment in segments], dtype=np.float64)


@dataclass(frozen=True)
class SimulatedInstalls:
    """Each new player's segments, as positions in the market's tables."""

    segments: Mapping[str, tuple[Segment, ...]]
    codes: Mapping[str, Codes]

    def __len__(self) -> int:
        return len(self.codes["channel"])

    def effects(self, effect: str, dimensions: Iterable[str] = ()) -> NDArray[np.float64]:
        """A row for each of those dimensions, or else for all; a column per player."""
        names = dimensions or self.segments
        return np.array([_column(self.segments[it], effect)[self.codes[it]] for it in names])


class Market:
    """A game's segments, and which of its installs the tracker fails to attribute."""

    def __init__(self, settings: GameSettings, rng: np.random.Generator) -> None:
        self._settings = settings
        self._campaign_rng, self._tracker_rng = rng.spawn(2)
        campaigns = {"campaign": tuple(self._campaigns())} if settings.campaigns else {}
        self.segments = {"channel": CHANNELS, **campaigns, "country": COUNTRIES, "device": DEVICES}

    @property
    def cost_dimensions(self) -> list[str]:
        """The device too where installs are lost, as it tells which users they may be."""
        return [it for it in self.segments if it != "device" or self._settings.unattributed]

    def draw(
        self, rng: np.random.Generator, count: int, moved_to_offerwall: float
    ) -> SimulatedInstalls:
        shares = {
            it: _column(self.segments[it], "share") for it in ("channel", "country", "device")
        }
        shares["channel"] *= 1 - moved_to_offerwall
        shares["channel"][-1] += moved_to_offerwall
        codes = {
            name: np.searchsorted(share.cumsum()[:-1], rng.random(count)).astype(np.uint8)
            for name, share in shares.items()
        }
        if each := self._settings.campaigns:
            within = self._campaign_rng.integers(each, size=count, dtype=np.uint8)
            codes["campaign"] = codes["channel"] * each + within
        return SimulatedInstalls(self.segments, codes)

    def lose_track(self, installs: SimulatedInstalls) -> BoolArray:
        """Paid installs on iOS are lost first, and others only if those are too few."""
        ios, lost = 1 - DEVICES[0].share, self._settings.unattributed
        chance = np.where(installs.codes["device"] > 0, lost / ios, (lost - ios) / (1 - ios))
        is_paid = installs.effects("price", ["channel"])[0] > 0
        return np.asarray(is_paid & (self._tracker_rng.random(len(installs)) < chance))

    def names(self, dimension: str, codes: Codes, is_lost: BoolArray | None = None) -> pl.Series:
        names = [segment.name or None for segment in self.segments[dimension]]
        named = pl.Series(dimension, names).gather(codes)
        is_blank = is_lost is not None and dimension in _SOURCE and is_lost.any()
        return named.set(pl.Series(is_lost), None) if is_blank else named

    def _campaigns(self) -> Iterator[Segment]:
        """Those of a free channel are nameless and change nothing."""
        each, rng = self._settings.campaigns, self._campaign_rng
        for channel, number in product(CHANNELS, range(1, each + 1)):
            if not channel.price:
                yield Segment("", 1 / each)
                continue
            paying = rng.lognormal(-(_CAMPAIGN_PAYING_SD**2) / 2, _CAMPAIGN_PAYING_SD)
            yield Segment(
                f"{channel.name.removesuffix('_ads')}_{number}",
                1 / each,
                affinity=rng.normal(0, _CAMPAIGN_AFFINITY_SD),
                paying=paying,
                price=paying**0.5 * rng.lognormal(0, _CAMPAIGN_PRICE_SD),
            )
