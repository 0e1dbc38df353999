import hashlib
import json
import shutil
import zipfile
from pathlib import Path

import pytest

from ingest import conceptnet
from ingest.datasets import fvqa, okvqa, vqa_layout
from ingest.download import RemoteFile, download_zip
from kg.errors import KgvqaError
from tests.support import (
    CAT_PHOTO,
    CUP_PHOTO,
    FACTS,
    TINY,
    error_of,
    ingest,
    kgvqa,
    write_dump,
    write_fvqa,
    write_okvqa,
)


def served(server, name):
    content = (server.folder / name).read_bytes()
    return RemoteFile(f"{server.url}/{name}?dl=1", hashlib.sha256(content).hexdigest())


@pytest.fixture
def official_dump(server, monkeypatch):
    path = write_dump(server.folder / "assertions.csv.gz")
    monkeypatch.setattr(conceptnet, "OFFICIAL_DUMP", served(server, path.name))
    return path


def test_train_alone_fetches_and_prepares_all_it_lacks(
    workspace, server, official_dump, tmp_path, monkeypatch
):
    folder = write_fvqa(tmp_path / "fvqa")
    for n in range(40):
        photo = CAT_PHOTO if n % 4 < 2 else CUP_PHOTO
        shutil.copy(photo, folder / "new_dataset_release" / "images" / f"{n}.jpg")
    shutil.make_archive(server.folder / "release", "zip", folder)
    monkeypatch.setattr(fvqa, "ARCHIVE", served(server, "release.zip"))

    report = kgvqa("train", "--dataset", "fvqa", *TINY)

    assert (report["accuracy"], report["questions"]) == (100, 8)
    assert report["visual_input"].startswith("pixels, through facebook/detr-resnet-50")
    assert kgvqa("train", "--dataset", "fvqa", *TINY) == report
    assert sorted(server.requests) == ["/assertions.csv.gz?dl=1", "/release.zip?dl=1"]

    ingest("fvqa", folder)
    assert "needs features from" in error_of("eval", "--dataset", "fvqa", "--run", report["run"])


def test_okvqas_pictures_are_fetched_only_when_needed(workspace, server, tmp_path, monkeypatch):
    folder = write_okvqa(tmp_path / "okvqa")
    for path in folder.glob("*.json"):
        with zipfile.ZipFile(server.folder / f"{path.name}.zip", "w") as archive:
            archive.write(path, path.name)
    for split, numbers in (("train", range(24)), ("val", range(24, 40))):
        with zipfile.ZipFile(server.folder / f"{split}2014.zip", "w") as archive:
            for n in numbers:
                archive.write(CAT_PHOTO, f"{split}2014/COCO_{split}2014_{n:012d}.jpg")
    monkeypatch.setattr(okvqa, "QUESTIONS_URL", server.url)
    monkeypatch.setattr(vqa_layout, "IMAGES_URL", server.url)
    results = tmp_path / "results.json"
    results.write_text(
        json.dumps([{"question_id": 10 * n, "answer": "cat"} for n in range(24, 32)])
    )

    assert kgvqa("eval", "--dataset", "okvqa", "--predictions", results)["accuracy"] == 25
    kgvqa("ingest", "dataset", "okvqa", "--detections", folder / "detections.jsonl")
    assert len(server.requests) == 4
    assert kgvqa("ingest", "dataset", "okvqa")["visual_source"] == "pixels"
    assert len(list(workspace.downloads.rglob("*.jpg"))) == 32


def test_a_wrong_checksum_is_never_used(workspace, official_dump):
    write_dump(official_dump, FACTS[:2])
    message = error_of("ingest", "conceptnet")
    assert "checksum" in message
    assert "kgvqa ingest conceptnet FILE" in message
    assert kgvqa("status")["graph"] is None


def test_a_url_is_fetched_anew_each_time(workspace, server):
    url = f"{server.url}/dump.csv.gz"
    assert "could not be downloaded" in error_of("ingest", "conceptnet", url)
    for count in (2, 5):
        write_dump(server.folder / "dump.csv.gz", FACTS[:count])
        assert kgvqa("ingest", "conceptnet", url)["edges"] == count


def test_a_page_in_place_of_an_archive_is_not_kept(server, tmp_path):
    remote = RemoteFile(f"{server.url}/files.zip")
    (server.folder / "files.zip").write_text("<html>Sign in</html>")
    with pytest.raises(KgvqaError, match="whole zip archive"):
        download_zip(remote, tmp_path / "downloads")

    with zipfile.ZipFile(server.folder / "files.zip", "w") as archive:
        archive.writestr("../../outside.txt", "text")
    download_zip(remote, tmp_path / "downloads")
    assert [p.relative_to(tmp_path) for p in tmp_path.rglob("*.txt")] == [
        Path("downloads/files/outside.txt")
    ]
