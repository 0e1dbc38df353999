from dataclasses import fields

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from supervqa.answers import Answer, Vocabulary
from supervqa.examples import Examples, Targets
from supervqa.metrics import FVQA_RULE, VQA_RULE, fvqa_score, normalise_vqa, vqa_score
from supervqa.record import TrackRecord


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


def test_the_vocabulary_keeps_a_and_has_no_empty_answer():
    references = [[Answer("a", "A")] * 7 + [Answer("race", "racing")] * 2 + [Answer(" ", " ")]]
    vocabulary = Vocabulary.of(references, VQA_RULE, limit=10)
    assert vocabulary.answers == [Answer("a", "A"), Answer("race", "racing")]


def test_a_candidate_is_scored_as_the_training_answers_stem_its_words():
    written = {"race": "racing", "motorcycl race": "motorcycle racing", "hotdog": "hot dog"}
    vocabulary = Vocabulary.of([[Answer(*pair)] for pair in written.items()], VQA_RULE, limit=1)
    assert vocabulary.candidate("racing motorcycle") == Answer(
        "race motorcycl", "racing motorcycle"
    )
    assert vocabulary.candidate("hot kites").text == "hot kites"
    assert Vocabulary.from_json(vocabulary.to_json()) == vocabulary


def test_candidates_and_targets_share_places_across_spellings():
    references = [[Answer(text, text)] for text in ("cats", "dog", "cat", "cat")]
    vocabulary = Vocabulary.of(references, FVQA_RULE, limit=1)
    nothing = dict.fromkeys(each.name for each in fields(Examples))
    candidates = {
        "texts": ["", "cats", "dog", "dogs", "cup"],
        "question_Q": torch.zeros(4),
        "candidates_QC": torch.tensor([[1, 4, 0], [4, 3, 2], [4, 0, 0], [2, 1, 0]]),
    }

    examples = vocabulary.placed(Examples(**nothing | candidates))
    targets = vocabulary.targets(references, examples, len)

    assert vocabulary.answers == [Answer("cat", "cat")]
    assert examples.slots_QC[:2].tolist() == [[0, 2, 3], [1, 2, 2]]
    assert targets.slot_QS.flatten().tolist() == [0, 2, 0, 0]
    assert vocabulary.answer(2, examples, question=1) == Answer("dogs", "dogs")


def test_merged_spellings_are_one_answer_in_the_spelling_that_earns_most():
    texts = "a dog", "Dog.", "dogs", "a person", "A person", "a person", "person", "A", "vitamin a"
    vocabulary = Vocabulary.of([[Answer(t, t)] for t in texts], FVQA_RULE, limit=9, merges=True)
    assert [answer.text for answer in vocabulary.answers] == ["a person", "dog", "A", "vitamin a"]


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.permutations([1, 2, 3]), st.booleans()),
        min_size=1,
        max_size=9,
    )
)
def test_a_track_record_counts_other_pictures(rows):
    """Each question has two candidates, of which the first is seen, and one of them is right."""
    pictures, candidates, is_second = map(torch.tensor, zip(*rows, strict=True))
    tensors = {
        "texts": ["", "x", "y", "z"],
        "picture_Q": pictures,
        "candidates_QC": candidates[:, :2],
        "slots_QC": candidates[:, :2],
        "candidate_clues_QCX": torch.tensor([[1.0], [0.0]]).expand(len(rows), 2, 1),
    }
    examples = Examples(**dict.fromkeys(each.name for each in fields(Examples)) | tensors)
    right = candidates.gather(1, is_second.long()[:, None])
    targets = Targets(answers_AE=None, frequent_answers=0, slot_QS=right, score_QS=right > 0)

    record = TrackRecord({}).including(examples, targets)

    for trained_on in (targets, None):
        clues = record.noted(examples, trained_on).candidate_clues_QCX
        for (picture, texts, _), own in zip(rows, clues, strict=True):
            for place in (0, 1):
                met = [r for r in rows if r[1][place] == texts[place]]
                met = [r for r in met if r[0] != picture or not trained_on]
                counts = len({r[0] for r in met}), len({r[0] for r in met if r[2] == place})
                assert tuple((5 * own[place, 1:3]).expm1().round().tolist()) == counts
