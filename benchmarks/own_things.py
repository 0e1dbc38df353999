"""Recognition from example photos, the choice of the subject, and the speed of both."""

import argparse
import csv
import io
import random
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import coco_subjects
from benchmarks.catalogue_data import Scores
from kgvqa import Engine, Workspace, ingest_examples
from kgvqa.graph.facts import ingest_facts
from kgvqa.graph.ingestion import ingest_conceptnet
from kgvqa.vision.boxes import overlap
from retrieval.cache import chunks

WHAT = "What is this?"
COLLAGES, TILE = 30, 320
CROWD, CROWD_PHOTOS = 10_000, 12


def prepared(data, folder):
    """With five examples, with the web shop's pictures, and with two thirds of the things."""
    five, shop, fewer = (Workspace(folder / name) for name in ("five", "shop", "fewer"))
    if not five.graph_store.info():
        ingest_conceptnet(five, str(data / "conceptnet" / "assertions-subset.csv.gz"))
        ingest_facts(five, data / "grocery" / "facts.csv")
    ingest_examples(data / "grocery" / "examples", workspace=five)
    ingest_examples(data / "grocery" / "iconic", workspace=shop)
    kept = random.Random(7).sample(sorted(five.graph_store.examples.things()), 36)
    examples = [each for each in five.graph_store.examples.all() if each.thing in kept]
    fewer.graph_store.examples.add(examples, [b""] * len(examples))
    return five, shop, fewer


def test_photos(data):
    """As bytes, since their names give the product away."""
    paths = sorted((data / "grocery" / "test").glob("*/*.jpg"))
    return [(path.read_bytes(), path.parent.name) for path in paths]


def questions_about(data):
    """For each product, model-written questions with their answers."""
    lines = Path(__file__).with_name("grocery_questions.txt").read_text().splitlines()
    wordings = {a: b.split("; ") for a, b in (line.split(" | ") for line in lines)}
    tails, asked = defaultdict(list), defaultdict(list)
    with (data / "grocery" / "facts.csv").open() as file:
        for row in csv.DictReader(file):
            tails[row["head"], row["relation"]].append(row["tail"])
    for (head, relation), expected in tails.items():
        asked[head] += [
            {"question": each, "expected": expected, "kind": relation}
            for each in wordings.get(relation, ())
        ]
    return asked


def percent(flags):
    flags = list(flags)
    return f"{100 * sum(flags) / len(flags):.1f}% of {len(flags)}"


def answered(data, workspaces):
    """For each test photo: the product with each workspace's name for it, and a fact asked for."""
    five, shop, fewer = map(Engine, workspaces)
    asked, named, cited = questions_about(data), [], []
    for photo, product in test_photos(data):
        named.append((product, *(each.ask(WHAT, image=photo) for each in (five, shop, fewer))))
        question = random.Random(photo).choice(asked[product])
        answer = five.ask(question["question"], image=photo)
        cited.append((question, answer.answers, answer.confidence))
    return named, cited


def accuracy(named, cited, workspaces):
    kept = set(workspaces[2].graph_store.examples.things())
    for name, column in (("five examples", 1), ("the web shop's picture", 2)):
        right = percent(x[column].answer == x[0] for x in named)
        wrong = percent(x[column].answer != x[0] and x[column].confidence >= 0.5 for x in named)
        print(f"{name}: right {right}, wrong at 0.5 or more {wrong}")
    sure = [
        (x, y.answer if y.confidence >= 0.5 and y.source == "facts" else None) for x, *_, y in named
    ]
    print("left out, and named:", percent(bool(y) for x, y in sure if x not in kept))
    print("kept, and rightly named:", percent(x == y for x, y in sure if x in kept))
    print("from photo to fact:", Scores.of(cited))


def subjects(data, workspace):
    """With grocery's examples and facts loaded, which must not be seen in these photos."""
    with Engine(workspace) as engine:
        found = [
            (engine.ask("What is this used for?", image=photo).subject, names)
            for photo, names in coco_subjects.labelled(data, "test")
        ]
    print(
        "COCO's subject:", percent(bool(x) and coco_subjects.is_right(x.name, y) for x, y in found)
    )
    return found


