"""English words: their stems, and the closed classes that shape a question."""

import re
import unicodedata
from functools import lru_cache
from itertools import permutations

import snowballstemmer

from kg.quantities import DATE_PATTERN
from retrieval.lemmas import lemma


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


AUXILIARIES = _set(
    "is are was were am do does did has have had can could will would shall should may might must"
)
QUESTION_WORDS = _set("what which who whom whose where when how why")
POINTERS = _set("this these those it its they them their he him his she her")
DETERMINERS = _set("the a an this these those our my your its their his her 's any some")
PREPOSITIONS = _set("of in on at by for from to with into about as onto off out up")
NEGATIONS = _set("not no without never except non free lack lacks lacking excluding")
FUNCTION_WORDS = (
    AUXILIARIES
    | QUESTION_WORDS
    | POINTERS
    | DETERMINERS
    | PREPOSITIONS
    | _set("""be been being and or but if whether that there here i me we us you one ones than so
        not please tell give show list know much many all else also got whoever whatever""")
)

SHIFTS = _set("""previous former original next last before after earlier prior ago yet future old
    new current planned average total""")
"""They turn an attribute into another: a previous owner is not the owner."""

_CONTRASTS = """last previous recent recently latest/next due upcoming, open/close shut,
    start begin/end finish, minimum min/maximum max, birth bear/death die,
    import/export, arrive arrival/depart departure, input/output, gross/net, inner/outer,
    front/rear, upper/lower, attract/repel, sender/recipient, height tall/width wide,
    indoor/outdoor, safe harmless/toxic poisonous dangerous harmful hazardous"""
_OPPOSITES = {
    word: _set(other)
    for contrast in _CONTRASTS.split(",")
    for own, other in permutations(contrast.split("/"))
    for word in own.split()
}
_CONTRACTIONS = {
    r"\b(what|who|where|when|how|it|that|there|he|she)'?s\b(?<!\bits)": r"\1 is",
    r"\b(?:can't|cannot)\b": "can not",
    r"\bwon't\b": "will not",
    r"n't\b": " not",
    r"'(?:re|ve|ll|d|m)\b": "",
    r"(?<=s)'(?=\s)": "'s",
    r"\b(where) (?:is|are) (this|it|these|they|he|she) from\b": r"\1 does \2 come from",
    r"\bgrand-?(son|daughter|child|children|kid|father|mother|parent|dad|mom|heir)(s?)\b": (
        r"\1\2's \1\2"
    ),
}
_TOKEN = re.compile(
    rf"(?:{DATE_PATTERN})(?!\w)|'s\b|(?<!\S)-?[$€£¥₹]?\d+(?:[.,:]\d+)*(?![\w/-])%?"
    r"|°?[^\W_]+(?:(?:[./-](?=\d)|(?<=\d)[./](?=\w)|'(?!s\b))[^\W_]+)*[+#]*|[.?!,;:](?=\s|$)",
    re.IGNORECASE,
)
_DENIAL = re.compile(r"^(none|nil)$|^(no|not|non|without|free (of|from))\b[ -]\D|\w[ -]free$")
_DERIVED = _set("e r er or ion t ant ment ag al ist ship")


def tokens_of(text: str) -> list[str]:
    """Words, numbers, dates, codes and punctuation, in their own letter case."""
    text = unicodedata.normalize("NFC", text).replace("’", "'")
    for pattern, replacement in _CONTRACTIONS.items():
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    return _TOKEN.findall(text)


def is_content(word: str) -> bool:
    return word not in FUNCTION_WORDS and any(map(str.isalnum, word))


@lru_cache(maxsize=2**12)
def content_words(text: str) -> tuple[str, ...]:
    return tuple(filter(is_content, tokens_of(text.lower())))


@lru_cache(maxsize=2**14)
def stem(word: str) -> str:
    return str(snowballstemmer.stemmer("english").stemWord(lemma(word)))


def share_a_stem(first: str, second: str) -> bool:
    """As "supplier" and "supplies" do, and "contact" and "contain" do not."""
    short, long = sorted((stem(first), stem(second)), key=len)
    return short == long or (len(short) > 2 and long.removeprefix(short) in _DERIVED)


def ends_in_s(word: str) -> bool:
    """As a verb or a plural does."""
    return word.isalpha() and word.endswith("s") and lemma(word) != word


def is_participle(word: str) -> bool:
    return lemma(word) != word and not word.endswith(("s", "ing", "er", "est", "ren", "men", "ple"))


def denies(value: str) -> bool:
    """As "none", "without pulp" and "gluten-free" do."""
    return bool(_DENIAL.search(value.lower()))


def opposites(word: str) -> frozenset[str]:
    """Of a lemma. To a text model they are close in meaning, yet they name another attribute."""
    return _OPPOSITES.get(word, frozenset())
