"""Tables, things and example photos over HTTP."""

import io

import pytest
from PIL import Image

from tests.support import CAT_PHOTO, CUP_PHOTO, kgvqa, serving

pytestmark = pytest.mark.slow

STOCK = b"Name,Code,Supplier,Price (EUR)\nTibbles,C-1,Acme,20\nEspresso cup,CUP-7,Voltex,4.50\n"
CHANGES = [
    *(("POST", path) for path in ("/tables", "/tables/preview", "/examples")),
    *(("DELETE", path) for path in ("/tables?file=stock.csv", "/examples?thing=Tibbles")),
]


def add(client, thing, photo, **fields):
    files = {"image": ("C:\\fakepath\\image.png", photo.read_bytes())}
    return client.post("/examples", data={"thing": thing, **fields}, files=files)


def subject(client, photo, **fields):
    reply = client.post("/photo", data=fields, files={"image": photo.read_bytes()}).json()
    return reply["subject"]["name"], reply["confidence"]


def test_tables_and_examples_are_changed_on_each_store(store):
    with serving("--edit", KGVQA_TOKEN="sesame") as client:
        assert {client.request(*each).status_code for each in CHANGES} == {401}
        client.headers["Authorization"] = "Bearer sesame"
        for foreign in ({"Origin": "https://site.example"}, {"Sec-Fetch-Site": "cross-site"}):
            calls = [*CHANGES, ("GET", "/examples/photo?thing=a&file=b")]
            assert {client.request(*each, headers=foreign).status_code for each in calls} == {403}
        assert client.get("/things").json() == {"things": [], "more": 0}

        assert client.post("/tables", files={"table": ("stock.csv", STOCK)}).json()["facts"] == 6
        row = client.get("/tables/row", params={"file": "stock.csv", "row": 3}).json()
        assert [cell["text"] for cell in row["cells"]] == "Espresso cup,CUP-7,Voltex,4.50".split(
            ","
        )
        assert client.get("/suggestions?name=C-1").json()[:2] == [
            "What is the supplier of this?",
            "What is the price of this?",
        ]

        # A phone calls every photo the same, and a wrong name is put right by a second try.
        for thing, photo in [("cup-7", CAT_PHOTO), ("cup-7", CUP_PHOTO), ("TIBBLES", CAT_PHOTO)]:
            assert add(client, thing, photo).json()["added"] == 1
        assert client.get("/examples").json()["things"] == [
            {"name": "Espresso cup", "photos": ["Espresso cup/image (2).png"]},
            {"name": "Tibbles", "photos": ["Tibbles/image.png"]},
        ]
        assert add(client, "Saucer", CUP_PHOTO, box="50,100,500,400").json()["without_facts"]
        assert subject(client, CAT_PHOTO) == ("Tibbles", 1)
        assert subject(client, CUP_PHOTO, note="is ignored") == ("Espresso cup", 1)
        assert subject(client, CUP_PHOTO, box="50,100,500,400") == ("Saucer", 1)
        [example] = client.get("/thing?name=saucer").json()["examples"]
        thumbnail = Image.open(io.BytesIO(client.get("/examples/photo", params=example).content))
        assert thumbnail.size == (384, 256)

        assert client.delete("/examples", params=example).json()["removed"] == 1
        assert client.delete("/examples", params=example).status_code == 404
        assert client.delete("/tables?file=./stock.csv").status_code == 422
        assert client.delete("/tables?file=stock.csv").json()["removed"] == 6
        assert client.get("/tables").json() == {"tables": [], "editable": True}
        for reply, cause in [
            (add(client, " - ", CAT_PHOTO), "has no word"),
            (add(client, "Cat", CAT_PHOTO, box="0,0,1,1"), "almost nothing"),
            (client.post("/examples", data={"thing": "a", "image": str(CAT_PHOTO)}), "not a path"),
            (client.post("/tables", files={"table": b" " * 2**26}), "table is over 64 MiB"),
            (client.post("/photo", files={"image": b" " * 2**26}), "Scale it down"),
            (client.get("/things?limit=0"), "limit: "),
        ]:
            assert cause in reply.json()["detail"]
    assert len(kgvqa("examples", "list")["things"]) == 2
