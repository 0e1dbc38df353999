"""A user's facts: read from any table, kept in either store, and cited by their file."""

import csv

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ingest.facts import read_facts
from kg import search
from kg.errors import KgvqaError
from kgvqa import Engine
from tests.support import (
    FACTS,
    OTHER_FACTS,
    TINY,
    embedded,
    error_of,
    ingest,
    kgvqa,
    output_of,
    slow,
    write_dump,
    write_fvqa,
    write_lines,
)

HEADER = ["head", "relation", "tail", "weight", "source"]
ROWS = [
    ["Torque wrench", "used for", "tightening bolts", "2.5", "manual, p. 4"],
    ["Torque wrench", "supplied by", "Acme GmbH", "", ""],
    ["Torque wrench", "part number", "PN-47/B", "", ""],
    ["Multimeter", "SuppliedBy", "Voltex", "", ""],
    ["Multimeter", "part number", "007", "", ""],
    ["a cat", "is called", "null", "", ""],
]


def write_table(path, rows=ROWS, header=HEADER, **dialect):
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([header, *rows])
    return path


def write_workbook(path, *sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def facts_in(path):
    return read_facts(path).table.drop("typed").rows()


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "workshop.csv")


def test_concepts_and_relations_are_spelled_as_the_graph_spells_them(table):
    assert facts_in(table) == [
        ("cat", "other", "null", 1, "is called", ""),
        ("multimeter", "other", "007", 1, "part number", ""),
        ("multimeter", "other", "voltex", 1, "supplied by", ""),
        ("torque_wrench", "usedfor", "tightening_bolts", 2.5, "", "manual, p. 4"),
        ("torque_wrench", "other", "pn-47/b", 1, "part number", ""),
        ("torque_wrench", "other", "acme_gmbh", 1, "supplied by", ""),
    ]


@pytest.mark.parametrize(
    ("spellings", "fact"),
    [
        ("used for,UsedFor,usedfor,USED_FOR,/r/UsedFor,is used for", ("x", "usedfor", "y", 1, "")),
        ("HasA,has a,has an", ("y", "partof", "x", 1, "")),
        ("suppliedby,SuppliedBy,SUPPLIED BY,supplied_by", ("x", "other", "y", 1, "supplied by")),
    ],
)
def test_spellings_of_a_relation_are_one_relation(tmp_path, spellings, fact):
    rows = [["x", relation, "y"] for relation in spellings.split(",")]
    facts = read_facts(write_table(tmp_path / "facts.csv", rows))
    assert facts.table.drop("typed").rows() == [(*fact, "")]
    assert facts.dropped["duplicate"] == len(rows) - 1


