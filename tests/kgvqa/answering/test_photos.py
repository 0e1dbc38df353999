"""Questions about a photo: the weighing, the citations, the refusals, and `eval --pipeline`."""

import json
import math
import shutil

import pytest

import kgvqa as package
from kgvqa import Engine, engine
from kgvqa.answering.fusion import FILE
from kgvqa.vlm.interface import NEGLIGIBLE
from tests.support import (
    CAT_PHOTO,
    CUP_PHOTO,
    FACTS,
    embedded,
    error_of,
    kgvqa,
    output_of,
    serving,
    slow,
    write_dump,
)

pytestmark = embedded

STOCK = "Item,Price,Supplier\nCup,4.50 EUR,Pottery\nKnife,9.00 EUR,Forge\nKettle,20.00 EUR,Forge\n"


class ScriptedModel:
    """It says `answers` to any question, and sees only the things in `present`."""

    name = "scripted"

    def __init__(self):
        self.answers, self.present, self.asked = {}, [], []

    def propose(self, prompt):
        self.asked.append(prompt)
        return {text: math.log(each) for text, each in self.answers.items()}

    def score(self, prompt, answers):
        if prompt.question.startswith("Is there any"):
            return [-0.1, -5][:: 1 if any(x in prompt.question for x in self.present) else -1]
        return [NEGLIGIBLE] * len(answers)


@pytest.fixture
def model(graph, monkeypatch):
    monkeypatch.setattr(engine, "chosen_model", lambda _: scripted)
    return (scripted := ScriptedModel())


def ask(question, labels, **options):
    with Engine() as opened:
        return opened.ask(question, labels=labels.split(","), image=CUP_PHOTO, **options)


def test_the_graph_overrules_a_doubtful_model_only_where_facts_can_tell(model):
    model.answers = {"Dog.": 0.4, "Cat": 0.3}
    chosen = ask("Which animal in the picture can purr?", "cat,dog")
    assert (chosen.answer, chosen.source) == ("cat", "conceptnet")
    assert [path.text for path in chosen.paths] == ["cat can purr"]

    model.answers = {"White": 0.5, "Black": 0.2}
    seen = ask("What colour is the cat?", "cat,dog")
    assert (seen.answer, seen.source, seen.paths) == ("white", "picture", [])


@pytest.mark.parametrize(
    ("question", "labels", "said", "cited"),
    [
        ("What is this used for?", "cup", "Drinking", ["cup is used for drink"]),
        ("What is this used for?", "cup", "Decoration", []),
        ("Which object is used for cutting?", "cup", "Knife", ["knife is used for cut"]),
        ("Which animal is asleep?", "cat,dog", "Dog", []),
        ("What animal is this?", "cat", "Cat", []),
        ("Can this purr?", "cat", "Yes", []),
    ],
)
def test_only_a_fact_that_says_so_is_cited(model, question, labels, said, cited):
    model.answers, model.present = {said: 0.9}, ["knife"]
    answer = ask(question, labels)
    assert (answer.answer, [path.text for path in answer.paths]) == (said.lower(), cited)
    assert answer.source == ("conceptnet" if cited else "picture")


@pytest.mark.parametrize(
    ("question", "said"),
    [("Which animal in the picture can purr?", "Cat"), ("What is this used for?", "Drinking")],
)
def test_removing_the_cited_facts_lowers_the_confidence(model, tmp_path, question, said):
    model.answers = {said: 0.6, "Something": 0.2}
    before = ask(question, "cat,cup")
    cited = {(edge.head, edge.tail) for path in before.paths for edge in path.edges}
    others = [fact for fact in FACTS if (fact[0], fact[2]) not in cited]
    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "fewer.csv.gz", others))

    after = ask(question, "cat,cup")

    assert (after.answer, after.source) == (before.answer, "picture")
    assert cited and after.confidence < before.confidence


def test_no_weight_lets_a_fact_count_against_its_answer(store):
    for parts in json.loads(FILE.read_text()).values():
        for term, weights in (parts["ranking"] | parts["calibration"]).items():
            assert min(weights) >= 0 or not any(x in term for x in ("graph", "linked", "supported"))


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ("the", "asks nothing"),
        ("???", "asks nothing"),
        ("Blorp fizzle wug snark?", 'I do not know "blorp"'),
        ("Что это?", "ask in English"),
        ("What is the horse doing?", 'I do not see "the horse"'),
        ("What colour is the guitar?", 'I do not see "the guitar"'),
        ("Which object is used for cutting?", "nothing in the photo that fits"),
        ("How much does this cost?", "Only your tables"),
        ("Who supplies it?", "Only your tables"),
        ("When does this expire?", "Only your tables"),
    ],
)
def test_refusals(model, question, reason):
    model.answers = {"Scissors": 0.9}
    answer = ask(question, "cat")
    assert (answer.answer, answer.source) == (None, None)
    assert reason in answer.reason


def test_a_thing_that_only_the_model_sees_is_there(model):
    model.answers, model.present = {"Grazing": 0.9}, ["horse"]
    assert ask("What is the horse doing?", "cat").answer == "grazing"


def test_a_slip_of_the_keys_is_no_nonsense(model):
    model.answers = {"Deli": 0.9}
    assert ask("What kind of restraurant is this?", "cup").answer == "deli"


def test_an_obscene_answer_is_not_offered(model):
    model.answers = {"Shit": 0.6, "Manure": 0.3}
    answer = ask("What is on the ground?", "dog")
    assert answer.answer == "manure" and "shit" not in str(answer.runners_up)


