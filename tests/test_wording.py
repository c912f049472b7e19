from datetime import date

import pytest

from ltvtool.wording import shown


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (1234567.8, "count", "1,234,568"),
        (1234.56, "money", "1,235"),
        (4.996, "money", "5.00"),
        (0.0432, "money", "0.043"),
        (0.1234, "percent", "12.3%"),
        (0.00123, "percent", "0.12%"),
        (0.05, "change", "+5.0%"),
        (-0.0001, "change", "+0.0%"),
        (0.87654, "score", "0.877"),
        (2.4, "times", "2.40x"),
        (30.0, "days", "30"),
        (0.000012346, "number", "1.235e-05"),
        (None, "money", "-"),
        (float("nan"), "percent", "-"),
        (True, "text", "yes"),
        (date(2024, 1, 2), "text", "2024-01-02"),
    ],
)
def test_values_are_rounded_for_their_unit(value, unit, text):
    assert shown(value, unit) == text
