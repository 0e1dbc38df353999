"""Example photos, from the command to the answer, and the subject of a photo."""

import io
import shutil
import sqlite3

import pytest
from PIL import Image

import kgvqa as package
from kgvqa import Engine
from kgvqa.vision import extraction
from kgvqa.vision.boxes import overlap
from kgvqa.vision.detector import Detector
from tests.support import (
    CAT_PHOTO,
    CUP_PHOTO,
    embedded,
    error_of,
    kgvqa,
    output_of,
    serving,
    slow,
    write_dump,
)

pytestmark = slow

ROCKET = CAT_PHOTO.with_name("rocket.jpg")
THINGS = {"Tibbles": CAT_PHOTO, "CUP-7": CUP_PHOTO}
TABLE = (
    "Name,Code,Type,Supplier,Price\nTibbles,C-1,cat,Acme,20\nEspresso cup,CUP-7,cup,Voltex,4.50\n"
)
WHAT = "What is this?"


def part(photo, margin):
    image = Image.open(photo).convert("RGB")
    return image.crop((margin, margin, image.width - margin // 2, image.height))


def encoded(image):
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.fixture
def folder(tmp_path):
    exif = Image.Exif()
    exif[0x010F] = "a secret camera"
    for name, photo in THINGS.items():
        (tmp_path / "examples" / name).mkdir(parents=True)
        for margin in (0, 50):
            file = tmp_path / "examples" / name / f"{margin}.JPG"
            part(photo, margin).save(file, exif=exif, comment="a secret note")
    return tmp_path / "examples"


def test_a_running_engine_knows_a_thing_from_when_it_is_added_until_it_is_removed(
    store, folder, tmp_path
):
    with Engine() as engine:
        assert engine.look(CAT_PHOTO).objects[0].label == "cat"
        report = kgvqa("ingest", "examples", folder)
        assert (report["things"], report["added"], report["confused"]) == (2, 4, [])
        answer = engine.ask(WHAT, image=CAT_PHOTO)
        assert (answer.answer, answer.source) == ("Tibbles", "facts") and answer.confidence > 0.5
        assert answer.subject.example == answer.paths[0].edges[0].file == "Tibbles/0.JPG"
        assert engine.ask(WHAT, image=ROCKET).source != "facts"
        offered = {"Tibbles": "yes", "the CUP-7": "no", "CUP-7 or Tibbles": "Tibbles"}
        for names, expected in offered.items():
            answer = engine.ask(f"Is this {names}?", image=CAT_PHOTO)
            assert (answer.answer, answer.source) == (expected, "facts")

        kgvqa("ingest", "conceptnet", write_dump(tmp_path / "dump.csv.gz"))
        assert "examples" not in str(kgvqa("prune", "--days", "0", "--dry-run")["removed"])
        assert [x["name"] for x in package.list_examples()["things"]] == ["CUP-7", "Tibbles"]
        thumbnails = store.examples.thumbnails([each.key for each in store.examples.all()])
        assert len(thumbnails) == 4 and not any(b"secret" in x for x in thumbnails.values())

        assert kgvqa("examples", "remove", "tibbles") == {"removed": 2, "things": ["Tibbles"]}
        assert engine.ask(WHAT, image=CAT_PHOTO).answer == "cat"
    assert "examples list" in error_of("examples", "remove", "tibbles")


@embedded
def test_only_new_photos_are_encoded_and_a_moved_one_changes_its_thing(store, folder):
    kgvqa("ingest", "examples", folder)
    shutil.copy(ROCKET, folder / "Falcon (2).jpg")
    (folder / "Tibbles" / "50.JPG").rename(folder / "CUP-7" / "cat.jpg")
    (folder / "Tibbles" / "broken.jpg").write_text("no picture")
    report = package.ingest_examples(folder)
    assert (report["added"], report["removed"], len(report["skipped"])) == (2, 1, 1)
    assert report["confused"] == [{"things": ["CUP-7", "Tibbles"], "photos": 1}]
    assert {x["name"]: len(x["photos"]) for x in kgvqa("examples", "list")["things"]} == {
        "CUP-7": 3,
        "Falcon": 1,
        "Tibbles": 1,
    }


@embedded
def test_each_of_several_things_is_found_and_can_be_picked_out(graph, folder, tmp_path):
    (table := tmp_path / "stock.csv").write_text(TABLE)
    kgvqa("ingest", "facts", table)
    assert kgvqa("ingest", "examples", folder)["without_facts"] == []
    both = Image.new("RGB", (900, 300))
    for x, photo in zip((0, 450), THINGS.values(), strict=True):
        both.paste(part(photo, 20).resize((450, 300)), (x, 0))
    expected = {
        "What are these?": ["Tibbles", "Espresso cup"],
        "What is the one on the right?": ["Espresso cup"],
        "Who supplies the one on the left?": ["Acme"],
        "Who supplies the animal?": ["Acme"],
        "Who supplies the cup?": ["Voltex"],
        "What is the price of the red one?": ["4.50"],
        "Who supplies the blue one?": [],
        "Which of these is cheaper?": ["Espresso cup"],
    }
    with Engine() as engine:
        answers = {each: engine.ask(each, image=encoded(both)) for each in expected}
    assert {each: answer.answers for each, answer in answers.items()} == expected
    assert overlap(answers["Who supplies the animal?"].subject.box, (0, 0, 450, 300)) > 0.4
    with serving() as client:
        fields = {"question": "Who supplies this?", "box": "450,0,900,300"}
        reply = client.post("/ask", data=fields, files={"image": encoded(both)}).json()
        for thing in ("CUP-7", reply["subject"]["name"]):
            cited = {"thing": thing, "file": reply["subject"]["example"]}
            assert client.get("/examples/photo", params=cited).status_code == 200
    assert (reply["answer"], reply["subject"]["box"]) == ("Voltex", [450, 0, 900, 300])


@embedded
def test_a_code_gives_way_to_the_tables_name_unless_two_things_have_that(store, folder, tmp_path):
    kgvqa("ingest", "examples", folder)
    table, answers = tmp_path / "stock.csv", []
    with Engine() as engine:
        for text in (TABLE, f"{TABLE}Espresso cup,CUP-8,cup,Acme,6\n"):
            table.write_text(text)
            kgvqa("ingest", "facts", table)
            answers += [engine.ask(x, image=CUP_PHOTO).answer for x in (WHAT, "Who supplies this?")]
    assert answers == ["Espresso cup", "Voltex", "CUP-7", "Voltex"]


@embedded
def test_look_alikes_lower_the_confidence_only_where_their_facts_differ(store, folder, tmp_path):
    shutil.copytree(folder / "Tibbles", folder / "Twin")
    (table := tmp_path / "stock.csv").write_text(f"{TABLE}Twin,C-2,cat,Acme,30\n")
    kgvqa("ingest", "facts", table)
    kgvqa("ingest", "examples", folder)
    with Engine() as engine:
        name, price, supplier = (
            engine.ask(each, image=CAT_PHOTO)
            for each in (WHAT, "What's the price?", "Who supplies this?")
        )
    assert {name.answer, name.runners_up[0].answer} == {"Tibbles", "Twin"}
    assert {price.answer, price.runners_up[0].answer} == {"20", "30"}
    assert max(name.confidence, price.confidence) < 0.7 < 0.9 < supplier.confidence


@embedded
def test_a_column_of_photos_comes_and_goes_with_its_table(store, folder, tmp_path):
    table = tmp_path / "stock.csv"
    table.write_text("Name,Photo\nTom,examples\\Tibbles\\0.JPG\nMug,examples/CUP-7/0.JPG\nX,no.png")
    report = kgvqa("ingest", "facts", table)["examples"]
    assert report["added"] == 2 and "no.png" in report["skipped"][0]
    assert "Tom" in output_of("ask", "-q", WHAT, "--image", CAT_PHOTO)
    table.write_text("Name,Photo\nMug,examples/CUP-7/0.JPG\nX,")
    kgvqa("ingest", "facts", table, "--key", "Name")
    assert store.examples.things() == ["Mug"]
    kgvqa("facts", "remove", table)
    assert store.examples.all() == []


@embedded
def test_another_models_vectors_are_made_again_from_the_thumbnails(store, folder, workspace):
    kgvqa("ingest", "examples", folder)
    shutil.rmtree(folder)
    with sqlite3.connect(workspace.home / "graph" / "examples.sqlite") as database:
        database.execute("UPDATE examples SET model = 'another', vectors = x'00'")
    database.close()
    with Engine() as engine:
        assert engine.ask(WHAT, image=CUP_PHOTO).answer == "CUP-7"


@embedded
def test_a_stopped_ingest_keeps_what_it_had_done(store, folder, monkeypatch):
    def stopping(photos, opened=extraction.opened):
        if store.examples.all():
            raise KeyboardInterrupt
        return opened(photos)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("kgvqa.vision.examples._PHOTOS_PER_CHANGE", 3)
        patch.setattr("kgvqa.vision.examples.opened", stopping)
        package.ingest_examples(folder)
    assert package.ingest_examples(folder)["added"] == 1


@embedded
def test_conceptnet_answers_about_the_subject_alone(store, tmp_path):
    facts = [("cup", "UsedFor", "drinking"), ("spoon", "UsedFor", "stirring")]
    facts += [("table", "UsedFor", "dining"), ("guitar", "MadeOf", "wood")]
    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "dump.csv.gz", facts))
    expected = {
        "What is this used for?": "drinking",
        "What is the utensil used for?": "stirring",
        "Which object is used for stirring?": "spoon",
        "What is a guitar made of?": "wood",
        "What is the giraffe used for?": None,
    }
    with Engine() as engine:
        answers = {each: engine.ask(each, image=CUP_PHOTO) for each in expected}
    assert {each: answer.answer for each, answer in answers.items()} == expected
    assert answers["What is the giraffe used for?"].reason.startswith('I do not see "the giraffe"')
    asked = "ask", "-q", "What is this used for?", "--image", CUP_PHOTO, "--box"
    assert kgvqa(*asked, "325,65,425,325")["answer"] == "stirring"
    assert "600 by 400" in error_of(*asked, "0.1,0.1,0.5,0.5")
    assert "four numbers" in error_of(*asked, "1,2,3")


