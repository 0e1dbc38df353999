"""Workbooks, read as a spreadsheet shows them."""

import datetime
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.styles.numbers import BUILTIN_FORMATS

from ingest.facts import read_facts
from ingest.number_formats import shown
from kg.errors import KgvqaError
from tests.kgvqa.graph.test_facts import HEADER, facts_in, write_workbook
from tests.support import embedded, kgvqa, output_of

NOON = datetime.datetime(2026, 3, 1, 12, 5, 9)
# But for the dates, these are what LibreOffice shows.
SHOWN = [
    (12.0, "General", "12"),
    (4006381333931, "General", "4006381333931"),
    (7, "000", "007"),
    (4471, "00-0000", "00-4471"),
    (12345, '"SKU-"00000', "SKU-12345"),
    (5551234567, "[<=9999999]###-####;(###) ###-####", "(555) 123-4567"),
    (2.675, "0.00", "2.68"),
    (0.75, "#.##", ".75"),
    (12.5, "0", "13"),
    (2 / 3, "0%", "67%"),
    (1234.5, '"$"#,##0.00', "$1,234.50"),
    (-1234.567, "#,##0.00\\ [$€-407]", "-1,234.57 €"),
    (12.5, BUILTIN_FORMATS[44], "$12.50"),
    (-1, BUILTIN_FORMATS[44], "$(1.00)"),
    (-1, '0.0"°C";[Red]-0.0"°C"', "-1.0°C"),
    (12.5, 'General" mm"', "12.5 mm"),
    (12345, '0.0,"k"', "12.3k"),
    (12.5, "# ?/?", "12 1/2"),
    (0.75, "# ?/8", "6/8"),
    (0.0004, "0.00E+00", "4.00E-04"),
    (12345, "##0.0E+0", "12.3E+3"),
    (datetime.time(13, 5, 9), "h:mm AM/PM", "1:05 PM"),
    (datetime.time(0, 0, 7, 250_000), "mm:ss.00", "00:07.25"),
    (datetime.timedelta(hours=36), "[h]:mm", "36:00"),
    (NOON, "d.m.yy", "2026-03-01"),
    (NOON, "mmm-yy", "2026-03"),
    (NOON, "m/d/yy h:mm", "2026-03-01 12:05"),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


def test_a_cell_is_read_as_it_is_shown(path):
    book = write_workbook(path, [HEADER, *([f"x{n:02}", "r", c[0]] for n, c in enumerate(SHOWN))])
    for row, (_, code, _) in enumerate(SHOWN, 2):
        book.worksheets[1].cell(row, 3).number_format = code
    book.save(path)
    assert [fact[2] for fact in facts_in(path)] == [t.lower().replace(" ", "_") for *_, t in SHOWN]


@given(st.integers(-(10**14), 10**14), st.integers(0, 4))
def test_decimals_agree_with_pythons_own_formatting(digits, places):
    number = digits / 10**places
    assert shown(number, "#,##0" + f".{'0' * places}" * bool(places)) == f"{number:,.{places}f}"


@given(
    st.floats() | st.integers(-(10**20), 10**20) | st.datetimes() | st.times(),
    st.lists(st.sampled_from([*'0#?.,%/ ;"\\_*@8hmsdy-', "E+0", "[<1]", "[h]"])).map("".join),
)
def test_any_format_gives_a_text(value, code):
    assert len(shown(value, code)) < 1000


def test_a_merged_cell_holds_for_all_its_rows(path):
    rows = [
        ["vice", "isa", "tool", 3, "manual"],
        [None, "isa", "clamp"],
        [],
        ["saw", "isa", "tool"],
    ]
    book = write_workbook(path, [["Our tools"], HEADER, *rows])
    for cells in ("A1:E1", "A3:A5", "D3:D4", "E3:F4"):
        book.worksheets[1].merge_cells(cells)
    book.save(path)
    assert facts_in(path) == [
        ("saw", "isa", "tool", 1, "", ""),
        ("vice", "isa", "clamp", 3, "", "manual"),
        ("vice", "isa", "tool", 3, "", "manual"),
    ]


@embedded
def test_all_that_is_skipped_is_named(store, path):
    kept = [["Our tools"], [*HEADER[:3], "wieght"], ["saw", "made by", "Acme", 2]]
    book = write_workbook(path, kept, [["Read", "Detail"]], [HEADER, ["saw", "made by", "Old"]])
    book.worksheets[3].sheet_state = "hidden"
    book.save(path)
    report = kgvqa("ingest", "facts", path)
    assert report["facts"] == 1
    assert [each.removeprefix(str(path)) for each in report["skipped"]] == [
        ", sheet Sheet1, row 1: it is above the header",
        ", sheet Sheet2: it has no head, relation, tail header",
        ", sheet Sheet3: it is hidden",
        ": the other columns ('wieght')",
    ]
    assert "Sheet3: it is hidden" in output_of("ingest", "facts", path)


@pytest.mark.parametrize(
    ("sheet", "cause"),
    [
        (
            [["head", "relation", "value"], ["a", "b", "c"]],
            "Sheet2, row 1: no column is headed tail",
        ),
        ([["Heads", "Relations", "Tails"], ["a", "b", "c"]], "headed head or relation or tail"),
        ([HEADER, ["a", "b", "#DIV/0!"]], "Sheet2, row 2: the tail is the spreadsheet error"),
        ([HEADER, ["a", "b", "c", 1, "#REF!"]], "the source is the spreadsheet error #REF!"),
        ([HEADER, ["=A1", "=B1", "=C1"]], "row 2: the head is a formula with no saved value"),
    ],
)
def test_a_fault_in_a_later_sheet_is_located(path, sheet, cause):
    write_workbook(path, [HEADER, ["saw", "isa", "tool"]], sheet)
    with pytest.raises(KgvqaError, match=re.escape(cause)):
        read_facts(path)
