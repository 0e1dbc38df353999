"""The commands on the real samples, against published figures and the networkx oracle."""

import json
from pathlib import Path
from statistics import fmean

import polars as pl
import pytest

from benchmarks.baselines import networkx_paths
from benchmarks.generate_dump import generate
from ingest.conceptnet import read_dump
from kg import search
from kg.tables import GraphTables
from kgvqa import Workspace
from kgvqa.datasets.storage import load_dataset
from supervqa.metrics import fvqa_score
from tests.support import ingest, kgvqa, output_of, write_lines

pytestmark = pytest.mark.slow

DUMP = "conceptnet/assertions-subset.csv.gz"


@pytest.fixture(scope="module", autouse=True)
def ingested(samples, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KGVQA_HOME", str(tmp_path_factory.mktemp("real")))
        yield {
            "graph": kgvqa("ingest", "conceptnet", samples / DUMP),
            "fvqa": ingest("fvqa", samples / "fvqa"),
            "okvqa": ingest("okvqa", samples / "okvqa"),
        }


def test_sizes(ingested):
    graph = ingested["graph"]
    assert (graph["rows"], graph["concepts"], graph["edges"]) == (664_261, 201_563, 618_214)
    assert graph["rows"] == graph["edges"] + sum(graph["dropped"].values())
    tests = [ingested["fvqa"]["splits"][f"test{fold}"] for fold in range(5)]
    assert tests == [2778, 2928, 2929, 2984, 2875]
    assert ingested["okvqa"]["splits"] == {"train": 9009, "val": 5046}


def test_all_gives_the_oracles_walks(samples, tmp_path):
    oracle = networkx_paths.load(samples / DUMP)
    queries = Path(networkx_paths.__file__).with_name("queries.jsonl").read_text().splitlines()
    requests = [
        {"question": ", ".join(query["question"]), "labels": query["image"]}
        for query in map(json.loads, queries[:6])
    ]
    batch = write_lines(tmp_path / "batch.jsonl", requests)
    for found in map(
        json.loads, output_of("paths", "--batch", batch, "--all", "--json").splitlines()
    ):
        walks = networkx_paths.walks(oracle, found["question_entities"], found["image_entities"])
        assert sorted(path["concepts"] for path in found["paths"]) == sorted(walks) != []
    last = "--question", requests[-1]["question"], "--labels", ",".join(requests[-1]["labels"])
    assert kgvqa("paths", *last, "--all") == found


def test_a_graph_that_lacks_a_relation_loses_no_walk(samples, tmp_path):
    edges = read_dump(samples / DUMP).tables.edges.filter(pl.col("relation") != "partof")
    store = Workspace(tmp_path).graph_store
    store.publish(GraphTables.from_edges(edges, "without partof"))
    breed, cat = (
        {*edges.filter(head=name)["tail"], *edges.filter(tail=name)["head"]}
        for name in ("breed", "cat")
    )
    walks = search.walks(store.open(), ["breed"], ["cat"])
    assert {concepts[1] for concepts, _ in walks} - {"cat"} == breed & cat


def test_neo4j_gives_the_same_paths_as_the_embedded_store(samples, request, tmp_path):
    lines = (samples / "fvqa" / "fact-queries.jsonl").read_text().splitlines()
    many = write_lines(tmp_path / "many.jsonl", map(json.loads, lines))
    few = write_lines(tmp_path / "few.jsonl", map(json.loads, lines[:10]))

    def outputs():
        batches = [many], [few, "--all"]
        return [output_of("paths", "--json", "--batch", *each).splitlines() for each in batches]

    embedded = outputs()
    request.getfixturevalue("neo4j")
    assert "Neo4j" in kgvqa("ingest", "conceptnet", samples / DUMP)["store"]
    assert outputs() == embedded


def test_the_generated_dump_has_its_sizes_and_the_samples_skew(samples, tmp_path):
    generate(samples / DUMP, tmp_path / "generated.csv.gz", scale=0.05)
    generated, sample = read_dump(tmp_path / "generated.csv.gz"), read_dump(samples / DUMP)

    def share_of_hubs(dump):
        degrees = dump.tables.concepts["degree"]
        return degrees.top_k(len(degrees) // 100).sum() / degrees.sum()

    assert (generated.rows, generated.dropped["not_english"]) == (1_700_000, 1_530_000)
    assert generated.tables.info.edges == 125_000
    assert generated.tables.info.concepts == pytest.approx(40_000, rel=0.01)
    assert share_of_hubs(generated) == pytest.approx(share_of_hubs(sample), rel=0.1)


def test_paths_for_a_photo(samples, monkeypatch):
    monkeypatch.setattr(
        "retrieval.tag_vocabulary.MAX_THINGS", 400
    )  # each takes the text embedder 50 ms
    photo = samples / "fvqa/new_dataset_release/images/COCO_val2014_000000000136.jpg"
    found = kgvqa("paths", "--question", "What is this animal known for?", "--image", photo)
    assert len(found["paths"]) == 10
    assert found["paths"][0]["concepts"][-1] == "giraffe"


@pytest.mark.parametrize(
    ("name", "accuracy"), [("pica_VinVLTag_47.934998", 48.03), ("pica_5GT_53.246136", 53.30)]
)
def test_published_predictions_get_the_official_score(samples, name, accuracy):
    path = samples / "okvqa" / "predictions" / f"{name}.json"
    report = kgvqa("eval", "--dataset", "okvqa", "--predictions", path)
    assert (report["accuracy"], report["questions"]) == (accuracy, 5046)
    assert len(report["categories"]) == 11


def test_evidence_alone_answers_fvqa(samples, tmp_path):
    dataset = load_dataset(Workspace.from_environment(), "fvqa")
    questions = dataset.split("test0")[::3]
    requests = [
        {"question": q.text, "labels": dataset.pictures[q.image].detections.confident_labels()}
        for q in questions
    ]
    lines = output_of("ask", "--json", "--batch", write_lines(tmp_path / "batch.jsonl", requests))
    answers = [json.loads(line)["answer"] or "" for line in lines.splitlines()]
    assert fmean(fvqa_score(a, q.answers) for a, q in zip(answers, questions, strict=True)) > 0.43


def test_a_short_training_passes_59_on_fvqa():
    report = kgvqa(
        "train",
        "--dataset",
        "fvqa",
        "--fold",
        0,
        "--set=epochs=4",
        "--set=text_model=small",
        "--set=calibrate=false",
    )
    assert report["questions"] == 2778
    assert report["accuracy"] >= 59
    rescored = kgvqa("eval", "--dataset", "fvqa", "--predictions", report["predictions"])
    assert rescored["accuracy"] == report["accuracy"]