@slow
def test_the_users_values_come_from_the_tables_or_not_at_all(model, tmp_path):
    (table := tmp_path / "stock.csv").write_text(STOCK)
    kgvqa("ingest", "facts", table)
    model.answers = {"Red": 0.9}

    assert ask("What does this cost?", "cup").answer == "4.50 EUR"
    for question, labels in [
        ("What does this cost?", "cat"),
        ("When was this last inspected?", "cup"),
        ("Who is responsible for this?", "cup"),
    ]:
        assert ask(question, labels).answer is None
    assert ask("What colour is it?", "cup", only_facts=True).answer is None
    assert ask("What colour is the Kettle?", "cup").answer is None
    assert model.asked == []

    looked = ask("What colour is it?", "cup", box=[0, 0, 300, 200])
    assert (looked.answer, looked.source) == ("red", "picture")
    assert model.asked[0].box == (0, 0, 0.5, 0.5)


@slow
def test_examples_and_the_model_need_no_graph(store, tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "chosen_model", lambda _: model)
    (model := ScriptedModel()).answers = {"Ginger": 0.9}
    (tmp_path / "examples").mkdir()
    shutil.copy(CAT_PHOTO, tmp_path / "examples" / "Chelsea.png")
    package.ingest_examples(tmp_path / "examples")

    with Engine() as opened:
        assert opened.ask("What is this?", image=CAT_PHOTO).answer == "Chelsea"
        assert opened.ask("What is this?", image=CUP_PHOTO).source == "picture"
        assert opened.ask("When was this born?", image=CAT_PHOTO).answer is None
        assert model.asked == []
        assert opened.ask("What colour is it?", image=CAT_PHOTO).answer == "ginger"


def write_aokvqa(folder):
    entries = [
        {
            "question_id": f"q{n}",
            "image_id": n,
            "question": "Which animal in the picture can purr?",
            "choices": ["dog", "cat", "bird", "cup"],
            "correct_choice_idx": 1,
            "direct_answers": ["cat"] * matches + ["kitten"] * (10 - matches),
            "difficult_direct_answer": n == 2,
        }
        for n, matches in enumerate([10, 1, 0])
    ]
    (folder / "val2017").mkdir(parents=True)
    (folder / "aokvqa_v1p0_val.json").write_text(json.dumps(entries))
    for n in range(3):
        shutil.copy(CAT_PHOTO, folder / "val2017" / f"{n:012}.jpg")
    labels = [{"image": f"{n:012}.jpg", "objects": [{"label": "cat"}]} for n in range(3)]
    (folder / "seen.jsonl").write_text("\n".join(map(json.dumps, labels)))
    for name in ("A-OKVQA", "aokvqa-mc"):
        kgvqa("ingest", "dataset", name, "--from", folder, "--detections", folder / "seen.jsonl")


def test_aokvqa_is_scored_by_its_official_rules(store, tmp_path):
    write_aokvqa(tmp_path / "data")
    given = {
        f"q{n}": {"direct_answer": "cat", "multiple_choice": x}
        for n, x in enumerate(["cat", "cat", "dog"])
    }
    (file := tmp_path / "predictions.json").write_text(json.dumps(given))

    direct, chosen = (
        kgvqa("eval", "--dataset", x, "--predictions", file) for x in ("aokvqa", "aokvqa-mc")
    )

    assert (direct["questions"], direct["accuracy"]) == (2, round(100 * (1 + 1 / 3) / 2, 2))
    assert (chosen["questions"], chosen["accuracy"]) == (3, 66.67)


@slow
def test_eval_scores_the_pipeline_and_each_part(model, tmp_path):
    write_aokvqa(tmp_path / "data")
    model.answers = {"Dog": 0.4, "Cat": 0.35}
    command = "eval", "--dataset", "aokvqa-mc", "--pipeline"

    report = package.evaluate("aokvqa", pipeline=True, ablate=True)

    accuracies = {each["pipeline"]: each["accuracy"] for each in report["variants"]}
    assert accuracies == {"vlm + graph": 66.67, "vlm": 66.67, "graph": 66.67, "vlm alone": 0}
    again = kgvqa("eval", "--dataset", "aokvqa", "--predictions", report["predictions"])
    assert again["accuracy"] == report["accuracy"]
    assert kgvqa(*command)["accuracy"] == 100
    assert "vlm alone" in output_of(*command, "--ablate")
    assert "No part is left" in error_of(*command, "--without", "vlm", "--without", "graph")
    shutil.copy(*(tmp_path / "data" / f"aokvqa_v1p0_{x}.json" for x in ("val", "train")))
    train = tmp_path / "data" / "aokvqa_v1p0_train.json"
    train.write_text(
        train.read_text().replace('"q0"', '"t0"').replace('"q1"', '"t1"').replace('"q2"', '"t2"')
    )
    seen = "--detections", tmp_path / "data" / "seen.jsonl"
    kgvqa("ingest", "dataset", "aokvqa-mc", "--from", tmp_path / "data", *seen)
    model.name = "HuggingFaceTB/SmolVLM-256M-Instruct"
    assert "was trained on questions of aokvqa-mc train" in error_of(*command, "--split", "train")


def test_the_default_model_looks_and_refuses_over_http(graph, with_vlm):
    def asked(question):
        files = {"image": CAT_PHOTO.read_bytes()}
        answer = client.post("/ask", data={"question": question}, files=files).json()
        return answer["answer"], answer["source"]

    with serving() as client:
        assert asked("Which animal in the picture can purr?") == ("cat", "conceptnet")
        assert asked("How many cats are there?") == ("1", "picture")
        assert asked("Is this a dog?") == ("no", "picture")
        assert asked("What is the horse doing?") == (None, None)
