"""The chance of failing to make a renewal: a discrete-time hazard, on the log-odds scale.

    logit P(lapse at renewal n) = tenure(plan, n) + who + calendar(month) + early(month) / n

The sBG of Fader and Hardie (2007) has logit P = ln(alpha) - ln(beta + n - 1). `tenure` mixes such
curves at three betas with free weights, so it holds the sBG, a constant hazard and, like the BdW,
faster or slower declines. To that it adds whatever single renewals show, such as a peak after a
year. Plans, attributes and cohorts are random effects, so small groups are pooled, and the
calendar is a random walk, so forecasts start from recent months.

A renewal counts in full once it has fallen due. Before that it counts by the share of lapses that
are known so early, so this month's cancellations move the forecast of an annual plan at once.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.features.subscriptions.periods import MONTH, YEAR, advanced, month_of
from ltvtool.features.subscriptions.table import IS_RUNNING, VETERAN, Subscriptions
from ltvtool.fitting.effects import Effect, Effects, Term
from ltvtool.fitting.glm import fit_glm
from ltvtool.fitting.special import sigmoid
from ltvtool.sampling import stable_draw
from ltvtool.subscriptions.notice import Notice, noticed
from ltvtool.subscriptions.traits import Trait, levels_of, traits_of

_BETAS = (1, 4, 16)
_LAST_OWN_EFFECT = 40  # Later renewals follow the curve.
_MOST_RENEWALS, _MOST_CELLS = 2_000_000, 40_000  # Each takes about a second.
_MOST_MONTHS = 180
_SMEARED_MONTHS = 24
_LEAST_NOTICED = 0.01

# Fixed sds are wide enough to hold any business. Learned ones start from a tenth or so of the
# log-odds, and soon yield to the data. A plan that is 12 times as long is expected to have about
# 3.5 times the odds of lapsing: between the same chance per renewal and the same chance per year.
_TERMS = (
    Term(None, 2.0, "one", mean=-1.2),
    Term(None, 0.2, "log_period", mean=0.5),
    Term("period", 0.7),
    *(Term(None, 0.4, f"decay_{beta}", mean=-0.22) for beta in _BETAS),
    Term("period", 0.25, "decay_1"),
    Term("period", 0.25, "decay_4"),
    Term("period", 0.3, "is_anniversary"),
    Term("plan_level", 0.3, is_learned=True),
    Term("plan_level", 0.1, "decay_1", is_learned=True),
    Term("stage", 0.05, is_learned=True, is_walk=True),
    Term("renewal", 0.1, is_learned=True),
    Term("origin", 0.3),
    Term("price_step", 0.05, is_learned=True, is_walk=True),
    Term("cohort", 0.03, is_learned=True, is_walk=True),
    Term("trend", 0.04, is_learned=True, is_walk=True),
    Term("shock", 0.05, is_learned=True),
    Term("season", 0.05, is_learned=True),
    Term("early_trend", 0.02, "earliness", is_learned=True, is_walk=True),
)
_TRAIT_SD = 0.1


@dataclass(frozen=True)
class Hazard:
    """`reached` has, for each billing period, the latest renewal that anyone has faced."""

    effects: Effects
    plans: Trait
    traits: tuple[Trait, ...]
    reached: tuple[tuple[float, int], ...]

    @classmethod
    def fit(cls, data: Subscriptions, notices: tuple[Notice, ...]) -> Self:
        plans, traits = Trait.of(data.rows["plan"]), traits_of(data.rows)
        rows = data.rows.with_columns(counts_for=_counts_for(data, notices))
        rows = rows.filter((pl.col("payments") > 1) | (pl.col("counts_for") > 0))
        alike = _alike(data, rows, plans, traits)
        while (size := int((alike["last"] - alike["first"] + 1).sum())) > _MOST_RENEWALS:
            # Many attributes leave few subscribers alike.
            share = 0.7 * _MOST_RENEWALS / size
            rows = rows.filter(pl.Series(stable_draw(rows["user_id"], rows.height) < share))
            alike = _alike(data, rows, plans, traits)
        cells = _cells(data, alike)
        terms = [*_TERMS, *(Term(trait.key, _TRAIT_SD, is_learned=True) for trait in traits)]
        month = pl.col("month")
        cells = cells.with_columns(
            **_tenure(), **_calendar(month), early_trend=month // 3, earliness=1 / pl.col("number")
        )
        past = cells.filter(month <= int(month_of(data.as_of)))
        reached = past.group_by("period").agg(pl.max("number")).sort("period")
        effects = _with_mean_shock(Effects.fit(cells, terms, "logistic"), past)
        return cls(effects, plans, traits, tuple(reached.rows()))

    def by_tenure(self, rows: pl.DataFrame, with_draws: bool) -> FloatArray:
        """Of rows with plan, period, origin and number."""
        columns = rows.select("period", "origin", "number", plan_level=self.plans.level())
        return self.effects.at(columns.with_columns(**_tenure()).drop("origin"), with_draws)

    def by_subscriber(self, rows: pl.DataFrame, with_draws: bool) -> FloatArray:
        """Of rows with origin, start, period, first_price and any traits."""
        return self.effects.at(rows.select(**_who(rows, self.traits)), with_draws)

    def by_month(self, months: IntArray, with_draws: bool) -> tuple[FloatArray, FloatArray]:
        """The effect on every renewal, and the one that fades with its number."""
        rows, month = pl.DataFrame({"month": months}), pl.col("month")
        # The rest of this month gets a shock of its own: its first few days say little about it.
        calendar = _calendar(month) | {"shock": pl.format("{} ahead", month)}
        every = self.effects.at(rows.select(**calendar), with_draws)
        # The shock's mean is already that of its odds, which its draws must not add to.
        every[:, 1:] -= _shock_of(self.effects).sd ** 2 / 2
        early = rows.select(early_trend=month // 3, earliness=1.0)
        return every, self.effects.at(early, with_draws)


def next_number() -> pl.Expr:
    """A veteran is taken to be a year older than the log shows, or two renewals if that is more."""
    unseen = (YEAR / pl.col("period")).round().clip(2).cast(pl.Int64)
    return pl.col("payments") + pl.when(pl.col("origin") == VETERAN).then(unseen).otherwise(0)


def _shock_of(effects: Effects) -> Effect:
    return next(effect for effect in effects.effects if effect.term.key == "shock")


def _with_mean_shock(effects: Effects, cells: pl.DataFrame) -> Effects:
    """Months to come get the one shock that would have given recent months their total of lapses.

    This is Duan's (1983) smearing. Where ends are booked in batches, some months have almost none,
    and the shocks are too far from normal for their mean and sd to be used as they are.
    """
    recent = cells.filter(pl.col("month") > pl.col("month").max() - _SMEARED_MONTHS)
    if not recent["events"].sum():
        return effects
    shock = _shock_of(effects)
    shocks, exposure = shock.at(recent, False)[:, 0], recent["exposure"].to_numpy()
    rest = effects.at(recent)[:, 0] - shocks
    share = sigmoid(rest + shocks)
    (mean,) = fit_glm(np.ones((len(rest), 1)), share, "logistic", weights=exposure, offset=rest)
    spread = np.average(np.expm1(shocks - mean) ** 2, weights=exposure * sigmoid(rest + mean))
    sd = min(shock.sd, max(float(np.sqrt(np.log1p(spread))), shock.term.sd))
    smeared = replace(shock, term=replace(shock.term, mean=round(mean, 5)), sd=round(sd, 5))
    return Effects(tuple(smeared if effect is shock else effect for effect in effects.effects))


def _tenure() -> dict[str, pl.Expr]:
    number, period = pl.col("number"), pl.col("period")
    # Veterans' numbers are a guess and move in step, so their own effects would be the calendar's.
    is_known = pl.col("origin") != VETERAN
    has_own = is_known & (number <= _LAST_OWN_EFFECT)
    return {
        "one": pl.lit(1.0),
        "log_period": (period / MONTH).log(),
        **{f"decay_{beta}": ((number - 1) / beta).log1p() for beta in _BETAS},
        "is_anniversary": is_known & (period < YEAR) & (number * period % YEAR == 0),
        "stage": (3 * number.log(2)).floor().cast(pl.Int64),
        "renewal": pl.when(has_own).then(pl.format("{} {}", period, number)),
    }


def _calendar(month: pl.Expr) -> dict[str, pl.Expr]:
    return {"trend": month, "shock": month, "season": month % 12}


def _who(rows: pl.DataFrame, traits: tuple[Trait, ...]) -> dict[str, pl.Expr]:
    cohort = pl.lit(pl.Series(month_of(rows["start"]) // 3))
    # Bands alone would lump the largest accounts, which may be most of the money, with the rest.
    price_step = (2 * (pl.col("first_price") / pl.col("period")).clip(1e-3).log()).round()
    return {
        "origin": pl.col("origin").cast(pl.String),
        "cohort": cohort,
        "price_step": price_step.cast(pl.Int64),
        **levels_of(traits, rows),
    }


def _counts_for(data: Subscriptions, notices: tuple[Notice, ...]) -> FloatArray:
    """How much of a trial each subscription's next or failed renewal is."""
    rows = data.rows.with_columns(number=next_number())
    due, period, number = (rows[name].to_numpy() for name in ("due", "period", "number"))
    opened = advanced(due, period, -1)
    early = noticed(notices, period, number, (data.as_of - opened) / (due - opened))
    share = np.where(due <= data.as_of, 1, early * (early >= _LEAST_NOTICED))
    return np.asarray(share * ~rows["switched"].to_numpy())


