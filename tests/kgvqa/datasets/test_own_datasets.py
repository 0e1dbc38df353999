"""A user's table of image, question and answer, and fine-tuning on it."""

import json
import shutil
from importlib.resources import files
from pathlib import Path

import openpyxl
import pytest
from PIL import Image
from safetensors.torch import load_file

from ingest.datasets import own
from kg.errors import KgvqaError
from tests.support import (
    ASKED,
    TINY,
    embedded,
    error_of,
    ingest,
    kgvqa,
    slow,
    write_fvqa,
    write_lines,
)

OWNERS = {"cat": "Room 4", "dog": "Gate B", "cup": "Canteen", "knife": "Stores"}
WHERE = "Where does this belong?"


def read(folder, table, photos=(), name="questions.csv"):
    for photo in photos:
        (folder / photo).parent.mkdir(exist_ok=True)
        (folder / photo).touch()
    (folder / name).write_text(table)
    return own.read(folder).questions


def test_the_split_is_by_image_and_stays_when_images_are_added(tmp_path):
    def sides(count):
        rows = (f"{n}.jpg,{text},yes" for n in range(count) for text in ("Is it?", "Was it?"))
        questions = read(tmp_path, "\n".join(["image,question,answer", *rows]))
        return {(question.image, *question.splits) for question in questions}

    few, many = sides(100), sides(500)
    assert (len(few), len(many)) == (100, 500)
    assert few < many
    assert 80 <= sum(side == "test" for _, side in many) <= 120
    assert {side for _, side in sides(2)} == {"train", "test"}


def test_a_photo_is_one_image_however_it_is_written(tmp_path):
    spellings = ["photos/a.jpg", "A.JPG", "a", "./photos/a.jpg", "C:\\work\\photos\\a.jpg"]
    rows = "".join(f"{image};Why?;{n}\n" for n, image in enumerate(spellings))
    (tmp_path / "facts.csv").write_text("head,relation,tail\na,b,c")
    [question] = read(tmp_path, f"Photo;Question;Answer\n{rows}", ["photos/a.jpg"])
    assert (question.image, question.answers) == ("photos/a.jpg", list("01234"))


def test_tables_may_be_named_after_their_splits(tmp_path):
    read(tmp_path, "image,question,answer\na.jpg,Why?,so", name="train.csv")
    questions = read(
        tmp_path, '{"image": "b.jpg", "question": "Why?", "answer": 7}', name="val.jsonl"
    )
    assert [(q.splits, q.answers) for q in questions] == [(["train"], ["so"]), (["test"], ["7"])]
    with pytest.raises(KgvqaError, match="several tables"):
        read(tmp_path, "image,question,answer\na.jpg,Why?,so")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("x/a.jpg,Why?,so,train\nx/a.jpg,How?,so,Test", r"line 3: x/a\.jpg is in both splits"),
        ("x/a.jpg,Why?,so,train\ny/a.jpg,Why?,so,", r"y/a\.jpg has no split"),
        ("x/a.jpg,Why?,so,later", "the split is 'later'"),
        ("a.jpg,Why?,so,", r"could be x/a\.jpg or y/a\.jpg"),
        ("x/a.jpg,Why?,,", "line 2: there is no answer"),
    ],
)
def test_a_bad_table_of_questions_is_located(tmp_path, rows, cause):
    with pytest.raises(KgvqaError, match=cause):
        read(tmp_path, f"image,question,answer,split\n{rows}", ["x/a.jpg", "y/a.jpg"])


@slow
@embedded
def test_fine_tuning_learns_new_answers_and_keeps_the_old(graph, tmp_path):
    ingest("fvqa", write_fvqa(tmp_path / "fvqa"))
    parent = kgvqa("train", "--dataset", "fvqa", *TINY)["run"]
    labels = {f"{n}.jpg": list(OWNERS)[n % 4] for n in range(40)}
    rows = (f"{image},{WHERE},{OWNERS[label]}" for image, label in labels.items())
    read(tmp_path, "\n".join(["image,question,answer", *rows]))
    seen = [{"image": image, "objects": [{"label": label}]} for image, label in labels.items()]
    write_lines(tmp_path / "detections.jsonl", seen)
    ingest("Depot", tmp_path)
    tune = "train", "--dataset", "depot", "--init", parent

    tuned = kgvqa(*tune)

    assert (
        tuned["accuracy"]
        == kgvqa("eval", "--dataset", "depot", "--run", tuned["run"])["accuracy"]
        == 100
    )
    for question, answer in ((WHERE, "gate b"), (ASKED["dog"], "dogs")):
        assert (
            kgvqa("ask", "-q", question, "--labels", "dog", "--run", tuned["run"])["answer"]
            == answer
        )
    idle = kgvqa(*tune, "--set=learning_rate=1e-12", "--set=epochs=1")["run"]
    before, after = (load_file(Path(run) / "model.safetensors") for run in (parent, idle))
    assert before["layer.update.weight"].allclose(after["layer.update.weight"])
    assert "change only the training's settings" in error_of(*tune, "--set=width=64")
    assert "would be scored on" in error_of("train", "--dataset=fvqa", "--fold=1", "--init", idle)
    assert "ingest dataset depo --from" in error_of("train", "--dataset", "depo")


