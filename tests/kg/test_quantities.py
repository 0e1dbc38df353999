from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg.quantities import DATE, Notation, notations, quantity


def values(*column):
    [notation] = notations(column)
    return [quantity(text, notation).low for text in column]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (["1,250", "3.5"], [1250, 3.5]),
        (["1,250", "3,5"], [1.25, 3.5]),
        (["1.250", "3,50 €"], [1250, 3.5]),
        (["£14,500", "-£2", "EUR 1 200"], [14500, -2, 1200]),
        (["1.234,5 kg", "31,00"], [1234.5, 31]),
        (["8.95e+01", "1.5E-03"], [89.5, 0.0015]),
        (["9:30", "13:05"], [570, 785]),
    ],
)
def test_a_column_settles_its_notation(column, expected):
    assert values(*column) == expected


@pytest.mark.parametrize(
    "text", ["007", "FM-1001", "+31 555 0104", "7 Mill Lane", "1.2.3", "31/31/2020"]
)
def test_codes_are_no_quantities(text):
    assert quantity(text, Notation()) is None


@given(
    st.dates(date(1900, 1, 1), date(2099, 12, 31)),
    st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%d %B %Y", "%b %d, %Y"]),
)
def test_a_date_is_its_day(day, layout):
    assert values(day.strftime(layout)) == [day.toordinal()]


def test_one_date_settles_the_order_of_day_and_month():
    assert values("03/04/2025", "04/13/2025")[0] == date(2025, 3, 4).toordinal()
    assert values("03/04/2025", "13/04/2025")[0] == date(2025, 4, 3).toordinal()
    assert len(notations(["03/04/2025", "05/06/2025"])) == 2


@pytest.mark.parametrize(
    ("text", "unit", "expected"),
    [
        ("5 mW", "W", 0.005),
        ("5 MW", "W", 5e6),
        ("2 weeks", "days", 14),
        ("1 lb", "g", 453.59237),
        ("5 kg", "cm", None),
        ("$5", "EUR", None),
        ("2020", DATE, date(2020, 1, 1).toordinal()),
    ],
)
def test_units_are_converted_or_not_compared(text, unit, expected):
    converted = quantity(text, Notation()).to(unit)
    assert (converted and converted.low) == pytest.approx(expected)