@embedded
def test_the_real_samples(store, samples, tmp_path):
    rows = [("oven", "UsedFor", "cooking"), ("knife", "UsedFor", "cutting")]
    rows += [("mouse", "AtLocation", x) for x in ("terrarium", "hole_in_wall", "desk")]
    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "dump.csv.gz", rows))
    photo = str(samples / "okvqa" / "{0}2014" / "COCO_{0}2014_{1:012}.jpg").format
    with Engine() as engine:
        assert engine.ask("What is this used for?", image=photo("val", 987)).answer == "cooking"
        assert engine.ask(WHAT, image=photo("val", 7867)).answer == "pizza"
        mouse = engine.ask("Where is the mouse found?", image=photo("train", 17154))
        assert (mouse.answer, mouse.runners_up) == ("desk", [])
        for name in ("Oatly Oat Milk", "Alpro Fresh Soy Milk", "Granny Smith"):
            shutil.copytree(samples / "grocery" / "examples" / name, tmp_path / "own" / name)
        kgvqa("ingest", "examples", tmp_path / "own")
        carton = min((samples / "grocery" / "test" / "Oatly Oat Milk").iterdir()).read_bytes()
        assert engine.ask(WHAT, image=carton).answer == "Oatly Oat Milk"


def test_the_detector_is_left_out_where_it_cannot_matter(workspace, folder, tmp_path, monkeypatch):
    (table := tmp_path / "stock.csv").write_text(TABLE)
    kgvqa("ingest", "facts", table)
    kgvqa("ingest", "examples", folder)
    detect, runs = Detector.detect, []
    monkeypatch.setattr(Detector, "detect", lambda *given: runs.append(1) or detect(*given))
    photo, price = encoded(part(CUP_PHOTO, 22)), "How much does this cost?"

    with Engine() as engine:
        quick = engine.ask(price, image=photo)
        assert (quick.answer, quick.subject.box, runs) == ("4.50", (0, 0, 567, 378), [])

        batch = [{"question": x, "image": photo} for x in (price, "Where is the spoon?")]
        same, other = engine.ask_batch(batch)
        assert same == quick and "spoon" in [each.label for each in other.objects]

        monkeypatch.setattr(engine.images, "filled", lambda _: None)
        whole = engine.ask(price, image=photo)
        assert (whole.answer, whole.subject) == (quick.answer, quick.subject)
        assert whole.confidence == pytest.approx(quick.confidence, abs=0.01)
