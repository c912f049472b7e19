"""Every command: its help, its arguments and what it writes. Its flags come from its options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Input:
    """A parameter of the job that names what it reads. No output may overwrite it."""

    name: str
    help: str
    many: bool = True
    required: bool = True
    is_flag: bool = False


@dataclass(frozen=True)
class Writes:
    """A flag that names an output.

    `part` is what of the Result goes there: "table", "model", "text", or a key of its `tables`.
    With "folder" the flag is required, and the job is given the path and does its own writing.
    """

    part: str
    help: str
    afterwards: str = ""  # A note on the written `{path}`.


@dataclass(frozen=True)
class Command:
    """`job` and `options` are named as `module:name`, since `--help` must not wait for them."""

    job: str
    options: str
    summary: str
    description: str
    example: str
    inputs: Sequence[Input] = ()
    writes: Mapping[str, Writes] = field(default_factory=dict)


_EVENTS = Input("events", "Event files, folders or globs, a store, or - for standard input.")
_SAVE_MODEL = Writes("model", "Keep the fit for predict.")
_MODEL_AND_PREDICTIONS = {
    "output": Writes("model", "The model file."),
    "predictions": Writes("table", "The out-of-time predictions behind the error figures."),
}

_START = {
    "run": Command(
        "ltvtool.jobs.run:run",
        "ltvtool.options.run:RunOptions",
        "Do every job that the log supports, and write a report.",
        "Reads the log once, then predicts LTV, checks it on past dates, forecasts revenue and "
        "retention, and "
        "finds who is at risk of churn. A job that the data cannot support is skipped, with the "
        "reason. Campaigns are grouped by the first column of --costs, or else by channel.",
        "ltvtool run events.csv --users users.csv --costs costs.csv -o out/",
        [_EVENTS],
        {
            "output": Writes(
                "folder",
                "The folder for report.html, models and tables.",
                "Open {path}/report.html for the charts.",
            )
        },
    ),
    "inspect": Command(
        "ltvtool.jobs.inspect:inspect",
        "ltvtool.options.reading:ReadOptions",
        "Show what is understood of a file.",
        "For a log: its columns, span, users and payers, the rows left out and why, the days that "
        "are missing, and the commands that it can support.",
        "ltvtool inspect events.csv --users users.csv -o ltvtool.toml",
        [Input("inputs", "Events, a store, a table or a model file.")],
        {"output": Writes("text", "Write a starter ltvtool.toml for this log.")},
    ),
}

_FIT = {
    "train-ltv": Command(
        "ltvtool.jobs.train_ltv:train_ltv",
        "ltvtool.options.ltv:TrainLtvOptions",
        "Train a lifetime value model and measure its error.",
        "Learns each user's revenue through the horizon from their first days, using young cohorts "
        "as well as mature ones. The report replays the recipe at an earlier date, beside two "
        "baselines.",
        "ltvtool train-ltv events.csv --users users.csv -o ltv.model",
        [replace(_EVENTS, help="Event files, folders or globs, a store, or a features table.")],
        _MODEL_AND_PREDICTIONS,
    ),
    "forecast": Command(
        "ltvtool.jobs.forecast:forecast",
        "ltvtool.options.forecast:ForecastOptions",
        "Forecast revenue by the calendar, and each user's value.",
        "Gives revenue in each day, week or month ahead, from today's users and from those to "
        "come, with an 80% interval. The report shows how it did from earlier dates.",
        "ltvtool forecast events.csv --horizon 6 --per-user clv.csv -o forecast.csv",
        [_EVENTS],
        {
            "output": Writes("table", "Write a row per period (and group)."),
            "per_user": Writes("per_user", "Write a row per user."),
            "save_model": _SAVE_MODEL,
        },
    ),
    "train-churn": Command(
        "ltvtool.jobs.train_churn:train_churn",
        "ltvtool.options.churn:TrainChurnOptions",
        "Train a churn model and measure its error.",
        "Learns from past snapshots who falls silent, or cancels, within the horizon. The report "
        "checks it on later dates, beside the days-since-last-seen rule. Then predict writes the "
        "list. With --target, it learns from a ready-made table with a row per customer instead.",
        "ltvtool train-churn events.csv --horizon 14 --top 5% -o churn.model",
        [_EVENTS],
        _MODEL_AND_PREDICTIONS,
    ),
    "fit-retention": Command(
        "ltvtool.jobs.fit_retention:fit_retention",
        "ltvtool.options.retention:FitRetentionOptions",
        "Forecast retention, and what an install may cost.",
        "Fits the first periods of a log, a cohort table or a few points, and carries the curve to "
        "the horizon with an 80% interval. The report compares the models on periods held out.",
        "ltvtool fit-retention --points 1=40%,2=31%,3=27%,7=19% --arpdau 0.12 --cpi 1.50",
        [Input("events", "Event files, a store, or a retention table.", required=False)],
        {"output": Writes("table", "Write a row per period."), "save_model": _SAVE_MODEL},
    ),
    "fit-revenue": Command(
        "ltvtool.jobs.fit_revenue:fit_revenue",
        "ltvtool.options.revenue:FitRevenueOptions",
        "Forecast LTV, ROAS and payback from a cohort table alone.",
        "Reads cumulative revenue or ROAS by cohort and day, as attribution vendors export it, and "
        "carries each row to the horizon with an 80% interval. The report shows how it did from "
        "earlier dates, beside the chain ladder.",
        "ltvtool fit-revenue cohorts.csv --horizon 180 --by channel -o ltv.csv",
        [Input("table", "A table of cumulative revenue by cohort.")],
        {
            "output": Writes("table", "Write a row per cohort and group."),
            "campaigns": Writes("groups", "Write a row per group of --by."),
            "save_model": Writes("model", "Keep the curve, for a younger game's --reference."),
        },
    ),
    "p-alive": Command(
        "ltvtool.jobs.p_alive:p_alive",
        "ltvtool.options.alive:PAliveOptions",
        "Find who is still alive, and what they will do next.",
        "Gives each user the chance of not having left, the chance of a visit within the horizon, "
        "expected active days and revenue, and a segment. Reads a log, or a table of frequency, "
        "recency, T and monetary_value.",
        "ltvtool p-alive events.csv --horizon 30 -o alive.csv",
        [_EVENTS],
        {"output": Writes("table", "Write a row per user."), "save_model": _SAVE_MODEL},
    ),
}

_USE = {
    "predict": Command(
        "ltvtool.jobs.predict:predict",
        "ltvtool.options.any_family:PredictOptions",
        "Score new data with a saved model.",
        "The input is read as it was in training, unless a flag says otherwise. With an LTV model, "
        "--by and --costs show each source's predicted LTV and whether it pays back.",
        "ltvtool predict ltv.model events.csv --by channel --costs costs.csv -o ltv.csv",
        [
            Input("model", "A model file.", many=False),
            Input("events", "Events, or a table such as it was trained from.", required=False),
        ],
        {
            "output": Writes("table", "Write a row per user (forecast, retention: per period)."),
            "campaigns": Writes("campaigns", "LTV: write a row per group of --by."),
            "per_user": Writes("per_user", "Forecast: write a row per user."),
        },
    ),
    "compare": Command(
        "ltvtool.jobs.compare:compare",
        "ltvtool.options.compare:CompareOptions",
        "Measure an A/B test's effect on LTV and retention.",
        "Gives each arm's difference from the control in LTV, revenue to date, payer conversion "
        "and retention, with intervals that stay valid with whales. It checks the split, and says "
        "how many users would settle an open result.",
        "ltvtool compare events.csv --users users.csv --by variant --control A",
        [_EVENTS],
        {"output": Writes("table", "Write a row per arm and metric.")},
    ),
    "evaluate": Command(
        "ltvtool.jobs.evaluate:evaluate",
        "ltvtool.options.any_family:EvaluateOptions",
        "Compare predictions with what happened.",
        "Several tables are compared on the users they share. With --events, LTV predictions only "
        "weeks old are evaluated on their revenue so far, and their users are checked for drift "
        "from training.",
        "ltvtool evaluate predictions.csv --events events.csv --max-bias 15%",
        [
            Input("predictions", "Prediction tables of one kind of model."),
            Input("events", "A later log or table, for outcomes.", required=False, is_flag=True),
        ],
        {"output": Writes("table", "Write the figures, a row per table.")},
    ),
    "backtest": Command(
        "ltvtool.jobs.backtest:backtest",
        "ltvtool.options.any_family:BacktestOptions",
        "Replay monthly retraining, to see how far to trust a model.",
        "On each past date it trains with only what was known then, and is evaluated on what came "
        "next, beside the usual baselines and a model that was never retrained.",
        "ltvtool backtest events.csv --users users.csv --horizon 90",
        [_EVENTS],
        {"output": Writes("table", "Write the figures, a row per date and model.")},
    ),
}

_PREPARE = {
    "features": Command(
        "ltvtool.jobs.features:build_features",
        "ltvtool.options.any_family:FeaturesOptions",
        "Write each user's features, and what came of them.",
        "An LTV table describes itself, so train-ltv and predict take it in place of the events. "
        "Columns that start with actual_ hold the future: keep them out of any model of your own.",
        "ltvtool features events.csv --users users.csv -o features.parquet",
        [_EVENTS],
        {"output": Writes("table", "Write a row per user (and window).")},
    ),
    "ingest": Command(
        "ltvtool.jobs.ingest:update_store",
        "ltvtool.options.store:StoreOptions",
        "Keep a store, so that nightly runs read only new files.",
        "New and changed files are read, and each event is kept once however the files overlap. "
        "The store remembers how its files were read, and its users file. Every command accepts "
        "it in place of events.",
        "ltvtool ingest logs/ --users users.csv -o store/",
        [
            Input(
                "events", "Event files, folders or globs, or - for standard input.", required=False
            )
        ],
        {"output": Writes("folder", "The store, a folder. It is made if need be.")},
    ),
    "simulate": Command(
        "ltvtool.jobs.simulate:simulate",
        "ltvtool.options.simulation:SimulateOptions",
        "Make up a game or a subscription app, to try things on.",
        "Players lose interest, take breaks, come back, buy and watch ads. The same options and "
        "seed give the same files.",
        "ltvtool simulate -o game/ --players 100000 --scenario fading",
        writes={"output": Writes("folder", "The folder for events, users and costs.")},
    ),
}

SECTIONS = {
    "Start here": _START,
    "Fit a model": _FIT,
    "Use and evaluate it": _USE,
    "Prepare data": _PREPARE,
}
COMMANDS = {name: command for section in SECTIONS.values() for name, command in section.items()}
