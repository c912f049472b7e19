"""Delivering a Result: files to their places, the report to stdout, notes to stderr."""

import json
import sys
from collections.abc import Mapping, Sequence

from ltvtool.errors import OutputError, UsageError
from ltvtool.output.files import Outputs, Writer, bytes_writer
from ltvtool.output.guard import check_outputs
from ltvtool.output.tables import table_format, table_writer
from ltvtool.result import Result

from .streams import say, writing_to

STDOUT = "-"

# A part of a Result, and the path that it goes to.
Destination = tuple[str, str]


def check_destinations(by_flag: Mapping[str, Destination], inputs: Sequence[str]) -> None:
    """Refuse now what could not be written after an hour's work."""
    for flag, (part, path) in by_flag.items():
        if not path or (path == STDOUT and part in ("model", "folder")):
            raise UsageError(
                f"{flag} needs the name of a {'folder' if part == 'folder' else 'file'}."
            )
    files = {flag: path for flag, (part, path) in by_flag.items() if part != "folder"}
    check_outputs(files, inputs)
    for part, path in by_flag.values():
        if part not in ("model", "folder", "html", "text"):
            table_format(path)


def deliver(
    result: Result, destinations: Sequence[Destination], *, as_json: bool, quiet: bool
) -> None:
    """Files take their places last, so that any failure leaves the old ones as they were."""
    files = [] if result.failed_gates else [each for each in destinations if each[0] != "folder"]
    stdout_is_taken = any(path == STDOUT for _, path in destinations)
    with Outputs() as outputs:
        for part, path in files:
            if path == STDOUT:
                with writing_to(sys.stdout):
                    _writer(result, part, path)(sys.stdout.buffer)
            else:
                outputs.write(path, _writer(result, part, path))
        if as_json or not (quiet and stdout_is_taken):
            _print_report(result, as_json, on_stderr=stdout_is_taken)
    if as_json and stdout_is_taken:
        result.check_gates()
        return  # The document on stderr holds the notes, and must stay one document.
    for note in result.report.notes:
        if note.problem or not quiet:
            say(note.text, "Warning" if note.problem else "Note")
    result.check_gates()
    written = [path for _, path in destinations if path != STDOUT]
    if written and not quiet:
        say(f"Wrote {', '.join(written)}")


def _writer(result: Result, part: str, path: str) -> Writer:
    if part == "html":
        from ltvtool.report.html import as_html

        content = as_html(result.report).encode()
    elif part == "model" and result.model is not None:
        content = result.model.to_file().to_bytes()
    elif part == "text" and result.text is not None:
        content = result.text.encode()
    elif part == "table" and result.table is not None:
        return table_writer(result.table, path)
    elif part in result.tables:
        return table_writer(result.tables[part], path)
    else:
        raise OutputError(f"Cannot write {path}: with this input there is no {part} to write.")
    return bytes_writer(content)


def _print_report(result: Result, as_json: bool, on_stderr: bool) -> None:
    stream = sys.stderr if on_stderr else sys.stdout
    if as_json:
        text = json.dumps(result.summary(), indent=2) + "\n"
    else:
        from .terminal import rendered

        text = rendered(result.report, stream)
    with writing_to(stream):
        stream.write(text)