def _alike(
    data: Subscriptions, rows: pl.DataFrame, plans: Trait, traits: tuple[Trait, ...]
) -> pl.DataFrame:
    """Groups of subscriptions that have faced the renewals `first` to `last` in the same months.

    One that is only overdue counts as lapsed by the chance that it will not be recovered.
    """
    due = pl.col("due")
    is_decided = pl.col("counts_for") > 0
    renews = pl.when(due > data.as_of).then(1).otherwise(data.retries.chance(data.as_of - due))
    renews = pl.when(IS_RUNNING, ~pl.col("cancelled")).then(renews).otherwise(0)
    who = _who(rows, traits)
    alike = rows.select(
        "period",
        "counts_for",
        **who,
        plan_level=plans.level(),
        last=next_number(),
        first=next_number() - pl.col("payments") + 1,
        due=due,
        is_decided=is_decided,
        lapsed=pl.when(is_decided).then(1 - renews).otherwise(0),
    ).with_columns(month=pl.Series(month_of(rows["due"])))
    keys = ["period", "plan_level", *who]
    # Monthly and longer plans that fall due in one month have always done so.
    day = pl.when(pl.col("period") % MONTH != 0).then("due")
    return alike.group_by(*keys, "first", "last", "is_decided", "month", day.alias("day")).agg(
        pl.max("due"), pl.col("counts_for", "lapsed").sum().round(6), size=pl.len()
    )


