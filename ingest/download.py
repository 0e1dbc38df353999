"""Downloads, checked and unpacked whole or not at all."""

import zipfile
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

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
    """Fetch `remote` into `folder`, unless a copy with the right checksum is there."""
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=2**20, timeout=60)
    try:
        return Path(
            pooch.retrieve(remote.url, remote.sha256, remote.name, folder, None, downloader)
        )
    except OSError as error:
        raise KgvqaError(
            f"{remote.url} could not be downloaded ({error}). Check the network and try again."
        ) from error
    except ValueError as error:
        raise KgvqaError(
            f"{remote.url} did not have the expected checksum and was discarded. Try again."
        ) from error


def download_zip(remote: RemoteFile, folder: Path, only: Collection[str] | None = None) -> Path:
    """Return the folder that holds the archive's files, or those with a name in `only`."""
    unpacked = folder / PurePosixPath(remote.name).stem
    if not unpacked.exists():
        archive = download(remote, folder)
        try:
            with zipfile.ZipFile(archive) as files, staged(unpacked) as staging:
                names = [n for n in files.namelist() if only is None or Path(n).name in only]
                files.extractall(staging, names)
        except (zipfile.BadZipFile, zlib.error) as error:
            archive.unlink()
            raise KgvqaError(
                f"{remote.url} did not give a whole zip archive. Try again."
            ) from error
        archive.unlink()
    return unpacked
