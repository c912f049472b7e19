"""How input is read: the one declaration behind the shared flags, keywords and TOML keys."""

import re
from datetime import date
from pathlib import PurePath
from typing import Any, Literal

from pydantic import ByteSize

from ltvtool.errors import UsageError
from ltvtool.names import squeezed
from ltvtool.options.fields import Options, option
from ltvtool.options.values import Names

COLUMNS = "Input: columns"
MEANING = "Input: what rows mean"
DATES = "Input: dates"
FORMAT = "Input: file format"
RESOURCES = "Resources"


class ReadOptions(Options):
    """Each field is a flag (`user_col` is `--user-col`) and a keyword of every job."""

    user_col: str | None = option(COLUMNS, "NAME", "Column of user ids.")
    time_col: str | None = option(COLUMNS, "NAME", "Column of timestamps or dates.")
    event_col: str | None = option(COLUMNS, "NAME", "Column of event names.")
    revenue_col: str | None = option(COLUMNS, "NAME", "Column of revenue, or A+B for a sum.")
    ad_revenue_col: str | None = option(COLUMNS, "NAME", "Column of ad revenue.")
    refund_col: str | None = option(COLUMNS, "NAME", "Column of amounts refunded.")
    status_col: str | None = option(COLUMNS, "NAME", "Column that says paid, failed, refunded.")
    currency_col: str | None = option(COLUMNS, "NAME", "Column of currencies.")
    quantity_col: str | None = option(COLUMNS, "NAME", "Column by which to multiply the revenue.")
    discount_col: str | None = option(COLUMNS, "NAME[%]", "Column of discounts still to take off.")
    install_col: str | None = option(COLUMNS, "NAME", "Column of install dates.")
    start_col: str | None = option(COLUMNS, "NAME", "Column of subscriptions' start dates.")
    end_col: str | None = option(COLUMNS, "NAME", "Column of their end dates.")
    order_col: str | None = option(COLUMNS, "NAME", "Rows of one order are one purchase.")
    count_col: str | None = option(COLUMNS, "NAME", "Events per row, in a summed log.")
    dedupe_col: str | None = option(COLUMNS, "NAME", "Keep one row per user and value of this.")
    for_file: Names = option(
        COLUMNS, "FILE:FLAG=VALUE", "A flag for some files, as in 'ads*:ad-revenue-col=usd'.", ()
    )
    users: Any = option(COLUMNS, "FILE", "A row per user: install date and attributes.")
    attribute: Names = option(COLUMNS, "NAME", "Use this column as an attribute.", ())
    ignore_col: Names = option(COLUMNS, "NAME", "Leave this column out.", ())

    session_event: Names = option(MEANING, "NAME", "The event that starts a session.", ())
    revenue_event: Names = option(MEANING, "NAME", "Count revenue on this event only.", ())
    ad_event: Names = option(MEANING, "NAME", "An event whose revenue is from ads.", ())
    means: Names = option(
        MEANING, "VALUE=WORD", "An event or status is a sale, ad, refund, refunded or unpaid.", ()
    )
    amount_per: Literal["order", "line"] | None = option(
        MEANING, "order|line", "What the amount on each line of an order is for."
    )
    billing: Names = option(
        MEANING,
        "[PLAN=]PERIOD",
        "How often subscriptions renew, as in month or 59.99=year, or none. Default: recognise.",
        (),
    )
    passive_event: Names = option(MEANING, "NAME", "An event that is not activity.", ())
    active_event: Names = option(MEANING, "NAME", "Activity, despite a passive name.", ())
    where: Names = option(MEANING, "TEST", "Keep matching rows, as in country=US,CA.", ())
    ignore_user: Names = option(MEANING, "ID", "Treat this id as anonymous.", ())
    keep_user: Names = option(MEANING, "ID", "This id is one real user.", ())
    revenue_scale: float = option(
        MEANING, "X", "Multiply revenue; 0.01 for cents.", 1.0, gt=0, le=1e12
    )
    rate: Names = option(MEANING, "CODE=X", "Convert a currency, as in EUR=1.08.", ())

    as_of: date | None = option(DATES, "DATE", "The last day that counts. Default: the data's.")
    settle_days: int = option(DATES, "N", "Hold as-of back for late feeds.", 0, ge=0, le=36_500)
    timezone: str = option(DATES, "ZONE", "The zone of calendar days. Default: UTC.", "UTC")
    outage: Names = option(DATES, "DATE[..DATE]", "Days that the log lost.", ())
    closed: Names = option(DATES, "DATE[..DATE]", "Days that are empty for a real reason.", ())
    max_staleness: int | None = option(DATES, "DAYS", "Exit 3 on an older log.", ge=0)

    preset: str | None = option(FORMAT, "NAME", "A vendor's export, or none. Default: recognise.")
    separator: str | None = option(FORMAT, "CHAR", "CSV separator. Default: recognise.")
    encoding: str = option(FORMAT, "NAME", "Text encoding. Default: UTF-8.", "utf-8")
    decimal: Literal["point", "comma"] | None = option(FORMAT, "point|comma", "Decimal mark.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = option(
        FORMAT, "dmy|mdy|ymd", "Order of day, month and year, where dates leave it open."
    )
    max_bad_rows: str | float = option(
        FORMAT, "SHARE", "Fail above this share of unreadable rows. Default: 0.1%.", "0.1%"
    )

    memory_limit: ByteSize | None = option(RESOURCES, "SIZE", "Bound the run, as in 4GB.")
    scheduler: str | None = option(RESOURCES, "ADDRESS", "Dask scheduler to use, or local.")

    def rates(self) -> dict[str, float]:
        """Each `--rate`, by its currency's code."""
        rates = {}
        for item in self.rate:
            code, _, number = item.partition("=")
            try:
                rate = float(number)
            except ValueError:
                rate = 0
            if not 0 < rate < 1e12:
                raise UsageError(f"--rate {item} is not a rate.", hint="Write it as EUR=1.08.")
            rates[code.strip().upper()] = rate
        return rates

    def meanings(self) -> dict[str, str]:
        """Each `--means`, by its value's squeezed spelling."""
        meanings = {}
        for item in self.means:
            value, _, word = item.rpartition("=")
            if not value or (word := word.strip().lower()) not in _MEANINGS:
                raise UsageError(
                    f"--means {item} is not understood.",
                    hint=f"Write VALUE=WORD, where WORD is one of {', '.join(_MEANINGS)}.",
                )
            meanings[squeezed(value) or value] = word
        return meanings

    def of_file(self, name: str) -> tuple[str, ...]:
        """The `--for-file` items whose pattern matches the end of this path."""
        return tuple(item for item in self.for_file if PurePath(name).match(_per_file(item)[0]))

    def with_items(self, items: tuple[str, ...]) -> "ReadOptions":
        """These options as they are for a file, given its `--for-file` items."""
        settings = self.model_dump(exclude_unset=True, exclude={"users"})
        for _, name, value in map(_per_file, items):
            is_list = isinstance(getattr(self, name), tuple)
            settings[name] = (*settings.get(name, ()), value) if is_list else value
        return ReadOptions.of(settings) if items else self

    def remembered(self) -> dict[str, Any]:
        """What a model keeps, so that `predict` reads as training did: no dates, paths or ids."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude=_PER_RUN)


def _per_file(item: str) -> tuple[str, str, str]:
    """The pattern, the option and the value of one `--for-file`."""
    found = re.fullmatch(r"(.+?):-*([a-z_-]+)=(.*)", item, re.DOTALL)
    name = found[2].replace("-", "_") if found else ""
    if not found or not (
        name in _PER_FILE or (name.endswith("_col") and name in ReadOptions.model_fields)
    ):
        raise UsageError(
            f"--for-file {item} is not understood.",
            hint="Write FILE:FLAG=VALUE, with a flag that names a column, or one of "
            f"{', '.join(name.replace('_', '-') for name in _PER_FILE)}.",
        )
    return found[1], name, found[3]


_PER_FILE = (
    *("revenue_scale", "means", "amount_per", "preset", "separator", "encoding", "decimal"),
    "date_order",
)
_MEANINGS = ("sale", "ad", "refund", "refunded", "unpaid")
_PER_RUN = {
    "as_of",
    "ignore_user",
    "keep_user",
    "max_bad_rows",
    "max_staleness",
    "memory_limit",
    "scheduler",
    "users",
}

# Those that bear on any table, and not on logs alone.
TABLE_OPTIONS = ("separator", "encoding", "decimal", "date_order", "timezone")
# A job that reads no log keeps to any limit on memory.
WITHOUT_A_LOG = ("memory_limit",)
