"""Downloads, checked and unpacked whole or not at all."""

import codecs
import zipfile
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urljoin, urlsplit

import pooch

from kg.errors import KgvqaError
from kg.files import staged


@dataclass(frozen=True, slots=True)
class RemoteFile:
    url: str
    sha256: str | None = None

    @property
    def name(self) -> str:
        return PurePosixPath(urlsplit(self.url).path).name or "download"


def download(remote: RemoteFile, folder: Path) -> Path:
    """Fetch `remote` into `folder`, unless a good copy is there. The caller holds a lock."""
    for unfinished in folder.glob("tmp*"):  # pooch's, from a command that was killed
        unfinished.unlink()
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(
            pooch.retrieve(
                remote.url, remote.sha256, remote.name, folder, downloader=partial(_fetch, remote)
            )
        )
    except OSError as error:
        raise KgvqaError(
            f"{remote.url} could not be downloaded ({error}). Check the network and that the disk "
            "has room, and try again."
        ) from error
    except ValueError as error:
        raise KgvqaError(
            f"{remote.url} did not have the expected checksum and was discarded. Try again."
        ) from error


def _fetch(remote: RemoteFile, url: str, file: str, _: object) -> None:
    hooks = {} if remote.sha256 else {"response": partial(_require_verifiable, remote)}
    pooch.HTTPDownloader(True, chunk_size=2**20, timeout=60, hooks=hooks)(url, file, None)
    with Path(file).open("rb") as stream:
        if stream.read(1024).lstrip(codecs.BOM_UTF8 + b" \t\r\n").startswith(b"<"):
            raise KgvqaError(
                f"{url} gave a web page, not the file. Check the address, and whether your "
                "network wants you to sign in."
            )


def _require_verifiable(remote: RemoteFile, response: Any, **_: object) -> None:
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
    if response.status_code == 200 and not (is_measured or remote.name.endswith((".gz", ".zip"))):
        raise KgvqaError(
            f"{remote.url} does not state its length, so a cut could not be noticed. "
            "Download it yourself, and check it."
        )


def download_zip(remote: RemoteFile, folder: Path, only: Collection[str] | None = None) -> Path:
    """Return the folder that holds the archive's files, or those with a name in `only`."""
    unpacked = folder / PurePosixPath(remote.name).stem
    if not unpacked.exists():
        archive = download(remote, folder)
        try:
            with zipfile.ZipFile(archive) as files, staged(unpacked) as staging:
                names = [n for n in files.namelist() if only is None or Path(n).name in only]
                files.extractall(staging, names)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            archive.unlink()
            raise KgvqaError(
                f"{remote.url} did not give a whole zip archive. Try again."
            ) from error
        archive.unlink()
    return unpacked
