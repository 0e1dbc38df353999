"""A cell's value as a spreadsheet shows it, by its format code (ECMA-376, part 1, 18.8.31)."""

import datetime
import operator
import re
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction
from functools import lru_cache

Section = tuple[str, ...]

_TOKEN = re.compile(r'(?i)"[^"]*"|\[[^\]]*\]|[\\_*].|general|am/pm|e[+-]0+|([ymdhs])\1*|.')
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=) *(-?\d+\.?\d*)\]")
_COMPARISONS = {"<=": "le", ">=": "ge", "<>": "ne", "<": "lt", ">": "gt", "=": "eq"}
_FRACTION = re.compile(r"([#0?]+ +)?[#0?]+/(\?+|\d+)")
_DIGITS = ("0", "#", "?")


def shown(value: object, code: str) -> str:
    """A date is written as 2026-03-01 whatever its format, since 01/03/26 is ambiguous."""
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return _moment(value, _sections(code)[0])
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    number = Decimal(f"{value:.15g}")
    if code == "General" or not number.is_finite():
        return f"{value:.15g}"
    section, has_own_sign = _section_for(number, _sections(code))
    text = " ".join(_number(abs(number), section).split())
    return f"-{text}" if number < 0 and not has_own_sign and re.search("[1-9]", text) else text


@lru_cache(maxsize=2**10)
def _sections(code: str) -> list[Section]:
    if code.startswith('_("$"') and ";" not in code:
        code = code.replace(")_(", ");_(")  # openpyxl's copy of Excel's Accounting lacks them
    sections: list[Section] = [()]
    for token in (match[0] for match in _TOKEN.finditer(code)):
        sections[-1:] = [sections[-1], ()] if token == ";" else [(*sections[-1], token)]
    return sections


def _section_for(number: Decimal, sections: list[Section]) -> tuple[Section, bool]:
    """Without conditions, the sections are for positive numbers, negative ones and zero."""
    sections = [each for each in sections[:3] if "@" not in each] or [("General",)]
    conditions = [next(filter(None, map(_CONDITION.fullmatch, each)), None) for each in sections]
    if any(conditions):
        for section, test in zip(sections, conditions, strict=True):
            if not test or getattr(operator, _COMPARISONS[test[1]])(number, Decimal(test[2])):
                return section, bool(test and test[1] == "<" and Decimal(test[2]) <= 0)
        return ("General",), False
    index = 1 if number < 0 else 2 if number == 0 else 0
    return (sections[index], True) if index < len(sections) else (sections[0], False)


def _literal(token: str) -> str:
    if token[0] == "[":  # a currency such as [$€-407], or else a colour or a condition
        return token[2:-1].partition("-")[0] if token[1:2] == "$" else ""
    if token[0] == '"':
        return token[1:-1]
    return {"\\": token[1:], "_": " ", "*": ""}.get(token[0], token)


def _number(number: Decimal, section: Section) -> str:
    number *= 100 ** section.count("%")
    places = [n for n, token in enumerate(section) if token in _DIGITS]
    if not places:
        general = f"{float(number):.15g}"
        return "".join(general if t.lower() == "general" else _literal(t) for t in section)
    start, end = places[0] - (section[places[0] - 1 : places[0]] == (".",)), places[-1] + 1
    if denominator := re.match(r"/\d+", "".join(section[end:])):
        end += denominator.end()
    while "/" in section[start:end] and "".join(section[end : end + 1]).isdigit():
        end += 1
    while section[end : end + 1] == (",",):
        number, end = number / 1000, end + 1
    before, pattern, after = section[:start], section[start:end], list(section[end:])
    if fraction := _FRACTION.fullmatch("".join(map(_literal, pattern))):
        digits = _fraction(number, bool(fraction[1]), fraction[2])
    else:
        if after and re.fullmatch(r"(?i)e[+-]0+", after[0]):
            number, after[0] = _scientific(number, pattern, after[0])
        digits = _decimal(number, pattern)
    return "".join([*map(_literal, before), digits, *map(_literal, after)])


def _parts(pattern: Section) -> tuple[Section, Section]:
    point = pattern.index(".") if "." in pattern else len(pattern)
    return pattern[:point], pattern[point + 1 :]