def _cells(data: Subscriptions, alike: pl.DataFrame) -> pl.DataFrame:
    """Counts of renewals (`exposure`), and of those that failed (`events`)."""
    keys = alike.columns[: alike.get_column_index("first")]
    alike = alike.sort(keys).with_columns(kind=pl.struct(keys).rle_id())
    kinds = alike.filter(pl.col("kind").is_first_distinct()).select(keys)
    alike = alike.drop(keys[1:])  # A number is much quicker to repeat and to group by.
    number = pl.int_ranges("first", pl.col("last") + pl.col("is_decided").cast(pl.Int64))
    renewals = alike.with_columns(number=number).explode("number").drop_nulls("number")
    day_due = advanced(renewals["due"], renewals["period"], renewals["number"] - renewals["last"])
    renewals = renewals.with_columns(month=month_of(day_due))
    is_seen = pl.Series(day_due >= max(data.first_day, data.as_of - _MOST_MONTHS * MONTH))
    is_last = pl.col("number") == pl.col("last")
    renewals = renewals.with_columns(
        exposure=pl.when(is_last).then("counts_for").otherwise("size"),
        events=pl.col("lapsed") * is_last,
    )
    cells = renewals.filter(is_seen).group_by("month", "number", "kind")
    counts = cells.agg(pl.sum("exposure", "events")).sort("month", "number", "kind")
    counts = _thinned(counts.with_columns(pl.col("exposure", "events").round(6)))
    return counts.hstack(kinds[counts["kind"]]).drop("kind")


def _thinned(cells: pl.DataFrame) -> pl.DataFrame:
    """A systematic sample, by size and with weights to match, which keeps each month's totals.

    Lapses are the rarer, so they get half of it.
    """
    if cells.height <= _MOST_CELLS:
        return cells
    events, exposure = (pl.col(it) / pl.sum(it).clip(1) for it in ("events", "exposure"))
    chance = ((events + exposure) * _MOST_CELLS / 2).clip(0, 1)
    cells = cells.with_columns(chance=chance).sort(pl.col("events") > 0, maintain_order=True)
    count = (pl.col("chance").cum_sum() + 0.5).floor()
    taken = cells.filter(count > count.shift(fill_value=0))
    return taken.with_columns(pl.col("events", "exposure") / pl.col("chance")).drop("chance")
