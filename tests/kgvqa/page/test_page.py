"""The service's page and the file of `explain`, in Chromium."""

import base64
import io
import shutil
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import kgvqa as package
from tests.support import (
    ASKED,
    CAT_PHOTO,
    CUP_PHOTO,
    HUNG_SECONDS,
    TINY,
    TINY_NSM,
    error_of,
    ingest,
    kgvqa,
    require,
    serving,
    write_dump,
    write_fvqa,
    write_gqa,
    write_lines,
    write_okvqa,
)

pytestmark = pytest.mark.slow

MARKUP = "</script><img src=x onerror=document.title=1>"
PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
expect.set_options(timeout=1000 * HUNG_SECONDS)


@pytest.fixture(scope="module", autouse=True)
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    (folder / "kitchen.tsv").write_text(
        f"head\trelation\ttail\tsource\nspoon\tpolished with\tchalk\t{MARKUP}"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KGVQA_HOME", str(folder))
        kgvqa("ingest", "conceptnet", write_dump(folder / "dump.csv.gz"))
        kgvqa("ingest", "facts", folder / "kitchen.tsv")
        yield folder


@pytest.fixture(scope="module")
def service(home):
    with serving(KGVQA_TOKEN="sesame") as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    require(shutil.which("chromium"), "the page's tests need chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a page. It may then neither fail in its script, nor load from another place."""
    faults, contexts = [], []

    def visit(url, **device):
        contexts.append(browser.new_context(**device))
        contexts[-1].set_default_timeout(1000 * HUNG_SECONDS)
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on(
            "console", lambda message: "Security Policy" in message.text and faults.append(message)
        )
        page.on("request", lambda sent: sent.url.startswith((url, "data:")) or faults.append(sent))
        page.goto(url)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


def let_in(page, photo):
    page.get_by_label("Choose or drop a photo").set_input_files(photo)
    expect(page.get_by_role("alert")).to_contain_text("needs its token")
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.type("sesame")


def test_with_the_keyboard_a_node_lights_up_its_box(service, visit):
    page = visit(service.url)
    let_in(page, CUP_PHOTO)
    page.keyboard.press("Shift+Tab")
    page.keyboard.type("What is the spoon polished with?\n")

    expect(page.locator("#answer")).to_have_text("chalk")
    expect(page.locator("#confidence")).to_contain_text("%")
    expect(page.locator("#facts li")).to_have_text(
        [f"spoon polished with chalk [kitchen.tsv, row 2: {MARKUP}]"]
    )
    expect(page.locator(".box.lit")).to_have_count(0)
    for _ in ("token", "button", "spoon"):
        page.keyboard.press("Tab")
    expect(page.locator(".box.lit")).to_have_text(["spoon"])
    # In the 600 by 400 photo, the spoon lies to the right of the cup.
    photo, box = (page.locator(each).bounding_box() for each in ("#photo", ".box.lit"))
    assert (box["x"] - photo["x"]) / photo["width"] == pytest.approx(0.54, abs=0.05)
    assert page.title() == "kgvqa"


def test_on_a_phone_a_dropped_heic_is_shown_and_nothing_overflows(service, visit, heic):
    page = visit(service.url, **PHONE)
    let_in(page, CUP_PHOTO)
    script = """encoded => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([Uint8Array.fromBase64(encoded)], "IMG_1.HEIC"));
        return transfer;
    }"""
    dropped = page.evaluate_handle(script, base64.b64encode(heic(Image.open(CAT_PHOTO))).decode())
    page.dispatch_event("body", "drop", {"dataTransfer": dropped})
    page.get_by_label("Question").fill("Which animal can purr?")
    page.get_by_role("button", name="Ask").tap()

    expect(page.locator("#answer")).to_have_text("cat")
    page.get_by_role("img", name="cat, in the photo").tap()
    expect(page.locator(".box.lit").first).to_have_text("cat")
    assert page.evaluate("[photo.naturalWidth, document.documentElement.scrollWidth]") == [451, 360]


def test_errors_are_shown_in_words(service, visit):
    page = visit(service.url)
    alert, button = page.get_by_role("alert"), page.get_by_role("button", name="Ask")
    button.click()
    expect(alert).to_have_text("Choose a photo first.")
    let_in(
        page, {"name": "cut.png", "mimeType": "image/png", "buffer": CAT_PHOTO.read_bytes()[:999]}
    )
    button.click()
    expect(alert).to_have_text("Type a question first.")
    page.get_by_label("Question").fill("Why?")
    button.click()
    expect(alert).to_contain_text("is not a picture that can be read")
    page.context.set_offline(True)
    button.click()
    expect(alert).to_contain_text("The service did not answer")


def test_ask_over_http_answers_as_the_command_does(service):
    token = {"Authorization": "Bearer sesame"}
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


def test_explain_writes_the_view_with_routes_and_their_map(visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ingest("fvqa", write_fvqa(tmp_path / "fvqa"))
    run = kgvqa("train", "--dataset", "fvqa", *TINY, "--set=iterations=3")["run"]
    exif = Image.Exif()
    exif[0x010F] = "Secret Camera"
    Image.open(CAT_PHOTO).save("cat.jpg", exif=exif)

    result = kgvqa("explain", "-q", f"{ASKED['cat']} {MARKUP}", "--image", "cat.jpg", "--run", run)
    only_the_map = kgvqa("explain", "--run", run)

    page = visit(f"file://{result['file']}")
    expect(page.locator("#asked")).to_contain_text(MARKUP)
    expect(page.locator("#answer")).to_have_text(result["answer"])
    assert result["answer"].startswith("cat")
    expect(page.locator("#routes line")).to_have_count(3 * 5 * 5)
    first_gate = result["routes"]["gates"][0][0][1]
    expect(page.locator("#routes line").nth(1)).to_have_text(
        f"focal context to identity: {first_gate:.2f}"
    )
    expect(page.locator("#map circle")).to_have_count(8 + 1)
    shown = base64.b64decode(page.locator("#photo").get_attribute("src").partition(",")[2])
    assert not Image.open(io.BytesIO(shown)).getexif()
    assert only_the_map["file"] != result["file"]
    expect(visit(f"file://{only_the_map['file']}").locator("#map circle")).to_have_count(8)
    assert ".html" in error_of("explain", "--run", run, "-o", "cat.jpg")


def test_a_state_machines_steps_are_shown_in_the_file_and_on_the_page(visit, tmp_path):
    kgvqa("ingest", "dataset", "gqa", "--from", write_gqa(tmp_path))
    run = kgvqa("train", "--dataset", "gqa", *TINY_NSM, "--set=epochs=1")["run"]
    question = "What color is the cup?"
    options = "-q", question, "--image", CUP_PHOTO, "--run", run, "-o", tmp_path / "steps.html"
    result = kgvqa("explain", *options)
    first = result["traversal"][0]
    share, label = max(zip(first["objects"], (o["label"] for o in result["objects"]), strict=True))

    def check(page):
        steps = page.locator("#steps button")
        expect(steps).to_have_count(3)
        expect(steps.last).to_have_attribute("aria-pressed", "true")
        steps.first.click()
        expect(steps.first.locator("span")).to_have_text([each["word"] for each in first["words"]])
        expect(page.locator("#picture")).to_contain_text(f"{label} {share:.0%}")

    check(visit(f"file://{result['file']}"))
    with serving("--run", run) as service:
        page = visit(service.url)
        page.set_input_files("#file", CUP_PHOTO)
        page.fill("#question", question)
        page.press("#question", "Enter")
        check(page)
    assert "no routes" in error_of("explain", "--run", run)


def test_the_errors_of_a_score_can_be_browsed(visit, home, tmp_path):
    folder = write_okvqa(tmp_path / "okvqa")
    (folder / "val2014").mkdir()
    shutil.copy(CAT_PHOTO, folder / "val2014/COCO_val2014_000000000024.jpg")
    ingest("okvqa", folder)
    answers = {10 * n: "dog" if n % 2 else MARKUP for n in range(24, 32)}
    report = package.evaluate("okvqa", predictions=answers, details=tmp_path / "errors.html")

    page = visit(Path(report["details"]).as_uri(), **PHONE)

    rows = page.locator("#rows > li")
    expect(page.locator("#summary")).to_contain_text("okvqa val: 25.00 (95% interval")
    expect(rows).to_have_count(6)
    page.get_by_label("Category").select_option(label="Plants and Animals: 50.0 on 4")
    expect(rows.locator("strong")).to_have_text([MARKUP] * 2)
    assert rows.locator("img").evaluate_all("all => all.map(e => e.naturalWidth)") == [240]
    page.get_by_label("Show").select_option("right")
    page.get_by_label("With the text").fill("290")
    expect(rows).to_contain_text(["Expected: dog ×10"])
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize(
    ("size", "drawn"), [({"width": 902, "height": 600}, ["50%"]), ({}, [])], ids=["known", "not"]
)
def test_boxes_from_a_larger_copy_are_scaled_or_left_out(visit, tmp_path, size, drawn):
    folder, name = write_okvqa(tmp_path / "okvqa"), "COCO_val2014_000000000024.jpg"
    (folder / "val2014").mkdir()
    shutil.copy(CAT_PHOTO, folder / "val2014" / name)
    cat = {"image": name, "objects": [{"label": "cat", "box": [451, 0, 902, 600]}], **size}
    write_lines(folder / "detections.jsonl", [cat])
    ingest("okvqa", folder, "--available-only")

    page = visit(Path(package.explain("okvqa", 240, output=tmp_path / "a.html")["file"]).as_uri())

    expect(page.locator("#note")).to_contain_text("Expected: cat.")
    assert page.locator(".box").evaluate_all("all => all.map(e => e.style.left)") == drawn
    expect(page.locator("#tags li")).to_have_count(1 - len(drawn))
