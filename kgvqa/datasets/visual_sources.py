"""A data set's pictures, from exactly one source."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ingest import bottom_up
from ingest.detections import read_detections
from ingest.photos import PhotoError
from kg.errors import KgvqaError
from kgvqa.console import progress, say
from kgvqa.datasets.dataset import GoldGraph, Pictures, StoredPicture
from kgvqa.vision.extraction import Extractor
from retrieval.cache import chunks
from supervqa.data.feature_store import StoreWriter

_PHOTOS_AT_ONCE = 2048


@dataclass(frozen=True, slots=True)
class Wanted:
    """The images of a data set. Each `optional` split may be absent as a whole."""

    required: frozenset[str]
    available_only: bool
    optional: Mapping[str, frozenset[str]] = field(default_factory=dict)

    @property
    def names(self) -> frozenset[str]:
        return self.required.union(*self.optional.values())

    def absent(self, found: Collection[str]) -> list[str]:
        return [split for split, names in self.optional.items() if names.isdisjoint(found)]

    def check(self, found: Collection[str], lack: str) -> None:
        absent = self.absent(found)
        names = self.required.union(
            *(n for split, n in self.optional.items() if split not in absent)
        )
        missing = names.difference(found)
        if missing and not (self.available_only and found):
            remedy = "Pass --available-only to go on without them." if found else "Check the path."
            raise KgvqaError(
                f"{len(missing)} of {len(names)} images, such as {min(missing)}, have {lack}. "
                + remedy
            )


def from_graphs(graphs: Mapping[str, GoldGraph], wanted: Wanted) -> Pictures:
    wanted.check(graphs, "no scene graph")
    return Pictures.of_graphs(graphs)


def from_detections(path: Path, wanted: Wanted) -> Pictures:
    entries = {name: StoredPicture.of(seen) for name, seen in read_detections(path, wanted.names)}
    wanted.check(entries, f"no line in {path}")
    return Pictures(entries=entries)


def from_features(
    paths: Sequence[Path], labels: Path | None, wanted: Wanted, writer: StoreWriter
) -> Pictures:
    labelled = from_detections(labels, wanted).entries if labels else None
    names = wanted.names if labelled is None else labelled.keys()
    entries = {}
    with progress("Importing features", len(names)) as advance:
        for image, detections, features_XF in bottom_up.read_features(paths, names):
            entry = StoredPicture.of(detections, writer.append(features_XF))
            entries[image] = (
                entry._replace(detections=labelled[image].detections) if labelled else entry
            )
            advance(1)
    wanted.check(entries, f"no row in {' or '.join(map(str, paths))}")
    extractor = f"imported features ({writer.store.width:,} values a region)"
    return Pictures(entries=entries, source="features", extractor=extractor, store=writer.store)


def from_pixels(
    files: Mapping[str, Path], extractor: Extractor, wanted: Wanted, writer: StoreWriter
) -> tuple[Pictures, list[str]]:
    """The pictures, and a message for each file that cannot be read."""
    entries, faults = {}, []
    parts = list(chunks(sorted(files), _PHOTOS_AT_ONCE))
    for number, names in enumerate(parts, 1):
        if len(parts) > 1:
            say(f"Part {number} of {len(parts)}")
        pictures = extractor.extract([files[name] for name in names], len(files))
        for name, seen in zip(names, pictures, strict=True):
            if isinstance(seen, PhotoError):
                faults.append(str(seen))
            else:
                entries[name] = StoredPicture.of(seen.detections, writer.append(seen.feature_rows))
    for fault in faults:
        say(fault)
    lack = "a file that cannot be read (listed above); the others are done, and are kept"
    Wanted(frozenset(files), wanted.available_only).check(entries, lack)
    return Pictures(
        entries=entries, source="pixels", extractor=extractor.identity, store=writer.store
    ), faults