def test_every_format_gives_the_same_facts(table, tmp_path):
    clean = table.read_text()
    texts = {
        "marked.csv": "\ufeff" + clean.replace("\n", "\r\n\r\n,,,,\r\n"),
        "titled.csv": f"sep=,\nOur tools\n\n{clean.replace('head,relation', ' HEAD , Relation')}",
        "bare.csv": clean.partition("\n")[2],
        "joined.csv": clean + clean,
        "headed late.csv": clean.partition("\n")[2] + "head,relation,tail\ncat,is called,null",
        "turned late.csv": clean + "tail,head,relation\nnull,cat,is called",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    quoted = [f'"{name}"' for name in HEADER]
    commas = [[cell.replace("2.5", "2,5") for cell in row] for row in ROWS]
    write_workbook(
        tmp_path / "book.xlsx", [["Notes"]], [HEADER, *ROWS[:2]], [[], HEADER, *ROWS[2:]]
    )
    files = [
        *(tmp_path / name for name in [*texts, "book.xlsx"]),
        write_table(tmp_path / "quoted.csv", [[f'"{c}"' for c in r] for r in ROWS], quoted),
        write_table(tmp_path / "tabs.tsv", delimiter="\t"),
        write_table(tmp_path / "german.csv", commas, delimiter=";"),
        write_table(tmp_path / "turned.csv", [row[::-1] for row in ROWS], HEADER[::-1]),
        write_lines(tmp_path / "lines.jsonl", [dict(zip(HEADER, r, strict=True)) for r in ROWS]),
    ]
    assert {file.name: facts_in(file) for file in files} == dict.fromkeys(
        (file.name for file in files), facts_in(table)
    )


@given(
    st.lists(st.text('xy,;"|\t 0é', min_size=1).map(lambda text: f"q{text}q"), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_any_quoted_cell_comes_through(tmp_path, tails, separator):
    path = write_table(tmp_path / "f.csv", [["h", "isa", t] for t in tails], delimiter=separator)
    assert {fact[2] for fact in facts_in(path)} == {"_".join(tail.split()) for tail in tails}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("head,relation,value\ncup,holds,tea", "line 1: no column is headed tail"),
        ("head,relation,tail\na,b,c\nhead,relation,value\n", "line 3: no column is headed tail"),
        ('head\trelation\ttail\nsign\tsays\t"stop\ntyre\tis\t19"', "line 2: a quote there"),
        ('head,relation,tail\n"Big Al,isa,crane\npipe 2",isa,part', "line 2: a quote there"),
        ("head,relation,tail\ncup,made by,#N/A", "line 2: the tail is the spreadsheet error #N/A"),
        ("head,relation,tail\n", "no rows of data"),
        ("head,relation,tail\ncup,,tea", "line 2: there is no relation"),
        ("head,relation,tail\n\ncup,holds,tea, milk", "line 3 has more cells"),
        ('head,relation,tail\ncup,holds,"tea\ncat,isa,pet', "line 2: unexpected end of data"),
        ("head,relation,tail,weight\ncup,holds,tea,high", "line 2: the weight 'high'"),
        ('head,relation,tail,weight\ncup,holds,tea,"1,000"', "the weight '1,000'"),
        ("head,relation,tail,weight\ncup,holds,tea,nan", "the weight 'nan'"),
        ("head,relation,tail\ncup,holds," + "x" * 1001, "line 2 has a cell of over 1,000"),
        ("head,relation,tail,Tail\ncup,holds,tea,milk", "two columns are the tail"),
        ('{"head": "a", "relation": "b", "tail": ["c"]}', "line 1: tail must be one text"),
        ('{"head": "a", "relation": "b", "tail": "c"}\n{"head":', "line 2 is not a whole JSON"),
    ],
)
def test_a_bad_table_is_located(tmp_path, text, cause):
    (tmp_path / "facts.csv").write_text(text)
    with pytest.raises(KgvqaError, match=cause):
        read_facts(tmp_path / "facts.csv")


@pytest.mark.parametrize(
    "row", [['"vice"', '"is oiled"', "TRUE"], ["'vice'", "'is oiled'", "'True'"]]
)
def test_a_second_pair_of_quotes_is_taken_off_beside_bare_values(tmp_path, row):
    assert facts_in(write_table(tmp_path / "f.csv", [row])) == [
        ("vice", "other", "true", 1, "is oiled", "")
    ]


@pytest.mark.parametrize(
    ("row", "relation"),
    [(["Oak", "distinct from", "Ash"], "antonym"), (["The Hague", "has a", "Port"], "partof")],
)
def test_a_fact_is_cited_in_the_users_words(store, table, row, relation):
    kgvqa("ingest", "facts", write_table(table, [row]))
    [fact] = kgvqa("facts", "list", table)["facts"]
    assert (fact["text"], fact["relation"]) == (" ".join(row), relation)


def test_only_what_is_surely_one_thing_is_merged(tmp_path):
    heads = "AN hose", "hose", "a vice", "Vice", "THE SAW", "saw", "5 KG", "5 kg", "3 MM", "3 mm"
    rows = [[head, "at", "12 Main St,\nBerlin"] for head in heads]
    assert {fact[0] for fact in facts_in(write_table(tmp_path / "f.csv", rows))} == {
        *("an_hose", "hose", "vice", "saw", "5_kg", "3_mm")
    }


def test_facts_alone_are_a_graph_until_they_are_removed(store, table):
    assert kgvqa("ingest", "facts", table)["facts"] == 6
    assert (store.info().concepts, store.info().edges) == (9, 6)
    result = kgvqa("paths", "-q", "What is this used for?", "--labels", "Torque Wrench")
    assert result["paths"][0]["edges"] == [
        {
            "head": "torque_wrench",
            "relation": "usedfor",
            "tail": "tightening_bolts",
            "weight": 2.5,
            "file": "workshop.csv",
            "source": "manual, p. 4",
            "head_text": "Torque wrench",
            "relation_text": "used for",
            "tail_text": "tightening bolts",
            "row": 2,
        }
    ]
    graph = store.open()
    cypher = "MATCH (h)-[x:other]->(t) WHERE t.name = '007' RETURN h.name, x.wording"
    assert graph.query(cypher, {}).rows() == [("multimeter", "part number")]

    assert kgvqa("facts", "remove", "workshop.csv")["removed"] == 6
    assert store.info() is None
    assert kgvqa("facts", "list") == {"files": []}


def test_facts_are_replaced_listed_and_removed_and_outlive_conceptnet(graph, table, tmp_path):
    def around(name):
        rows = search.edges_around(graph.open(), [name])
        return rows.select("neighbour", "degree").rows()

    without = graph.info()
    namesake = write_table(tmp_path / "old" / table.name, [["cat", "is called", "null"]])
    kgvqa("ingest", "facts", table)
    assert kgvqa("ingest", "facts", namesake)["file"] == "old/workshop.csv"
    assert around("cat") == [("animal", 3), ("purr", 1), ("tail", 1), ("null", 1)]

    write_table(table, [["cat", "likes", "dog"]])
    assert kgvqa("ingest", "facts", table)["replaced"] == 6
    assert graph.open().known(["multimeter", "null"]) == {"null"}
    assert around("bark") == [("dog", 3)]
    assert output_of("facts", "list", table) == "cat likes dog  [workshop.csv, row 2]\n"
    write_table(table, [["cat", "", "dog"]])
    assert "line 2" in error_of("ingest", "facts", table)

    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "other.gz", OTHER_FACTS))
    assert around("cat") == [("fish", 2), ("dog", 1), ("null", 1)]
    assert kgvqa("status")["graph"]["files"] == {"old/workshop.csv": 1, "workshop.csv": 1}

    kgvqa("ingest", "conceptnet", tmp_path / "dump.csv.gz")
    assert "workshop.csv" in error_of("facts", "remove", "typo.csv")
    for file in (namesake, "workshop.csv"):
        kgvqa("facts", "remove", file)
    assert graph.info() == without
    assert graph.open().query("MATCH ()-[x]->() RETURN count(x)", {}).item() == len(FACTS)
    assert around("bark") == [("dog", 2)]


