"""Revenue per visit: the chance that a visit earns anything, times what it earns if it does.

The chance is beta-binomial across users, and the amount Gamma-Gamma (Fader, Hardie and Lee 2005).
For a user who paid a total of z on k of n visits:

    P(a visit pays) = (pays + k) / (pays + passes + n)
    E[amount] = (z + w mean) / (k + w), where w = (q - 1) / p

Purchases and ads are each such a stream. Where every visit is a purchase, the chance is 1.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import Field

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.features.rfm import STREAMS, StreamName
from ltvtool.fitting.likelihood import Fit, LogLikelihood, Parameter, maximise
from ltvtool.fitting.special import digamma, log_gamma, rising

Positive = Annotated[float, Field(ge=1e-20, le=1e30)]

_MAX_PAYERS_FITTED = 20_000
_LEAST_Q = 1.05
# Near q = 1 the model's mean payer is far from anything that was paid.
_MAX_MEAN_OVER_OBSERVED = 1.25
_SHARE_PAID = 0.95


@dataclass(frozen=True)
class Payments:
    """Each user's visits, how many of them earned, and the total earned."""

    visits: IntArray
    paid: IntArray
    amount: FloatArray

    @classmethod
    def of(cls, users: pl.DataFrame, stream: str, counts_first: bool) -> "Payments":
        visits = users["frequency"].to_numpy() + 1
        paid, amount = (users[f"{stream}_{part}"].to_numpy() for part in ("periods", "amount"))
        if stream == "purchase" and "first_purchase" not in users.columns:
            visits = visits - 1  # A summary table tells of repeat visits only.
        elif not counts_first:
            first = users["first_purchase"].to_numpy()
            visits, paid, amount = visits - 1, paid - (first > 0), amount - first
        if f"{stream}_unseen" in users.columns:
            visits = np.maximum(
                visits - users[f"{stream}_unseen"].to_numpy(), np.minimum(paid, visits)
            )
        # Those refunded in full did not pay. Revenue between visits is put on the visits.
        paid = np.where(amount > 0, np.minimum(paid, visits), 0)
        return cls(visits, paid, np.where(paid > 0, amount, 0.0))


@dataclass(frozen=True)
class Spend:
    """The chance of earning is Beta(pays, passes). `mean` is an unseen payer's amount."""

    name: StreamName
    counts_first: bool
    pays: Positive
    passes: Positive
    p: Positive
    q: Annotated[float, Field(gt=1, le=1e30)]
    mean: Positive

    def __post_init__(self) -> None:
        if self.name == "ad" and not self.counts_first:
            raise ValueError("ad revenue always counts the first visit")

    def per_visit(self, users: pl.DataFrame) -> FloatArray:
        seen = Payments.of(users, self.name, self.counts_first)
        chance = (self.pays + seen.paid) / (self.pays + self.passes + seen.visits)
        prior = (self.q - 1) / self.p
        return np.asarray(chance * (seen.amount + prior * self.mean) / (seen.paid + prior))


@dataclass(frozen=True)
class SpendFit:
    stream: Spend
    amounts: Fit
    uses_observed_mean: bool


def fit_streams(users: pl.DataFrame, textbook: bool) -> list[SpendFit]:
    """A fit for each stream that earned.

    The first visit is evidence like any other, unless it is mostly a sign-up in a log of purchases.
    `textbook` leaves it out of any log of purchases, as the published Gamma-Gamma does.
    """
    fits = []
    for name in (name for name in STREAMS if f"{name}_amount" in users.columns):
        is_of_purchases = name == "purchase" and _every_visit_pays(users)
        counts_first = not (is_of_purchases and (textbook or _opens_with_sign_ups(users)))
        payments = Payments.of(users, name, counts_first)
        if payments.paid.any():
            fits.append(_fit_stream(name, counts_first, payments))
    return fits


def _every_visit_pays(users: pl.DataFrame) -> bool:
    repeats = Payments.of(users, "purchase", counts_first=False)
    return bool(repeats.paid.sum() >= _SHARE_PAID * repeats.visits.sum())


def _opens_with_sign_ups(users: pl.DataFrame) -> bool:
    first = users.get_column("first_purchase", default=None)
    is_repeater = users["frequency"] > 0
    return first is not None and 2 * (is_repeater & (first == 0)).sum() > is_repeater.sum()


def _fit_stream(name: StreamName, counts_first: bool, seen: Payments) -> SpendFit:
    shapes = [Parameter("pays"), Parameter("passes")]
    pays, passes = maximise(beta_binomial(seen.paid, seen.visits), shapes, [[1.0, 1.0]]).values
    payers = np.flatnonzero(seen.paid)
    means = seen.amount[payers] / seen.paid[payers]
    observed = float(means.mean())
    step = -(-len(payers) // _MAX_PAYERS_FITTED)
    amounts = fit_gamma_gamma(seen.paid[payers][::step], means[::step])
    p, q, gamma = amounts.parameters.values()
    implied = p * gamma / (q - 1)
    unreliable = q < _LEAST_Q * 1.001 or implied > _MAX_MEAN_OVER_OBSERVED * observed
    mean = observed if unreliable else implied
    stream = Spend(name, counts_first, float(pays), float(passes), p, q, mean)
    return SpendFit(stream, amounts, unreliable)


def fit_gamma_gamma(counts: IntArray, means: FloatArray) -> Fit:
    typical = float(np.median(means))
    parameters = [
        Parameter("p", low=1e-2, high=1e4),
        Parameter("q", low=_LEAST_Q, high=1e4),
        Parameter("gamma", low=typical * 1e-8, high=typical * 1e8),
    ]
    return maximise(gamma_gamma(counts, means), parameters, [[3.0, 3.0, typical]])


def gamma_gamma(counts: IntArray, means: FloatArray) -> LogLikelihood:
    """Of payers' mean amounts over so many payments each."""
    distinct_counts, payers = np.unique(counts, return_counts=True)
    totals = counts * means
    n_payers, log_totals, log_means = len(counts), counts @ np.log(totals), np.log(means).sum()

    def log_likelihood(values: FloatArray) -> tuple[float, FloatArray]:
        p, q, gamma = values
        shapes = p * distinct_counts
        logs, powers = np.log(gamma + totals), p * counts + q
        total = payers @ (log_gamma(shapes + q) - log_gamma(shapes))
        total += n_payers * (q * np.log(gamma) - log_gamma(q))
        total += p * log_totals - log_means - powers @ logs
        together = digamma(shapes + q)
        gradient = [
            (payers * distinct_counts) @ (together - digamma(shapes)) + log_totals - counts @ logs,
            payers @ together + n_payers * (np.log(gamma) - digamma(q)) - logs.sum(),
            n_payers * q / gamma - (powers / (gamma + totals)).sum(),
        ]
        return float(total), np.array(gradient)

    return log_likelihood


def beta_binomial(hits: IntArray, tries: IntArray) -> LogLikelihood:
    """Of so many hits in so many tries each, less a constant."""
    tallies = [np.bincount(column) for column in (hits, tries - hits, tries)]

    def log_likelihood(values: FloatArray) -> tuple[float, FloatArray]:
        bases = (*values, values.sum())
        of_hits, of_misses, of_tries = (
            np.array(rising(base, len(users) - 1)) @ users
            for base, users in zip(bases, tallies, strict=True)
        )
        gradient = np.array([of_hits[1], of_misses[1]]) - of_tries[1]
        return float(of_hits[0] + of_misses[0] - of_tries[0]), gradient

    return log_likelihood
