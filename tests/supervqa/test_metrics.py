import pytest
from hypothesis import given
from hypothesis import strategies as st

from supervqa.metrics import fvqa_score, normalise_vqa, vqa_score


@pytest.mark.parametrize(
    ("matches", "score"), [(0, 0), (1, 0.3), (2, 0.6), (3, 0.9), (4, 1), (10, 1)]
)
def test_vqa_scores_leave_one_out(matches, score):
    assert vqa_score("cat", ["cat"] * matches + ["dog"] * (10 - matches)) == pytest.approx(score)


@pytest.mark.parametrize(
    ("prediction", "references", "score"),
    [
        ("none", ["none"] + ["cat"] * 9, 0.3),
        ("Black.", ["black"] * 10, 0),
        ("Black.", ["black"] * 9 + ["grey"], 1),
        (" black\n", ["black"] * 10, 1),
        ("horses", ["horse"] * 9 + ["pony"], 0),
    ],
)
def test_vqa_normalises_only_where_the_references_differ(prediction, references, score):
    assert vqa_score(prediction, references) == pytest.approx(score)


@pytest.mark.parametrize(
    ("answer", "normalised"),
    [
        ("The Two dogs.", "2 dogs"),
        ("t-shirt", "t shirt"),
        ("t-shirt - red", "tshirt red"),
        ("1,000 red/blue", "1000 redblue"),
        ("1.5 p.m.", "1.5 pm"),
        ("10:30 oclock", "10:30 o'clock"),
        ("dont couldnt've yall", "don't couldn't've y'all"),
        ("were well shell im its", "were well shell im its"),
    ],
)
def test_vqa_normalisation(answer, normalised):
    assert normalise_vqa(answer) == normalised


@pytest.mark.parametrize(
    ("prediction", "reference", "score"),
    [
        ("banana", "Bananas ", 1),
        ("person", "people", 1),
        ("bus", "buses", 1),
        ("teddy  bears", "Teddy bear", 1),
        ("person", "a person", 0),
        ("", "cat", 0),
    ],
)
def test_fvqa_ignores_case_and_number(prediction, reference, score):
    assert fvqa_score(prediction, [reference]) == score


@given(st.text() | st.text("s |'-of1", max_size=8))
def test_any_answer_matches_itself(answer):
    assert fvqa_score(answer, [answer]) == vqa_score(answer, [answer] * 10) == 1
