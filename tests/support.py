"""Small model-written inputs in the official layouts, and ways to run the commands."""

import base64
import gzip
import json
import os
import random
import signal
import subprocess
import sys
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import requests
from click.testing import CliRunner

from kgvqa.cli.main import main

HUNG_SECONDS = 1200
"""The only time limit of any test. It ends one that hangs, on however slow a machine."""
ROOT = Path(__file__).parents[1]
KGVQA = [sys.executable, "-m", "kgvqa"]
CAT_PHOTO = Path(str(files("skimage") / "data" / "chelsea.png"))
CUP_PHOTO = CAT_PHOTO.with_name("coffee.png")
MARKUP = "</script><img src=x onerror=document.title=1>"
TINY = [
    f"--set={each}"
    for each in ("width=32", "epochs=4", "batch_size=8", "learning_rate=0.01", "text_model=small")
]
TINY_NSM = ["--model=nsm"] + [
    f"--set={each}"
    for each in ("width=48", "steps=3", "generated=2000", "epochs=10", "learning_rate=0.001")
]
slow = pytest.mark.slow
embedded = pytest.mark.parametrize("store", ["embedded"], indirect=True)

FACTS = [
    ("cat", "IsA", "animal", 3.0),
    ("cat", "CapableOf", "purr", 2.0),
    ("cat", "HasA", "tail", 1.0),
    ("dog", "IsA", "animal", 2.0),
    ("dog", "CapableOf", "bark", 2.0),
    ("bird", "CapableOf", "sing", 1.0),
    ("cup", "UsedFor", "drink", 2.0),
    ("cup", "AtLocation", "dining_table", 1.0),
    ("knife", "UsedFor", "cut", 2.0),
    ("animal", "AtLocation", "zoo", 1.0),
]
OTHER_FACTS = [("fish", "CapableOf", "swim"), ("cat", "Desires", "fish")]
ASKED = {
    "cat": "Which animal can purr?",
    "dog": "Which animal can bark?",
    "cup": "What do you drink from?",
    "knife": "What is used to cut?",
}


def require(condition, reason):
    """Skip without something that a developer may lack. CI sets KGVQA_TEST_ALL, and fails."""
    if not condition:
        (pytest.fail if os.environ.get("KGVQA_TEST_ALL") else pytest.skip)(reason)


