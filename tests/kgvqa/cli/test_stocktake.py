"""`ask --output`."""

import csv
import shutil
from pathlib import Path

import openpyxl
import pytest
from click.testing import CliRunner

from kgvqa.cli.main import main
from tests.support import CAT_PHOTO, CUP_PHOTO, error_of, kgvqa, output_of, slow

STOCK = "Name,Supplier\nCat,=Acme()\nCup,Voltex\n"


@pytest.fixture(autouse=True)
def desk(workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("stock.csv").write_text(STOCK)


@slow
def test_a_folder_gives_a_row_for_each_photo():
    Path("photos").mkdir()
    shutil.copy(CAT_PHOTO, "photos/=cat.png")
    shutil.copy(CUP_PHOTO, "photos/cup.png")
    kgvqa("ingest", "facts", "stock.csv")
    output_of("ask", "--image", "photos", "-o", "count.csv")
    with Path("count.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["photo"], row["answer"]) for row in csv.DictReader(file)]
    assert rows == [("'=cat.png", "cat"), ("cup.png", "cup")]

    Path("photos/cut.png").write_text("no picture")
    for question in ("What does this weigh?", "Who supplies this?"):
        asked = ["ask", "-q", question, "--image", "photos", "-o", "count.xlsx"]
        assert CliRunner().invoke(main, asked).exit_code == 1

    header, *values = openpyxl.load_workbook("count.xlsx").active.values
    cat, cup, cut = (dict(zip(header, row, strict=True)) for row in values)
    assert (cat["subject"], cat["answer"], cup["answer"]) == ("Cat", "=Acme()", "Voltex")
    assert (cat["cited"], cat["source"]) == ("stock.csv, row 2, column Supplier", "facts")
    assert 0.5 < cat["confidence"] <= 1
    assert (cat["doubtful"], cut["doubtful"]) == ("no", "yes")
    assert cut["answer"] is None and "not a picture" in cut["reason"]


@pytest.mark.parametrize(
    ("file", "cause"), [("stock.csv", "other than answers"), ("a.xls", ".csv or .xlsx")]
)
def test_a_file_of_the_users_is_not_replaced(file, cause):
    assert cause in error_of("ask", "-q", "Why?", "--labels", "cat", "-o", file)
    assert Path("stock.csv").read_text() == STOCK
