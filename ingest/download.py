"""Downloads that are retried and resumed, and are checked and unpacked whole or not at all."""

import codecs
import hashlib
import json
import logging
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from urllib.parse import urljoin, urlsplit

import requests
import tenacity

from kg.errors import KgvqaError
from kg.files import commit, replace_text, staged, staging_of
from kg.progress import Progress, unwatched

_ATTEMPTS, _FIRST_PAUSE_SECONDS, _TIMEOUT_SECONDS = 6, 0.5, 60
_PASSING_STATUSES = 408, 416, 429, 500, 502, 503, 504
_CHUNK_BYTES = 2**16
_LISTING = ".archive.json"


@dataclass(frozen=True, slots=True)
class RemoteFile:
    url: str
    sha256: str | None = None

    @property
    def name(self) -> str:
        return PurePosixPath(urlsplit(self.url).path).name.strip(".") or "download"

    @property
    def has_own_checksum(self) -> bool:
        return self.name.endswith((".gz", ".zip"))


def download(remote: RemoteFile, folder: Path, progress: Progress = unwatched) -> Path:
    """Fetch `remote` into `folder`, unless a good copy is there. The caller holds a lock."""
    target = folder / remote.name
    if target.is_file() and _matches(remote, target):
        return target
    folder.mkdir(parents=True, exist_ok=True)
    transfer = _Transfer(remote, target, progress)
    try:
        transfer.finish()
    except OSError as error:
        then = "to go on where it stopped" if transfer.resumable_bytes() else "to try again"
        raise KgvqaError(
            f"{remote.url} could not be downloaded ({error}). Check the network and that the disk "
            f"has room, and repeat the command {then}."
        ) from error
    try:
        _require_the_file(remote, transfer.part)
        commit(transfer.part, target)
    except KgvqaError:
        transfer.discard()
        raise
    transfer.discard()
    return target


class _Transfer:
    """What has arrived is kept in `part`. A note beside it says which version of the file it is."""

    def __init__(self, remote: RemoteFile, target: Path, progress: Progress) -> None:
        self._remote, self._progress = remote, progress
        self.part = staging_of(target)
        self._note = self.part.with_suffix(".json")
        self._most_bytes = self._fruitless_attempts = 0

    def finish(self) -> None:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            after=self._count,
            stop=lambda _: self._fruitless_attempts >= _ATTEMPTS,
            wait=lambda _: _FIRST_PAUSE_SECONDS * 2 ** max(0, self._fruitless_attempts - 1),
            before_sleep=lambda _: logging.getLogger("kgvqa").warning(
                f"The download of {self._remote.name} failed. Trying again."
            ),
            reraise=True,
        )
        self._most_bytes = self.resumable_bytes()
        retrying(self._attempt)

    def resumable_bytes(self) -> int:
        """A part is given up if nothing would show that the rest is from another version."""
        remote = self._remote
        with suppress(OSError, ValueError):
            url, version = json.loads(self._note.read_bytes())
            if url == remote.url and (version or remote.sha256 or remote.has_own_checksum):
                return self.part.stat().st_size
        self.discard()
        return 0

    def discard(self) -> None:
        for path in (self._note, self.part):
            path.unlink(missing_ok=True)

    def _count(self, _: object) -> None:
        """However often a long download is cut, it goes on while it gets further."""
        size = self.resumable_bytes()
        self._fruitless_attempts = 0 if size > self._most_bytes else self._fruitless_attempts + 1
        self._most_bytes = max(size, self._most_bytes)

    def _attempt(self) -> None:
        remote, headers, version = self._remote, {"Accept-Encoding": "identity"}, None
        if start := self.resumable_bytes():
            version = json.loads(self._note.read_bytes())[1]
            headers |= {"Range": f"bytes={start}-"} | ({"If-Range": version} if version else {})
        hooks = {} if remote.sha256 else {"response": partial(_require_verifiable, remote)}
        with requests.get(
            remote.url, headers=headers, hooks=hooks, stream=True, timeout=_TIMEOUT_SECONDS
        ) as response:
            sent = response.headers.get("content-range", "")
            if sent == f"bytes */{start}":  # all had arrived when the last command was stopped
                return
            if response.status_code == 416:
                self.discard()
            response.raise_for_status()
            if response.status_code != 206:
                start = 0
                self.discard()
                if "content-encoding" not in response.headers:
                    replace_text(self._note, json.dumps([remote.url, _version_of(response)]))
            elif not sent.startswith(f"bytes {start}-") or _version_of(response) not in (
                version,
                None,
            ):
                self.discard()
                raise requests.ConnectionError("the server sent another part, or another file")
            self._append(response, start)
            size = sent.rpartition("/")[2]
            if size.isdigit() and self.part.stat().st_size < int(size):
                raise requests.ConnectionError("the server sent only a part of the file")

    def _append(self, response: requests.Response, start: int) -> None:
        length = response.headers.get("content-length", "")
        total = start + int(length) if length.isdigit() else None
        with self.part.open("ab") as file, self._progress(self._remote.name, total) as advance:
            advance(start)
            for chunk in response.iter_content(_CHUNK_BYTES):
                advance(file.write(chunk))


