"""Uploaded tables, and the user's things as they are shown."""

import gzip
import io

import openpyxl
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kg.errors import KgvqaError
from kg.examples import ExamplePhoto
from kg.own_facts import SCHEMA
from kgvqa.graph import uploads
from kgvqa.graph.browsing import OwnThings, TypedFacts
from tests.support import CAT_PHOTO, error_of, kgvqa, output_of

STOCK = """Name,Code,Supplier,Hazards
Angle grinder,T-01,Ätna GmbH,cuts; sparks
Vice,T-02,Voltex,
Vice,T-03,Grinder & Sons,
"""
TRIPLES = "head,relation,tail,source\nBike,has a,Bell,manual\nBike,UsedFor,Riding,\n"
WORDS = st.text("abcXYZé", min_size=3, max_size=8)


def read(text, name="stock.csv", key=None):
    return uploads.read_upload(text.encode(), name, key)


def typed(*tables):
    named = (x.facts.table.with_columns(file=pl.lit(x.name), path=pl.lit("")) for x in tables)
    return TypedFacts(pl.concat(named).select(SCHEMA.names()))


def texts(row):
    return [(cell["column"], cell["text"]) for cell in row["cells"]]


@settings(max_examples=25)
@given(st.lists(WORDS, min_size=1, max_size=5, unique_by=str.lower), st.data())
def test_a_row_is_shown_as_it_was_typed(columns, data):
    header = ["Name", *(f"{each} column" for each in columns)]
    cells = st.lists(WORDS | st.just(""), min_size=len(columns), max_size=len(columns))
    rows = [[f"Thing {n}", *data.draw(cells.filter(any))] for n in range(3)]
    facts = typed(read("\n".join(map(",".join, [header, *rows])), key="Name"))
    for number, row in enumerate(rows, 2):
        expected = [pair for pair in zip(header, row, strict=True) if pair[1]]
        assert texts(facts.row("stock.csv", "", number)) == expected


def test_triples_are_shown_the_way_round_that_they_were_typed():
    facts = typed(read(TRIPLES))
    assert [text for _, text in texts(facts.row("stock.csv", "", 2))] == [
        *("Bike", "has a", "Bell", "manual")
    ]
    [table] = OwnThings(facts, []).named("bike")["tables"]
    assert dict(texts(table)) == {"has a": "Bell", "is used for": "Riding"}


def test_things_are_found_by_any_word_and_examples_join_them_only_by_name_or_code():
    photos = [ExamplePhoto(x, x, "", f"{x}.jpg", "", "", b"") for x in ("t-01", "Voltex")]
    things = OwnThings(typed(read(STOCK)), photos)

    def found(text, offset=0):
        return [(x["name"], x["examples"]) for x in things.search(text, offset, 2)["things"]]

    assert found("") + found("", 2) == [("Angle grinder", 1), ("Vice", 0), ("Voltex", 1)]
    assert found("SPARKS atna") == [("Angle grinder", 1)]
    assert found("voltex") == [("Voltex", 1), ("Vice", 0)]
    assert found(".*") == []
    assert [table["row"] for table in things.named("vice")["tables"]] == [3, 4]
    names = "angle GRINDER", "t01", "T-03", "sparks"
    assert list(map(things.name_for_examples, names)) == [*["Angle grinder"] * 2, "T-03", "sparks"]


def test_names_that_differ_in_punctuation_are_two_things():
    things = OwnThings(typed(read("Name,Shelf\nSpanner 1/2,top\nSpanner 12,low\n")), [])
    assert things.name_for_examples(" spanner  12") == "Spanner 12"
    assert things.name_for_examples("spanner 1/2") == "Spanner 1/2"


def test_an_upload_replaces_only_the_table_that_is_named(workspace):
    store, changed = workspace.graph_store, STOCK.replace("Voltex", "Initech")
    assert uploads.preview(store, read(STOCK))["replaces"] is None
    assert store.info() is None
    uploads.store_upload(store, read(STOCK, "C:\\fakepath\\stock.csv"), None)

    for table in (read(changed, "stock (1).csv"), read(TRIPLES)):
        assert uploads.preview(store, table)["replaces"] == "stock.csv"
        with pytest.raises(KgvqaError, match=r"new version of the table stock\.csv"):
            uploads.store_upload(store, table, None)
    assert uploads.store_upload(store, read(changed, "new.csv"), "stock.csv")["replaced"] == 8
    uploads.store_upload(store, read(TRIPLES, "bikes.csv"), None)

    assert store.info().files == {"bikes.csv": 2, "stock.csv": 8}
    assert "gone" not in output_of("facts", "list")


def test_a_file_and_an_upload_of_one_table_do_not_stand_side_by_side(workspace, tmp_path):
    uploads.store_upload(workspace.graph_store, read(STOCK), None)
    (file := tmp_path / "stock.csv").write_text(STOCK.replace("Voltex", "Initech"))
    assert "--name stock.csv" in error_of("ingest", "facts", file)
    file.write_text(STOCK)
    assert kgvqa("ingest", "facts", file)["replaced"] == 8


def test_a_path_in_an_upload_is_only_text(workspace):
    uploads.store_upload(workspace.graph_store, read(f"Name,Photo\nTibbles,{CAT_PHOTO}\n"), None)
    assert workspace.graph_store.examples.all() == []


def test_each_format_is_read_whatever_its_name_and_faults_name_the_upload():
    book = openpyxl.Workbook()
    for line in STOCK.splitlines():
        book.active.append(line.split(","))
    book.save(workbook := io.BytesIO())
    files = {"../é.XLSX": workbook.getvalue(), "a.csv.gz": gzip.compress(STOCK.encode())}
    for name, content in (files | {"": STOCK.encode("utf-16")}).items():
        assert len(uploads.read_upload(content, name, None).facts.table) == 8
    with pytest.raises(KgvqaError, match=r"^stock\.csv has no column 'Tool' for the key field"):
        read(STOCK, key="Tool")
