"""A command's arguments and flags, as parameters that typer can read."""

from inspect import Parameter
from pkgutil import resolve_name
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from ltvtool.options.fields import GENERAL, OWN, Keyword, Options, flag_of, option
from ltvtool.options.reading import RESOURCES
from ltvtool.options.values import seed_option

from .commands import Command, Input, Writes
from .config import load_config

OUTPUT = "Output"

_SHORT_FLAGS = {"output": ["-o"], "quiet": ["-q"]}


class ProgramOptions(Options):
    """What every command takes. A job with anything random in it declares `seed` too."""

    html: str | None = option(OUTPUT, "FILE", "Write the report as a page.")
    json_: bool = option(OUTPUT, "", "Print the report as JSON.", False)
    quiet: bool = option(OUTPUT, "", "No notes but problems.", False)
    threads: int | None = option(
        RESOURCES, "N", "Threads to use. Default: all cores.", ge=1, le=1024
    )
    seed: int = seed_option()
    config: str | None = option(
        GENERAL, "FILE", "Read options from this file, or none. Default: ./ltvtool.toml."
    )


def options_of(command: Command) -> type[Options]:
    model: type[Options] = resolve_name(command.options)
    return model


def parameters_of(command: Command) -> list[Parameter]:
    keywords = {**options_of(command).keywords(), **ProgramOptions.keywords()}
    return [
        *map(_input, command.inputs),
        *(_output(name, writes) for name, writes in command.writes.items()),
        *map(_flag, keywords.values()),
    ]


def _input(given: Input) -> Parameter:
    if given.is_flag:
        return _flag(Keyword(given.name, tuple[str, ...], (), OWN, "FILE", given.help))
    name = given.name.upper() + "..." * given.many
    argument = typer.Argument(metavar=name if given.required else f"[{name}]", help=given.help)
    return _parameter(given.name, list[str] if given.many else str, argument, given.required)


def _output(name: str, writes: Writes) -> Parameter:
    is_folder = writes.part == "folder"
    keyword = Keyword(name, str, None, OUTPUT, "FOLDER" if is_folder else "FILE", writes.help)
    return _flag(keyword, required=is_folder)


def _flag(keyword: Keyword, required: bool = False) -> Parameter:
    """Values stay text: the options check them, in the same words as in Python."""
    flag, text, metavar = flag_of(keyword.name), keyword.text, keyword.metavar
    choices = _choices(keyword.kind)
    kind: Any = str
    if keyword.kind is bool:
        kind, flag = bool, f"{flag}/--no-{flag[2:]}"
    elif keyword.kind == tuple[str, ...]:
        kind, text = list[str], f"{text} Repeatable."
    declared = typer.Option(
        flag,
        *_SHORT_FLAGS.get(keyword.name, ()),
        metavar=metavar or "|".join(choices) or None,
        help=text,
        rich_help_panel=keyword.panel,
        autocompletion=(lambda: choices) if choices else None,
        callback=load_config if keyword.name == "config" else None,
        is_eager=keyword.name == "config",
    )
    return _parameter(keyword.name, kind, declared, required)


def _choices(kind: Any) -> list[str]:
    literals = [each for each in (kind, *get_args(kind)) if get_origin(each) is Literal]
    return [choice for literal in literals for choice in get_args(literal)]


def _parameter(name: str, kind: Any, declared: Any, required: bool) -> Parameter:
    return Parameter(
        name,
        Parameter.KEYWORD_ONLY,
        default=Parameter.empty if required else None,
        annotation=Annotated[kind | None, declared],
    )