@slow
@embedded
def test_from_a_folder_of_photos_to_a_run_that_reads_their_features(graph, tmp_path, monkeypatch):
    rows = ["image,question,answer,split"]
    for name, answer in (("chelsea.png", "pet"), ("coffee.png", "breakfast")):
        photo = Image.open(str(files("skimage") / "data" / name))
        for n, split in enumerate(["train"] * 4 + ["test"]):
            photo.rotate(3 * n).save(tmp_path / f"{answer}{n}.jpg")
            rows.append(f"{answer}{n}.jpg,What is this about?,{answer},{split}")
    read(tmp_path, "\n".join([*rows, "cut.jpg,Why?,so,train"]), ["cut.jpg"])
    command = "ingest", "dataset", "mine", "--from", tmp_path
    assert "1 of 11 images, such as cut.jpg" in error_of(*command)
    summary = kgvqa(*command, "--available-only")
    assert (summary["images"], len(summary["failures"])) == (10, 1)

    report = kgvqa("train", "--dataset", "mine", *TINY, "--set=epochs=12")

    assert (report["accuracy"], report["questions"]) == (100, 2)
    origin = json.loads((Path(report["run"]) / "run.json").read_text())["origin"]
    assert "siglip2" in origin["extractor"]
    new = shutil.copy(str(files("skimage") / "data" / "coffee.png"), tmp_path / "new.png")
    ask = "ask", "-q", "What is this about?", "--run", report["run"]
    assert kgvqa(*ask, "--image", new)["answer"] == "breakfast"
    assert "needs features from" in error_of(*ask, "--labels", "cup")
    monkeypatch.setenv("KGVQA_TAGGER", "another/tagger")
    assert "ingest it again" in error_of("train", "--dataset", "mine", *TINY)


HEADER = "image,question,answer"
TRAIN, TEST = (f"{HEADER}\n" + "\n".join(f"{n}.jpg,Why?,so" for n in ns) for ns in ("12", "34"))


def write_all(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            book = openpyxl.Workbook()
            for title, text in content.items():
                sheet = book.create_sheet(title)
                for line in text.splitlines():
                    sheet.append(line.split(","))
            book.save(folder / name)
        else:
            (folder / name).write_bytes(content.encode("latin-1"))
    return folder


def in_folders(train, test):
    return dict.fromkeys([f"{train}/1.jpg", f"{train}/2.jpg", f"{test}/3.jpg", f"{test}/4.jpg"], "")


def with_column(header):
    rows = (f"{n}.jpg,Why?,so,{'Train' if n < 3 else 'val'}" for n in range(1, 5))
    return "\n".join([f"{HEADER},{header}", *rows])


@pytest.mark.parametrize(
    ("files", "source"),
    [
        ({"q.csv": with_column("Subset")}, "Subset"),
        ({"q.csv": with_column("split"), **in_folders("test", "train")}, "split column"),
        ({"depot_train.csv": TRAIN, "TestQuestions.tsv": TEST}, "tables"),
        ({"train.csv": TRAIN, "test.txt": TEST}, "tables"),
        ({"train/q.csv": TRAIN, "test/q.csv": TEST, **in_folders("train", "test")}, "tables"),
        ({"q.xlsx": {"Training set": TRAIN, "Notes": "By Friday", "test": TEST}}, "sheets"),
        ({"q.csv": f"{TRAIN}\n{TEST}", **in_folders("train", "test")}, "folders"),
        ({"q.csv": f"{TRAIN}\n{TEST}", **in_folders("all/train2014/a", "all/val2014")}, "folders"),
    ],
)
def test_a_split_is_kept_however_it_is_stated(tmp_path, files, source):
    dataset = own.read(write_all(tmp_path, files))
    sides = {question.image[-5]: question.splits[0] for question in dataset.questions}
    assert sides == {"1": "train", "2": "train", "3": "test", "4": "test"}
    assert source in dataset.split_by


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"train.csv": TRAIN, "test.csv": TEST.replace("answer", "answers")}, "headed answer"),
        ({"train.csv": TRAIN, "test.csv": TEST.partition("\n")[2]}, "does not name its columns"),
        ({"q.csv": TRAIN, "test.csv": TEST.partition("\n")[2]}, "does not name its columns"),
        ({"q.csv": TRAIN, "more.csv": TEST.replace("question", "qestion")}, "headed question"),
        ({"train.csv": TRAIN, "test.csv": HEADER}, "no rows of data"),
        ({"train.csv": TRAIN, "test.xls": "binary"}, "not a workbook"),
        (
            {"q.xlsx": {"train": TRAIN, "test": TEST.replace("answer", "reply")}},
            "sheet test, row 1",
        ),
        ({"q.xlsx": {"train": TRAIN, "test": TEST.partition("\n")[2]}}, "named after a split"),
        ({"q.xlsx": {"Sheet1": TRAIN, "test": TEST}}, r"1\.jpg has no split"),
        ({"q.csv": f"{TRAIN}\n{TEST}", **in_folders("photos", "test")}, "has no split"),
    ],
)
def test_a_split_that_cannot_be_read_is_never_replaced(tmp_path, files, cause):
    with pytest.raises(KgvqaError, match=cause):
        own.read(write_all(tmp_path, files))


def test_unrelated_tables_are_skipped_and_named(tmp_path):
    unrelated = {
        "faq.csv": "question,answer\nWhy?,so",
        "log.jsonl": "[1, 2]",
        "old.xlsx": "damaged",
        "prices.csv": 'part,price\n"2 inch,\x81\x8d',
        "test results.csv": "run,score\n1,2",
    }
    files = {"q.csv": f"{TRAIN}\n{TEST}", **in_folders("test tubes", "beakers"), **unrelated}
    dataset = own.read(write_all(tmp_path, files))
    assert (len(dataset.questions), "hash" in dataset.split_by) == (4, True)
    assert [Path(each.split(": ")[0]).name for each in dataset.skipped] == list(unrelated)
