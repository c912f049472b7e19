"""Personal details reach nothing that ltvtool writes, and real attributes are not lost."""

import zipfile
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import ltvtool
from ltvtool.errors import InputError
from ltvtool.ingest.personal import personal_detail

PERSONAL_HEADINGS = {
    "Customer Name": "Qx Zy",
    "billingName": "Qx Zy",
    "FIRSTNAME": "Qx",
    "surname": "Zy",
    "Name on card": "Qx Zy",
    "user.nickname": "qx99",
    "Prénom": "Qx",
    "E-Mail": "0f" * 32,
    "email_sha256": "0f" * 32,
    "Phone Number": "5550100",
    "Tel.": "5550100",
    "ip_address": "8.8.8.8",
    "last_login_ip": "8.8.8.8",
    "Shipping Address1": "The Old Mill",
    "address_line_2": "Flat B",
    "Billing Zip": "AB1 2CD",
    "latitude": "52.1",
    "Date of birth": "1990-01-01",
    "Order Notes": "fragile",
    "gift_message": "Enjoy",
}
PERSONAL_VALUES = {
    "e-mail addresses": ["a@example.com", "https://example.com/?to=b%40example.com"],
    "phone numbers": ["+1 555 0100", "(202) 555-0101", "020 7946 0000", "202-555-0102"],
    "IP addresses": ["192.0.2.1", "198.51.100.7:443", "2001:db8::1"],
    "postal addresses": ["1 Test Road", "Musterstraße 5, Köln", "12 rue de l'Essai", "PO Box 9"],
    "names": ["Pat Doe", "SMITH, JOHN", "José Álvarez", "Mei's iPhone"],
    "free text": ["please leave it by the door", "I was charged twice"],
}
ATTRIBUTES = {
    "country": ["US", "Jordan", "Chad", "Georgia"],
    "Billing City": ["San Jose", "St. Paul", "Santa Clara"],
    "address.country": ["US", "DE"],
    "where": ["New York", "Los Angeles", "San Jose", "Austin", "Victoria", "Paris"],
    "campaign_name": ["John Smith collab", "Buy it now, you will love it"],
    "traffic_source.name": ["(direct)", "spring"],
    "Product Name": ["Jack Daniel", "1 Way Street Sign", "I love my cat mug"],
    "shipping_method_name": ["Next Day", "Standard"],
    "channel": ["email", "phone", "search"],
    "email_opt_in": ["weekly", "never"],
    "has_email": ["true", "false"],
    "phone": ["iPhone 15", "Pixel 8"],
    "device": ["Samsung Galaxy S24", "iPhone 15 Pro Max", "Redmi Note 12", "iPad Air"],
    "app_version": ["10.2.0.1", "10.3.0.4"],
    "client": ["1.2.0.1", "1.3.0.4"],
    "campaign_id": ["20345678901", "20345678902", "20345678903"],
    "messages": ["0", "3", "12"],
    "review": ["4", "5", "3"],
    "gold": ["2500000000", "31", "120000"],
    "shipped": ["01/02/2024", "01-02-2024", "2024-02-01"],
}


@pytest.mark.parametrize("heading", PERSONAL_HEADINGS)
def test_a_heading_is_enough(heading):
    assert personal_detail(heading, pl.Series([PERSONAL_HEADINGS[heading]]))


@pytest.mark.parametrize("detail", PERSONAL_VALUES)
def test_values_are_enough(detail):
    for value in PERSONAL_VALUES[detail]:
        assert personal_detail("field", pl.Series([value])) == detail, value


def test_phones_stored_as_numbers_are_known():
    assert personal_detail("field", pl.Series([2025550100, 2025550101, 447700900000]))


def test_text_that_singles_users_out_is_personal_in_any_language():
    users = pl.Series(range(60)) % 30
    assert personal_detail("field", "山田" + users.cast(pl.String), users)
    assert not personal_detail("field", "東京" + (users % 5).cast(pl.String), users)


@pytest.mark.parametrize("heading", ATTRIBUTES)
def test_real_attributes_are_not_taken_for_personal(heading):
    assert personal_detail(heading, pl.Series(ATTRIBUTES[heading])) is None


SECRETS = ("zzname", "zzmail", "555 01", "192.0.2.", "zzstreet", "zznote", "zzhandle")


def details(user):
    number = (user % 15).cast(pl.String)
    return {
        "customer_name": "Zzname " + number,
        "email_address": "zzmail" + number + "@example.com",
        "phone_number": "+1 555 01" + number,
        "ip_address": "192.0.2." + number,
        "billing_address": number + " Zzstreet",
        "order_notes": "zznote " + number,
        "field_7": "zzmail" + number + "@example.org",
        "field_8": "zzhandle" + user.cast(pl.String),
    }


@pytest.fixture(scope="module", params=["events", "users"])
def inputs(request, tmp_path_factory):
    """A shop's orders and customers, one of which holds the personal details."""
    random = np.random.default_rng(0)
    user = random.integers(0, 300, 2_400)
    day = user // 4 + random.exponential(10 + user % 7 * 5).astype(int)
    dates = [date(2024, 1, 1) + timedelta(int(it)) for it in day]
    tables = {
        "events": pl.DataFrame({"user_id": user, "date": dates, "revenue": 5.0}).filter(day < 110),
        "users": pl.DataFrame({"user_id": range(300), "country": ["US", "DE"] * 150}),
    }
    tables[request.param] = tables[request.param].with_columns(**details(pl.col("user_id")))
    folder = tmp_path_factory.mktemp("personal")
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv")
    return folder / "events.csv", folder / "users.csv"


