"""Asking on the service's page, in Chromium."""

import base64
import io
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support import (
    ASKED,
    CAT_PHOTO,
    CUP_PHOTO,
    FACTS,
    MARKUP,
    kgvqa,
    serving,
    write_dump,
)

pytestmark = pytest.mark.slow

PHONE = {"viewport": {"width": 390, "height": 720}, "has_touch": True, "is_mobile": True}
STOCK = f"""Item,Supplier,Price,Note
Spoon,Cutlery wholesaler,1.20 EUR,{MARKUP}
Cup,Pottery workshop,4.50 EUR,
"""
TRANSFER = """([encoded, name, text]) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([Uint8Array.fromBase64(encoded)], name));
    if (text) transfer.setData("text/plain", text);
    return transfer;
}"""
PASTE = "clipboardData => dispatchEvent(new ClipboardEvent('paste', {clipboardData}))"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    (folder / "stock.csv").write_text(STOCK)
    facts = [*FACTS, ("spoon", "UsedFor", "stirring_extraordinarily_thick_porridge", 2.0)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KGVQA_HOME", str(folder))
        kgvqa("ingest", "conceptnet", write_dump(folder / "dump.csv.gz", facts))
        kgvqa("ingest", "facts", folder / "stock.csv")
        with serving(KGVQA_TOKEN="open-sesame") as client:
            yield client


@pytest.fixture
def signed_in(service, visit):
    def signed_in(photo=None, **device):
        page = visit(service.url, **device)
        page.get_by_label("Token").fill("open-sesame")
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_label("Token")).to_be_hidden()
        if photo:
            choose(page, photo)
            expect(page.locator("#subject strong")).to_be_visible()
        return page

    return signed_in


def choose(page, photo):
    page.get_by_label("Choose or drop a photo").set_input_files(photo)


def ask(page, question):
    page.get_by_label("Question", exact=True).fill(question)
    page.get_by_role("button", name="Ask", exact=True).click()
    return page.locator(".turn").first


def upload(image):
    image.save(file := io.BytesIO(), "PNG")
    return {"name": "photo.png", "mimeType": "image/png", "buffer": file.getvalue()}


def transfer(page, content, name, text=""):
    return page.evaluate_handle(TRANSFER, [base64.b64encode(content).decode(), name, text])


def point(page, across, down):
    photo = page.locator("#photo").bounding_box()
    return photo["x"] + across * photo["width"], photo["y"] + down * photo["height"]


def test_answers_stay_under_their_questions_and_show_their_sources(signed_in):
    page = signed_in(CUP_PHOTO)

    turn = ask(page, "Who supplies the spoon?")
    expect(turn.locator(".confidence")).to_contain_text("likely")
    expect(turn.locator("figcaption")).to_have_text("stock.csv, row 2")
    expect(turn.locator("dt")).to_have_text(["Item", "Supplier", "Price", "Note"])
    expect(turn.locator("dd")).to_have_text(["Spoon", "Cutlery wholesaler", "1.20 EUR", MARKUP])
    expect(turn.locator("mark")).to_have_text(["Cutlery wholesaler"])
    # In the 600 by 400 photo, the spoon lies to the right of the cup.
    assert page.locator(".box.cited").bounding_box()["x"] == pytest.approx(
        point(page, 0.54, 0)[0], abs=25
    )
    turn = ask(page, "What does the spoon weigh?")
    expect(turn.locator(".reason")).to_have_text("Your tables do not say that about Spoon.")
    turn = ask(page, "Which object do you drink from?")
    expect(turn.locator(".source")).to_have_text("From ConceptNet")
    expect(turn.locator(".fact").first).to_have_text("cup is used for drink")

    answers = ["cup", "I don't know", "Cutlery wholesaler"]
    expect(page.locator(".answer")).to_have_text(answers)
    turn.get_by_role("button", name="cup, in the photo").first.focus()
    expect(page.locator(".box.lit").first).to_have_text("cup")
    assert page.title() == "kgvqa"
    choose(page, CAT_PHOTO)
    expect(page.locator(".turn")).to_have_count(0)