def _rounded(number: Decimal, places: int) -> Decimal:
    return number.scaleb(places).to_integral_value(ROUND_HALF_UP).scaleb(-places)


def _scientific(number: Decimal, pattern: Section, exponent_code: str) -> tuple[Decimal, str]:
    step, places = (sum(token in _DIGITS for token in part) for part in _parts(pattern))
    step = step or 1
    exponent = number.adjusted() // step * step if number else 0
    if _rounded(number.scaleb(-exponent), places) >= 10**step:
        exponent += step
    sign = "-" if exponent < 0 else exponent_code[1].strip("-")
    digits = str(abs(exponent)).zfill(exponent_code.count("0"))
    return number.scaleb(-exponent), f'"{exponent_code[0]}{sign}{digits}"'


def _decimal(number: Decimal, pattern: Section) -> str:
    whole_pattern, part_pattern = _parts(pattern)
    places = sum(token in _DIGITS for token in part_pattern)
    whole, _, part = f"{_rounded(number, places):.{places}f}".partition(".")
    whole = whole.lstrip("0").zfill(whole_pattern.count("0"))
    part = part.rstrip("0").ljust(part_pattern.count("0"), "0")
    if "," in whole_pattern:
        whole = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", whole)
    else:
        # Digits fill their places from the right, and the first place takes those left over.
        pieces = []
        for token in reversed(whole_pattern[1:]):
            piece, whole = (
                (whole[-1:], whole[:-1]) if token in _DIGITS else (_literal(token), whole)
            )
            pieces.append(piece)
        whole += "".join(reversed(pieces))
    return f"{whole}.{part}" if part else whole


def _fraction(number: Decimal, is_mixed: bool, denominator_code: str) -> str:
    whole = int(number) if is_mixed else 0
    if denominator_code.isdigit():
        denominator = int(denominator_code) or 1
    else:
        largest = 10 ** len(denominator_code) - 1
        denominator = Fraction(number - whole).limit_denominator(largest).denominator
    numerator = int(_rounded((number - whole) * denominator, 0))
    if is_mixed and numerator in (0, denominator):
        return str(whole + bool(numerator))
    return f"{whole or ''} {numerator}/{denominator}".lstrip()


def _moment(value: datetime.date | datetime.time | datetime.timedelta, section: Section) -> str:
    codes = [t.lower() for t in section]
    units = {code.strip("[]")[0] for code in codes if re.fullmatch(r"\[?[ymdhs]+\]?", code)}
    if isinstance(value, datetime.date) and units & {"y", "d"}:
        date = value.isoformat()[: 10 if "d" in units else 7 if "m" in units else 4]
        has_time = isinstance(value, datetime.datetime) and "h" in units
        return f"{date} {value:%H:%M}{f':{value:%S}' * ('s' in units)}" if has_time else date
    if isinstance(value, datetime.datetime | datetime.time) and units & {"h", "s"}:
        value = datetime.timedelta(hours=value.hour, minutes=value.minute) + datetime.timedelta(
            seconds=value.second, microseconds=value.microsecond
        )
    if not isinstance(value, datetime.timedelta):
        return value.isoformat().removesuffix("T00:00:00")
    places = codes.count("0")
    seconds, part = divmod(round(abs(value.total_seconds()) * 10**places), 10**places)
    totals = {"h": seconds // 3600, "m": seconds // 60, "s": seconds}
    clock = {"h": totals["h"] % 24, "m": totals["m"] % 60, "s": seconds % 60}
    half = "PM" if clock["h"] >= 12 else "AM"
    if "am/pm" in codes:
        clock["h"] = clock["h"] % 12 or 12
    decimals = iter(str(part).zfill(places))

    def written(token: str, code: str) -> str:
        if unit := re.fullmatch(r"(\[?)([hms]+)\]?", code):
            return str((totals if unit[1] else clock)[unit[2][0]]).zfill(len(unit[2]))
        return half if code == "am/pm" else next(decimals) if code == "0" else _literal(token)

    return "-" * (value.days < 0) + "".join(map(written, section, codes, strict=True)).strip()
