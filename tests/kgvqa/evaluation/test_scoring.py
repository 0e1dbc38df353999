"""What is saved, shown and scored of an answer."""

import json

from tests.support import (
    ASKED,
    TINY,
    ingest,
    kgvqa,
    results_of,
    write_lines,
    write_okvqa,
)

TRAIN = "train", "--dataset", "okvqa", "--no-knowledge", *TINY


def okvqa_with(folder, answers):
    """`answers` has, for each label, its ten pairs of answer and raw answer."""
    for path in write_okvqa(folder).glob("*annotations.json"):
        stored = json.loads(path.read_text())
        for each in stored["annotations"]:
            pairs = answers[each["answers"][0]["answer"]]
            each["answers"] = [{"answer": stem, "raw_answer": raw} for stem, raw in pairs]
        path.write_text(json.dumps(stored))
    return folder


def scored(tmp_path, answer, *options):
    results = [{"question_id": 10 * n, "answer": answer} for n in range(24, 32)]
    file = write_lines(tmp_path / "results.json", [results])
    return kgvqa("eval", "--dataset", "okvqa", "--predictions", file, *options)


def test_answers_are_saved_and_shown_as_given_and_normalised_once(workspace, tmp_path):
    odd = {"cat": "none", "dog": "a", "cup": "1,5. t-shirt's", "knife": "race"}
    written = odd | {"knife": "racing"}
    answers = {x: [(odd[x], written[x])] * 9 + [("other", "other")] for x in odd}
    ingest("okvqa", okvqa_with(tmp_path / "okvqa", answers))

    report = kgvqa(*TRAIN, "--set=epochs=30")

    assert {each["answer"] for each in results_of(report)} == set(odd.values())
    again = kgvqa("eval", "--dataset", "okvqa", "--predictions", report["predictions"])
    assert report["accuracy"] == again["accuracy"] == 100
    for label, shown in written.items():
        asked = "--question", ASKED[label], "--labels", label, "--run", report["run"]
        assert kgvqa("ask", *asked)["answer"] == shown
    assert (scored(tmp_path, "race")["accuracy"], scored(tmp_path, "racing")["accuracy"]) == (25, 0)
    assert "`answer` field" in report["rule"]


def test_the_official_rule_is_the_default_and_stemming_is_recorded(workspace, tmp_path):
    ingest("okvqa", okvqa_with(tmp_path / "okvqa", dict.fromkeys(ASKED, [("horse", "horse")] * 10)))
    for answer in ("Horse.", "horses"):
        plain, stemmed = scored(tmp_path, answer), scored(tmp_path, answer, "--stem")
        assert (plain["accuracy"], stemmed["accuracy"]) == (0, 100)
    assert plain["rule"].startswith("official VQA accuracy") and "no stemming" in plain["rule"]
    assert stemmed["rule"].endswith("field, but after Porter stemming")

    kgvqa("eval", "--dataset", "okvqa", "--run", kgvqa(*TRAIN)["run"], "--stem")
    assert kgvqa("status")["runs"][0]["accuracy"].keys() == {"val", "val (stemmed)"}