def test_another_subject_is_picked_by_a_click_a_box_or_a_list(signed_in):
    page = signed_in(CUP_PHOTO)
    subject = page.locator("#subject strong")
    expect(subject).to_have_text("cup")

    page.mouse.click(*point(page, 0.6, 0.72))
    expect(subject).to_have_text("spoon")
    page.get_by_role("button", name="What is the price of this?").click()
    expect(page.locator(".answer")).to_have_text("1.20 EUR")

    page.mouse.move(*point(page, 0.7, 0.75))
    page.mouse.down()
    page.mouse.move(*point(page, 0.27, 0.03), steps=3)
    page.mouse.up()
    expect(subject).to_have_text("cup")
    expect(ask(page, "What does this cost?").locator(".answer")).to_have_text("4.50 EUR")

    page.get_by_text("Not this?").click()
    expect(page.get_by_label("Ask about").locator(":checked")).to_have_text("The box that you drew")
    page.get_by_label("Ask about").select_option(label="spoon, centre")
    expect(subject).to_have_text("spoon")
    expect(page.get_by_label("This is")).to_be_hidden()
    expect(page.locator("#correction")).to_contain_text("kgvqa serve --edit", use_inner_text=True)


def test_things_are_browsed_and_asked_about_without_a_photo(signed_in):
    page = signed_in()
    expect(ask(page, "Who supplies the cup?").locator(".answer")).to_have_text("Pottery workshop")

    page.get_by_role("link", name="Your things").first.click()
    expect(page.locator("#found strong")).to_have_text(["Cup", "Spoon"])
    expect(page.get_by_text("Nothing can be changed here")).to_be_visible()
    expect(page.get_by_role("button", name="Remove")).to_have_count(0)
    page.get_by_label("Search").fill("CUTLERY")
    expect(page.locator("#found strong")).to_have_text(["Spoon"])
    page.locator("#found summary").click()
    page.get_by_role("button", name="Ask about it").click()

    expect(ask(page, "What does it cost?").locator(".answer")).to_have_text("1.20 EUR")


def test_on_a_phone_the_answer_and_the_lit_box_are_seen_together(signed_in):
    tall = Image.new("RGB", (600, 1000), "white")
    tall.paste(Image.open(CUP_PHOTO))
    page = signed_in(upload(tall), **PHONE)

    for question in ("Who supplies the spoon?", "Which object is used for stirring porridge?"):
        turn = ask(page, question)
        expect(turn.locator(".answer")).to_be_in_viewport(ratio=1)
    turn.get_by_role("button", name="spoon, in the photo").first.tap()

    expect(page.locator(".box.lit").first).to_be_in_viewport(ratio=0.99)
    photo, answer = page.locator("#photo").bounding_box(), turn.locator(".answer").bounding_box()
    assert 0 <= photo["y"] < photo["y"] + photo["height"] <= answer["y"]
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    broken_words = """fact => [...fact.querySelectorAll("*")].flatMap(({firstChild}) =>
        [...firstChild.data.matchAll(/\\S+/g)].filter(word => {
            const range = new Range();
            range.setStart(firstChild, word.index);
            range.setEnd(firstChild, word.index + word[0].length);
            return range.getClientRects().length > 1;
        }))"""
    assert turn.locator(".fact").first.evaluate(broken_words) == []


