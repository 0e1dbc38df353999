import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval.entities import EntityLinker

CONCEPTS = set(
    """sort eye wear eyewear benefit scenario of this what be bird sing hot dog hot_dog cut_thing
    make_call back dining_table table tv monitor hat brim pay_phone museum potter's_wheel man
    take_off café cat tennis_ball""".split()
)


@pytest.fixture(scope="module")
def linker():
    return EntityLinker(CONCEPTS.intersection)


@pytest.mark.parametrize(
    ("question", "entities"),
    [
        (
            "What sort of eye wear would be of particular benefit in this scenario?",
            "sort eye eyewear wear benefit scenario",
        ),
        ("Can BIRDS sing?", "bird sing"),
        ("Who sells hot-dogs?", "hot hot_dog dog"),
        ("Is it hot, dog?", "hot dog"),
        ("What is for cutting things, or making a call?", "cut_thing make_call"),
        ("What is on the man’s back?", "man back"),
        ("When will it take off?", "take_off"),
        ("Is this a Cafe\u0301?\ufffc", "café"),
        ("What's this?", ""),
    ],
)
def test_question_entities(linker, question, entities):
    assert linker.link_questions([question]) == [entities.split()]


@pytest.mark.parametrize(
    ("label", "entities"),
    [
        (" Dining Table", "dining_table"),
        ("dining_table", "dining_table"),
        ("tennis balls", "tennis_ball"),
        ("tabby cat", "cat"),
        ("tv or monitor", "tv monitor"),
        ("hat with a wide brim", "hat"),
        ("pay-phone", "pay_phone"),
        ("museum/indoor", "museum"),
        ("potter's wheel", "potter's_wheel"),
        ("zeppelin", ""),
    ],
)
def test_label_entities(linker, label, entities):
    assert linker.link_labels([[label]]) == [entities.split()]


@given(st.text())
def test_any_text_leaves_the_known_words_linked(linker, text):
    assert "cat" in linker.link_questions([f"{text} ? cat"])[0]
    assert "cat" in linker.link_labels([[text, "cat"]])[0]
