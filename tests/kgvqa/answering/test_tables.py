"""Questions about the user's tables, from the command to the citation."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import catalogue_data
from kgvqa import Engine
from kgvqa.answering.suggestions import suggestions
from tests.support import (
    TINY,
    embedded,
    error_of,
    ingest,
    kgvqa,
    output_of,
    serving,
    slow,
    write_fvqa,
)

pytestmark = slow

TABLES = {
    "stock.csv": """Item,Supplier,Price (EUR),Hazards,Used for,Next inspection,Manual
Cup,Acme GmbH,4.50,,holding pens,,
Angle grinder,Voltex,89.00,sparks; cuts,cutting pipes,2027-05-01,https://example.org/AG_9.PDF
Hammer,Acme GmbH,18.00,bruises,driving nails,,
""",
    "suppliers.csv": "Supplier,City\nAcme GmbH,Essen\nVoltex,Leeds\n",
}


@pytest.fixture
def tables(graph, tmp_path):
    for name, text in TABLES.items():
        (tmp_path / name).write_text(text)
        kgvqa("ingest", "facts", tmp_path / name)
    return graph


def test_answers_are_exact_or_refused(tables):
    expected = {
        ("How much does this cost?", "hammer"): ["18.00"],
        ("What is the manual?", "angle grinder"): ["https://example.org/AG_9.PDF"],
        ("What are its hazards?", "angle grinder"): ["cuts", "sparks"],
        ("Which city is the supplier of this in?", "hammer"): ["Essen"],
        ("What else does its supplier supply?", "hammer"): ["Cup"],
        ("Who supplies the angle grinder?", "hammer"): ["Voltex"],
        ("What does Voltex supply?", None): ["Angle grinder"],
        ("Is this supplied by Voltex?", "hammer"): ["no"],
        ("Are these supplied by Voltex?", "hammer,angle grinder"): ["no"],
        ("Which of these is cheaper?", "hammer,cup"): ["Cup"],
        ("When was the last inspection?", "angle grinder"): [],
        ("When is the next inspection?", "hammer"): [],
        ("How much does this weigh?", "cup"): [],
        ("What is the price of this?", "sledge hammer"): [],
        ("What is the price of the sledge hammer?", None): [],
        ("Who supplies this?", "cat"): [],
    }
    with Engine() as engine:
        answers = {each: engine.ask(each[0], labels=each[1]) for each in expected}
    assert {each: answer.answers for each, answer in answers.items()} == expected
    assert all(bool(each.reason) != bool(each.answers) for each in answers.values())


@embedded
def test_a_column_is_found_with_or_without_its_unit(tables, tmp_path):
    (tmp_path / "more.csv").write_text("Item,Price\nKettle,30 EUR\nToaster,25 EUR\n")
    kgvqa("ingest", "facts", tmp_path / "more.csv")
    with Engine() as engine:
        prices = [engine.ask("What is the price of this?", labels=x) for x in ("kettle", "hammer")]
    assert [each.answer for each in prices] == ["30 EUR", "18.00"]


@embedded
def test_suggested_questions_are_worded_for_their_columns(store, tmp_path):
    header = "Item,Contains,Allergens,Made by,Organic?"
    rows = "Oat milk,oats,gluten,Acme,yes\nYoghurt,milk,lactose,Voltex,no"
    (tmp_path / "shop.csv").write_text(f"{header}\n{rows}\n")
    kgvqa("ingest", "facts", tmp_path / "shop.csv", "--key", "Item")
    with Engine() as engine:
        facts = store.own_facts().filter(head="oat_milk")
        assert suggestions("Oat milk", facts, engine.ask_batch) == [
            "What does this contain?",
            "What are the allergens of this?",
            "What is this made by?",
            "Is this organic?",
        ]
        assert suggestions("Kettle", facts, engine.ask_batch) == []


def test_the_query_that_is_shown_gives_the_answer(tables):
    asked = "ask", "-q", "Which city is the supplier of this in?", "--labels", "hammer"
    result = kgvqa(*asked)
    assert (result["source"], result["subject"]) == ("facts", {"name": "Hammer", "box": None})
    query = result["query"]
    assert query["text"] == 'the "City" of the "Supplier" of Hammer'
    assert tables.open().query(query["cypher"], *query["parameters"])["name2"].to_list() == [
        "essen"
    ]
    assert "[stock.csv, row 4, column Supplier]" in " ".join(output_of(*asked).split())


@embedded
def test_general_knowledge_comes_from_conceptnet_unless_it_is_shut_out(tables):
    def ask(question, *options):
        result = kgvqa("ask", "-q", question, *options)
        return result["answer"], result["source"]

    assert ask("What is this used for?", "--labels", "cup") == ("holding pens", "facts")
    assert ask("What is a cup used for?")[1] == "conceptnet"
    assert ask("What is a cup used for?", "--only-facts") == ("holding pens", "facts")
    for question in ("Which animal can purr?", "Which object in this image is a kind of animal?"):
        assert ask(question, "--labels", "cat,cup") == ("cat", "conceptnet")
    assert ask("Which animal can purr?", "--labels", "cat,cup", "--only-facts") == (None, None)


@embedded
def test_a_scene_is_not_taken_for_a_thing_in_it(tables):
    with Engine() as engine:
        for question in ("What is this place used for?", "What can one do here?"):
            assert engine.ask(question, labels="cup,cat").source != "facts"
        assert engine.ask("Which is used for driving cars?", labels="cup,hammer").answer != "Hammer"


@embedded
def test_what_holds_for_some_thing_is_not_said_of_an_unknown_one(store, tmp_path):
    (table := tmp_path / "food.csv").write_text(
        "Name,Brand,Organic?\nTofu,Acme,yes\nJam,Voltex,no\n"
    )
    kgvqa("ingest", "facts", table)
    expected = {
        ("Is this organic?", "tofu"): "yes",
        ("Is this organic?", "jam"): "no",
        ("Is anything organic?", None): "yes",
        ("Is this organic?", "kettle"): None,
        ("Is it organic?", None): None,
        ("Is the kettle organic?", None): None,
        ("Which of these is made by Acme?", "kettle"): None,
        ("Never mind this, what brand is the jam?", "kettle"): "Voltex",
        ("How many of these are organic?", "kettle"): None,
        ("Is there anything organic in this picture?", "kettle"): None,
    }
    with Engine() as engine:
        answers = {x: engine.ask(x[0], labels=x[1], only_facts=True).answer for x in expected}
    assert answers == expected


@embedded
def test_the_choices_of_a_question_about_an_unknown_thing_are_not_its_subject(store, tmp_path):
    (table := tmp_path / "horses.csv").write_text(
        "head,relation,tail\nRex,is a,stallion\nBob,is a,gelding\n"
        "stallion,is a,horse\ngelding,is a,horse\n"
    )
    kgvqa("ingest", "facts", table)
    with Engine() as engine:
        answers = [
            engine.ask("Is this a stallion or a gelding?", labels=x, only_facts=True).answer
            for x in ("Bob", "zebra", None)
        ]
    assert answers == ["gelding", None, None]


@embedded
def test_a_choice_may_be_put_in_other_words_than_the_tables(store, tmp_path):
    (table := tmp_path / "staff.csv").write_text("Name,Gender,Room\nKim,female,A\nLee,male,B\n")
    kgvqa("ingest", "facts", table)
    assert kgvqa("ask", "-q", "Is Kim a man or a woman?")["answer"] == "female"


@embedded
def test_a_recorded_harm_means_not_safe_and_the_lack_of_one_says_nothing(store, tmp_path):
    tables = {
        "food.csv": "Name,Allergens,Contains,Suitable for\nFlapjack,oats; gluten,honey,athletes\n"
        "Custard,milk; egg,sugar,babies\n",
        "plants.csv": "Plant,Toxic to,Light,Hazards\nLily,cats,sun,stains\nYew,dogs,shade,cuts\n",
    }
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
        kgvqa("ingest", "facts", tmp_path / name)
    expected = {
        ("Can a child with a gluten allergy eat this?", "flapjack"): "no",
        ("Is this OK if I'm allergic to gluten?", "flapjack"): "no",
        ("Does it lack gluten?", "flapjack"): "no",
        ("Is this safe for a milk allergy?", "flapjack"): None,
        ("Should I avoid this if I am allergic to gluten?", "flapjack"): "yes",
        ("Can you tell me if it contains honey?", "flapjack"): "yes",
        ("Can athletes eat this?", "flapjack"): "yes",
        ("What can someone with a milk allergy eat?", None): None,
        ("What should someone with a milk allergy avoid?", None): "Custard",
        ("Is this safe for cats?", "lily"): "no",
        ("Can my cat eat this?", "lily"): "no",
        ("Is it safe for dogs?", "lily"): None,
        ("Can it poison cats?", "lily"): "yes",
        ("Is it OK in the sun?", "lily"): "yes",
        ("Which plants can I keep with dogs?", None): None,
        ("Which plants are not safe for cats?", None): None,
        ("Is it a fruit or a vegetable?", "flapjack"): None,
        ("Does it like sun or shade?", "lily"): "sun",
    }
    with Engine() as engine:
        answers = {x: engine.ask(x[0], labels=x[1], only_facts=True).answer for x in expected}
    assert answers == expected


@embedded
def test_an_ingredient_is_a_harm_only_to_one_who_must_avoid_it(store, tmp_path):
    (table := tmp_path / "food.csv").write_text(
        "Name,Contains,Price\nFlapjack,honey,2\nJam,sugar,1"
    )
    kgvqa("ingest", "facts", table)
    expected = {
        "Is it safe for someone who is intolerant of honey?": "no",
        "Can I have this if I am allergic to honey?": "no",
        "I am allergic to honey. Does this contain any?": "yes",
    }
    with Engine() as engine:
        assert {x: engine.ask(x, labels="flapjack").answer for x in expected} == expected


@embedded
def test_a_limit_is_no_exact_value_and_what_needs_more_than_a_cell_is_refused(store, tmp_path):
    (table := tmp_path / "hire.csv").write_text(
        "Item,Category,Day rate,In stock,Max load (kg),Weight (kg),Min age,Needs,Out of service\n"
        "Ladder,access,£8,6,150,7,16,,no\nTower,access,£45,0,500,85,18,training; helmet,no\n"
        "Sander,finishing,£35,2,,42,18,mask; gloves,yes\n"
    )
    kgvqa("ingest", "facts", table)
    answered = {
        "Can the ladder hold 100 kg?": "yes",
        "Can the ladder hold 200 kg?": "no",
        "Is the max load of the ladder 100 kg?": "no",
        "Can a 17 year old hire the ladder?": "yes",
        "Can a 14 year old hire the ladder?": "no",
        "Is £10 enough for a day with the ladder?": "yes",
        "How many kilos does the ladder weigh?": "7",
        "Does the ladder weigh under 8 kilos?": "yes",
        "What does the ladder cost for 24 hours?": "£8",
        "Is the sander out of service?": "yes",
    }
    refused = [
        "I weigh 90 kg. Can I stand on the ladder?",
        "Is 120 kg too heavy for the ladder?",
        "How much is the ladder for three days?",
        "What does the ladder cost per week?",
        "What is the ladder's weight in pounds?",
        "How much heavier is the sander than the ladder?",
        "What are the two heaviest items?",
        "What is the cheapest item apart from the ladder?",
        "Does the tower only need a helmet?",
        "Is the sander in service?",
        "Is the sander's service overdue?",
        "Can the ladder be used indoors?",
    ]
    expected = answered | dict.fromkeys(refused)
    with Engine() as engine:
        assert {x: engine.ask(x, only_facts=True).answer for x in expected} == expected


@embedded
def test_bans_deadlines_and_groups_are_not_read_as_plain_values(store, tmp_path):
    (table := tmp_path / "lab.csv").write_text(
        "Name,Cabinet,Bottles,Flammable,Expires,Do not mix with,PPE required\n"
        "Acetone,F1,4,yes,2028-05-01,bleach,goggles; gloves\n"
        "Ethanol,F1,0,yes,2027-02-15,nitric acid,goggles\n"
        "Bleach,B1,7,no,2026-11-30,ammonia; acetone,gloves; apron\n"
    )
    kgvqa("ingest", "facts", table)
    answered = {
        "Can I mix this with bleach?": "no",
        "Does it react with bleach?": "yes",
        "Can I use it near a flame?": "no",
        "Is it good until 2027?": "yes",
        "Is it good until 2029?": "no",
    }
    refused = [
        "What can I mix it with?",
        "Are gloves enough?",
        "Is it kept separately from the bleach?",
        "Which chemicals need neither gloves nor an apron?",
        "Which need goggles or an apron?",
        "How many bottles are in F1?",
        "Which cabinet has the most chemicals?",
    ]
    expected = answered | dict.fromkeys(refused)
    with Engine() as engine:
        answers = {
            x: engine.ask(x, labels=None if x.startswith(("Which", "How")) else "acetone").answer
            for x in expected
        }
    assert answers == expected


@embedded
def test_a_word_may_be_both_a_value_and_part_of_a_title(store, tmp_path):
    (table := tmp_path / "food.csv").write_text(
        "Food,Protein per 100 g,Rich in,Made from\nTofu,8 g,protein,soya\nJam,1 g,sugar,plums\n"
    )
    kgvqa("ingest", "facts", table)
    expected = {
        "How much protein does this have?": "1 g",
        "protein per 100 g?": "1 g",
        "Which food is rich in protein?": "Tofu",
        "What do they make it from?": "plums",
    }
    with Engine() as engine:
        assert {each: engine.ask(each, labels="jam").answer for each in expected} == expected


@embedded
def test_the_service_takes_a_question_alone(tables):
    asked = {"question": "What is a cup used for?", "only_facts": True}
    with serving() as client:
        replies = [client.post("/ask", json=asked), client.post("/ask", data=asked)]
    assert [reply.json()["answers"] for reply in replies] == [["holding pens"]] * 2


@embedded
def test_only_facts_needs_some(graph):
    assert "ingest facts" in error_of("ask", "-q", "Who made it?", "--only-facts")


@embedded
def test_no_run_overrides_the_tables(tables, tmp_path):
    ingest("fvqa", write_fvqa(tmp_path / "fvqa"))
    with Engine(run=kgvqa("train", "--dataset", "fvqa", *TINY)["run"]) as engine:
        assert engine.ask("Who supplies this?", labels="cup").answer == "Acme GmbH"
        assert engine.ask("How much does this weigh?", labels="cup").answer is None


@embedded
def test_any_question_gets_an_answer_or_a_reason(tables):
    words = """which is not the hammer cup cheaper than 5 € 2027 or and how many does Voltex supply
        else this 's ? , under between kg a city price first $start '}) 0,5 ²""".split()

    @settings(max_examples=150)
    @given(
        st.lists(st.sampled_from(words), min_size=1),
        st.sampled_from([None, "cup", "cup,hammer", "?"]),
    )
    def check(question, labels):
        answer = engine.ask(" ".join(question), labels=labels)
        assert bool(answer.answers) != bool(answer.reason)

    with Engine() as engine:
        check()


@embedded
def test_the_facilities_sample(graph, samples):
    catalogue = catalogue_data.samples(samples)[0]
    kgvqa("ingest", "facts", *catalogue.tables)
    with Engine() as engine:
        answers = [engine.ask(x["question"], labels=x["labels"]) for x in catalogue.questions]
    results = zip(catalogue.questions, answers, strict=True)
    scores = catalogue_data.Scores.of((q, each.answers, each.confidence) for q, each in results)
    assert scores.right >= 90 and scores.refused >= 85 and scores.confidently_wrong <= 3