def test_on_a_busy_photo_only_the_cited_thing_has_a_label(signed_in):
    busy = Image.new("RGB", (1200, 800))
    for n, photo in enumerate([CUP_PHOTO, CUP_PHOTO, CUP_PHOTO, CAT_PHOTO]):
        busy.paste(Image.open(photo).resize((600, 400)), (600 * (n % 2), 400 * (n // 2)))
    page = signed_in(upload(busy))

    expect(ask(page, ASKED["cat"]).locator(".answer")).to_have_text("cat")

    assert page.locator(".box").count() > 4
    expect(page.locator(".box span:visible")).to_have_text(["cat"])


def test_the_token_is_asked_for_at_once_and_kept(service, visit):
    page = visit(service.url)
    fault, token = page.locator("#access-fault"), page.get_by_label("Token")
    expect(fault).to_contain_text("needs its token")
    choose(page, CAT_PHOTO)
    page.keyboard.type("Why")
    expect(page.get_by_role("alert")).to_contain_text("needs its token")
    expect(page.get_by_label("Question", exact=True)).to_be_focused()

    for typed, message in [("open\u2013sesame", "dash"), ("sesame", "That token is wrong. Enter")]:
        token.fill(typed)
        token.press("Enter")
        expect(fault).to_contain_text(message)
    token.fill(" open-sesame ")
    token.press("Enter")
    expect(page.locator("#subject strong")).to_have_text("cat")

    page.reload()
    expect(ask(page, "Who supplies the cup?").locator(".answer")).to_have_text("Pottery workshop")
    expect(token).to_be_hidden()


def test_an_empty_question_or_a_renamed_file_does_not_lose_the_photo(signed_in, tmp_path):
    page, held = signed_in(), []
    page.route("**/photo", held.append, times=1)
    with page.expect_request("**/photo"):
        choose(page, file := shutil.copy(CAT_PHOTO, tmp_path))
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("Type a question first.")
    held[0].continue_()
    expect(page.locator("#photo")).to_be_visible()

    shutil.move(file, tmp_path / "renamed.png")
    expect(ask(page, ASKED["cat"]).locator(".answer")).to_have_text("cat")


def test_a_photo_is_dropped_or_pasted_but_not_with_text(signed_in, heic):
    page = signed_in()
    dropped = transfer(page, heic(Image.open(CAT_PHOTO)), "IMG_1.HEIC")
    page.dispatch_event("body", "drop", {"dataTransfer": dropped})
    expect(page.locator("#subject strong")).to_have_text("cat")

    page.evaluate(PASTE, transfer(page, CUP_PHOTO.read_bytes(), "image.png", "Who supplies this?"))
    assert page.locator("#subject strong").all_inner_texts() == ["cat"]
    page.evaluate(PASTE, transfer(page, CUP_PHOTO.read_bytes(), "image.png"))
    expect(page.locator("#subject strong")).to_have_text("cup")


def test_an_error_is_put_in_words_and_leaves_nothing_marked(signed_in, tmp_path):
    page = signed_in(CAT_PHOTO)
    alert = page.get_by_role("alert")
    ask(page, ASKED["cat"])
    expect(page.locator(".box.cited")).to_have_count(1)

    page.context.set_offline(True)
    ask(page, "Why?")
    expect(alert).to_contain_text("The service did not answer")
    expect(page.locator(".box.cited, .box.lit")).to_have_count(0)
    expect(page.get_by_label("Question", exact=True)).to_have_value("Why?")

    page.context.set_offline(False)
    choose(page, {"name": "a.png", "mimeType": "image/png", "buffer": CAT_PHOTO.read_bytes()[:999]})
    expect(alert).to_contain_text("is not a picture that can be read")
    with (tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(65 * 2**20)
    choose(page, file.name)
    expect(alert).to_have_text("huge.jpg is over 64 MiB. Scale it down.")


def test_ask_over_http_answers_as_the_command_does(service):
    token = {"Authorization": "Bearer open-sesame"}
    asked = {"question": ASKED["cat"], "labels": "cat,cup"}
    expected = kgvqa("ask", "-q", ASKED["cat"], "--labels", "cat,cup")
    assert service.post("/ask", json=asked).status_code == 401
    assert service.post("/ask", json=asked, headers=token).json() == expected
    assert service.post("/ask", json=[asked | {"id": 7}], headers=token).json() == [
        {"id": 7} | expected
    ]
    upload = {"files": {"image": CAT_PHOTO.read_bytes()}, "headers": token}
    reply = service.post("/ask", data={"question": ASKED["cat"]}, **upload).json()
    assert reply == kgvqa("ask", "-q", ASKED["cat"], "--image", CAT_PHOTO)
