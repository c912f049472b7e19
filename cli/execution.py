"""What happens around every command: check the outputs, run the job, deliver its Result."""

import os
from collections.abc import Mapping
from inspect import signature
from typing import Any

import typer

from ltvtool.errors import UsageError
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.result import Result

from .command import Command
from .config import names_a_path
from .shared import flag_of


def execute(command: Command, context: typer.Context, values: Mapping[str, Any]) -> None:
    _limit_threads(values["threads"])
    paths = [each.name for each in context.command.params if names_a_path(each)]
    values = {name: _at_home(value) if name in paths else value for name, value in values.items()}
    keywords = _keywords(command, values)
    from_config = _set_by_config(context)

    # These load polars, which reads its thread count once.
    from .delivery import check_destinations, deliver
    from .progress import showing_progress

    parts = {name: writes.part for name, writes in command.writes.items()} | {"html": "html"}
    given = {name: part for name, part in parts.items() if values[name] is not None}
    destinations = {flag_of(name): (part, values[name]) for name, part in given.items()}
    inputs = [path for name in paths if name not in parts for path in _each(values[name])]
    check_destinations(destinations, inputs)
    with showing_progress(not values["quiet"]):
        result = _call(command, keywords, from_config)
    deliver(
        result,
        list(destinations.values()),
        as_json=values["json"],
        quiet=values["quiet"],
        notes=_config_notes(values["config"], from_config),
    )


def _limit_threads(threads: int | None) -> None:
    # The matrices here are small, and a sum that BLAS splits depends on how many threads it has.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if threads is not None:
        os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(threads)


def _keywords(command: Command, values: Mapping[str, Any]) -> dict[str, Any]:
    """What the function declares, and those reading options that were given."""
    declared = signature(command.function).parameters
    given = {
        name: value
        for name, value in values.items()
        if name in ReadOptions.model_fields and name not in declared and value is not None
    }
    options = ReadOptions.of(given)
    reading = {name: getattr(options, name) for name in given}
    return {name: values[name] for name in declared if name in values} | reading


def _at_home(paths: Any) -> Any:
    """A shell leaves the tilde in `--output=~/ltv.csv`."""
    if isinstance(paths, list):
        return [_at_home(path) for path in paths]
    return os.path.expanduser(paths) if isinstance(paths, str) else paths  # noqa: PTH111


def _each(paths: Any) -> list[str]:
    return [str(path) for path in (paths if isinstance(paths, list) else [paths]) if path]


def _set_by_config(context: typer.Context) -> list[str]:
    sources = {name: context.get_parameter_source(name) for name in context.default_map or {}}
    return [name for name, source in sources.items() if source and source.name == "DEFAULT_MAP"]


def _call(command: Command, keywords: dict[str, Any], from_config: list[str]) -> Result:
    """One config file serves all model families, so what only another family takes is dropped."""
    try:
        return command.function(**keywords)
    except UsageError as error:
        from ltvtool.jobs.families import NotApplicableError

        if not isinstance(error, NotApplicableError) or not set(error.names) <= set(from_config):
            raise
        for name in error.names:
            from_config.remove(name)
            del keywords[name]
    return command.function(**keywords)


def _config_notes(config: str | None, names: list[str]) -> list[Note]:
    """A file that happens to lie in the folder must not change an answer unseen."""
    keys = ", ".join(flag_of(name).strip("-") for name in names)
    return [Note(f"Options from {config}: {keys}.")] if names else []
