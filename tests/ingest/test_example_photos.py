import pytest

from ingest.example_photos import photos_of_folder, photos_of_table
from ingest.facts import read_facts
from kg.errors import KgvqaError


def named(folder, *files):
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).touch()
    return [(each.thing, each.file) for each in photos_of_folder(folder)]


def test_a_thing_is_named_by_its_subfolder_or_its_file(tmp_path):
    files = "Drill/IMG_1.HEIC", "Drill/.hidden.jpg", "TW-200.v2.png", "Vice (2).jpg", "notes.txt"
    assert named(tmp_path, *files) == [
        ("Drill", "Drill/IMG_1.HEIC"),
        ("TW-200.v2", "TW-200.v2.png"),
        ("Vice", "Vice (2).jpg"),
    ]


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("IMG_0042.jpg", "does not say what it shows"),
        ("tools/Drill/1.jpg", "could show tools or Drill"),
        ("notes.txt", "holds no photo"),
    ],
)
def test_an_unclear_folder_is_refused_with_the_remedy(tmp_path, file, cause):
    with pytest.raises(KgvqaError, match=f"{cause}.* subfolder"):
        named(tmp_path, file)


def test_only_a_column_of_paths_gives_photos(tmp_path):
    (table := tmp_path / "stock.csv").write_text(
        "Name,Photos,Web,Note\n"
        "Drill,a.JPG; b\\c.png,https://example.org/a.jpg,see a.jpg\n"
        "Vice,,https://example.org/b.jpg,heavy\nSaw,,,sharp\n"
    )
    photos = photos_of_table(read_facts(table).table, table)
    assert [each[:2] for each in photos] == [
        ("Drill", tmp_path / "a.JPG"),
        ("Drill", tmp_path / "b" / "c.png"),
    ]