def collage(photos, background, chance):
    """Side by side, or one small on a background. With each one's box."""
    columns = 2 if len(photos) == 4 else len(photos)
    whole = Image.new("RGB", (TILE * columns, TILE * len(photos) // columns))
    corners = [(n % columns * TILE, n // columns * TILE, TILE) for n in range(len(photos))]
    if background:
        whole, side = (
            Image.open(background).convert("RGB").resize((640, 480)),
            chance.randint(130, 220),
        )
        corners = [(chance.randint(0, 640 - side), chance.randint(0, 480 - side), side)]
    for photo, (x, y, side) in zip(photos, corners, strict=True):
        whole.paste(Image.open(io.BytesIO(photo)).resize((side, side)), (x, y))
    whole.save(jpeg := io.BytesIO(), "JPEG", quality=90)
    return jpeg.getvalue(), [(x, y, x + side, y + side) for x, y, side in corners]


def collages(data, workspace):
    chance, photos = random.Random(0), test_photos(data)
    backgrounds = [photo for photo, _ in coco_subjects.labelled(data, "test")]
    with Engine(workspace) as engine:
        for name, sizes in (("side by side", (2, 3, 4)), ("small on a COCO photo", (1,))):
            found, extra = [], 0
            for _ in range(COLLAGES):
                parts, names = zip(*chance.sample(photos, chance.choice(sizes)), strict=True)
                image, boxes = collage(
                    parts, len(parts) == 1 and chance.choice(backgrounds), chance
                )
                answer = engine.ask("What are these?" if len(parts) > 1 else WHAT, image=image)
                seen = [
                    each for each in answer.objects if each.label in answer.answers and each.box
                ]
                found += [
                    any(each.label == x and overlap(each.box, box) > 0.3 for each in seen)
                    for x, box in zip(names, boxes, strict=True)
                ]
                extra += len(set(answer.answers) - set(names))
            print(f"{name}: named with its box {percent(found)}, and {extra} wrong names")


def speed(data, five, folder):
    """The crowd's vectors are grocery's, moved at random, since 50,000 photos would take hours."""
    chance, examples = np.random.default_rng(0), five.graph_store.examples.all()
    plain, crowded = Workspace(folder / "plain"), Workspace(folder / "crowded")
    for workspace in (plain, crowded):
        ingest_facts(workspace, data / "grocery" / "facts.csv")
    by_thing = sorted(examples, key=lambda each: each.thing)
    crowded.graph_store.examples.add(examples, [b""] * len(examples))
    for numbers in chunks(range(CROWD - len(examples) // 5), 500):
        rows = []
        for number in numbers:
            shift = chance.normal(0, 0.02, len(examples[0].vectors) // 2)
            for n, each in enumerate(by_thing[number * 5 % len(examples) :][:5]):
                vectors = (np.frombuffer(each.vectors, np.float16) + shift).astype(np.float16)
                rows.append(
                    each._replace(
                        key=f"{number}-{n}", thing=f"P-{number}", vectors=vectors.tobytes()
                    )
                )
        crowded.graph_store.examples.add(rows, [b""] * len(rows))
    engines = {
        "no examples": Engine(plain),
        "54 things": Engine(five),
        "10,000 things": Engine(crowded),
    }
    seconds = defaultdict(list)
    for photo, _ in test_photos(data)[:: 324 // CROWD_PHOTOS]:
        for name, engine in engines.items():
            new, start = photo + time.time_ns().to_bytes(8), time.perf_counter()
            engine.ask(WHAT, image=new)
            seconds[name].append(time.perf_counter() - start)
    for name, (first, *others) in seconds.items():
        print(f"{name}: {statistics.median(others):.2f} s a photo, {first:.1f} s at first")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of samples")
    parser.add_argument("parts", nargs="+", choices=["accuracy", "subjects", "collages", "speed"])
    parser.add_argument("--keep", type=Path, help="a folder in which the workspaces stay")
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        workspaces = prepared(chosen.data, chosen.keep or Path(folder))
        if "accuracy" in chosen.parts:
            accuracy(*answered(chosen.data, workspaces), workspaces)
        if "subjects" in chosen.parts:
            subjects(chosen.data, workspaces[0])
        if "collages" in chosen.parts:
            collages(chosen.data, workspaces[0])
        if "speed" in chosen.parts:
            speed(chosen.data, workspaces[0], Path(folder))


if __name__ == "__main__":
    main()
