import io
import json
import shutil
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from transformers import AutoImageProcessor, SiglipVisionModel

from ingest.detections import Detections, read_detections
from ingest.photos import open_photo
from kg.errors import KgvqaError
from kgvqa import Engine
from kgvqa.cli.main import main
from kgvqa.datasets import storage
from kgvqa.inputs.regions import regions_of
from kgvqa.pretrained import model_files, model_names
from kgvqa.vision import extraction
from kgvqa.vision.extraction import Extractor
from tests.support import (
    ASKED,
    CAT_PHOTO,
    CUP_PHOTO,
    TINY,
    embedded,
    error_of,
    ingest,
    kgvqa,
    slow,
    write_okvqa,
)

LINE = json.dumps({"image": "a.jpg", "objects": [{"label": "null", "score": 0.9}]})


@slow
def test_objects_and_features_are_right_and_cached_by_content(tmp_path, monkeypatch):
    cat, cup = Extractor.chosen().extract([CAT_PHOTO, CUP_PHOTO])

    assert "cat" in cat.detections.confident_labels()
    labels = [each.label for each in cup.detections.objects]
    x1, y1, x2, y2 = cup.detections.objects[labels.index("cup")].box
    assert x1 < 290 < x2 < 600 and y1 < 140 < y2 < 400
    whole, *regions = cup.feature_rows.astype(np.float32)
    name = model_files.folder_of(model_names.tagger())
    pixels = AutoImageProcessor.from_pretrained(name)(Image.open(CUP_PHOTO), return_tensors="pt")
    library = SiglipVisionModel.from_pretrained(name)(**pixels).pooler_output[0]
    assert torch.cosine_similarity(library, torch.tensor(whole), 0) > 0.99
    spoon = Extractor.chosen().word_vectors(["spoon"])[0]
    assert regions[labels.index("spoon")] @ spoon > regions[labels.index("cup")] @ spoon
    monkeypatch.setattr(Extractor, "_extracted", None)
    assert Extractor.chosen().extract(
        [shutil.copy(CUP_PHOTO, tmp_path / "x"), CAT_PHOTO.read_bytes()]
    ) == [
        cup,
        cat,
    ]


@slow
def test_tags_come_from_the_users_facts_and_without_a_graph_from_the_detector(workspace, tmp_path):
    rocket, table = CAT_PHOTO.with_name("rocket.jpg"), tmp_path / "facts.csv"
    table.write_text("launch vehicle,used for,reaching orbit\ntorque wrench,used for,bolts")
    with Engine() as engine:
        assert set(engine.look(rocket).confident_labels()) <= set(
            Extractor.chosen().detector_classes()
        )
        kgvqa("ingest", "facts", table)
        answer = engine.ask("What is this used for?", image=rocket)
        assert (answer.answer, answer.image_entities) == ("reaching orbit", ["launch_vehicle"])
        assert engine.ask("What is this used for?", image=CAT_PHOTO).answer is None


@slow
@embedded
def test_a_run_trained_on_bare_labels_answers_about_a_photo(graph, tmp_path):
    ingest("okvqa", write_okvqa(tmp_path / "okvqa"))
    run = kgvqa("train", "--dataset", "okvqa", *TINY, "--set=text_model=large")["run"]
    result = kgvqa("ask", "-q", ASKED["cat"], "--image", CAT_PHOTO, "--run", run)
    assert (result["answer"], result["paths"][0]["concepts"][-1]) == ("cats", "cat")


def test_photos_as_people_have_them_give_the_same_pixels(tmp_path, heic):
    photo = Image.open(CUP_PHOTO)
    grey, turned, exif = photo.convert("L"), photo.rotate(90, expand=True), Image.Exif()
    exif[0x0112] = 6
    for suffix in ("jpg", "png", "webp", "tiff"):
        turned.save(tmp_path / f"turned.{suffix}", exif=exif)
    (tmp_path / "turned.heic").write_bytes(heic(turned, exif=exif.tobytes()))
    photo.convert("CMYK").save(tmp_path / "cmyk.jpg")
    photo.convert("RGBA").save(tmp_path / "alpha.png")
    photo.quantize().save(tmp_path / "palette.png")
    grey.save(tmp_path / "grey.jpg")
    for suffix in ("png", "tiff", "pgm"):
        Image.fromarray(257 * np.asarray(grey, np.uint16)).save(tmp_path / f"grey16.{suffix}")

    for path in tmp_path.iterdir():
        image, size = open_photo(path)
        expected = grey.convert("RGB") if "grey" in path.name else photo
        assert (size, image.size) == (photo.size, photo.size), path.name
        assert np.abs(np.asarray(image, float) - np.asarray(expected)).mean() < 6, path.name


