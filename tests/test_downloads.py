import hashlib
import json
import shutil
import zipfile

import pytest

from ingest import conceptnet
from ingest.datasets import fvqa, okvqa, vqa_layout
from ingest.download import RemoteFile, download, download_zip
from kg.errors import KgvqaError
from tests.support import (
    CAT_PHOTO,
    CUP_PHOTO,
    FACTS,
    TINY,
    assertion,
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


def reply(body, status="200 OK", **headers):
    lines = (f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status}\r\nConnection: close\r\n{''.join(lines)}\r\n".encode() + body


DUMP = "".join(assertion(*fact) for fact in FACTS).encode()
HALF = DUMP[: DUMP.index(b"\n", len(DUMP) // 2) + 1]
PAGE = b"\xef\xbb\xbf\n<!DOCTYPE html><p>Sign in"
BAD_REPLIES = {
    "cut": (reply(HALF, Content_Length=len(DUMP)), "could not be downloaded"),
    "cut chunks": (
        reply(b"%x\r\n%b\r\n" % (len(HALF), HALF), Transfer_Encoding="chunked"),
        "could not be downloaded",
    ),
    "of no length": (reply(HALF), "does not state its length"),
    "a page": (reply(PAGE, Content_Length=len(PAGE)), "gave a web page"),
    "redirected": (reply(b"", "302 Found", Location="/other.csv"), "redirects to"),
}


@pytest.mark.parametrize("has_checksum", [False, True])
@pytest.mark.parametrize("fault", BAD_REPLIES)
def test_a_bad_download_is_neither_used_nor_kept(server, tmp_path, fault, has_checksum):
    (server.folder / "dump.csv").write_bytes(DUMP)
    (server.folder / "other.csv").write_bytes(HALF)
    checksum = hashlib.sha256(DUMP).hexdigest() if has_checksum else None
    remote, folder = RemoteFile(f"{server.url}/dump.csv", checksum), tmp_path / "downloads"
    server.replies["/dump.csv"], cause = BAD_REPLIES[fault]

    with pytest.raises(KgvqaError, match=f"{cause}|expected checksum" if has_checksum else cause):
        download(remote, folder)

    assert not list(folder.iterdir())
    server.replies.clear()
    (folder / "tmpkilled").write_bytes(HALF)
    assert [download(remote, folder)] == list(folder.iterdir())
    assert (folder / "dump.csv").read_bytes() == DUMP


def test_another_host_is_followed_only_with_a_checksum(server, tmp_path):
    (server.folder / "moved").mkdir()
    (server.folder / "moved" / "dump.csv").write_bytes(DUMP)
    url, elsewhere = f"{server.url}/dump.csv", server.url.replace("127.0.0.1", "localhost")
    server.replies["/dump.csv"] = reply(b"", "301 Moved", Location=f"{elsewhere}/moved/dump.csv")
    with pytest.raises(KgvqaError, match=f"redirects to '{elsewhere}"):
        download(RemoteFile(url), tmp_path / "a")
    assert server.requests == []
    checked = RemoteFile(url, hashlib.sha256(DUMP).hexdigest())
    assert download(checked, tmp_path / "b").read_bytes() == DUMP
    server.replies["/dump.csv"] = reply(b"", "301 Moved", Location="/moved/dump.csv")
    assert download(RemoteFile(url), tmp_path / "c").read_bytes() == DUMP


def test_an_archive_is_whole_and_writes_only_in_its_folder(server, tmp_path):
    remote, path = RemoteFile(f"{server.url}/files.zip"), server.folder / "files.zip"
    link = zipfile.ZipInfo("link")
    link.external_attr = 0o120777 << 16
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(link, str(tmp_path))
        for name in ("../../outside.txt", f"{tmp_path}/absolute.txt"):
            archive.writestr(name, "text")
    whole = path.read_bytes()
    path.write_bytes(whole[:-30])
    with pytest.raises(KgvqaError, match="whole zip archive"):
        download_zip(remote, tmp_path / "downloads")

    path.write_bytes(whole)
    folder = download_zip(remote, tmp_path / "downloads")

    assert [folder in path.parents for path in tmp_path.rglob("*.txt")] == [True, True]
    assert not (folder / "link").is_symlink()
