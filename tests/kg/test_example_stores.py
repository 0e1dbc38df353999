import sqlite3
from contextlib import closing

import pytest

from kg.errors import UnavailableError
from kg.examples import ExamplePhoto

SAW, VICE = (
    ExamplePhoto(key, thing, "digest", "a.jpg", "folder", "model", b"\0\xff")
    for key, thing in (("a", "Säge'}) DELETE e //"), ("b", "Vice"))
)


def test_examples_come_back_as_they_were_stored_and_each_change_is_a_version(store):
    examples = store.examples
    assert (examples.version(), examples.all(), examples.things()) == (None, [], [])
    examples.add([VICE, SAW], [b"vice", b"saw"])
    first = examples.version()
    examples.add([renamed := VICE._replace(thing="VICE")], [b"new"])
    assert examples.all() == [SAW, renamed]
    assert examples.thumbnails(["a", "b", "c"]) == {"a": b"saw", "b": b"new"}
    second = examples.version()
    examples.remove(["b", "c"])
    assert (examples.things(), examples.thumbnails(["b"])) == ([SAW.thing], {})
    assert len({first, second, examples.version()}) == 3
    assert store.info() is None


def test_a_newer_or_damaged_file_is_refused_and_left_alone(workspace):
    examples, file = workspace.graph_store.examples, workspace.home / "graph" / "examples.sqlite"
    examples.add([SAW], [b""])
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(UnavailableError, match="Upgrade kgvqa"):
        examples.remove(["a"])
    file.write_bytes(b"no database" * 100)
    with pytest.raises(UnavailableError, match="ingest your examples again"):
        examples.add([SAW], [b""])
    assert file.read_bytes() == b"no database" * 100
