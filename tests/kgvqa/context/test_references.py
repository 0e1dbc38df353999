import pytest

from kgvqa.context.references import identification, offered_names, pointed, references, searches
from retrieval.queries.grammar import parse


@pytest.mark.parametrize(
    ("question", "words", "colour", "positions", "rewritten"),
    [
        ("What does the red one cost?", [], "red", [], "What does this cost?"),
        ("Who made the bottle on the left?", ["bottle"], None, ["left"], "Who made this?"),
        ("What is the top right one's price?", [], None, ["top", "right"], "What is this's price?"),
        (
            "What is the price of the oat milk?",
            ["oat", "milk"],
            None,
            [],
            "What is the price of this?",
        ),
        ("What is this type of bus for?", ["bus"], None, [], "What is this for?"),
        ("What is the orange used for?", ["orange"], None, [], "What is this used for?"),
        (
            "What is the object in the middle of the photo made of?",
            *([], None, ["middle"], "What is this made of?"),
        ),
    ],
)
def test_the_words_that_pick_a_thing_out(question, words, colour, positions, rewritten):
    syntax = parse(question)
    found = [(x.words, x.colour, x.positions, pointed(syntax, x)) for x in references(syntax)]
    assert (words, colour, positions, rewritten) in found


def test_a_landmark_is_not_the_subject():
    for question in ("What lies under the table?", "What helps to cross the street?"):
        assert list(references(parse(question))) == []


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What's this?", ("", False)),
        ("Can you tell me what this is", ("", False)),
        ("What kind of apple is this?", ("apple", False)),
        ("Which products are in the photo?", ("", True)),
        ("What are these called?", ("", True)),
        ("What is this made of?", None),
        ("Where is this?", None),
    ],
)
def test_questions_for_a_name(question, expected):
    assert identification(" ".join(parse(question).words)) == expected


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Is this a lemon or a lime?", ["lemon", "lime"]),
        ("is it the Angle Grinder", ["angle grinder"]),
        ("Is this an orange?", ["orange"]),
        ("Is this orange?", []),
        ("What is this?", []),
    ],
)
def test_names_that_are_offered(question, expected):
    assert offered_names(parse(question)) == expected


def test_a_choice_searches_everything():
    questions = (
        "Which object is used for cutting?",
        "Which of these is cheaper?",
        "What is this place for?",
    )
    assert all(searches(parse(each)) for each in questions)
    assert searches(parse("Which animal in this picture is known for its curiosity?"))
    assert not searches(parse("Which country is this from?"))
