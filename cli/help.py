"""Typer's plain help, with the options in groups. Its rich help takes twice as long to load."""

from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperOption

_FLAG_WIDTH = 26
_LAST_GROUPS = {"Output": 1, "Resources": 2, "General": 3}


class GroupedCommand(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(name for name, _ in self.grouped_records(ctx).get("Arguments", ())), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for title, records in self.grouped_records(ctx).items():
            with formatter.section(title):
                formatter.write_dl(records, _FLAG_WIDTH)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        write_example(formatter, self.epilog or "")

    def grouped_records(self, ctx: Any) -> dict[str, list[tuple[str, str]]]:
        """Each flag and its meaning: the command's own groups, then those that all have."""
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.params:
            if isinstance(parameter, TyperArgument):
                record = parameter.metavar or "", parameter.help or ""
                groups.setdefault("Arguments", []).append(record)
            elif isinstance(parameter, TyperOption) and (shown := parameter.get_help_record(ctx)):
                groups.setdefault(parameter.rich_help_panel or "", []).append(shown)
        return dict(sorted(groups.items(), key=lambda group: _LAST_GROUPS.get(group[0], 0)))


def write_example(formatter: Any, example: str) -> None:
    """Unwrapped, so that it can be copied."""
    with formatter.section("Example"):
        formatter.write(f"  {example}\n")
