"""The answer vocabulary, the targets, and the statistics of answers."""

from dataclasses import fields

import torch
from hypothesis import given
from hypothesis import strategies as st

from supervqa.data.answer_statistics import AnswerStatistics
from supervqa.data.examples import Examples, Targets
from supervqa.data.vocabulary import Spelling, Vocabulary
from supervqa.metrics import FVQA_RULE, VQA_RULE


def test_the_vocabulary_keeps_a_and_has_no_empty_answer():
    references = [
        [Spelling("a", "A")] * 7 + [Spelling("race", "racing")] * 2 + [Spelling(" ", " ")]
    ]
    vocabulary = Vocabulary.of(references, VQA_RULE, limit=10)
    assert vocabulary.answers == [Spelling("a", "A"), Spelling("race", "racing")]


def test_a_candidate_is_scored_as_the_training_answers_stem_its_words():
    written = {"race": "racing", "motorcycl race": "motorcycle racing", "hotdog": "hot dog"}
    vocabulary = Vocabulary.of([[Spelling(*pair)] for pair in written.items()], VQA_RULE, limit=1)
    assert vocabulary.candidate("racing motorcycle") == Spelling(
        "race motorcycl", "racing motorcycle"
    )
    assert vocabulary.candidate("hot kites").text == "hot kites"
    assert Vocabulary.from_json(vocabulary.to_json()) == vocabulary


def test_candidates_and_targets_share_places_across_spellings():
    references = [[Spelling(text, text)] for text in ("cats", "dog", "cat", "cat")]
    vocabulary = Vocabulary.of(references, FVQA_RULE, limit=1)
    nothing = dict.fromkeys(each.name for each in fields(Examples))
    candidates = {
        "texts": ["", "cats", "dog", "dogs", "cup"],
        "question_Q": torch.zeros(4),
        "candidates_QC": torch.tensor([[1, 4, 0], [4, 3, 2], [4, 0, 0], [2, 1, 0]]),
    }

    examples = vocabulary.placed(Examples(**nothing | candidates))
    targets = vocabulary.targets(references, examples, len)

    assert vocabulary.answers == [Spelling("cat", "cat")]
    assert examples.slots_QC[:2].tolist() == [[0, 2, 3], [1, 2, 2]]
    assert targets.slot_QS.flatten().tolist() == [0, 2, 0, 0]
    assert vocabulary.answer(2, examples, question=1) == Spelling("dogs", "dogs")


def test_merged_spellings_are_one_answer_in_the_spelling_that_earns_most():
    texts = "a dog", "Dog.", "dogs", "a person", "A person", "a person", "person", "A", "vitamin a"
    vocabulary = Vocabulary.of([[Spelling(t, t)] for t in texts], FVQA_RULE, limit=9, merges=True)
    assert [answer.text for answer in vocabulary.answers] == ["a person", "dog", "A", "vitamin a"]


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.permutations([1, 2, 3]), st.booleans()),
        min_size=1,
        max_size=9,
    )
)
def test_answer_statistics_count_other_pictures(rows):
    """Each question has two candidates, of which the first is seen, and one of them is right."""
    pictures, candidates, is_second = map(torch.tensor, zip(*rows, strict=True))
    tensors = {
        "texts": ["", "x", "y", "z"],
        "feature_names": {"candidate": ["confidence"]},
        "picture_Q": pictures,
        "candidates_QC": candidates[:, :2],
        "slots_QC": candidates[:, :2],
        "candidate_features_QCX": torch.tensor([[1.0], [0.0]]).expand(len(rows), 2, 1),
    }
    examples = Examples(**dict.fromkeys(each.name for each in fields(Examples)) | tensors)
    right = candidates.gather(1, is_second.long()[:, None])
    targets = Targets(answers_AE=None, frequent_answers=0, slot_QS=right, score_QS=right > 0)

    statistics = AnswerStatistics({}).including(examples, targets)

    for trained_on in (targets, None):
        features = statistics.added_to(examples, trained_on).candidate_features_QCX
        for (picture, texts, _), own in zip(rows, features, strict=True):
            for place in (0, 1):
                met = [r for r in rows if r[1][place] == texts[place]]
                met = [r for r in met if r[0] != picture or not trained_on]
                counts = len({r[0] for r in met}), len({r[0] for r in met if r[2] == place})
                assert tuple((5 * own[place, 1:3]).expm1().round().tolist()) == counts
