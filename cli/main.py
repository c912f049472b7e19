"""The `ltvtool` program: it finds the command, and turns failures into messages and exit codes."""

from functools import cache
from inspect import Parameter, Signature
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ltvtool.errors import GateError, LtvError

from .commands import COMMANDS, SECTIONS
from .help import GroupedCommand, write_example
from .signals import unwinding_on_signals
from .streams import say


class Program(TyperGroup):
    """Loads only the command that is asked for."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name in self.list_commands(ctx):
            return build_command(cmd_name)
        # A near miss: typer suggests from `commands`.
        self.commands = dict.fromkeys(self.list_commands(ctx), self)
        return None

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:13}", it.summary) for name, it in commands.items()])

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        write_example(formatter, "ltvtool run events.csv -o out/")

    def invoke(self, ctx: Any) -> Any:
        try:
            with unwinding_on_signals():
                return super().invoke(ctx)
        except LtvError as error:
            label = "Gate failed" if isinstance(error, GateError) else "Error"
            say("\n".join(filter(None, [error.message, error.hint])), label)
            raise typer.Exit(error.exit_code) from None
        except MemoryError:
            say("Out of memory.\nBound the run with --memory-limit.", "Error")
            raise typer.Exit(1) from None


@cache
def build_command(name: str) -> GroupedCommand:
    """The command as typer runs it, with the shared options added."""
    from .execution import execute
    from .parameters import parameters_of

    command = COMMANDS[name]

    def callback(context: typer.Context, **values: Any) -> None:
        execute(command, context, values)

    context = Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context)
    callback.__signature__ = Signature([context, *parameters_of(command)])  # type: ignore[attr-defined]
    callback.__annotations__ = {}  # Or they would override those of an option called `values`.
    description = f"{command.summary}\n\n{command.description}"
    single = typer.Typer(add_completion=False, rich_markup_mode=None)
    single.command(name, cls=GroupedCommand, help=description, epilog=command.example)(callback)
    made = typer.main.get_command(single)
    assert isinstance(made, GroupedCommand)
    return made


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"ltvtool {version('ltvtool')}")
        raise typer.Exit


app = typer.Typer(
    name="ltvtool",
    cls=Program,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    """Lifetime value, retention, P(alive) and churn from event files, with their errors."""