def test_what_is_clear_becomes_white(tmp_path):
    Image.new("RGBA", (4, 4), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    assert open_photo(tmp_path / "clear.png").image.getpixel((0, 0)) == (255, 255, 255)


@slow
def test_boxes_of_fifty_megapixels_are_in_its_own_pixels(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    large = Image.open(CUP_PHOTO).rotate(90, expand=True).resize((400 * 15, 600 * 15), 2)
    large.save(tmp_path / "large.jpg", exif=exif)
    boxes = (
        next(each.box for each in picture.detections.objects if each.label == "cup")
        for picture in Extractor.chosen().extract([tmp_path / "large.jpg", CUP_PHOTO])
    )
    assert np.divide(next(boxes), 15) == pytest.approx(next(boxes), abs=8)


@slow
@embedded
def test_damaged_photos_are_named_and_the_rest_of_a_folder_is_done(graph, tmp_path):
    (folder := tmp_path / "photos" / "inner").mkdir(parents=True)
    shutil.copy(CAT_PHOTO, folder / "Cat.PNG")
    for name, length in (
        ("a.png", 5000),
        ("b.png", 5000),
        ("z.heic", 0),
        ("._a.png", 9),
        ("n.txt", 9),
    ):
        (folder.parent / name).write_bytes(CAT_PHOTO.read_bytes()[:length])
    ask = ["ask", "-q", ASKED["cat"], "--json", "--image"]

    result = CliRunner().invoke(main, [*ask, str(folder.parent)], catch_exceptions=False)

    lines = {line["id"]: line for line in map(json.loads, result.stdout.splitlines())}
    assert list(lines) == ["a.png", "b.png", "inner/Cat.PNG", "z.heic"]
    assert lines.pop("inner/Cat.PNG")["answer"] == "cat"
    for name, line in lines.items():
        assert f"{name} is not a picture" in line["error"]
        assert line["error"] in result.stderr
    assert result.exit_code == 1
    assert "a.png is not a picture" in error_of(*ask, folder.parent / "a.png")


@pytest.mark.parametrize(
    "text",
    [f"\ufeff{LINE}\r\n\r\n", f"{LINE}\n{LINE}", LINE.replace("a.jpg", "C:\\\\photos\\\\A.JPG")],
)
def test_detections_as_people_save_them(tmp_path, text):
    (tmp_path / "seen.jsonl").write_bytes(text.encode())
    pictures = dict(read_detections(tmp_path / "seen.jsonl", ["a.jpg"]))
    assert pictures["a.jpg"].confident_labels() == ("null",)


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (LINE[:-5], "line 2: Invalid JSON"),
        (LINE.replace("0.9", "90"), "line 2: objects.0.score"),
        (LINE.replace("objects", "things"), "line 2: objects: Field required"),
        (LINE.replace("null", "cat"), "different lines for a.jpg"),
    ],
)
def test_bad_detections_are_located(tmp_path, second, cause):
    (tmp_path / "seen.jsonl").write_text(f"{LINE}\n{second}")
    with pytest.raises(KgvqaError, match=cause):
        dict(read_detections(tmp_path / "seen.jsonl", ["a.jpg"]))


def test_regions_go_by_confidence_and_repeats_are_cut_first():
    objects = [
        {"label": "cup", "score": 0.4, "box": [50, 0, 100, 25]},
        {"label": "Person", "score": 0.8},
        {"label": "person", "score": 0.9},
    ]
    seen = Detections(objects=objects, width=200, height=50, scenes=["dining_room"])

    labels, descriptors, rows = regions_of(seen, limit=3)

    assert labels == ["person", "cup", "dining room"]
    assert descriptors[1, 6:10].tolist() == [0.25, 0, 0.5, 0.5]
    assert rows == [0, 1, 0]
    assert regions_of(seen, limit=9).labels == ["person", *labels]
    assert seen.confident_labels() == ("Person", "person", "dining_room")


