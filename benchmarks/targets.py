"""The cases that have a target for time or memory, most of them beside a peer."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

import ltvtool
from benchmarks import checks, inputs
from benchmarks.bench import Bench, Case
from benchmarks.inputs import Log
from benchmarks.processes import LTVTOOL, ROOT, Job, Timing, peer, time_once
from benchmarks.surveys import every_job
from benchmarks.tables import Target, target_table, timing_table

SAMPLE = ROOT / "sample_data"


def sample(bench: Bench) -> Iterator[str]:
    jobs = every_job(SAMPLE / "events.csv.gz", bench, users=SAMPLE / "users.csv")
    jobs["run"].inputs.append(str(SAMPLE / "ad_revenue.csv.gz"))
    jobs["run"].options |= {name: str(SAMPLE / f"{name}.csv") for name in ("costs", "calendar")}
    jobs["run"].options["by"] = "channel,campaign"
    timings = bench.time(
        {"--help": [LTVTOOL, "--help"]} | {label: job.cli() for label, job in jobs.items()}
    )
    yield timing_table(timings)
    training = ("train-ltv", "train-churn", "backtest", "run")
    quick = {label: timings[label].seconds for label in jobs if label not in training}
    slowest = max(quick, key=quick.get)
    yield target_table(
        Target("`--help`", timings["--help"].seconds, "s", under=0.3),
        Target(
            f"the slowest command that trains nothing, `{slowest}`", quick[slowest], "s", under=2
        ),
        Target("`run`, as in `make demo`", timings["run"].seconds, "s", under=20),
    )


def features(log: Log, wanted: dict[str, float], bench: Bench) -> Iterator[str]:
    yield bench.describe(log) + "."
    events = bench.path(log)
    scripts = {"DuckDB": "duckdb_features", "pandas": "pandas_features"}
    written = {name: bench.work / f"{name}.parquet" for name in ("ltvtool", *scripts)}
    timings = bench.time(
        {"ltvtool features": Job("features", events, output=written["ltvtool"]).cli()}
        | {name: peer(script, events, written[name]) for name, script in scripts.items()}
        | {"polars, only scanning the file": peer("polars_scan", events)}
    )
    yield timing_table(timings)
    columns = {name: len(pl.read_parquet_schema(path)) for name, path in written.items()}
    yield f"ltvtool writes {columns['ltvtool']} columns, and the peers {columns['DuckDB']}."
    peers = {name: written[name] for name in scripts}
    yield checks.same_users(written["ltvtool"], peers, checks.FEATURES)
    ours = timings["ltvtool features"]
    yield target_table(
        *(
            Target(
                f"speed against {name}", timings[name].seconds / ours.seconds, "x", at_least=times
            )
            for name, times in wanted.items()
        ),
        Target("peak memory", ours.gigabytes, "GB", under=1),
    )


def p_alive(bench: Bench) -> Iterator[str]:
    yield bench.describe(inputs.ALIVE) + "."
    ways = ("manual", "tuned")
    timings = _beside_lifetimes(bench, bench.path(inputs.ALIVE), ways, "bg-nbd", "auto")
    yield timing_table(timings)
    peers = {f"lifetimes, {way}": bench.work / f"{way}.csv" for way in ways}
    yield checks.same_users(bench.work / "bg-nbd.csv", peers, checks.HISTORIES | {"p_alive": 0.01})
    theirs, tuned, ours, default = timings.values()
    yield target_table(
        Target("`bg-nbd`: speed against lifetimes", theirs.seconds / ours.seconds, "x", at_least=8),
        Target("`bg-nbd`: against lifetimes, tuned", tuned.seconds / ours.seconds, "x", at_least=2),
        Target(
            "`bg-nbd`: memory against lifetimes", ours.gigabytes / theirs.gigabytes, "x", under=0.5
        ),
        Target(
            "`auto`: speed against lifetimes", theirs.seconds / default.seconds, "x", at_least=4
        ),
    )


def pareto_nbd(bench: Bench) -> Iterator[str]:
    yield bench.describe(inputs.ALIVE_TENTH) + "."
    events = bench.path(inputs.ALIVE_TENTH)
    timings = _beside_lifetimes(bench, events, ["manual"], "pareto-nbd")
    yield timing_table(timings)
    our_table, their_table = bench.work / "pareto-nbd.csv", bench.work / "manual.csv"
    yield checks.same_users(our_table, {"lifetimes": their_table}, checks.HISTORIES)
    yield checks.no_worse_pareto_nbd(
        our_table,
        ltvtool.p_alive(events, model="pareto-nbd").summary()["parameters"],
        json.loads(Path(f"{their_table}.json").read_text()),
    )
    unknown = pl.read_csv(their_table)["p_alive"].null_count()
    yield f"lifetimes gives no P(alive) for {unknown:,} users."
    theirs, ours = timings.values()
    yield target_table(
        Target("speed against lifetimes", theirs.seconds / ours.seconds, "x", at_least=15)
    )


def _beside_lifetimes(
    bench: Bench, events: Path, ways: Sequence[str], shared: str, *others: str
) -> dict[str, Timing]:
    """Time lifetimes, then ltvtool with the same model, then with the others."""
    theirs = {
        f"lifetimes, {shared}, {way}": peer(
            "lifetimes_alive", events, bench.work / f"{way}.csv", shared, way
        )
        for way in ways
    }
    ours = {
        model: Job("p-alive", events, output=bench.work / f"{model}.csv", model=model)
        for model in (shared, *others)
    }
    return bench.time(
        theirs | {f"ltvtool p-alive --model {model}": job.cli() for model, job in ours.items()}
    )


def retention(bench: Bench) -> Iterator[str]:
    yield "Simulated retention tables through day 30, forecast to day 180."
    commands = {}
    for label, groups, options in [("one table", 1, {}), ("200 groups", 200, {"by": "campaign"})]:
        table = bench.work / f"{groups}.csv"
        _retention_table(groups).write_csv(table)
        output = bench.work / "curve.csv"
        commands[label] = Job("fit-retention", table, output=output, horizon=180, **options).cli()
    timings = bench.time(commands)
    yield timing_table(timings)
    yield target_table(
        Target("one table", timings["one table"].seconds, "s", under=1.5),
        Target("200 groups", timings["200 groups"].seconds, "s", under=10),
    )


def _retention_table(groups: int) -> pl.DataFrame:
    """Campaigns of different sizes, each with its own day-1 retention and decay."""
    rng = np.random.default_rng(0)
    days = np.arange(1, 31)
    users = rng.integers(200, 20_000, (groups, 1))
    curve = rng.uniform(0.25, 0.5, (groups, 1)) * days ** -rng.uniform(0.35, 0.7, (groups, 1))
    return pl.DataFrame(
        {
            "campaign": [f"campaign_{group}" for group in range(groups) for _ in days],
            "day": np.tile(days, groups),
            "retention": (rng.binomial(users, curve) / users).ravel(),
            "users": np.repeat(users, len(days)),
        }
    )


def ltv(bench: Bench) -> Iterator[str]:
    yield bench.describe(inputs.TRAINING) + "."
    events, model = bench.path(inputs.TRAINING), bench.work / "ltv.model"
    ours, theirs = bench.work / "ours.parquet", bench.work / "theirs.parquet"
    timings = bench.time(
        {
            "ltvtool train-ltv": Job("train-ltv", events, output=model).cli(),
            "ltvtool predict": Job("predict", model, events, output=ours).cli(),
            "pandas + LightGBM, one L2 model, trained and scored": peer(
                "pandas_lightgbm", events, theirs
            ),
        }
    )
    yield timing_table(timings)
    known = {name: checks.FEATURES[name] for name in ("observed_revenue", "actual_ltv")}
    yield checks.same_users(ours, {"pandas + LightGBM": theirs}, known)
    yield checks.similar_total(ours, theirs, "pandas + LightGBM", "predicted_ltv", tolerance=0.25)
    yield target_table(Target("training", timings["ltvtool train-ltv"].seconds, "s", under=60))


def churn(bench: Bench) -> Iterator[str]:
    yield bench.describe(inputs.TRAINING) + "."
    events, model = bench.path(inputs.TRAINING), bench.work / "churn.model"
    timings = bench.time(
        {
            "ltvtool train-churn": Job("train-churn", events, output=model).cli(),
            "ltvtool predict": Job("predict", model, events, output=bench.work / "churn.csv").cli(),
        }
    )
    yield timing_table(timings)
    training, scoring = timings.values()
    yield target_table(
        Target("training", training.seconds, "s", under=60),
        Target("peak memory in training", training.gigabytes, "GB", under=4),
        Target("scoring, with reasons", scoring.seconds, "s", under=20),
    )


def run(bench: Bench) -> Iterator[str]:
    yield bench.describe(inputs.FEATURES) + "."
    events, work = bench.path(inputs.FEATURES), bench.work
    ltv_model, churn_model = work / "ltv.model", work / "churn.model"
    # The options are those that `run` chooses for this log, so that both sides do the same work.
    steps = {
        "features": Job("features", events, output=work / "features.parquet", window="1,3,7"),
        "train-ltv": Job("train-ltv", events, output=ltv_model, window="1,3,7"),
        "predict (LTV)": Job("predict", ltv_model, events, output=work / "ltv.csv", recent=90),
        "backtest": Job(
            "backtest", events, output=work / "backtest.csv", every=15, dates=3, baselines=False
        ),
        "forecast": Job("forecast", events, output=work / "forecast.csv"),
        "train-churn": Job("train-churn", events, output=churn_model),
        "predict (churn)": Job("predict", churn_model, events, output=work / "churn.csv"),
        "p-alive": Job("p-alive", events, output=work / "p_alive.csv"),
        "fit-retention": Job(
            "fit-retention", events, output=work / "retention.csv", horizon=180, revenue=False
        ),
    }
    jobs = steps | {"run": Job("run", events, output=work / "run")}
    query = peer("duckdb_features", events, work / "duckdb.parquet")
    timings = bench.time({label: job.cli() for label, job in jobs.items()} | {"DuckDB": query})
    yield timing_table(timings)
    share = timings["run"].seconds / sum(timings[label].seconds for label in steps)
    queries = timings["run"].seconds / timings["DuckDB"].seconds
    yield target_table(
        Target("`run` against its commands one by one", 100 * share, "%", under=60),
        Target("`run` in DuckDB's features queries", queries, "x", under=7),
    )
    tables = [job.output for job in steps.values() if job.output.suffix != ".model"]
    for table in tables:
        # p-alive lists attributes only when asked to, and `run` always.
        unlisted = ["country"] if table == steps["p-alive"].output else []
        checks.same_table(table, work / "run" / table.name, ignoring=unlisted)
    yield f"Both ways give the same {len(tables)} tables."


def larger_than_memory(bench: Bench) -> Iterator[str]:
    whole, tenth = inputs.LARGE, inputs.LARGE_TENTH
    yield f"All: {bench.describe(whole)}. A tenth: {bench.describe(tenth)}."
    timings, targets = {}, []
    for command in ("features", "p-alive", "fit-retention"):
        runs = {
            "all, 4GB": (whole, "4GB"),
            "all, 16GB": (whole, "16GB"),
            "a tenth, 4GB": (tenth, "4GB"),
        }
        outputs = [bench.work / f"{command}-{index}.parquet" for index in range(len(runs))]
        measured = bench.time(
            {
                f"{command}: {label}": Job(
                    command, bench.path(log), output=output, memory_limit=limit
                ).cli()
                for (label, (log, limit)), output in zip(runs.items(), outputs, strict=True)
            }
        )
        checks.same_table(outputs[0], outputs[1])
        limited, _, small = measured.values()
        timings |= measured
        targets += [
            Target(f"`{command}`: peak memory", limited.gigabytes, "GB", under=4),
            Target(
                f"`{command}`: time against a tenth", limited.seconds / small.seconds, "x", under=12
            ),
        ]
    yield timing_table(timings)
    yield "Each command writes the same table under either `--memory-limit`."
    yield target_table(*targets)


def store(bench: Bench) -> Iterator[str]:
    logs = {"270 days": inputs.NIGHTS, "2,700 days": inputs.TEN_TIMES_THE_NIGHTS}
    model, timings, steps = bench.work / "ltv.model", {}, defaultdict(list)
    time_once(Job("train-ltv", bench.path(inputs.NIGHTS), output=model, horizon=90).cli())
    for label, log in logs.items():
        yield bench.describe(log) + "."
        history, before = sorted(bench.path(log).iterdir())[:-1], bench.work / f"{label} before"
        timings[f"{label}: ingest"] = time_once(Job("ingest", *history, output=before).cli())
    recent, whole = bench.work / "recent.parquet", bench.work / "whole.parquet"
    for turn, (label, log) in product(range(bench.repeat), logs.items()):
        *history, new_day = sorted(bench.path(log).iterdir())
        kept, since = bench.work / label, str(date.fromisoformat(new_day.stem) - timedelta(30))
        shutil.rmtree(kept, ignore_errors=True)
        shutil.copytree(bench.work / f"{label} before", kept)
        os.sync()  # Or the night would wait for the copy to reach the disk.
        # The first update checks every copied part. A nightly job names all files again.
        time_once(Job("ingest", *history, output=kept).cli())
        jobs = {
            "add a day": Job("ingest", *history, new_day, output=kept),
            "predict --since": Job("predict", model, kept, output=recent, since=since),
        }
        for step, job in jobs.items():
            steps[f"{label}: {step}"].append(time_once(job.cli()))
        if turn == bench.repeat - 1:
            time_once(Job("predict", model, bench.path(log), output=whole, since=since).cli())
            checks.same_table(recent, whole)
    timings |= {step: min(runs) for step, runs in steps.items()}
    files, table = bench.path(inputs.NIGHTS), bench.work / "features.parquet"
    timings |= bench.time(
        {
            "270 days: DuckDB's features": peer("duckdb_features", files / "*.csv", table),
            "270 days: features, files": Job("features", files, output=table).cli(),
            "270 days: features, store": Job(
                "features", bench.work / "270 days", output=table
            ).cli(),
        }
    )
    yield timing_table(timings)
    yield "The store and the files give the same predictions."
    night, later_night = (
        sum(timings[step].seconds for step in steps if step.startswith(label)) for label in logs
    )
    query = timings["270 days: DuckDB's features"].seconds
    yield target_table(
        Target("a night against DuckDB's query", query / night, "x", at_least=2),
        Target("a night with ten times the history", later_night / night, "x", under=1.25),
    )


def billion(bench: Bench) -> Iterator[str]:
    logs = {"a tenth": inputs.HUNDRED_MILLION, "all": inputs.BILLION}
    yield " ".join(f"{label.capitalize()}: {bench.describe(log)}." for label, log in logs.items())
    outputs = {label: bench.work / f"{label}.parquet" for label in logs}
    timings = bench.time(
        {
            label: Job("features", bench.path(log), output=outputs[label], memory_limit="8GB").cli()
            for label, log in logs.items()
        }
    )
    yield timing_table(timings)
    yield checks.ten_times(outputs["all"], outputs["a tenth"])
    tenth, whole = timings.values()
    yield target_table(
        Target("peak memory", whole.gigabytes, "GB", under=8),
        Target(
            "time per event, against a tenth", whole.seconds / tenth.seconds / 10, "x", under=1.3
        ),
        Target(
            "CPU per event, likewise", whole.cpu_seconds / tenth.cpu_seconds / 10, "x", under=1.3
        ),
    )


def _features_case(log: Log, **wanted: float) -> Case:
    summary = f"features from {log.file_format}, beside DuckDB and pandas"
    return Case(summary, partial(features, log, wanted), [log])


CASES = {
    "sample": Case("--help, and every command on the sample data", sample),
    "features": _features_case(inputs.FEATURES, DuckDB=1.3, pandas=3),
    "features-parquet": _features_case(inputs.FEATURES_PARQUET, DuckDB=1.5),
    "p-alive": Case("p-alive on 1M users beside lifetimes", p_alive, [inputs.ALIVE]),
    "pareto-nbd": Case(
        "Pareto/NBD on 100k users beside lifetimes", pareto_nbd, [inputs.ALIVE_TENTH]
    ),
    "retention": Case("fit-retention on one table and on 200 groups", retention),
    "ltv": Case("train-ltv on 1M users beside pandas + LightGBM", ltv, [inputs.TRAINING]),
    "churn": Case("train-churn and predict on 1M users", churn, [inputs.TRAINING]),
    "run": Case("run against its commands one by one", run, [inputs.FEATURES]),
    "store": Case(
        "adding a day to a store, and scoring recent installs",
        store,
        [inputs.NIGHTS, inputs.TEN_TIMES_THE_NIGHTS],
    ),
    "large": Case(
        "200M events within 4 GB", larger_than_memory, [inputs.LARGE, inputs.LARGE_TENTH]
    ),
    "billion": Case(
        "features on 1B events within 8 GB",
        billion,
        [inputs.HUNDRED_MILLION, inputs.BILLION],
        by_default=False,
    ),
}
