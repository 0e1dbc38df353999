import pytest

from retrieval.queries.grammar import parse
from retrieval.queries.words import share_a_stem


@pytest.mark.parametrize(
    ("question", "opening", "is_negated"),
    [
        ("Is this from Acme?", "whether", False),
        ("Isn't this from Acme?", "whether", False),
        ("Can you tell me who supplies it?", "who", False),
        ("Do you know if it's nut-free?", "whether", True),
        ("I'm not sure. How many are left?", "how many", False),
        ("Which of these isn't from Acme?", "what", True),
        ("Is it sharp or not?", "whether", False),
        ("serial no.", "none", False),
    ],
)
def test_the_form_of_a_question(question, opening, is_negated):
    syntax = parse(question)
    assert (syntax.opening, syntax.negation is not None) == (opening, is_negated)


@pytest.mark.parametrize(
    ("words", "of_numbers", "of_dates"),
    [
        ("cheaper", False, False),
        ("least expensive", False, False),
        ("oldest", True, False),
        ("most recently", False, True),
        ("heaviest", True, True),
    ],
)
def test_which_end_a_comparison_wants(words, of_numbers, of_dates):
    degree = parse(f"Which is {words}?").degree
    assert [degree.wants_most(is_date, False) for is_date in (False, True)] == [
        of_numbers,
        of_dates,
    ]


def test_stems():
    assert share_a_stem("supplier", "supplies") and share_a_stem("bought", "buy")
    assert not share_a_stem("contain", "contact")