def text_of(*paths):
    """All that the files hold, whatever their format."""
    parts = []
    for path in paths:
        if path.suffix == ".parquet":
            parts.append(str(pl.read_parquet(path).to_dict(as_series=False)))
        elif zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                parts += [archive.read(name).decode() for name in archive.namelist()]
        elif path.is_file():
            parts.append(path.read_text(errors="replace"))
    return " ".join(parts).lower()


def shown_by(result):
    rows = "" if result.table is None else result.table.to_dict(as_series=False)
    return f"{result.report} {rows}".lower()


def leaks(text):
    return [secret for secret in SECRETS if secret in text]


def test_no_table_report_or_model_holds_them(inputs, tmp_path):
    events, users = inputs
    ltv = ltvtool.train_ltv(events, users=users, horizon=30, burn_in=0)
    churn = ltvtool.train_churn(events, users=users)
    results = [ltv, churn, ltvtool.inspect(events, users=users)]
    results += [ltvtool.predict(it.model, events, users=users) for it in (ltv, churn)]
    for name, trained in {"ltv": ltv, "churn": churn}.items():
        trained.model.save(tmp_path / name)
    assert not leaks(" ".join(map(shown_by, results)) + text_of(*tmp_path.iterdir()))
    assert all("country" in scored.table.columns for scored in results[-2:])


def test_no_store_holds_them(inputs, tmp_path):
    events, users = inputs
    ltvtool.update_store(events, tmp_path / "store", users=users)
    assert not leaks(text_of(*tmp_path.rglob("*")))
    assert ltvtool.read_events(tmp_path / "store").attributes == ("country",)


def test_attribute_keeps_one(inputs):
    events, users = inputs
    table = ltvtool.build_features(events, users=users, attribute="email_address").table
    assert table["email_address"].str.ends_with("@example.com").all()
    assert "customer_name" not in table.columns


def test_the_stores_users_lack_an_ignored_column_and_can_still_be_filtered(write, tmp_path):
    events = write("user_id,date|a,2024-01-01|b,2024-01-01|b,2024-01-02")
    users = write("user_id,email,tribe|a,qa@example.com,zznote|b,zzmail@example.com,x", "u.csv")
    store = tmp_path / "store"
    ltvtool.update_store(
        events, store, users=users, ignore_col=["email", "tribe"], where="email!=qa@example.com"
    )
    assert not leaks(text_of(*store.rglob("*")))
    assert ltvtool.read_events(store).n_users == 1


@pytest.mark.parametrize(
    "test", ["user_id!=zzmail@example.com", "User ID!=7,zzhandle", "ip_address!=192.0.2.1"]
)
def test_a_where_that_names_people_is_not_saved(inputs, tmp_path, test):
    events, users = inputs
    fitted = ltvtool.p_alive(events, users=users, model="bg-nbd", where=[test, "country=US"])
    fitted.model.save(tmp_path / "model")
    assert not leaks(text_of(tmp_path / "model"))
    assert "country=us" in text_of(tmp_path / "model")
    assert any("pass it to `predict` too" in note.text for note in fitted.report.notes)


def test_a_stray_e_mail_address_in_an_attribute_is_hidden(read, log):
    source = pl.when(user_id="0001").then(pl.lit("zzmail@example.com")).otherwise("source")
    codes = "s" + (pl.col("user_id").cast(pl.Int32) % 30).cast(pl.String)
    values = read(log.with_columns(source=codes).with_columns(source=source)).users
    assert values["attribute:source"].head(2).to_list() == ["(hidden)", "s2"]


@pytest.mark.parametrize(
    "rows", ["a,zzmail@example.com,5", "a,2024-01-01,192.0.2.1", "a,2024-01-01,5,Zzstreet"]
)
def test_an_error_does_not_quote_them(write, rows):
    with pytest.raises(InputError, match="line 4") as raised:
        ltvtool.inspect(write(f"user_id,date,revenue|b,2024-01-01,1|b,2024-01-02,1|{rows}"))
    assert not leaks(str(raised.value).lower())


def test_inspect_hides_them_in_a_tables_examples(write):
    result = ltvtool.inspect(write("user_id,install_date,who|a,2024-01-01,zzmail@example.com"))
    assert result.summary()["kind"] == "users file"
    assert not leaks(shown_by(result))


def test_a_file_with_no_header_does_not_show_its_first_row(write):
    with pytest.raises(InputError, match="Its columns are") as raised:
        ltvtool.inspect(write("zzmail@example.com,2024-01-01,192.0.2.1|b,2024-01-02,x"))
    assert not leaks(str(raised.value))


def test_notes_do_not_repeat_a_where_that_names_people(read, log):
    rows = log.with_columns(email="zzmail" + pl.col("user_id") + "@example.com")
    notes = read(rows, where="email!=zzmail0001@example.com").notes
    assert "--where" in notes
    assert not leaks(notes)
