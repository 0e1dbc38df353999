import hashlib
import json
import random
import shutil
import zipfile

import pytest

from ingest import conceptnet
from ingest.datasets import fvqa, okvqa, vqa_layout
from ingest.download import Downloads, RemoteFile, download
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
    slow,
    write_dump,
    write_fvqa,
    write_okvqa,
)


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr("ingest.download._FIRST_PAUSE_SECONDS", 0)


def served(server, name):
    content = (server.folder / name).read_bytes()
    return RemoteFile(f"{server.url}/{name}?dl=1", hashlib.sha256(content).hexdigest())


@pytest.fixture
def official_dump(server, monkeypatch):
    path = write_dump(server.folder / "assertions.csv.gz")
    monkeypatch.setattr(conceptnet, "OFFICIAL_DUMP", served(server, path.name))
    return path


@slow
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


@slow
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
def test_a_bad_download_is_never_used(server, tmp_path, fault, has_checksum):
    (server.folder / "dump.csv").write_bytes(DUMP)
    (server.folder / "other.csv").write_bytes(HALF)
    checksum = hashlib.sha256(DUMP).hexdigest() if has_checksum else None
    remote, folder = RemoteFile(f"{server.url}/dump.csv", checksum), tmp_path / "downloads"
    server.replies["/dump.csv"], cause = BAD_REPLIES[fault]

    with pytest.raises(KgvqaError, match=f"{cause}|expected checksum" if has_checksum else cause):
        download(remote, folder)

    assert not list(folder.glob("[!.]*"))
    server.replies.clear()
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
    with pytest.raises(KgvqaError, match="whole archive"):
        Downloads(tmp_path / "downloads").unzipped(remote)

    path.write_bytes(whole)
    folder = Downloads(tmp_path / "downloads").unzipped(remote)

    assert [folder in path.parents for path in tmp_path.rglob("*.txt")] == [True, True]
    assert not (folder / "link").is_symlink()


LARGE = random.Random(0).randbytes(2**20)
PART = 2**17


def in_parts(server, content, tag, failures=()):
    """Cuts each reply after PART bytes, or fails it by its number. Returns their starts."""
    starts = []

    def replied(headers):
        is_resumed = "Range" in headers and headers["If-Range"] == tag
        starts.append(start := int(headers["Range"][6:-1]) if is_resumed else 0)
        if len(starts) in failures:
            return reply(b"", "503 Busy", Content_Length=0)
        rest, size = content[start:], len(content)
        range_ = {"Content_Range": f"bytes {start}-{size - 1}/{size}"} if is_resumed else {}
        status = "206 Partial Content" if is_resumed else "200 OK"
        return reply(rest[:PART], status, Content_Length=len(rest), ETag=tag, **range_)

    server.replies["/large.csv"] = replied
    return starts


def test_a_download_goes_on_after_each_cut_and_a_busy_server(server, tmp_path):
    starts = in_parts(server, LARGE, '"1"', failures=(1, 2, 5))
    assert download(RemoteFile(f"{server.url}/large.csv"), tmp_path / "d").read_bytes() == LARGE
    assert (starts, len(starts)) == (sorted(starts), len(LARGE) // PART + 3)


@pytest.mark.parametrize("has_changed", [False, True])
def test_the_next_command_resumes_unless_the_file_has_changed(server, tmp_path, has_changed):
    remote = RemoteFile(f"{server.url}/large.csv")
    in_parts(server, LARGE, '"1"', failures=range(4, 99))
    with pytest.raises(KgvqaError, match=r"503.*where it stopped"):
        download(remote, tmp_path / "d")

    content, tag = (LARGE[::-1], '"2"') if has_changed else (LARGE, '"1"')
    starts = in_parts(server, content, tag)

    assert download(remote, tmp_path / "d").read_bytes() == content
    assert starts[0] == (0 if has_changed else 3 * PART)
    assert [path.name for path in (tmp_path / "d").iterdir()] == ["large.csv"]


def test_a_missing_file_is_asked_for_once(server, tmp_path):
    with pytest.raises(KgvqaError, match="404"):
        download(RemoteFile(f"{server.url}/absent.csv"), tmp_path / "d")
    assert len(server.requests) == 1


def test_further_coco_pictures_are_fetched_when_they_are_needed(server, tmp_path, monkeypatch):
    monkeypatch.setattr(vqa_layout, "IMAGES_URL", server.url)
    for part in vqa_layout.COCO_FOLDERS:
        with zipfile.ZipFile(server.folder / f"{part}.zip", "w") as archive:
            for n in range(3):
                archive.writestr(f"{part}/COCO_{part}_{n}.jpg", "pixels")

    def found(*names):
        folders = vqa_layout.download_coco(Downloads(tmp_path / "d"), names)
        return set(okvqa.READER.image_files(folders, names))

    first, second = {"COCO_train2014_0.jpg", "COCO_val2014_0.jpg"}, "COCO_train2014_1.jpg"
    assert found(*first) == first
    assert found(*first, second) == {*first, second}
    assert found(*first, second, "COCO_val2014_9.jpg") == {*first, second}
    assert server.requests == ["/train2014.zip", "/val2014.zip", "/train2014.zip"]


@pytest.mark.parametrize("command", [["ingest", "dataset"], ["train", "--dataset"]])
def test_vqa_cp_asks_for_its_files_at_once(workspace, command):
    assert "kgvqa ingest dataset vqacp2 --from DIR" in error_of(*command, "vqacp2")
    assert not workspace.downloads.exists()
