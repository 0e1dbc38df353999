"""The starter graph, and training questions generated from its facts."""

import random
from collections import defaultdict
from pathlib import Path

import polars as pl

from ingest.datasets.records import Question
from ingest.detections import DetectedObject, Detections
from kg.paths import spoken
from kg.tables import GraphTables
from kgvqa.datasets.dataset import Dataset, Pictures, StoredPicture

_TEMPLATES = {
    "usedfor": "Which object is used for {}?",
    "madeof": "What is made of {}?",
    "isa": "Which object is a kind of {}?",
    "hasproperty": "Which object is {}?",
    "capableof": "What can {}?",
}


def starter_graph() -> GraphTables:
    facts = pl.read_csv(
        Path(__file__).with_name("starter_graph.csv").read_bytes(), comment_prefix="#"
    )
    return GraphTables.from_facts(facts.with_columns(weight=1.0), "starter graph (model-written)")


def generated_dataset(graph: GraphTables, count: int = 800) -> Dataset:
    """Each made-up picture has a few objects, of which exactly one answers its question."""
    heads = defaultdict(list)
    for head, relation, tail, _ in graph.edges.iter_rows():
        if relation in _TEMPLATES:
            heads[_TEMPLATES[relation].format(spoken(tail))].append(spoken(head))
    things = sorted({head for each in heads.values() for head in each})
    chance = random.Random(0)
    questions, pictures = [], {}
    for number, text in enumerate(chance.choices(list(heads), k=count)):
        answer = chance.choice(heads[text])
        others = chance.sample([t for t in things if t not in heads[text]], chance.randint(1, 4))
        objects = [_placed(label, chance) for label in (answer, *others)]
        pictures[str(number)] = StoredPicture.of(Detections(objects=objects, width=1, height=1))
        questions.append(
            Question(
                id=number,
                image=str(number),
                text=text,
                answers=[answer],
                written_answers=[answer],
                category=None,
                splits=["train"],
            )
        )
    return Dataset.of("demo", questions, Pictures(entries=pictures))


def _placed(label: str, chance: random.Random) -> DetectedObject:
    (x1, x2), (y1, y2) = (sorted((chance.random(), chance.random())) for _ in "xy")
    return DetectedObject(label=label, score=chance.uniform(0.5, 1), box=(x1, y1, x2, y2))
