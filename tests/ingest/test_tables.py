from datetime import date

import pytest

from ltvtool.errors import InputError
from ltvtool.ingest.tables.user_table import read_table


def test_a_small_table_is_read_as_tolerantly_as_a_log(write):
    path = write("Costs||Date;Media Source;Spend;Paid;||13.01.2024; NA ;1.234,50 €;Yes;|;;;;")
    table = read_table(path)
    assert table.columns == ["Date", "Media Source", "Spend", "Paid"]
    assert table.dates(table.require("date")).to_list() == [date(2024, 1, 13)]
    assert table.text(table.require("media_source")).to_list() == ["NA"]
    assert table.numbers("Spend").to_list() == [1234.5]
    assert table.flags("Paid").to_list() == [True]


def test_a_cell_at_fault_is_named_with_its_line(write):
    table = read_table(write("date,spend|2024-01-01,1||2024-01-02,lots"))
    with pytest.raises(InputError, match="line 4: 'lots' in 'spend' is not a number"):
        table.numbers("spend")
    with pytest.raises(InputError, match="has no column 'installs'"):
        table.require("installs")


def test_an_unquoted_separator_is_refused(write):
    with pytest.raises(InputError, match="line 2 has more fields"):
        read_table(write("date,spend|2024-01-01,1,234.50"))


def test_decimal_commas_do_not_pass_for_the_separator(write):
    table = read_table(write("Score;Revenue D180|1,5;2|0,5;0|4;3"))
    assert table.numbers("Score").to_list() == [1.5, 0.5, 4]
