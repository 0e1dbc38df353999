"""From nothing to cited answers on the page of `serve --edit`, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.kgvqa.page.test_asking import PHONE, ask, choose
from tests.support import CAT_PHOTO, CUP_PHOTO, MARKUP, kgvqa, serving

pytestmark = pytest.mark.slow

STOCK = f"""Stock, spring;;;
Code;Name;Supplier;Note
C-1;Tibbles;Acme;{MARKUP}
CUP-7;Espresso cup;Voltex;
"""


def load(page, name, text, label="Load a table"):
    page.get_by_role("link", name="Your things").first.click()
    file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
    page.get_by_label(label).set_input_files(file)


def store(page, report):
    page.get_by_role("button", name="Store").click()
    expect(page.locator("#status")).to_contain_text(report)


def go_and_ask(page, question):
    page.get_by_role("link", name="Ask").click()
    return ask(page, question)


def test_a_table_and_photos_get_from_a_phone_to_cited_answers(workspace, visit):
    with serving("--edit") as service:
        page = visit(service.url, **PHONE)
        page.on("dialog", lambda dialog: dialog.accept())

        load(page, "stock.csv", "Name,Price\nVice,#N/A\n")
        expect(page.get_by_role("alert")).to_contain_text("stock.csv, line 2: the Price is")
        expect(page.get_by_role("button", name="Store")).to_be_disabled()
        load(page, "stock.csv", STOCK)
        expect(page.locator("#reading tbody th")).to_have_text(["Tibbles", "Espresso cup"])
        expect(page.locator("#reading")).to_contain_text(
            "stock.csv, line 1: it is above the header"
        )
        for key, names in [("code", ["C-1", "CUP-7"]), ("Name", ["Tibbles", "Espresso cup"])]:
            page.get_by_label("Key column").fill(key)
            page.keyboard.press("Enter")
            expect(page.locator("#reading tbody th")).to_have_text(names)
        assert kgvqa("facts", "list")["files"] == []
        store(page, "Stored 5 facts as stock.csv.")

        page.get_by_label("Add example photos of").fill("cup-7")
        page.get_by_label("Choose its photos").set_input_files(CUP_PHOTO)
        expect(page.locator("#status")).to_have_text("Espresso cup has 1 new example photo.")

        page.get_by_role("link", name="Ask").click()
        choose(page, CAT_PHOTO)
        expect(page.locator("#subject strong")).to_have_text("cat")
        page.get_by_text("Not this?").click()
        page.get_by_label("This is").fill("tibbles")
        page.get_by_role("button", name="Save as an example").click()
        expect(page.locator("#subject strong")).to_have_text("Tibbles")
        turn = ask(page, "Who supplies this?")
        expect(turn.locator("mark")).to_have_text(["Acme"])
        expect(turn.locator(".example")).to_contain_text("Tibbles/chelsea.png")
        assert turn.locator(".example img").evaluate("image => image.naturalWidth") > 200

        load(page, "stock (1).csv", STOCK.replace("Acme", "Initech"))
        expect(page.get_by_label("Store it")).to_have_value("stock.csv")
        store(page, "as stock.csv.")
        expect(go_and_ask(page, "Who supplies this?").locator(".answer")).to_have_text("Initech")
        load(page, "other.csv", "Name,Supplier\nTibbles,Umbrella\n", "Replace stock.csv")
        store(page, "Stored 1 fact as stock.csv.")

        page.locator("#found summary", has_text="Tibbles").click()
        page.get_by_role("button", name="Remove Tibbles/chelsea.png").click()
        expect(page.locator("#status")).to_contain_text("Removed Tibbles")
        page.get_by_role("button", name="Remove stock.csv").click()
        expect(page.locator("#found strong")).to_have_text(["Espresso cup"])
        assert page.evaluate("[document.title, document.documentElement.scrollWidth]") == [
            "kgvqa",
            390,
        ]
    assert kgvqa("facts", "list")["files"] == []
    assert [each["name"] for each in kgvqa("examples", "list")["things"]] == ["Espresso cup"]


def test_the_page_outlasts_an_outage_of_neo4j(neo4j, visit):
    with serving("--edit") as service:
        page = visit(service.url)
        load(page, "stock.csv", STOCK)
        store(page, "Stored 5 facts")
        expect(go_and_ask(page, "Who supplies Tibbles?").locator("mark")).to_have_text(["Acme"])

        neo4j.kill()
        try:
            ask(page, "Who supplies the espresso cup?")
            expect(page.get_by_role("alert")).to_contain_text(neo4j.server.uri)
        finally:
            neo4j.start()
        page.get_by_role("button", name="Ask", exact=True).click()

        expect(page.locator(".answer")).to_have_text(["Voltex", "Acme"])
        expect(page.get_by_role("alert")).to_be_empty()
