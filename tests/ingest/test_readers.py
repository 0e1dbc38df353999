"""Each reader, given files as they are really saved, damaged files, and files past its limits."""

import codecs
import csv
import gzip
import io
import json
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from ingest import bottom_up, conceptnet
from ingest.detections import read_detections
from ingest.facts import read_facts
from ingest.photos import open_photo
from ingest.results import read_results
from kg.errors import KgvqaError
from kgvqa.datasets.dataset import Dataset, Pictures
from kgvqa.datasets.tasks import task_named
from kgvqa.requests import read_requests
from tests.support import (
    CAT_PHOTO,
    FACTS,
    HUNG_SECONDS,
    KGVQA,
    assertion,
    slow,
    write_features,
    write_fvqa,
    write_gqa,
    write_lines,
    write_okvqa,
    write_visual7w,
    write_vqa2,
)

WORDS = ["null", "NA", "nan", "007", "None", "true", "1e3", "N/A", "-", "inf", "=1+1"]
words = st.sampled_from(WORDS) | st.from_regex(r"[a-zé猫]( ?[a-z,;\"'|]){0,6}", fullmatch=True)


def dataset_reader(name):
    def read(path):
        folder = next(parent for parent in path.parents if parent.name == name)
        reader = task_named(name).reader
        questions = reader.questions([folder])
        # As far as the catalogue's own encoding.
        version = Dataset.of(name, questions, Pictures(entries={})).version
        return version, list(reader.graphs([folder]))

    return read


READERS = {
    "dump.csv": lambda path: conceptnet.read_dump(path).tables.info,
    "facts.csv": lambda path: read_facts(path).table.drop("typed").rows(),
    "facts.jsonl": lambda path: read_facts(path).table.drop("typed").rows(),
    "batch.jsonl": read_requests,
    "detections.jsonl": lambda path: list(read_detections(path, ["a.jpg"])),
    "results.json": read_results,
    "features.tsv": lambda path: [
        (image, rows.tolist()) for image, _, rows in bottom_up.read_features([path], ["0.jpg"])
    ],
    "table/questions.csv": dataset_reader("table"),
    "lines/questions.jsonl": dataset_reader("lines"),
    "fvqa/new_dataset_release/all_qs_dict_release.json": dataset_reader("fvqa"),
    "fvqa/Name_Lists/test_list_0.txt": dataset_reader("fvqa"),
    "okvqa/mscoco_val2014_annotations.json": dataset_reader("okvqa"),
    "vqa2/v2_OpenEnded_mscoco_val2014_questions.json": dataset_reader("vqa2"),
    "visual7w/dataset_v7w_telling.json": dataset_reader("visual7w"),
    "gqa/val_balanced_questions.json": dataset_reader("gqa"),
    "gqa/val_sceneGraphs.json": dataset_reader("gqa"),
}
PICTURES = ["photo.png", "photo.jpg", "photo.webp", "photo.tiff"]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    for name in ("table", "lines"):
        (folder / name).mkdir()
    (folder / "dump.csv").write_text("".join(assertion(*fact) for fact in FACTS))
    (folder / "facts.csv").write_text("head,relation,tail,weight\ncat,is a,pet,2\ncup,by,Acme,\n")
    write_lines(folder / "facts.jsonl", [{"head": "cat", "relation": "isa", "tail": "pet"}])
    write_lines(folder / "batch.jsonl", [{"question": "Why?", "labels": ["cat"], "k": 2, "id": 1}])
    cat = {"label": "cat", "score": 0.9, "box": [0, 0, 5, 5], "attributes": ["grey"]}
    write_lines(folder / "detections.jsonl", [{"image": "a.jpg", "objects": [cat], "width": 9}])
    write_lines(folder / "results.json", [[{"question_id": 1, "answer": "cat", "fold": 0}]])
    write_features(folder / "features.tsv", [0])
    (folder / "table/questions.csv").write_text("image,question,answer\na,Who?,cat\nb,Who?,dog\n")
    asked = [{"image": name, "question": "Who?", "answer": "cat", "id": name} for name in "ab"]
    write_lines(folder / "lines/questions.jsonl", asked)
    writers = write_fvqa, write_okvqa, write_vqa2, write_visual7w, write_gqa
    for write in writers:
        write(folder / write.__name__.removeprefix("write_"))
    (folder / "gqa" / "train_sceneGraphs.json").unlink()
    for name in PICTURES:
        Image.open(CAT_PHOTO).resize((24, 16)).save(folder / name)
    return folder


def read_as(folder, name, content):
    path = folder / name
    before = path.read_bytes()
    try:
        path.write_bytes(content)
        return READERS.get(name, open_photo)(path)
    finally:
        path.write_bytes(before)