def _version_of(response: requests.Response) -> str | None:
    tag = response.headers.get("etag", "W/")
    return response.headers.get("last-modified") if tag.startswith("W/") else tag


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return error.response.status_code in _PASSING_STATUSES
    cuts = requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError
    return isinstance(error, cuts) and "CERTIFICATE_VERIFY_FAILED" not in str(error)


def _matches(remote: RemoteFile, path: Path) -> bool:
    with path.open("rb") as file:
        return not remote.sha256 or hashlib.file_digest(file, "sha256").hexdigest() == remote.sha256


def _require_the_file(remote: RemoteFile, path: Path) -> None:
    with path.open("rb") as stream:
        if stream.read(1024).lstrip(codecs.BOM_UTF8 + b" \t\r\n").startswith(b"<"):
            raise KgvqaError(
                f"{remote.url} gave a web page, not the file. Check the address, and whether your "
                "network wants you to sign in."
            )
    if not _matches(remote, path):
        raise KgvqaError(
            f"{remote.url} did not have the expected checksum and was discarded. Try again."
        )


def _require_verifiable(remote: RemoteFile, response: requests.Response, **_: object) -> None:
    """With no checksum, only the address vouches for a file, and only its length for its end."""
    if response.is_redirect:
        target = RemoteFile(urljoin(response.url, response.headers["location"]))
        before, after = urlsplit(response.url), urlsplit(target.url)
        same_file = (after.netloc, target.name) == (before.netloc, remote.name)
        if not same_file or after.scheme not in (before.scheme, "https"):
            raise KgvqaError(
                f"{remote.url} redirects to {target.url!r}, and there is no checksum to show that "
                "it is the same file. If you trust that address, download it from there."
            )
    is_measured = "content-length" in response.headers or response.raw.chunked
    if response.status_code == 200 and not (is_measured or remote.has_own_checksum):
        raise KgvqaError(
            f"{remote.url} does not state its length, so a cut could not be noticed. "
            "Download it yourself, and check it."
        )


@dataclass(frozen=True, slots=True)
class Downloads:
    """A folder to download into. The caller holds a lock on it."""

    folder: Path
    progress: Progress = unwatched

    def unzipped(self, remote: RemoteFile, only: Collection[str] | None = None) -> Path:
        """The folder that holds the archive's files, or at least those with a name in `only`."""
        unpacked = self.folder / PurePosixPath(remote.name).stem
        if unpacked.exists() and not (only and _lacks_some(unpacked, only)):
            return unpacked
        archive = download(remote, self.folder, self.progress)
        try:
            if remote.name.endswith(".tar.gz"):
                with tarfile.open(archive) as members, staged(unpacked) as staging:
                    members.extractall(staging, filter="data")
            else:
                with zipfile.ZipFile(archive) as files:
                    _unpack(files, unpacked, only)
        except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
            archive.unlink()
            raise KgvqaError(f"{remote.url} did not give a whole archive. Try again.") from error
        archive.unlink()
        return unpacked


def _lacks_some(unpacked: Path, wanted: Collection[str]) -> bool:
    """A file that the archive does not have is no reason to fetch it again."""
    lacking = set(wanted).difference(path.name for path in unpacked.rglob("*"))
    with suppress(OSError, ValueError):
        lacking.intersection_update(json.loads((unpacked / _LISTING).read_bytes()))
    return bool(lacking)


def _unpack(archive: zipfile.ZipFile, unpacked: Path, only: Collection[str] | None) -> None:
    names = {member: PurePosixPath(member).name for member in archive.namelist()}
    is_first = not unpacked.exists()
    target = unpacked if is_first else unpacked.with_name(f"{unpacked.name}.more")
    shutil.rmtree(target, ignore_errors=True)
    with staged(target) as staging:
        archive.extractall(
            staging, [m for m, name in names.items() if only is None or name in only]
        )
        (staging / _LISTING).write_text(json.dumps(list(names.values())))
    if not is_first:
        for file in list(filter(Path.is_file, target.rglob("*"))):
            (place := unpacked / file.relative_to(target)).parent.mkdir(parents=True, exist_ok=True)
            file.replace(place)
        shutil.rmtree(target)
