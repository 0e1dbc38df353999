"""Tables with a row for each thing."""

import pytest

from ingest.facts import read_facts
from kg.errors import KgvqaError
from kg.paths import Edge
from tests.kgvqa.graph.test_facts import write_table, write_workbook
from tests.support import slow, write_lines

HEADER = ["No", "SKU", "Tool", "Price (EUR)", "Hazards", "Manual"]
ROWS = [
    ["1", "T-01", "Angle Grinder", "89,50", "sparks; cuts", "https://example.org/A_b;c.PDF"],
    ["2", "T-02", "Vice", "40,00", "", "n/a"],
]


def edges(path, key=None):
    rows = read_facts(path, key).table.iter_rows()
    return [Edge.stored(*row[:5], path.name, *row[5:]) for row in rows]


def texts(path, key=None):
    return sorted(edge.text for edge in edges(path, key))


def written(tmp_path, text):
    (tmp_path / "table.csv").write_text(text)
    return tmp_path / "table.csv"


def test_each_value_is_a_fact_as_it_was_typed(tmp_path):
    assert texts(write_table(tmp_path / "tools.csv", ROWS, HEADER)) == [
        "Angle Grinder, Hazards: cuts",
        "Angle Grinder, Hazards: sparks",
        "Angle Grinder, Manual: https://example.org/A_b;c.PDF",
        "Angle Grinder, No: 1",
        "Angle Grinder, Price (EUR): 89,50",
        "Angle Grinder, SKU: T-01",
        "Vice, No: 2",
        "Vice, Price (EUR): 40,00",
        "Vice, SKU: T-02",
    ]


def test_every_format_gives_the_same_facts(tmp_path):
    clean = write_table(tmp_path / "tools.csv", ROWS, HEADER)
    untidy = [[], HEADER, ROWS[0], [""] * 6, HEADER, ROWS[1], ["", "", "Total", "129,50"]]
    records = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    records[0]["Hazards"], records[1]["Hazards"] = ["sparks", "cuts"], None
    write_workbook(tmp_path / "book.xlsx", [["Notes"], ["Keep it tidy"]], [["Our tools"], *untidy])
    files = [
        tmp_path / "book.xlsx",
        write_table(tmp_path / "titled.csv", untidy, ["\ufeffOur tools", "2026"]),
        write_table(tmp_path / "german.csv", ROWS, HEADER, delimiter=";"),
        write_table(tmp_path / "tabs.tsv", ROWS, HEADER, delimiter="\t"),
        write_lines(tmp_path / "lines.jsonl", records),
    ]
    assert {x.name: texts(x) for x in files} == {x.name: texts(clean) for x in files}
    price = next(edge for edge in edges(files[0]) if edge.tail_text == "40,00")
    assert (price.sheet, price.row, price.column) == ("Sheet2", 7, "Price (EUR)")


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("Used for,Price,Item\ncutting pipes,89,Grinder\ndriving nails,18,Hammer\n", "Item"),
        ("Tool,Made of,Supplier\nwrench,steel,Acme\nsaw,carbide,Bosch", "Tool"),
        ("Id,Bought,Machine,Bay\n4,2024-01-02,lathe,North\n5,2024-01-03,mill,North", "Machine"),
        ("Category,Plant\nherb,Basil\nshrub,Rose", "Plant"),
        ("Team,Name,Age\nItaly,Pirlo,35\nSpain,Xavi,34", "Name"),
        ("Hazards,Tool\ncuts; noise,Saw\nbruises,Hammer", "Tool"),
        ("SKU,Price\nA-1,3\nA-2,4", "SKU"),
        (",Town,2023,2024\n0,Leeds,5,6\n1,York,7,8", "Town"),
    ],
)
def test_the_key_is_the_first_column_of_names(tmp_path, text, key):
    assert read_facts(written(tmp_path, text)).keys == {"": key}


@pytest.mark.parametrize(
    "text",
    [
        "thing,verb,value\ncup,holds,tea",
        "cup,holds,tea\nmug,weighs,much",
        "MadeOf\tcup\tclay\nUsedFor\tcup\ttea",
        "cup,Acme,supplied by\nmug,Acme,supplied by",
        "a,b,c\ncup,colour,red\ncup,size,big\nmug,colour,blue\nmug,size,small",
        "haed,relation,tail\ncup,holds,tea",
        "Hammer,18.00,Acme\nSaw,25.00,Bosch",
    ],
)
def test_a_doubtful_table_is_refused_with_both_remedies(tmp_path, text):
    with pytest.raises(KgvqaError, match=r"head, relation.*--key"):
        read_facts(written(tmp_path, text))


def test_key_overrides_the_choice_and_the_doubt(tmp_path):
    table = written(tmp_path, "Animal,Head,Tail\nfox,12,40")
    assert texts(table, "animal") == ["fox, Head: 12", "fox, Tail: 40"]
    with pytest.raises(KgvqaError, match=r"no column 'Tol' for --key\. Its columns are No, SKU"):
        read_facts(write_table(table, ROWS, HEADER), "Tol")


def test_different_things_stay_apart(tmp_path):
    table = written(tmp_path, "Item,Stuff\nSaw,5 mW\nsaw,5 MW\nGlass,glass\nA frame,oak\nFrame,oak")
    assert [(edge.head, edge.tail) for edge in edges(table)] == [
        ("a_frame", "oak"),
        ("frame", "oak"),
        ("glass", "glass_(value)"),
        ("saw_(row_2)", "5_mW"),
        ("saw_(row_3)", "5_MW"),
    ]


@slow
@pytest.mark.parametrize(("name", "key"), [("players.csv", "Player"), ("spieler.csv", "Name")])
def test_the_world_cup_tables_load_as_they_are(samples, name, key):
    facts = read_facts(samples / "worldcup" / name)
    assert (facts.keys, facts.table["head"].n_unique()) == ({"": key}, 736)