def test_walks_cross_between_the_users_facts_and_conceptnet(graph, table):
    kgvqa("ingest", "facts", write_table(table, [*ROWS, ["multimeter", "scares", "cat"]]))
    asked = "paths", "-q", "Which can purr, or is PN-47/B?", "--labels", "multimeter,torque wrench"
    walks = {path["text"]: path["edges"] for path in kgvqa(*asked, "--all")["paths"]}
    assert set(walks) == {
        "cat can purr; multimeter scares cat",
        "Torque wrench part number PN-47/B",
    }
    ranked = {path["text"]: path["edges"] for path in kgvqa(*asked, "-k", 50)["paths"]}
    assert walks.items() <= ranked.items()


@embedded
@slow
def test_questions_find_the_users_own_relations(graph, table):
    kgvqa("ingest", "facts", table)
    expected = {
        "Who supplies the torque wrench?": "Acme GmbH",
        "Which company is the supplier of this multimeter?": "Voltex",
        "What is the part number of the multimeter?": "007",
        "Which tool is supplied by Acme?": "Torque wrench",
        "Which one has the part number 007?": "Multimeter",
        "What is the cat called?": "null",
        "Which animal can purr?": "cat",
        "Which object is used for tightening bolts?": "Torque wrench",
        "When was the treaty signed?": None,
    }
    with Engine() as engine:
        answers = {q: engine.ask(q, labels="torque wrench,multimeter,cat") for q in expected}
    assert {question: each.answer for question, each in answers.items()} == expected
    shown = output_of("ask", "-q", "Who supplies this?", "--labels", "multimeter")
    assert "Multimeter supplied by Voltex  [workshop.csv, row 5]" in shown


@embedded
@slow
def test_a_run_trained_before_the_facts_answers_from_them(graph, table, tmp_path):
    ingest("fvqa", write_fvqa(tmp_path / "fvqa"))
    run = kgvqa("train", "--dataset", "fvqa", *TINY)["run"]
    kgvqa("ingest", "facts", table)
    result = kgvqa("ask", "-q", "Who supplies this?", "--labels", "multimeter,cup", "--run", run)
    assert (result["answer"], result["paths"][0]["edges"][0]["file"]) == ("Voltex", table.name)


