"""No run is scored on a picture that it was trained on."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from PIL import Image

from tests.releases.record import write_album
from tests.support import ASKED, TINY, error_of, ingest, kgvqa, slow, write_fvqa, write_lines

BRIEF = [*TINY, "--set=epochs=1", "--set=calibrate=false", "--no-knowledge"]
LEAK = "would be scored on"


@pytest.fixture
def depot(workspace, tmp_path):
    """Ingests the photos with these numbers, each of a colour of its own."""

    def ingested(train, test, name="depot", path="{}.png", has_photos=True, tint=0, **saving):
        shutil.rmtree(folder := tmp_path / "depot", ignore_errors=True)
        (folder / path).parent.mkdir(parents=True)
        rows, seen = ["image,question,answer,split"], []
        for n in (*train, *test):
            image, label = path.format(n), list(ASKED)[n % 4]
            if has_photos:
                Image.new("RGB", (8, 8), (n, tint, 0)).save(folder / image, **saving)
            rows.append(f"{image},What is it?,{label},{'train' if n in train else 'test'}")
            seen.append({"image": image, "objects": [{"label": label}]})
        (folder / "questions.csv").write_text("\n".join(rows))
        write_lines(folder / "detections.jsonl", seen)
        return ingest(name, folder)

    return ingested


def trained(*options, name="depot"):
    return kgvqa("train", "--dataset", name, *(options or BRIEF))["run"]


def test_a_run_knows_its_photos_by_content(depot):
    depot(range(8), range(8, 12))
    run = trained()
    evaluate = "eval", "--dataset", "depot", "--run", run
    for change in ({}, {"path": "moved/new-{}.png"}, {"path": "{}.bmp"}, {"has_photos": False}):
        depot(range(6, 12), range(6), **change)
        assert "6 of the 6 pictures" in error_of(*evaluate)
        assert LEAK in error_of("train", "--dataset", "depot", "--init", run)
        depot(range(9), range(9, 14), **change)
        assert kgvqa(*evaluate)["questions"] == 5

    depot(range(6, 12), range(6), name="other", path="x{}.png", dpi=(300, 300))
    assert LEAK in error_of("train", "--dataset", "other", "--init", run)
    depot(range(6, 12), range(6), tint=255)
    assert kgvqa(*evaluate)["questions"] == 6


def test_without_photos_it_knows_their_names(depot):
    depot(range(8), range(8, 12), has_photos=False)
    run = trained()
    for change in ({"path": "moved/{}.png", "has_photos": False}, {}):
        for name in ("depot", "other"):
            depot(range(6, 12), range(6), name=name, **change)
            assert LEAK in error_of("train", "--dataset", name, "--init", run)


@slow
def test_it_passes_them_on_through_fine_tuning_and_another_host(depot, tmp_path):
    depot(range(8), range(8, 12))
    folder = kgvqa("prepare", "--dataset", "depot", *BRIEF)["folder"]
    parent = json.loads(subprocess.check_output([sys.executable, "-m", "supervqa", folder]))["run"]
    depot(range(20, 28), range(28, 32), name="other")
    child = trained("--init", parent, "--set=epochs=1", name="other")
    shutil.rmtree(folder)

    depot(range(20, 28), [0, 30], name="other")

    assert "1 of the 2 pictures" in error_of("eval", "--dataset", "other", "--run", child)


def test_a_benchmark_whose_lists_were_swapped_is_refused(workspace, tmp_path):
    ingest("fvqa", folder := write_fvqa(tmp_path / "fvqa"))
    run = trained(name="fvqa")
    for split in ("train", "test"):
        lists = (folder / "Name_Lists" / f"{split}_list_{fold}.txt" for fold in (1, 0))
        shutil.copy(*lists)
    ingest("fvqa", folder)
    assert LEAK in error_of("eval", "--dataset", "fvqa", "--run", run)


def test_copies_of_a_photo_are_on_one_side(workspace, tmp_path):
    (exif := Image.Exif())[0x010E] = "A copy, with a caption"
    for n in range(20):
        photo = Image.new("RGB", (8, 8), (12 * n, 0, 0))
        photo.save(tmp_path / f"{n}.jpg")
        photo.save(tmp_path / f"copy of {n}.jpg", exif=exif)
    images = [path.name for path in tmp_path.glob("*.jpg")]
    write_lines(tmp_path / "detections.jsonl", [{"image": x, "objects": []} for x in images])

    def write_table(side):
        rows = (f"{image},Why?,so,{side(image)}" for image in images)
        (tmp_path / "q.csv").write_text("\n".join(["image,question,answer,split", *rows]))

    write_table(lambda image: "")
    summary = ingest("depot", tmp_path)
    assert (summary["images"], summary["questions"], summary["skipped"]) == (20, 40, [])
    write_table(lambda image: "test" if image == "copy of 7.jpg" else "train")
    seen = "--detections", tmp_path / "detections.jsonl"
    message = error_of("ingest", "dataset", "depot", "--from", tmp_path, *seen)
    assert "copy of 7.jpg (test) is the same photo as 7.jpg (train)" in message


def test_fvqas_other_folds_are_also_scored_on_what_no_tuning_has_seen(workspace, tmp_path):
    folder = write_fvqa(tmp_path / "fvqa")
    for split, numbers in (("test", range(8)), ("train", range(8, 40))):
        names = "\n".join(f"{n}.jpg" for n in numbers)
        (folder / "Name_Lists" / f"{split}_list_1.txt").write_text(names)
    ingest("fvqa", folder)
    first, second = (kgvqa("train", "--dataset", "fvqa", *BRIEF, "--fold", n) for n in (0, 1))
    assert ("untuned" in first, second["questions"], second["untuned"]["questions"]) == (
        False,
        8,
        4,
    )


@slow
def test_a_data_set_without_digests_is_known_by_its_features(workspace, tmp_path):
    """As one that 0.1.0 ingested is."""
    kgvqa("ingest", "dataset", "album", "--from", write_album(tmp_path / "album"))
    with closing(sqlite3.connect(workspace.catalogue_file)) as catalogue, catalogue:
        catalogue.execute("UPDATE pictures SET digests = NULL")
    run = trained(name="album")
    (folder := tmp_path / "other").mkdir()
    for old, new in (("pet5", "a"), ("pet0", "b")):
        shutil.copy(tmp_path / "album" / f"{old}.png", folder / f"{new}.png")
    (folder / "q.csv").write_text("image,question,answer,split\na,Why?,so,train\nb,Why?,so,test")
    kgvqa("ingest", "dataset", "other", "--from", folder)
    assert "such as b.png" in error_of("train", "--dataset", "other", "--init", run)
