import csv
import zipfile

import openpyxl
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kgvqa.spreadsheets import write_spreadsheet

TEXTS = st.text("=+-@ \t\n1a(,;\"'é#", min_size=1, max_size=6)


@settings(max_examples=30)
@given(st.lists(TEXTS, min_size=1, max_size=4))
@example(["=1+1", " =1+1", "007", "#N/A"])
def test_text_stays_text(tmp_path, texts):
    for name in ("a.csv", "a.xlsx"):
        write_spreadsheet(tmp_path / name, texts, [texts])

    for row in openpyxl.load_workbook(tmp_path / "a.xlsx").active.iter_rows():
        assert [(cell.value, cell.data_type) for cell in row] == [(text, "s") for text in texts]
    assert b"<f" not in zipfile.ZipFile(tmp_path / "a.xlsx").read("xl/worksheets/sheet1.xml")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        for cell, text in zip(list(csv.reader(file))[1], texts, strict=True):
            assert cell in (text, f"'{text}") and not cell.lstrip().startswith(tuple("=+-@"))


def test_what_xml_cannot_hold_is_replaced(tmp_path):
    write_spreadsheet(tmp_path / "a.xlsx", ["name", "count"], [["a\x1b\udce9", 0.5]])
    assert list(openpyxl.load_workbook(tmp_path / "a.xlsx").active.values)[1] == ("a��", 0.5)