@embedded
def test_facts_outlive_a_damaged_database(graph, table, workspace):
    kgvqa("ingest", "facts", table)
    before = graph.info()
    next(workspace.home.glob("graph/*/graph.lbug")).write_bytes(b"another format" * 1000)
    assert graph.open().info == before


@embedded
@pytest.mark.parametrize("has_conceptnet", [False, True])
@pytest.mark.parametrize("pointer", [None, "", '"damaged"', '{"format": 1, "generation": "gone"}'])
def test_nothing_is_lost_with_the_pointer(store, table, workspace, pointer, has_conceptnet):
    if has_conceptnet:
        kgvqa("ingest", "conceptnet", write_dump(table.with_name("dump.csv.gz")))
    kgvqa("ingest", "facts", table)
    before, file = store.info(), workspace.home / "graph" / "current.json"
    (notes := file.with_name("my notes")).mkdir()
    file.unlink() if pointer is None else file.write_text(pointer)

    kgvqa("ingest", "facts", write_table(table.with_name("more.csv"), [["vice", "isa", "tool"]]))
    kgvqa("facts", "remove", "more.csv")

    assert store.info() == before
    assert notes.exists()


def loaded():
    names = (each["file"] for each in kgvqa("facts", "list")["files"])
    return {name: [f["tail"] for f in kgvqa("facts", "list", name)["facts"]] for name in names}


SUPPLIERS = [["saw", "supplied by", "Acme"], ["vice", "supplied by", "Voltex"]]
CHANGED = [["saw", "supplied by", "Bosch"], SUPPLIERS[1]]


@pytest.mark.parametrize("is_renamed", [False, True])
def test_a_new_version_under_another_name_has_to_say_what_it_replaces(store, table, is_renamed):
    kgvqa("ingest", "facts", write_table(table, SUPPLIERS))
    new = write_table(table.with_name("new.csv"), CHANGED)
    if is_renamed:
        table.unlink()

    message = error_of("ingest", "facts", new)

    assert "'saw supplied by Acme'" in message and "--name workshop.csv" in message
    assert loaded() == {"workshop.csv": ["acme", "voltex"]}
    assert kgvqa("ingest", "facts", new, "--name", "workshop.csv")["replaced"] == 2
    assert kgvqa("ingest", "facts", new)["replaced"] == 2
    assert loaded() == {"workshop.csv": ["bosch", "voltex"]}
    both = kgvqa("ingest", "facts", write_table(table, SUPPLIERS), "--name", "last year")
    assert both["differing"] == {"workshop.csv": 1}


@embedded
def test_facts_stay_when_their_file_moves(store, table, tmp_path):
    kgvqa("ingest", "facts", write_table(table, SUPPLIERS))
    moved = table.rename(tmp_path / "moved.csv")
    kgvqa("ingest", "facts", write_table(tmp_path / "other.csv", [["saw", "stored in", "bay"]]))
    assert loaded() == {"other.csv": ["bay"], "workshop.csv": ["acme", "voltex"]}
    assert [each["exists"] for each in kgvqa("facts", "list")["files"]] == [True, False]

    kgvqa("ingest", "facts", moved)

    assert loaded() == {"moved.csv": ["acme", "voltex"], "other.csv": ["bay"]}


@embedded
def test_one_file_may_be_loaded_under_several_names(store, table):
    kgvqa("ingest", "facts", write_table(table, SUPPLIERS))
    kgvqa("ingest", "facts", table, "--name", "north")
    kgvqa("ingest", "facts", write_table(table, CHANGED), "--name", "south")
    assert loaded() == {"north": ["acme", "voltex"], "south": ["bosch", "voltex"]}
    for command in (("ingest", "facts"), ("facts", "remove")):
        assert "as north and as south" in error_of(*command, table)
    assert "--name must have" in error_of("ingest", "facts", table, "--name", " ")


@embedded
def test_a_path_means_the_file_that_is_there(store, tmp_path, monkeypatch):
    for folder, row in zip("xy", SUPPLIERS, strict=True):
        kgvqa("ingest", "facts", write_table(tmp_path / folder / "facts.csv", [row]))
    monkeypatch.chdir(tmp_path / "y")
    assert kgvqa("facts", "remove", "facts.csv")["file"] == "y/facts.csv"
    assert loaded() == {"facts.csv": ["acme"]}
