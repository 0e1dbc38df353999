import json

import numpy as np
import pytest
from PIL import Image

from ingest.detections import Detections, Picture, read_detections
from ingest.photos import open_photo
from kg.errors import KgvqaError
from kgvqa import vision
from kgvqa.regions import DESCRIPTOR_WIDTH, feature_width, regions_of
from tests.support import CAT_PHOTO, CUP_PHOTO

LINE = json.dumps({"image": "a.jpg", "objects": [{"label": "null", "score": 0.9}]})


def test_the_detector_sees_what_is_there_and_the_cache_agrees():
    cat, cup = vision.detect([CAT_PHOTO, CUP_PHOTO])

    assert "cat" in cat.detections.confident_labels()
    assert {"cup", "spoon"} <= set(cup.detections.confident_labels())
    x1, y1, x2, y2 = next(each.box for each in cup.detections.objects if each.label == "cup")
    assert x1 < 290 < x2 < 600 and y1 < 140 < y2 < 400
    assert feature_width(cup) == 256
    assert vision.detect([CUP_PHOTO]) == [cup]


def test_photos_come_out_upright_and_in_rgb(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("CMYK", (40, 20)).save(tmp_path / "turned.jpg", exif=exif)
    Image.new("RGBA", (4, 4), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    Image.fromarray(np.full((4, 4), 257 * 100, np.uint16)).save(tmp_path / "deep.png")

    assert open_photo(tmp_path / "turned.jpg").size == (20, 40)
    assert open_photo(tmp_path / "clear.png").getpixel((0, 0)) == (255, 255, 255)
    assert open_photo(tmp_path / "deep.png").getpixel((0, 0)) == (100, 100, 100)


@pytest.mark.parametrize("length", [0, 5000])
def test_a_damaged_photo_is_named(tmp_path, length):
    (tmp_path / "cut.png").write_bytes(CAT_PHOTO.read_bytes()[:length])
    with pytest.raises(KgvqaError, match=r"cut\.png is not a picture"):
        vision.detect([tmp_path / "cut.png"])


@pytest.mark.parametrize(
    "text",
    [f"\ufeff{LINE}\r\n\r\n", f"{LINE}\n{LINE}", LINE.replace("a.jpg", "C:\\\\photos\\\\A.JPG")],
)
def test_detections_as_people_save_them(tmp_path, text):
    (tmp_path / "seen.jsonl").write_bytes(text.encode())
    pictures = read_detections(tmp_path / "seen.jsonl", ["a.jpg"])
    assert pictures["a.jpg"].detections.confident_labels() == ("null",)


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
        read_detections(tmp_path / "seen.jsonl", ["a.jpg"])


def test_regions_go_by_confidence_and_repeats_are_cut_first():
    objects = [
        {"label": "cup", "score": 0.4, "box": [50, 0, 100, 25]},
        {"label": "Person", "score": 0.8},
        {"label": "person", "score": 0.9},
    ]
    features = np.arange(6, dtype=np.float16).tobytes()
    seen = Detections(objects=objects, width=200, height=50, scenes=["dining_room"])
    picture = Picture(detections=seen, features=features)

    labels, descriptors = regions_of(picture, limit=3, features=2)

    assert labels == ["person", "cup", "dining room"]
    assert descriptors[1, 6:10].tolist() == [0.25, 0, 0.5, 0.5]
    assert descriptors[:, DESCRIPTOR_WIDTH:].tolist() == [[4, 5], [0, 1], [0, 0]]
    assert regions_of(picture, limit=9, features=0).labels == ["person", *labels]
    assert seen.confident_labels() == ("Person", "person", "dining_room")
