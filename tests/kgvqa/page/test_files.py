"""The files of `explain` and `eval --details`, and the page with each model, in Chromium."""

import base64
import io
import shutil
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

import kgvqa as package
from tests.kgvqa.training.test_own_model import EXAMPLE
from tests.support import (
    ASKED,
    CAT_PHOTO,
    CUP_PHOTO,
    MARKUP,
    TINY,
    TINY_NSM,
    error_of,
    ingest,
    kgvqa,
    serving,
    write_dump,
    write_fvqa,
    write_gqa,
    write_lines,
    write_okvqa,
)

pytestmark = pytest.mark.slow

PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}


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


def asked_on(page, photo, question):
    page.set_input_files("#file", photo)
    page.fill("#question", question)
    page.press("#question", "Enter")
    return page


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
    expect(page.locator(".turn h2")).to_contain_text(MARKUP)
    expect(page.locator(".answer")).to_have_text(result["answer"])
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
    with serving("--run", run) as service:
        page = asked_on(visit(service.url), "cat.jpg", ASKED["cat"])
        expect(page.locator(".answer")).to_have_text(result["answer"])
        expect(page.locator(".fact").first).to_contain_text("cat")


def test_the_page_answers_with_a_model_of_ones_own(visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("served_model.py").write_text(EXAMPLE)
    ingest("okvqa", write_okvqa(tmp_path / "okvqa"))
    model = "--model", "served_model.py:Pooled"
    run = kgvqa("train", "--dataset", "okvqa", *model, *TINY)["run"]
    expected = kgvqa("ask", "-q", ASKED["cat"], "--image", CAT_PHOTO, "--run", run, *model)

    with serving("--run", run, *model) as service:
        page = asked_on(visit(service.url), CAT_PHOTO, ASKED["cat"])
        expect(page.locator(".answer")).to_have_text(expected["answer"])


def test_explain_marks_the_cited_cell_without_a_service(visit, tmp_path):
    asked = "-q", "What is the spoon polished with?", "--labels", "spoon"
    page = visit(Path(kgvqa("explain", *asked, "-o", tmp_path / "a.html")["file"]).as_uri())

    expect(page.locator(".table-row dd")).to_have_text(["spoon", "polished with", "chalk", MARKUP])
    expect(page.locator("mark")).to_have_text(["chalk"])


def test_a_state_machines_steps_are_shown_in_the_file_and_on_the_page(visit, tmp_path):
    kgvqa("ingest", "dataset", "gqa", "--from", write_gqa(tmp_path))
    run = kgvqa("train", "--dataset", "gqa", *TINY_NSM, "--set=epochs=1")["run"]
    question = "What color is the cup?"
    options = "-q", question, "--image", CUP_PHOTO, "--run", run, "-o", tmp_path / "steps.html"
    result = kgvqa("explain", *options)
    first = result["traversal"][0]
    share, label = max(zip(first["objects"], (o["label"] for o in result["objects"]), strict=True))

    def check(page):
        steps = page.locator(".steps button")
        expect(steps).to_have_count(3)
        expect(steps.last).to_have_attribute("aria-pressed", "true")
        steps.first.click()
        expect(steps.first.locator("span")).to_have_text([each["word"] for each in first["words"]])
        expect(page.locator("#picture")).to_contain_text(f"{label} {share:.0%}")

    check(visit(f"file://{result['file']}"))
    with serving("--run", run) as service:
        check(asked_on(visit(service.url), CUP_PHOTO, question))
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

    expect(page.locator(".turn")).to_contain_text("Expected: cat.")
    assert page.locator(".box").evaluate_all("all => all.map(e => e.style.left)") == drawn
    expect(page.locator("#tags li")).to_have_count(1 - len(drawn))