def output_of(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def kgvqa(*arguments):
    return json.loads(output_of(*arguments, "--json"))


def results_of(report):
    return json.loads(Path(report["predictions"]).read_text())


def error_of(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code != 0
    assert result.stdout == ""
    return result.stderr[result.stderr.index("Error: ") :]


class Client(requests.Session):
    def __init__(self, url):
        super().__init__()
        self.url, self.trust_env = url, False

    def request(self, method, path, **options):
        return super().request(method, self.url + path, timeout=HUNG_SECONDS, **options)


@contextmanager
def serving(*options, **variables):
    command = [*KGVQA, "serve", "--port", "0", "--json", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | variables) as process:
        try:
            with Client(json.loads(process.stdout.readline())["url"]) as client:
                yield client
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.wait(HUNG_SECONDS), process.stdout.read()) == (0, b"")


@contextmanager
def read_only(*folders):
    """Yields a way to run commands that may not write there. Root has to give up its powers."""
    limited = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    subprocess.run(["chmod", "-R", "a-w", *folders], check=True)
    try:
        yield lambda *arguments: subprocess.run(
            [*limited, *KGVQA, *arguments, "--json"], capture_output=True, text=True
        )
    finally:
        subprocess.run(["chmod", "-R", "u+w", *folders], check=True)


def assertion(head, relation, tail, weight=1.0):
    start, end = (name if "/" in name else f"/c/en/{name}" for name in (head, tail))
    details = json.dumps({"dataset": "/d/test", "weight": weight})
    return f"/a/[/r/{relation}/,{start}/,{end}/]\t/r/{relation}\t{start}\t{end}\t{details}\n"


def write_dump(path, facts=FACTS):
    path.write_bytes(gzip.compress("".join(assertion(*fact) for fact in facts).encode()))
    return path


def write_lines(path, records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def write_fvqa(folder, count=40):
    """Image n shows one object of ASKED. Every fold tests the images with n // 4 % 5 == fold."""
    objects = {f"{n}.jpg": list(ASKED)[n % 4] for n in range(count)}
    questions = {
        str(n): {
            "question": ASKED[label],
            "answer": f"{label.title()}s" if label != "knife" else "knives",
            "img_file": image,
            **dict.fromkeys(
                ["fact_surface", "kb_source", "ans_source", "visual_concept"], "SECRET"
            ),
            "fact": ["SECRET"],
        }
        for n, (image, label) in enumerate(objects.items())
    }
    (folder / "new_dataset_release" / "images").mkdir(parents=True)
    (folder / "new_dataset_release" / "all_qs_dict_release.json").write_text(json.dumps(questions))
    (folder / "Name_Lists").mkdir()
    for fold in range(5):
        for split in ("train", "test"):
            names = [i for n, i in enumerate(objects) if (n // 4 % 5 == fold) == (split == "test")]
            (folder / "Name_Lists" / f"{split}_list_{fold}.txt").write_text("\n".join(names))
    seen = [{"image": image, "objects": [{"label": label}]} for image, label in objects.items()]
    write_lines(folder / "detections.jsonl", seen)
    return folder


def write_okvqa(folder):
    folder.mkdir(exist_ok=True)
    seen = []
    for split, numbers in (("train", range(24)), ("val", range(24, 32))):
        labels = {n: list(ASKED)[n % 4] for n in numbers}
        questions = [
            {"question_id": 10 * n, "image_id": n, "question": ASKED[label]}
            for n, label in labels.items()
        ]
        annotations = [
            {
                "question_id": 10 * n,
                "question_type": "eight" if label in ("cat", "dog") else "other",
                "answers": [{"answer": label, "raw_answer": f"{label}s"}] * 10,
            }
            for n, label in labels.items()
        ]
        kinds = {"eight": "Plants and Animals", "other": "Other"}
        (folder / f"OpenEnded_mscoco_{split}2014_questions.json").write_text(
            json.dumps({"questions": questions})
        )
        (folder / f"mscoco_{split}2014_annotations.json").write_text(
            json.dumps({"annotations": annotations, "question_types": kinds})
        )
        seen += [
            {"image": f"COCO_{split}2014_{n:012d}.jpg", "objects": [{"label": label}]}
            for n, label in labels.items()
        ]
    write_lines(folder / "detections.jsonl", seen)
    return folder


def vqa_records(numbers, **more):
    """Every question is the same, so only the picture tells the answer."""
    labels = {n: list(ASKED)[n % 4] for n in numbers}
    questions = [
        {"question_id": 10 * n, "image_id": n, "question": "What is this?", **more} for n in labels
    ]
    annotations = [
        {
            "question_id": 10 * n,
            "question_type": "what is this" if label == "cat" else "what",
            "answer_type": "other" if n % 2 else "number",
            "answers": [{"answer": label}] * 10,
        }
        for n, label in labels.items()
    ]
    return questions, annotations


def write_vqa2(folder):
    """Images 0 to 23 are for training, the next 8 for val, and 8 more for test."""
    folder.mkdir(exist_ok=True)
    seen = []
    subsets = {"train2014": range(24), "val2014": range(24, 32), "test2015": range(32, 40)}
    for subset, numbers in (subsets | {"test-dev2015": range(32, 34)}).items():
        questions, annotations = vqa_records(numbers)
        path = folder / f"v2_OpenEnded_mscoco_{subset}_questions.json"
        path.write_text(json.dumps({"questions": questions}))
        if "2014" in subset:
            path = folder / f"v2_mscoco_{subset}_annotations.json"
            path.write_text(json.dumps({"annotations": annotations}))
        seen += [
            {"image": f"COCO_{subset}_{n:012d}.jpg", "objects": [{"label": list(ASKED)[n % 4]}]}
            for n in numbers
        ]
    write_lines(folder / "detections.jsonl", seen)
    return folder


def write_vqacp2(folder):
    folder.mkdir(exist_ok=True)
    for split, start in (("train", 0), ("test", 20)):
        numbers = [n for n in range(32) if (20 <= n < 28) == bool(start)]
        questions, annotations = vqa_records(numbers)
        for question in questions:
            question["coco_split"] = "train2014" if question["image_id"] < 24 else "val2014"
        for part, records in (("questions", questions), ("annotations", annotations)):
            (folder / f"vqacp_v2_{split}_{part}.json").write_text(json.dumps(records))


def write_visual7w(folder, right=0):
    """No test choice is a training answer."""
    images, seen = [], []
    for n in range(48):
        split, labels = "train" if n < 40 else "test", (list(ASKED) * 2)[n % 4 :][:4]
        choices = [f"{'A' if n < 40 else 'The'} {label}." for label in labels]
        pair = {"qa_id": n, "type": ["what", "who"][n % 2], "question": "What is this?"}
        pair |= {"answer": choices.pop(right), "multiple_choices": choices}
        images.append({"filename": f"v7w_{n}.jpg", "split": split, "qa_pairs": [pair]})
        seen.append({"image": f"v7w_{n}.jpg", "objects": [{"label": labels[0]}]})
    folder.mkdir()
    (folder / "dataset_v7w_telling.json").write_text(json.dumps({"images": images}))
    write_lines(folder / "detections.jsonl", seen)
    return folder


def write_gqa(folder, pictures=140):
    """Each picture has two things on two others. The last seventh of them are for val."""
    folder.mkdir(exist_ok=True)
    chance = random.Random(0)
    cut = pictures * 6 // 7
    for split, numbers in (("train", range(cut)), ("val", range(cut, pictures))):
        graphs, questions = {}, {}
        for number in numbers:
            names = chance.sample(["cat", "dog", "cup", "bed"], 4)
            colours = chance.sample(["red", "blue", "green", "black"], 4)
            objects = {
                f"o{n}": {"name": name, "x": 300 * (n % 2), "y": 200 * (n // 2), "w": 200, "h": 190}
                | {"attributes": [colour]}
                | {"relations": [{"name": "on" if n < 2 else "under", "object": f"o{(n + 2) % 4}"}]}
                for n, (name, colour) in enumerate(zip(names, colours, strict=True))
            }
            graphs[str(number)] = {"width": 500, "height": 400, "objects": objects}
            side = chance.randrange(2)
            asked = {
                f"What is on the {names[2 + side]}?": names[side],
                f"What color is the {names[side]}?": colours[side],
            }
            for n, (question, answer) in enumerate(asked.items()):
                record = {"imageId": str(number), "question": question, "answer": answer}
                questions[f"0{number}{n}"] = record | {
                    "fullAnswer": "SECRET",
                    "semantic": ["SECRET"],
                }
        (folder / f"{split}_sceneGraphs.json").write_text(json.dumps(graphs))
        (folder / f"{split}_balanced_questions.json").write_text(json.dumps(questions))
    return folder


def feature_row(image, features, classes=None):
    """In the official layout, or with `classes` in LXMERT's. The picture is 640 by 480."""

    def packed(values, dtype="<f4"):
        return base64.b64encode(np.asarray(values, dtype).tobytes()).decode()

    count = len(features)
    boxes = [[0, 0, 10 * (n + 1), 20] for n in range(count)]
    labels = [] if classes is None else [packed(classes, "<i8"), packed([0.75] * count)] * 2
    sides = (640, 480) if classes is None else (480, 640)
    return "\t".join(map(str, [image, *sides, *labels, count, packed(boxes), packed(features)]))


def write_features(path, numbers=range(40)):
    """Picture n has 2 to 4 boxes, whose features say which of ASKED it shows."""
    rows = (feature_row(n, 3 * np.eye(8)[[n % 4] * (2 + n % 3)]) for n in numbers)
    path.write_text("".join(f"{row}\n" for row in rows))
    return path


def ingest(name, folder, *options):
    detections = next(folder.glob("detections.jsonl*"))
    return kgvqa("ingest", "dataset", name, "--from", folder, "--detections", detections, *options)