@pytest.mark.parametrize("name", READERS)
@settings(max_examples=12)
@given(
    mark=st.sampled_from([b"", codecs.BOM_UTF8]),
    ending=st.sampled_from([b"\n", b"\r\n", b"\r\r\n", b"\n\n"]),
    last=st.sampled_from([b"", b"\n", b"\r\n\r\n \r\n"]),
    pack=st.sampled_from([bytes, gzip.compress]),
)
def test_the_way_of_saving_changes_nothing(clean, name, mark, ending, last, pack):
    content = (clean / name).read_bytes()
    saved = pack(mark + content.rstrip(b"\n").replace(b"\n", ending) + last)
    assert read_as(clean, name, saved) == read_as(clean, name, content)


@pytest.mark.parametrize("name", [*READERS, *PICTURES])
@settings(max_examples=40)
@given(data=st.data())
def test_damaged_bytes_are_read_or_refused_in_words(clean, name, data):
    content = (clean / name).read_bytes()
    start = data.draw(st.integers(0, min(len(content), 400)))
    end = start + data.draw(st.sampled_from([0, 1, 3, 20, len(content)]))
    marks = st.sampled_from([b'"', b"\0", b"\n", b"\t", b",", b"\xff", b"-", b"\\ud800", b"9" * 40])
    refused_in_words(
        clean, name, content[:start] + data.draw(marks | st.binary(max_size=4)) + content[end:]
    )


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in list(value)[:8] if isinstance(value, dict) else range(min(1, len(value))):
            yield from places(value[key], (*path, key))


ODD_VALUES = [None, True, -1, 2**70, 1e308, float("nan"), "", " ", "\0", "\ud800", [], [[]], {}]


@pytest.mark.parametrize("name", [name for name in READERS if ".json" in name])
@settings(max_examples=60)
@given(data=st.data())
def test_any_json_value_is_read_or_refused_in_words(clean, name, data):
    whole = [json.loads((clean / name).read_text().splitlines()[0])]
    *outer, key = 0, *data.draw(st.sampled_from(list(places(whole[0]))))
    holder = whole
    for step in outer:
        holder = holder[step]
    holder[key] = data.draw(st.sampled_from(ODD_VALUES))
    refused_in_words(clean, name, json.dumps(whole[0]).encode())


def refused_in_words(folder, name, content):
    try:
        read_as(folder, name, content)
    except KgvqaError as error:
        assert str(folder / Path(name).parts[0]) in str(error)


@given(
    rows=st.lists(st.tuples(words, words), min_size=2, max_size=4, unique_by=lambda row: row[0]),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    above=st.sampled_from([[], [["My questions"], []]]),
)
def test_words_stay_words_in_every_reader(clean, rows, separator, quoting, above):
    def table(*lines):
        csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting).writerows(
            [*above, *lines]
        )
        return text.getvalue().encode()

    def lines(records):
        return "\n".join(json.dumps(each, ensure_ascii=False) for each in records).encode()

    (folder := clean / "words").mkdir(exist_ok=True)
    content = table(["Answer", "ID", "Image", "Question"], *([b, a, a, b] for a, b in rows))
    (folder / "questions.csv").write_bytes(content)
    questions = task_named("words").reader.questions([folder])
    assert [(q.id, q.text, q.answers) for q in questions] == [(a, b, [b]) for a, b in rows]

    content = table(["Head", "Relation", "Tail", "Source"], *([w, "isa", "word", w] for w in WORDS))
    facts = read_as(clean, "facts.csv", content)
    assert {(fact[0], fact[-1]) for fact in facts} == {(w.lower(), w) for w in WORDS}

    content = lines({"id": a, "question": a, "labels": [b]} for a, b in rows)
    requests = read_as(clean, "batch.jsonl", content)
    assert [(r.id, r.question, r.labels) for r in requests] == [(a, a, [b]) for a, b in rows]

    content = lines([{"image": "a.jpg", "objects": [{"label": a} for a, _ in rows]}])
    [(_, seen)] = read_as(clean, "detections.jsonl", content)
    assert list(seen.confident_labels()) == [a for a, _ in rows]

    content = lines([[{"question_id": a, "answer": b} for a, b in rows]])
    assert [result[:2] for result in read_as(clean, "results.json", content)] == rows


@pytest.mark.parametrize("name", ["facts.csv", "table/questions.csv"])
def test_odd_spaces_and_padding_change_nothing(clean, name):
    content = (clean / name).read_bytes().replace(b"Who?", b"Who is a cat")
    odd = content.replace(b" ", "\xa0".encode()).replace(b"a,pet", b"a\0,pet")
    assert read_as(clean, name, odd.replace(b"cat\n", b"cat\0\n")) == read_as(clean, name, content)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("name", [n for n in READERS if n not in ("features.tsv", "dump.csv")])
