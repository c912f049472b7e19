"""An error that may follow from leaving users or days out says so."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ltvtool.errors import NotEnoughDataError
from ltvtool.notes import Note


@contextmanager
def naming_exclusions(notes: Iterable[Note]) -> Iterator[None]:
    """Add to a NotEnoughDataError the notes on what a model was not given."""
    try:
        yield
    except NotEnoughDataError as error:
        unsaid = [note.text for note in notes if note.excludes and note.text not in str(error)]
        if not unsaid:
            raise
        raise NotEnoughDataError(" ".join([error.message, *unsaid]), error.hint) from None
