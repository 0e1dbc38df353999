"""Adding, listing and removing the user's example photos."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import count
from pathlib import Path, PureWindowsPath
from typing import Any

from ingest.detections import Box
from ingest.example_photos import NamedPhoto, photos_of_folder
from ingest.photos import PhotoError, crops_of, thumbnail
from kg.errors import KgvqaError
from kg.examples import ExamplePhoto
from kg.paths import concept_name, printable
from kg.store import GraphStore
from kgvqa.console import progress
from kgvqa.vision.boxes import WHOLE, part_of
from kgvqa.vision.extraction import Extractor, opened
from kgvqa.vision.recognition import UPLOAD_SOURCE, Recogniser, example_content, example_vectors
from retrieval.cache import chunks, digest

Report = dict[str, Any]

_PHOTOS_PER_CHANGE = 8
_ROUNDS, _MOST_LISTED = 5, 50
_LONGEST_NAME = 100


def ingest_folder(store: GraphStore, folder: Path) -> Report:
    """It only adds, since one folder may bring new things each time."""
    source = printable(str(folder.resolve()))
    report = add_photos(store, photos_of_folder(folder), source, replaces=False)
    if len(report["skipped"]) == report["photos"]:
        raise KgvqaError(f"No photo of {folder} could be read. {report['skipped'][0]}")
    return report


def add_upload(store: GraphStore, thing: str, photo: bytes, name: str, box: Box | None) -> Report:
    """`box` is in pixels. If that very photo or box was uploaded as another thing, it moves."""
    if not any(map(str.isalnum, thing := printable(thing))):
        raise KgvqaError("The thing's name has no word. Type what the photo shows.")
    part = None if (part := part_of(photo, box)) == WHOLE else part
    # A phone may give every photo the same name.
    taken = {each.file for each in store.examples.all()}
    path = PureWindowsPath(printable(name).replace(":", " ")[-_LONGEST_NAME:])
    copies = (f" ({n})" * (n > 1) for n in count(1))
    files = (f"{thing}/{path.stem or 'photo'}{copy}{path.suffix}" for copy in copies)
    named = NamedPhoto(thing, photo, next(x for x in files if x not in taken), part)
    return add_photos(store, [named], UPLOAD_SOURCE, replaces=False) | {"thing": thing}


def add_photos(
    store: GraphStore, photos: Sequence[NamedPhoto], source: str, replaces: bool
) -> Report:
    """With `replaces`, the source's other examples go. Without, only those that have a new name."""
    extractor = Extractor.chosen()
    model, skipped, wanted = extractor.embedder_identity, list[str](), {}
    for photo in photos:
        try:
            content = example_content(photo.photo, photo.box)
        except PhotoError as fault:
            skipped.append(str(fault))
        else:
            key = digest(concept_name(photo.thing), content)
            wanted[key] = (
                photo,
                ExamplePhoto(key, photo.thing, content, photo.file, source, model, b""),
            )
    stored = store.examples.all()
    current = {(each.key, each.thing, each.model) for each in stored}
    new = [(x, each) for x, each in wanted.values() if (each.key, each.thing, model) not in current]
    faults = _encode(store, extractor, new)
    contents, named = {x.content for _, x in wanted.values()}, {(x.thing, x.file) for x in photos}
    unread = named - {(each.thing, each.file) for _, each in wanted.values()}
    gone = [
        each.key
        for each in stored
        if each.source == source and each.key not in wanted
        if (replaces and (each.thing, each.file) not in unread) or each.content in contents
    ]
    if gone:
        store.examples.remove(gone)
    things = {each.thing for _, each in wanted.values()}
    return {
        "photos": len(photos),
        "things": len(things),
        "added": len(new) - len(faults),
        "removed": len(gone),
        "skipped": skipped + faults,
        "confused": _confused(store, extractor, things),
        "without_facts": _without_facts(store, things),
        "store": store.place,
    }


def _encode(
    store: GraphStore, extractor: Extractor, new: Sequence[tuple[NamedPhoto, ExamplePhoto]]
) -> list[str]:
    """Each few are stored at once, so a command that is stopped goes on where it was."""
    faults = []
    if not new:
        return []
    # In one go, since the model is not kept.
    extractor.word_vectors([photo.thing for photo, _ in new])
    with progress("Example photos", len(new)) as advance:
        for part in chunks(new, _PHOTOS_PER_CHANGE):
            images, examples = [], []
            for (x, example), pixels in zip(part, opened([x.photo for x, _ in part]), strict=True):
                if isinstance(pixels, PhotoError):
                    faults.append(str(pixels))
                else:
                    images += crops_of(x.photo, [x.box]) if x.box else [pixels.image]
                    examples.append(example)
            if images:
                vectors = example_vectors(extractor, images, [each.thing for each in examples])
                examples = [x._replace(vectors=v) for x, v in zip(examples, vectors, strict=True)]
                store.examples.add(examples, list(map(thumbnail, images)))
            advance(len(part))
    return faults


def _confused(store: GraphStore, extractor: Extractor, things: set[str]) -> list[Report]:
    recogniser = Recogniser(store, extractor)
    names = set(map(recogniser.name_of, things))
    pairs = recogniser.index.confusions(names, _ROUNDS) if recogniser.examples else Counter()
    return [{"things": list(pair), "photos": n} for pair, n in pairs.most_common(_MOST_LISTED)]


def _without_facts(store: GraphStore, things: set[str]) -> list[str]:
    """If there are facts, these may be misspelt."""
    from retrieval.queries.names import unknown_names

    return [] if (facts := store.own_facts()).is_empty() else unknown_names(facts, things)


def list_examples(store: GraphStore) -> Report:
    files = defaultdict(list)
    for each in sorted(store.examples.all(), key=lambda each: (each.thing, each.file)):
        files[each.thing].append(each.file)
    return {"things": [{"name": name, "photos": photos} for name, photos in files.items()]}


def remove_examples(store: GraphStore, name: str) -> Report:
    """`name` is a thing, a photo as it is listed, or a folder that was ingested."""
    stored, folder = store.examples.all(), printable(str(Path(name).expanduser().resolve()))
    found = (
        of_thing(stored, name)
        or [each for each in stored if each.file == name]
        or [each for each in stored if each.source == folder]
    )
    if not found:
        raise KgvqaError(
            f"No example is of {name}, or from there. `kgvqa examples list` has them all."
        )
    return remove(store, found)


def of_thing(
    stored: Sequence[ExamplePhoto], thing: str, file: str | None = None
) -> list[ExamplePhoto]:
    concept = concept_name(thing)
    return [x for x in stored if file in (None, x.file) and concept_name(x.thing) == concept]


def remove(store: GraphStore, found: Sequence[ExamplePhoto]) -> Report:
    store.examples.remove([each.key for each in found])
    return {"removed": len(found), "things": sorted({each.thing for each in found})}


def remove_source(store: GraphStore, source: str) -> None:
    if keys := [each.key for each in store.examples.all() if each.source == source]:
        store.examples.remove(keys)
