from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from ltvtool.notes import Note
from ltvtool.result import Result

from .command import Events, Writes, command

CAMPAIGNS = "Campaigns"


def _option(metavar: str, text: str, panel: str | None = None) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel)


@command(output=Writes("folder", "The folder for report.html, models and tables.", required=True))
def run(
    events: Events,
    output: str,
    seed: int,
    window: Annotated[str, _option("DAYS", "Predict LTV from days 0 to each of these.")] = "1,3,7",
    horizon: Annotated[str, _option("DAYS", "LTV and retention run through this day.")] = "180",
    churn_horizon: Annotated[
        str | None,
        _option(
            "DAYS", "So many silent days are churn. Default: 14, or up to 90 where visits are rare."
        ),
    ] = None,
    burn_in: Annotated[
        str | None, _option("DAYS", "Users first seen this early are not new. Default: detect.")
    ] = None,
    skip: Annotated[
        list[str] | None,
        _option("JOB", "Leave out ltv, backtest, churn, retention, p-alive, features."),
    ] = None,
    format: Annotated[
        str, _option("KIND", "Tables as csv, csv.gz, parquet, jsonl or xlsx.")
    ] = "csv",
    costs: Annotated[
        str | None, _option("FILE", "Spend by date and group, for ROAS and payback.", CAMPAIGNS)
    ] = None,
    by: Annotated[
        str | None,
        _option(
            "LIST", "Attributes to group by. Default: the costs' first, or channel.", CAMPAIGNS
        ),
    ] = None,
    recent: Annotated[
        str, _option("DAYS", "Report on the installs of so many latest days.", CAMPAIGNS)
    ] = "90",
    store_fee: Annotated[
        str | None, _option("SHARE", "The store's share of purchases, as in 30%.", CAMPAIGNS)
    ] = None,
    target_roas: Annotated[
        str | None, _option("SHARE", "The return that bids must leave, as in 120%.", CAMPAIGNS)
    ] = None,
    **reading: Any,
) -> Result:
    """Do every job that the log supports, and write a report.

    Reads the log once, then predicts LTV, checks it on past dates, forecasts retention, and finds
    who is leaving. A job that the data cannot support is skipped, with the reason.

    Example: ltvtool run events.csv --users users.csv --costs costs.csv -o out/
    """
    from ltvtool.jobs.run import PAGE
    from ltvtool.jobs.run import run as job

    result = job(
        events,
        output,
        window=window,
        horizon=horizon,
        churn_horizon=churn_horizon,
        burn_in=burn_in,
        skip=skip or (),
        format=format,
        costs=costs,
        by=by,
        recent=recent,
        store_fee=store_fee,
        target_roas=target_roas,
        seed=seed,
        **reading,
    )
    notes = [*result.report.notes, Note(f"Open {Path(output) / PAGE} for the charts.")]
    return replace(result, report=replace(result.report, notes=notes))