def test_windows_encodings_change_nothing(clean, name, encoding):
    text = (clean / name).read_text().replace("cat", "café’s €")
    assert read_as(clean, name, text.encode(encoding)) == read_as(clean, name, text.encode())


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", [name for name in READERS if name.endswith(".jsonl")])
def test_an_array_is_read_as_its_lines_would_be(clean, name, indent):
    lines = (clean / name).read_bytes()
    array = json.dumps(list(map(json.loads, lines.splitlines())), indent=indent).encode()
    assert read_as(clean, name, array) == read_as(clean, name, lines)
    for damaged in (array[:-1], array + b"[]"):
        with pytest.raises(KgvqaError, match=r"entry \d is not whole JSON"):
            read_as(clean, name, damaged)


def test_an_array_may_be_longer_than_a_line(clean):
    requests = [{"question": "Why? " * 99, "labels": [], "id": n} for n in range(9000)]
    read = read_as(clean, "batch.jsonl", json.dumps(requests).encode())
    assert [request.id for request in read] == list(range(9000))


@pytest.mark.parametrize(("on_disk", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_a_photo_is_found_however_its_accents_are_stored(tmp_path, on_disk, typed):
    on_disk, typed = (unicodedata.normalize(form, "Küche/Café.jpg") for form in (on_disk, typed))
    (photo := tmp_path / on_disk).parent.mkdir()
    photo.touch()
    write_lines(tmp_path / "q.jsonl", [{"image": typed, "question": "Why?", "answer": "so"}])
    seen = write_lines(tmp_path / ".seen.jsonl", [{"image": typed, "objects": []}])

    [question] = task_named("mine").reader.questions([tmp_path])

    assert (tmp_path / question.image).samefile(photo)
    assert read_requests(tmp_path / "q.jsonl")[0].image.samefile(photo)
    assert list(dict(read_detections(seen, [on_disk]))) == [on_disk]


def repeated(path, first, part, mebibytes):
    """Small on disk, since gzip reads one member after another."""
    member = gzip.compress(part * (2**20 // len(part)))
    path.write_bytes(gzip.compress(first) + member * mebibytes)
    return path


ASK = "ask", "--labels", "cat", "--question"
HEADER, REQUEST = b"head,relation,tail\n", b'{"question": "Why?", "labels": []}\n'
TOO_MUCH = {
    "question": (lambda _: [*ASK, "?" * 100_000], "at most 1000 characters"),
    "labels": (lambda _: ["ask", "-q", "Why?", "--labels", "a," * 50_000], "at most 200 items"),
    "batch": (lambda f: ["ask", "--batch", repeated(f, b"", REQUEST, 4000)], "1,000,000 rows"),
    "array": (lambda f: ["ask", "--batch", repeated(f, b"[", b"{},", 4000)], "1,000,000 rows"),
    "line": (lambda f: ["paths", "--batch", repeated(f, b"", b"[", 4000)], "longer than 1 MiB"),
    "rows": (lambda f: ["ingest", "facts", repeated(f, HEADER, b"a,b,c\n", 4000)], "1,000,000"),
    "empty rows": (lambda f: ["ingest", "facts", repeated(f, HEADER, b"\n", 4000)], "1,000,000"),
    "text": (
        lambda f: ["ingest", "facts", repeated(f, HEADER, b"a" * 9999 + b"\n", 4000)],
        "256 MiB",
    ),
    "dump": (lambda f: ["ingest", "conceptnet", repeated(f, b"", b"a", 4000)], "1 MiB"),
    "results": (
        lambda f: ["eval", "--dataset", "fvqa", "--predictions", repeated(f, b"[", b"{},", 4000)],
        "512 MiB",
    ),
    "pixels": (lambda f: ["ask", "-q", "Why?", "--image", claiming_pixels(f)], "178 million"),
}
CAPPED = """import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss)"""


def claiming_pixels(path):
    path.write_bytes(b"P6 60000 60000 255\n" + bytes(1000))
    return path


@slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of memory")
@pytest.mark.parametrize("store", ["embedded"], indirect=True)
@pytest.mark.parametrize("kind", TOO_MUCH)
def test_input_past_a_limit_is_refused_under_a_cap(graph, tmp_path, kind):
    arguments, cause = TOO_MUCH[kind]
    command = [sys.executable, "-c", CAPPED, *KGVQA, *arguments(tmp_path / "input")]
    result = subprocess.run(command, capture_output=True, text=True, timeout=HUNG_SECONDS)
    status, kilobytes = map(int, result.stdout.split())
    assert (status, cause in result.stderr) == (1, True), result.stderr
    assert len(result.stderr) < 600
    assert kilobytes < 800_000
