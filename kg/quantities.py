"""Numbers, amounts with units, dates and times, as people type them in a table."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from dateutil import parser

if TYPE_CHECKING:
    import pint

DATE, TIME = "date", "time of day"
YEARS = range(1500, 2101)
FLAGS = dict.fromkeys("yes y true ja oui wahr ✓ ✔".split(), True) | dict.fromkeys(
    "no n false nein non falsch ✗".split(), False
)
CURRENCIES = {
    spelling: names.split()[0].upper()
    for names in ("eur € euro euros", "usd $ dollar dollars", "gbp £ quid", "jpy ¥ yen", "inr ₹")
    for spelling in names.split()
} | {code: code.upper() for code in "chf cad aud nzd sek nok dkk pln czk cny brl mxn zar".split()}

MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
DATE_PATTERN = (
    r"\d{4}[-/]\d\d?[-/]\d\d?|\d{4}-(?:0\d|1[0-2])|\d\d?[./-]\d\d?[./-]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d\.\d\d\.\d\d|(?:{_DAY}[ .-]+)?{MONTH}[ .-]+(?:{_DAY},? )?\d{{4}}"
)
_DATE = re.compile(rf"({DATE_PATTERN})([ T]\d\d?:\d\d.*)?", re.IGNORECASE)
_DAY_AND_MONTH = re.compile(r"(\d\d?)([./-])(\d\d?)\2\d+")
_TIME = re.compile(r"(\d\d?):([0-5]\d)")
_AMOUNT = re.compile(
    r"""(?P<sign>[-\u2212])?(?P<currency>[$€£¥₹]|[A-Z]{3}(?=\s))?\s*
    (?P<number>-?(?:[1-9]\d{0,2}(?:[.,'\s]\d{3})+|0|[1-9]\d{0,14})(?:[.,]\d+)?)
    (?:[eE](?P<exponent>[+-]\d\d?))?
    \s*(?P<unit>[^\d\s.,:/-][^\d\s]{0,15}[23]?)?""",
    re.VERBOSE,
)
_DECIMAL_COMMA = re.compile(r"\d,(\d{1,2}|\d{4,})(?!\d)|\b0,\d|\.\d{3}[.,]\d")
_DECIMAL_POINT = re.compile(r"\d\.(\d{1,2}|\d{4,})(?!\d)|\b0\.\d|,\d{3}[.,]\d")


class Notation(NamedTuple):
    decimal_comma: bool = False
    day_first: bool = True


class Quantity(NamedTuple):
    """A date is a span of days, since it may be a month. Otherwise `low` is `high`."""

    low: float
    high: float
    unit: str = ""

    def to(self, unit: str) -> Quantity | None:
        """None if the units measure different things. A plain number takes any but a date."""
        if unit == self.unit:
            return self
        if unit == DATE:
            if self.unit or self.low not in YEARS:
                return None
            first, last = datetime(int(self.low), 1, 1), datetime(int(self.low), 12, 31)
            return Quantity(first.toordinal(), last.toordinal(), DATE)
        if not self.unit or (unit == "GBP" and self.unit.lower() in ("pound", "pounds")):
            return self._replace(unit=unit)
        if unit.lower().removesuffix("s") == self.unit.lower().removesuffix("s") and len(unit) > 3:
            return self._replace(unit=unit)
        if (own := physical_unit(self.unit)) and (other := physical_unit(unit)):
            with suppress(TypeError):
                value = float(f"{_units().convert(self.low, own, other):.12g}")
                return Quantity(value, value, unit)
        return None


@cache
def _units() -> pint.UnitRegistry[float]:
    import pint

    return pint.UnitRegistry()


@lru_cache(maxsize=1024)
def physical_unit(text: str) -> str | None:
    spelled = re.sub(r"(?<=[a-z])([23])$", r"**\1", text)
    spelled = re.sub(r"(?i)\bkilos?\b", "kg", spelled)  # to pint, "kilos" are kiloseconds
    for each in (spelled, spelled.lower()):
        if re.fullmatch(r"[^\W\d]+(/[^\W\d]+)?(\*\*[23])?|°[CF]|%", each):
            with suppress(AttributeError, ValueError, TypeError):
                return str(_units().parse_units(each))
    return None


def notations(texts: Iterable[str]) -> list[Notation]:
    """How a column is written: one way, or two if its dates could be read in either order."""
    texts = list(texts)
    dates = [match for text in texts if (match := _DAY_AND_MONTH.match(text))]
    amounts = [text for text in texts if not _DATE.fullmatch(text)]
    comma, point = (any(map(x.search, amounts)) for x in (_DECIMAL_COMMA, _DECIMAL_POINT))
    orders = {True for x in dates if int(x[1]) > 12 or x[2] == "."}
    orders |= {False for x in dates if int(x[3]) > 12}
    either = [True, False] if dates else [True]
    return [Notation(comma and not point, x) for x in (orders if len(orders) == 1 else either)]


def quantity(text: str, notation: Notation) -> Quantity | None:
    if date := _DATE.fullmatch(text):
        return _days(date[1], notation.day_first and not text[:4].isdigit())
    if time := _TIME.fullmatch(text):
        return Quantity(minutes := 60 * int(time[1]) + int(time[2]), minutes, TIME)
    if not (amount := _AMOUNT.fullmatch(text)):
        return None
    digits = amount["number"]
    has_comma = _DECIMAL_COMMA.search(digits) or (
        notation.decimal_comma and not _DECIMAL_POINT.search(digits)
    )
    digits = re.sub(r"[.'\s]" if has_comma else r"[,'\s]", "", digits).replace(",", ".")
    unit = amount["currency"] or amount["unit"] or ""
    if digits.count(".") > 1 or (amount["currency"] and unit.lower() not in CURRENCIES):
        return None
    value = float(f"{digits}e{amount['exponent'] or 0}") * (-1 if amount["sign"] else 1)
    return Quantity(value, value, CURRENCIES.get(unit.lower(), unit))


def _days(text: str, day_first: bool) -> Quantity | None:
    try:
        first, last = (
            parser.parse(text, default=default, dayfirst=day_first).toordinal()
            for default in (datetime(2000, 1, 1), datetime(2000, 12, 31))
        )
    except ValueError:
        return None
    return Quantity(first, last, DATE)


def is_literal(text: str) -> bool:
    """A quantity, or a yes or no."""
    return text.lower() in FLAGS or quantity(text, Notation()) is not None


def is_code(text: str) -> bool:
    """Such as FM-1001, 007 or a phone number: it has digits, and no word."""
    return bool(re.search(r"\d", text)) and not re.search(r"[^\W\d_][a-z]{2}", text)