def encoded(picture, kind, **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def test_damaged_or_huge_metadata_costs_no_pixel():
    photo = Image.open(CAT_PHOTO).resize((48, 32))
    (notes := PngInfo()).add_text("notes", "x" * 2**21, zip=True)
    (short := PngInfo()).add_text("notes", "as written")
    for kind, content in [
        ("JPEG", encoded(photo, "JPEG", exif=b"Exif\0\0not a TIFF header")),
        ("PNG", encoded(photo, "PNG", exif=b"Exif\0\0not a TIFF header")),
        ("PNG", encoded(photo, "PNG", icc_profile=bytes(2**21))),
        ("PNG", encoded(photo, "PNG", pnginfo=notes)),
        ("PNG", encoded(photo, "PNG", pnginfo=short).replace(b"as written", b"as damaged")),
    ]:
        assert (
            open_photo(content).image.tobytes() == open_photo(encoded(photo, kind)).image.tobytes()
        )


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("JPEG", {}),
        ("JPEG", {"progressive": True}),
        ("JPEG", {"restart_marker_rows": 1}),
        ("PNG", {}),
    ],
)
def test_a_cut_photo_is_read_only_if_every_pixel_is_there(kind, options):
    whole = encoded(Image.open(CAT_PHOTO).resize((48, 32)), kind, icc_profile=None, **options)
    read = {}
    for lost in range(len(whole)):
        with suppress(KgvqaError):
            read[lost] = open_photo(whole[: len(whole) - lost]).image.tobytes()
    assert read.keys() >= {0, 1, 2}
    assert set(read.values()) == {read[0]}


@slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of memory")
@pytest.mark.parametrize("mode", ["I;16", "P"])
def test_a_huge_picture_takes_little_more_memory_than_its_own_pixels(tmp_path, mode):
    Image.new(mode, (13_300, 13_300)).save(tmp_path / "huge.png", compress_level=1)
    script = """import pathlib, sys
from ingest.photos import open_photo
assert open_photo(pathlib.Path(sys.argv[1])).size == (13_300, 13_300)
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])"""
    kilobytes = subprocess.check_output([sys.executable, "-c", script, tmp_path / "huge.png"])
    assert int(kilobytes) < 550_000


@slow
def test_stored_features_are_those_of_a_new_look(workspace, tmp_path, monkeypatch):
    for name in "ab":
        shutil.copy(CAT_PHOTO, tmp_path / f"{name}.png")
    (tmp_path / "asked.csv").write_text("image,question,answer\na,Who?,cat\nb,Who?,cat\n")
    kgvqa("ingest", "dataset", "cats", "--from", tmp_path)
    stored = storage.load_dataset(workspace, "cats").pictures["a.png"]
    monkeypatch.setenv("KGVQA_CACHE", str(tmp_path / "empty"))
    [live] = Extractor.chosen().extract([CAT_PHOTO])
    assert [o.label for o in live.detections.objects] == [
        o.label for o in stored.detections.objects
    ]
    np.testing.assert_allclose(live.feature_rows, stored.feature_rows, atol=0.02)


@slow
def test_the_picture_cache_is_bounded_but_holds_a_whole_job(tmp_path, monkeypatch):
    monkeypatch.setenv("KGVQA_CACHE", str(tmp_path))
    monkeypatch.setattr(extraction, "MAX_CACHED_PHOTOS", 2)
    looked, extracted = [], Extractor._extracted
    monkeypatch.setattr(Extractor, "_extracted", lambda *x: looked.extend(x[1]) or extracted(*x))
    photos = [CAT_PHOTO.read_bytes() + bytes(n) for n in range(4)]
    for some in (photos[:3], photos[:3], photos[3:], photos[2:], photos[:1]):
        Extractor.chosen().extract(some)
    assert looked == [*photos, photos[0]]
