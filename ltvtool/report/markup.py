"""HTML elements, built so that text is escaped unless it is already markup."""

from collections.abc import Iterable
from html import escape

from ltvtool.wording import printable


class Markup(str):
    """HTML that is safe to place in a page as it is."""


def tag(name: str, *children: str | Iterable[str] | None, **attributes: str | float) -> Markup:
    """An element, as in `tag("p.note", text, aria_label=label)`. None children are left out."""
    name, *classes = name.split(".")
    written = "".join(
        f' {key.replace("_", "-")}="{escape(printable(str(value)))}"'
        for key, value in ({"class": " ".join(classes)} | attributes).items()
        if value != ""
    )
    pieces = (
        piece if isinstance(piece, Markup) else escape(printable(piece))
        for child in children
        for piece in ([child] if isinstance(child, str) else child or ())
    )
    return Markup(f"<{name}{written}>{''.join(pieces)}</{name}>")


def percent(share: float) -> str:
    """A CSS or SVG length."""
    return f"{share:.2%}"
