"""The usual names of columns and events, best first. Case, spaces and underscores are ignored."""

import re
from collections.abc import Iterable
from pathlib import PurePath

from ltvtool.names import squeezed

COLUMNS = {
    # A device's id is there before and after a login, so it comes before the account's.
    "user": """user_pseudo_id user_id player_id customer_id uid user player customer distinct_id
        account_id client_id member_id subscriber_id cust_id cust customer_number device_id
        install_id visitor_id anonymous_id user_key user_uuid""",
    "time": """timestamp event_timestamp event_time event_ts event_datetime datetime ts event_date
        date time invoice_date order_date purchase_date transaction_date session_date activity_date
        purchase_time transaction_time session_time session_start session_start_time start_time
        started_at occurred_at purchased_at paid_at created_at timestamp_utc time_utc date_utc
        timestamp_ms ts_ms day dt""",
    "event": "event event_name event_type action activity activity_type type",
    "revenue": """revenue_usd revenue event_revenue_usd amount_usd price_usd value_usd net_revenue
        iap_revenue purchase_revenue event_revenue purchase_amount purchase_value amount sales
        order_value order_total transaction_amount total_amount total_price line_total payment
        spend spent total price usd""",
    "ad_revenue": "ad_revenue ad_revenue_usd ads_revenue revenue_ads",
    "install": """install_date install_time install_timestamp install_ts installed_at install_day
        install_datetime installed first_seen first_seen_at first_seen_date first_open_date
        signup_date signed_up_at registration_date registered_at acquisition_date join_date""",
    "order": "order_id order_number order_no invoice invoice_no invoice_id invoice_number",
    "transaction": "transaction_id txn_id purchase_id",
    "currency": "currency currency_code",
    "count": "event_count n_events num_events events",
    "sessions": "sessions session_count n_sessions num_sessions",
    "purchases": "purchases purchase_count n_purchases num_purchases transactions orders",
    "quantity": "quantity qty",
    "unit_price": "unit_price",
}
USUAL = {role: tuple(names.split()) for role, names in COLUMNS.items()}

_EVENTS = {
    "session": """session_start session start_session session_started app_open app_opened app_launch
        app_start application_opened open_app login log_in game_started game_start launch open""",
    "ad": """ad_impression ad_revenue ad ad_view ad_viewed ad_watched ad_watch watch_ad ad_shown
        ad_reward rewarded_ad rewarded_video interstitial ad_paid""",
    "passive": """push_sent push_received push_delivered notification_sent notification_receive
        notification_received notification_dismiss email_sent email_delivered app_remove
        uninstall""",
    "refund": "refund refunded purchase_refund purchase_refunded chargeback",
    "purchase": "purchase iap in_app_purchase payment",
    "install": "install first_open app_install application_installed new_player",
}
USUAL_EVENTS = {kind: tuple(map(squeezed, names.split())) for kind, names in _EVENTS.items()}

# Words by which an event's name says that it is about real money.
PAYING = re.compile(
    "purchas|buy|bought|order|pay|paid|iap|subscri|renew|transaction|sale|checkout|charge|invoice"
    "|deposit|revenue|bill|refund|return|cancel"
)

# Ids that exporters write for "nobody", and those that may be either that or one real user.
NOBODY = ("null", "none", "nan", "n/a", "#n/a", "\\n", "undefined", "unknown", "anonymous", "guest")
NOBODY_PATTERN = r"^(\(not set\)|\(null\)|<na>|-|0{8}(-0{4}){3}-0{12})$"
MAYBE_NOBODY = re.compile(r"0+|-1|na|default|test|9{6,}", re.IGNORECASE)

# Columns that describe the file or the user's whole life, not the event: never features.
NOT_A_FEATURE = re.compile(
    r"(unnamed|column)?_?\d*|index|row|(.*_)?(uuid|guid|ts|at|date|datetime|timestamp|email|ip)"
    r"|(first_|last_|full_|user_?|nick_?)?name|phone|address"
    r"|((event|session|insert|row|message|request|user|device|player|customer|account)_?)?id"
    r"|year|month|week|day|dt|hour|part|partition|shard|bucket|batch|.*_column_\d+"
    r"|(.*_)?(ltv|clv|lifetime|churned)(_.*)?|total_(spend|spent|revenue)"
)
# Digits that are a label, not a quantity.
A_LABEL = re.compile(r"(.*_)?(id|version|code|zip|postcode|campaign|variant|build)")

_TABLE_HEADINGS = "retention period cohort users installs frequency recency channel country cost"
_HEADINGS = {
    squeezed(name) for names in [*USUAL.values(), _TABLE_HEADINGS.split()] for name in names
}
_PERIOD_HEADING = re.compile(r"(d|day|w|week|m|month|retention)\d+")


def is_usual_heading(cell: str) -> bool:
    name = squeezed(cell[:80])
    return name in _HEADINGS or _PERIOD_HEADING.fullmatch(name) is not None


def event_of_file(name: str) -> str | None:
    """What the rows of `sessions.csv` or `purchases/day1.csv` are, should they not say."""
    path = PurePath(name.lower())
    for part in (path.name, *[p for p in path.parent.parts if "=" not in p][-1:]):
        if "session" in part:
            return "session_start"
        if re.search("purchase|payment|transaction|order|iap", part):
            return "purchase"
    return None


def are_split_by_event(file_names: Iterable[str]) -> bool:
    return len(set(map(event_of_file, file_names))) > 1
