"""The options that commands share, as parameters that typer can read."""

from collections.abc import Iterator
from inspect import Parameter, signature
from typing import Annotated, Any, get_origin

import typer

from ltvtool.options.reading import RESOURCES, ReadOptions

from .command import Command, Writes
from .config import load_config

OUTPUT = "Output"
GENERAL = "General"
MAX_THREADS = 1024

_COMMON: dict[str, tuple[Any, Any, Any]] = {
    "html": (
        str | None,
        typer.Option(metavar="FILE", help="Write the report as a page.", rich_help_panel=OUTPUT),
        None,
    ),
    "json": (
        bool,
        typer.Option("--json/--no-json", help="Print the report as JSON.", rich_help_panel=OUTPUT),
        False,
    ),
    "quiet": (
        bool,
        typer.Option(
            "--quiet/--no-quiet", "-q", help="No notes but problems.", rich_help_panel=OUTPUT
        ),
        False,
    ),
    "threads": (
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=MAX_THREADS,
            help="Threads to use. Default: all cores.",
            rich_help_panel=RESOURCES,
        ),
        None,
    ),
    "seed": (
        int,
        typer.Option(
            metavar="N",
            min=0,
            max=2**31 - 1,
            help="Seed of all that is random.",
            rich_help_panel=GENERAL,
        ),
        0,
    ),
    "config": (
        str | None,
        typer.Option(
            metavar="FILE",
            help="Read options from this file, or none. Default: ./ltvtool.toml.",
            rich_help_panel=GENERAL,
            callback=load_config,
            is_eager=True,
        ),
        None,
    ),
}


def parameters_of(command: Command) -> list[Parameter]:
    """The command's own parameters, then the shared ones."""
    declared = signature(command.function, eval_str=True).parameters.values()
    shared = [_output_parameter(name, writes) for name, writes in command.writes.items()]
    shared += [_parameter(name, *rest) for name, rest in _COMMON.items()]
    taken = {parameter.name for parameter in shared}
    own = [
        parameter.replace(kind=Parameter.KEYWORD_ONLY)
        for parameter in declared
        if parameter.kind != Parameter.VAR_KEYWORD and parameter.name not in taken
    ]
    taken |= {parameter.name for parameter in own}
    reads = any(parameter.kind == Parameter.VAR_KEYWORD for parameter in declared)
    reading = [each for each in _reading_parameters() if reads and each.name not in taken]
    return own + shared + reading


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def _output_parameter(name: str, writes: Writes) -> Parameter:
    option = typer.Option(
        *(("-o", "--output") if name == "output" else (flag_of(name),)),
        metavar="FOLDER" if writes.part == "folder" else "FILE",
        help=writes.help,
        rich_help_panel=OUTPUT,
    )
    return _parameter(name, str | None, option, Parameter.empty if writes.required else None)


def _reading_parameters() -> Iterator[Parameter]:
    """All are text here: ReadOptions checks them, with the same words as in Python."""
    for name, field in ReadOptions.model_fields.items():
        extra: Any = field.json_schema_extra
        repeats = get_origin(field.annotation) is tuple
        option = typer.Option(
            flag_of(name),
            metavar=extra["metavar"],
            help=field.description,
            rich_help_panel=extra["panel"],
        )
        kind = list[str] if repeats else bool if field.annotation is bool else str
        yield _parameter(name, kind | None, option, None)


def _parameter(name: str, kind: Any, option: Any, default: Any) -> Parameter:
    annotation = Annotated[kind, option]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
