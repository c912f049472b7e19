"""Exports of many shapes give their true money, or stop with the flag that settles it."""

import re
import tomllib
from pathlib import Path

import pytest

from ltvtool.errors import InputError

SHAPES = {
    f"{kind}.{name}": shape
    for kind, shapes in tomllib.loads(
        Path(__file__).with_name("money_shapes.toml").read_text("utf-8")
    ).items()
    for name, shape in shapes.items()
}


def dated(rows):
    return re.sub(r"\bD([1-9])\b", r"2024-01-0\1", rows)


@pytest.mark.parametrize("name", SHAPES)
def test_an_export_gives_its_true_figures_or_names_what_is_in_doubt(name, read, write):
    shape = dict(SHAPES[name])
    files = shape.pop("files", None) or {"export.csv": shape.pop("rows")}
    paths = [write(dated(rows), file) for file, rows in files.items()]
    flags = shape.pop("flags", {})
    if "stops" in shape:
        with pytest.raises(InputError, match=re.escape(shape["stops"])):
            read(paths, **flags)
        return
    result = read(paths, **flags)
    found = {
        figure: result.users.height if figure == "users" else sum(result.per_user(figure).values())
        for figure in shape
    }
    assert found == pytest.approx(shape)
