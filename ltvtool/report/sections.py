"""One report from the sections that several steps each wrote."""

from collections.abc import Sequence
from datetime import date

from ltvtool.notes import Note
from ltvtool.report.content import Figure, Headline, Report
from ltvtool.wording import Unit, shown


def joined(
    title: str, as_of: date | None, sections: Sequence[Report], notes: Sequence[Note] = ()
) -> Report:
    """Every section's figures come first, then their tables and charts."""
    blocks = [block for section in sections for block in section.blocks]
    return Report(
        title,
        as_of,
        answers=[answer for section in sections for answer in section.answers],
        blocks=sorted(blocks, key=lambda block: not isinstance(block, Figure)),
        notes=[*notes, *(note for section in sections for note in section.notes)],
        values={key: value for section in sections for key, value in section.values.items()},
        headline=Headline(
            [answer for section in sections for answer in section.headline.answers],
            [block for section in sections for block in section.headline.blocks],
            [sentence for section in sections for sentence in section.headline.error],
            [sentence for section in sections for sentence in section.headline.decisions],
        ),
    )


def too_high_or_low(bias: float) -> str:
    return f"{shown(abs(bias), 'percent')} too {'high' if bias > 0 else 'low'}"


def interval(lower: float, upper: float, unit: Unit) -> str:
    return f"80% interval {shown(lower, unit)} to {shown(upper, unit)}"


def with_interval(value: float, lower: float, upper: float, unit: Unit, noun: str = "") -> str:
    """As in "12.5 days (80% interval 11.0 to 14.2)"."""
    figure = f"{shown(value, unit)} {noun}".rstrip()
    return f"{figure} ({interval(lower, upper, unit)})"


def revenue_basis(store_fee: float) -> str:
    return (
        f"net of a {shown(store_fee, 'percent')} store fee on purchases" if store_fee else "gross"
    )
