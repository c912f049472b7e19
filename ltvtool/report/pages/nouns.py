"""What a report calls people: a game has users and installs, and a shop has customers."""

from typing import NamedTuple


class Nouns(NamedTuple):
    user: str
    install: str
    an_install: str
    installs_heading: str
    cpi: str


_GAME = Nouns("user", "install", "an install", "Installs", "CPI")
_SHOP = Nouns("customer", "new customer", "a new customer", "Customers", "CAC")


def nouns_for(is_shop: bool) -> Nouns:
    return _SHOP if is_shop else _GAME
