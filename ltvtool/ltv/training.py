"""From a features table to an LTV model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from ltvtool.errors import NotEnoughDataError
from ltvtool.features.table import FeatureTable
from ltvtool.ltv.intervals import unseen_whales
from ltvtool.ltv.ledger import Ledger, Source, amount, open_ledger
from ltvtool.ltv.model import LtvModel
from ltvtool.ltv.recipe import Recipe
from ltvtool.ltv.scorer import USUAL_BLEND
from ltvtool.ltv.soft_launch import soft_launch_payback
from ltvtool.ltv.stream import Stream, WindowModel, fit_stream
from ltvtool.progress import track
from ltvtool.wording import counted

MAX_TRAINING_USERS = 2_000_000
MIN_USERS = 100
MIN_PAYERS = 10
MIN_SOFT_LAUNCH_PAYERS = 3

_SOFT_LAUNCH_DAYS = 42
_TIER_QUANTILES = (0.5, 0.9, 0.99)
_RECENT_USERS = 5_000


def train(
    table: FeatureTable, recipe: Recipe | None = None, shares: Mapping[str, float] = USUAL_BLEND
) -> LtvModel:
    """A model for each of the table's windows. `shares` is the blend for the loss "auto".

    Of several windows, those too long for the data to support are left out.
    """
    recipe, table = recipe or Recipe(), table.with_whole_windows()
    by_window: dict[int, WindowModel] = {}
    for window in track(table.spec.windows, "Training", len(table.spec.windows)):
        try:
            by_window[window] = _window_model(table, window, recipe, shares)
        except NotEnoughDataError:
            if not by_window:
                raise
            break
    least_age = table.spec.horizon if recipe.immature == "off" else table.spec.windows[0]
    seen = table.users["install_day"].filter(table.users["install_day"] + least_age <= table.as_of)
    return LtvModel(
        features=replace(table.spec, windows=tuple(by_window)),
        as_of=table.as_of,
        trained_through=int(seen.to_numpy().max()),
        recipe=recipe,
        by_window=by_window,
        reading=table.reading,
    )


def recent_users(table: FeatureTable, window: int) -> pl.DataFrame:
    """The features of the latest real installs to have finished the window."""
    rows = table.features[window]
    users = table.users[rows["user"]].with_row_index("row").filter(~pl.col("veteran"))
    latest = users.sort("install_day", maintain_order=True).tail(_RECENT_USERS)
    return rows[latest["row"].sort()]


def later_buyers(table: FeatureTable, window: int) -> int:
    """How many real installs have made a purchase after the window."""
    buyers = table.revenue.filter(pl.col("age") > window, pl.col("purchases") > 0)["user"].unique()
    return int((~table.users["veteran"].gather(buyers)).sum())


def _window_model(
    table: FeatureTable, window: int, recipe: Recipe, shares: Mapping[str, float]
) -> WindowModel:
    oldest_age = _oldest_age(table, window, recipe)
    is_soft_launch = oldest_age < min(max(_SOFT_LAUNCH_DAYS, 2 * window), table.spec.horizon / 2)
    ledgers = _ledgers(table, window, recipe, is_soft_launch)
    streams = tuple(_stream(table, ledger, recipe, shares, is_soft_launch) for ledger in ledgers)
    recent = recent_users(table, window)
    today = np.full(recent.height, table.as_of - window)
    future = sum(stream.forecast(recent, today).total for stream in streams)
    bounds = np.quantile(recent["observed_revenue"].to_numpy() + future, _TIER_QUANTILES)
    return WindowModel(streams, oldest_age, is_soft_launch, tuple(bounds.tolist()))


def _stream(
    table: FeatureTable,
    ledger: Ledger,
    recipe: Recipe,
    shares: Mapping[str, float],
    is_soft_launch: bool,
) -> Stream:
    features = table.spec.features
    columns = [one.name for one in features if recipe.features == "all" or one.group == "snapshot"]
    money = tuple(one.name for one in features if one.is_money)
    payback = soft_launch_payback(table, ledger) if is_soft_launch else None
    if ledger.n_payers < MIN_PAYERS:
        recipe = replace(recipe, loss="auto", huber_delta=None, calibrate=True)
    stream = fit_stream(ledger, columns, money, recipe, shares, payback)
    ad_share = _ad_share(table, ledger.source)
    whales = unseen_whales(later_buyers(table, ledger.window)) * np.sqrt(1 - ad_share)
    payback = replace(stream.payback, doubt=np.hypot(stream.payback.doubt, whales))
    return replace(stream, ad_share=ad_share, payback=payback)


def _ad_share(table: FeatureTable, source: Source) -> float:
    if source != "revenue":
        return float(source == "ads")
    ads, everything = (table.revenue[name].to_numpy().sum() for name in ("ad_revenue", "revenue"))
    return float(np.clip(ads / everything, 0, 1)) if everything else 0.0


def _oldest_age(table: FeatureTable, window: int, recipe: Recipe) -> int:
    """The age that a fair number of installs have reached, up to the horizon."""
    horizon = table.spec.horizon
    users = table.users[table.features[window]["user"]]
    ages = table.as_of - users.filter(~pl.col("veteran"))["install_day"].to_numpy()
    if recipe.immature == "off" and (n_mature := int((ages >= horizon).sum())) < MIN_USERS:
        raise NotEnoughDataError(
            f"Only {counted(n_mature, 'user')} had reached day {horizon} by {table.as_of_date}, "
            f"and --immature off needs {MIN_USERS}.",
            hint="Leave that flag out, or use a shorter --horizon.",
        )
    if len(ages) < MIN_USERS:
        raise NotEnoughDataError(
            f"Too few users: {len(ages):,} had finished day {window} by {table.as_of_date}, and "
            f"an LTV model needs {MIN_USERS}.",
            hint="Pass a longer log, or use a shorter --window.",
        )
    fair_number = max(MIN_USERS // 4, min(len(ages) // 100, 1_000))
    return horizon if recipe.immature == "off" else min(int(np.sort(ages)[-fair_number]), horizon)


def _ledgers(table: FeatureTable, window: int, recipe: Recipe, is_young: bool) -> list[Ledger]:
    """Purchases and ads apart, where each can stand alone; otherwise all revenue as one."""

    def payers(source: Source) -> int:
        first_age = 0 if is_young else window + 1
        paid = table.revenue.filter(pl.col("age") >= first_age, amount(source) > 0)["user"]
        users = table.users[paid.unique()]
        least_age = table.spec.horizon if recipe.immature == "off" else window
        is_old_enough = pl.col("install_day") + least_age <= table.as_of
        return users.filter(~pl.col("veteran"), is_old_enough).height

    fewest = MIN_SOFT_LAUNCH_PAYERS if is_young else MIN_PAYERS
    sources: tuple[Source, ...] = ("purchases", "ads")
    is_plain = not recipe.calibrate and recipe.loss != "hurdle"
    if is_plain or min(map(payers, sources)) < fewest:
        sources = ("revenue",)
        if (n_payers := payers("revenue")) < fewest:
            raise _too_few_payers(table, window, n_payers, fewest)
    ledgers = [open_ledger(table, window, source, recipe) for source in sources]
    if not is_young and sum(ledger.earned.sum() for ledger in ledgers) <= 0:
        raise NotEnoughDataError(
            f"Refunds outweigh revenue after day {window}, so there is no value to predict.",
            hint="Check the sign of --revenue-col: purchases are positive.",
        )
    return ledgers


def _too_few_payers(
    table: FeatureTable, window: int, n_payers: int, fewest: int
) -> NotEnoughDataError:
    if not (table.revenue["revenue"] > 0).any():
        return NotEnoughDataError(
            "There are no payers: no install has any revenue, so there is no LTV to predict.",
            hint="If the log has revenue, name its column with --revenue-col.",
        )
    return NotEnoughDataError(
        f"Too few payers: {counted(n_payers, 'user')} brought revenue after day {window}, and an "
        f"LTV model needs {fewest}.",
        hint="Pass a longer log, or use a shorter --window.",
    )
