"""The benchmarks' rules for scoring one answer. Predictions come in as written."""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple


class Rule(NamedTuple):
    name: str
    score: Callable[[str, Sequence[str]], float]
    group: Callable[[str], str]
    """Spellings in one group are one entry of the answer vocabulary."""
    loosest: Callable[[str], str]
    """An answer earns nothing unless this makes it equal to a reference."""


_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_GROUPED_DIGITS = re.compile(r"\d,\d")
_FULL_STOP = re.compile(r"\.(?!\d)")
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten"
_NUMBERS = {"none": "0"} | {word: str(n) for n, word in enumerate(_NUMBER_WORDS.split())}
_ARTICLES = ("a", "an", "the")


def _contractions() -> dict[str, str]:
    """The official scorer restores one missing apostrophe in these words, and in no others."""
    stems = {
        "n't": "ai are ca could did does do had has have is might must need ought sha should was "
        "were wo would",
        "n't've": "could had might should would",
        "'ve": "could might must not should they we what where who would you",
        "'d": "he how it someone there they where who you",
        "'d've": "he it she somebody someone something there they we who y'all you",
        "'ll": "how it somebody someone something they what who why y'all you",
        "'re": "there they what why you",
        "'s": "he how somebody someone that there what when where who why",
    }
    words = [stem + ending for ending, listed in stems.items() for stem in listed.split()]
    words += ["ma'am", "o'clock", "'ow's'at", "'twas", "y'all"]
    table = {w[:i] + w[i + 1 :]: w for w in words for i, mark in enumerate(w) if mark == "'"}
    return table | {"somebody'd": "somebodyd"}  # reversed in the official table too


_CONTRACTIONS = _contractions()


def _trimmed(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


@lru_cache(maxsize=2**16)
def normalise_vqa(answer: str) -> str:
    grouped = _GROUPED_DIGITS.search(answer)
    spaced = (grouped or f"{mark} " in answer or f" {mark}" in answer for mark in _PUNCTUATION)
    marks = {ord(mark): "" if gap else " " for mark, gap in zip(_PUNCTUATION, spaced, strict=True)}
    words = _FULL_STOP.sub("", answer.translate(marks), count=32).lower().split()
    words = [_NUMBERS.get(word, word) for word in words]
    return " ".join(_CONTRACTIONS.get(word, word) for word in words if word not in _ARTICLES)


def vqa_score(prediction: str, references: Sequence[str]) -> float:
    """The mean, leaving out each reference in turn, of min(1, matches / 3)."""
    prediction, references = _trimmed(prediction), [_trimmed(each) for each in references]
    if len(set(references)) > 1:
        prediction, references = normalise_vqa(prediction), list(map(normalise_vqa, references))
    matches = references.count(prediction)
    return sum(min(3, matches - (each == prediction)) for each in references) / (
        3 * len(references)
    )


@cache
def _inflector() -> Any:
    import inflect  # slow to import, and needed for FVQA alone

    return inflect.engine()


@lru_cache(maxsize=2**16)
def singular(answer: str) -> str:
    text = " ".join(answer.lower().split())
    # Twice, because inflect turns "buses" into "bus" and "bus" into "bu".
    for _ in range(2):
        is_word = re.fullmatch(r"[^|]*[^\W\d_][^|]*", text)
        if not (is_word and (shorter := _inflector().singular_noun(text))):
            break
        text = shorter
    return text


def fvqa_score(prediction: str, references: Sequence[str]) -> float:
    return float(singular(prediction) in map(singular, references))


def bare(answer: str) -> str:
    """Without a leading article or a closing full stop."""
    return re.sub(r"(?i)^(an?|the)\s+(?=\w\w)|(?<=\w)\s*\.$", "", answer.strip())


def _plain(answer: str) -> str:
    return singular(bare(answer))


def plain_score(prediction: str, references: Sequence[str]) -> float:
    return float(_plain(prediction) in map(_plain, references))


def calibration_error(confidences: Sequence[float], scores: Sequence[float]) -> float:
    """The expected gap between confidence and score, over ten bins of equal width."""
    gaps = [0.0] * 10
    for confidence, score in zip(confidences, scores, strict=True):
        gaps[min(int(10 * confidence), 9)] += confidence - score
    return sum(map(abs, gaps)) / len(scores)


def choice_score(prediction: str, references: Sequence[str]) -> float:
    return float(prediction.lower() in map(str.lower, references))


def aokvqa_score(prediction: str, references: Sequence[str]) -> float:
    return min(1, references.count(prediction) / 3)


def exact_score(prediction: str, references: Sequence[str]) -> float:
    return float(prediction in references)


VQA_RULE = Rule(
    "official VQA accuracy on the `answer` field, no stemming",
    vqa_score,
    _trimmed,
    lambda answer: normalise_vqa(_trimmed(answer)),
)
FVQA_RULE = Rule("string match, lower-cased and singularised", fvqa_score, singular, singular)
OWN_RULE = Rule("any reference, ignoring case, articles and plurals", plain_score, _plain, _plain)
CHOICE_RULE = Rule("the right one of four choices, lower-cased", choice_score, str.lower, str.lower)
EXACT_RULE = Rule("exact string match", exact_score, str, str)
AOKVQA_RULE = Rule("exact matches among the ten direct answers, over 3", aokvqa_score, str, str)
RULES = {
    "vqa": VQA_RULE,
    "fvqa": FVQA_RULE,
    "own": OWN_RULE,
    "choice": CHOICE_RULE,
    "exact": EXACT_RULE,
    "aokvqa": AOKVQA_RULE,
}
"""By the names that runs store."""
