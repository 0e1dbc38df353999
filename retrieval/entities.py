"""Questions and picture labels to the graph's concepts."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import spacy
from spacy.lang.en.stop_words import STOP_WORDS

from kg.paths import concept_name, spoken
from retrieval.lemmas import lemma
from retrieval.ranking import FRAMING_WORDS

MAX_PHRASE_WORDS = 4
MAX_VERBATIM_WORDS = 8
_MAX_REMEMBERED_WORDS = 20_000

# spaCy stops these, but a question can turn on them.
_MEANINGFUL = """alone amount back bottom call eight eleven empty fifteen fifty first five forty
four front full hundred keep last make move nine part put say see side six sixty ten third three
top twelve twenty two whole"""
_STOP_WORDS = frozenset(STOP_WORDS - set(_MEANINGFUL.split()))
_ARTICLES = frozenset({"a", "an", "the"})
_LIGHT_VERBS = frozenset({"get", "give", "go", "take"})
_PARTICLES = frozenset({"up", "down", "off", "out", "over"})
_LABEL_ALTERNATIVES = re.compile(r" or | & |,")
_LABEL_QUALIFIER = re.compile(r"(/|\(| with ).*")


class Word(NamedTuple):
    surface: str
    lemma: str

    @property
    def is_content(self) -> bool:
        return self.surface.removesuffix("'s") not in _STOP_WORDS


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower().replace("’", "'").replace("_", " ")


class EntityLinker:
    """Proposes spellings for a text, and keeps those that `known` finds in the graph."""

    def __init__(self, known: Callable[[Collection[str]], set[str]]) -> None:
        self._known = known
        self._language = spacy.blank("en")

    def link_questions(self, questions: Sequence[str], verbatim: bool = False) -> list[list[str]]:
        """Each question's words, lemmas, phrases and joined compounds, in order of appearance.

        With `verbatim`, also its runs of words as they are typed, as users name things: "PN-47/B".
        """
        proposed = [
            dict.fromkeys(chain(self._question_spellings(each), _runs(each) if verbatim else ()))
            for each in questions
        ]
        known = self._known(set(chain.from_iterable(proposed)))
        return [[name for name in names if name in known] for names in proposed]

    def link_labels(self, pictures: Sequence[Sequence[str]]) -> list[list[str]]:
        """Each label's own concept, or else the nearest one ("tabby cat" may give `cat`)."""
        labels = set(chain.from_iterable(pictures))
        exact = {label: concept_name(label) for label in labels}
        known = self._known(set(exact.values()))
        linked = {label: [name] for label, name in exact.items() if name in known}
        proposed = {label: self._label_spellings(label) for label in labels - linked.keys()}
        known = self._known({name for parts in proposed.values() for name in chain(*parts)})
        for label, parts in proposed.items():
            matches = ([name for name in names if name in known] for names in parts)
            linked[label] = [names[0] for names in matches if names]
        return [
            list(dict.fromkeys(name for label in picture for name in linked[label]))
            for picture in pictures
        ]

    def named_things(self, question: str) -> list[str]:
        """The first concept that follows "a" or "the", or else the first plural."""
        words = list(chain.from_iterable(self._clauses(question)))
        starts = [n + 1 for n, word in enumerate(words) if word.surface in _ARTICLES]
        starts += [n for n, word in enumerate(words) if word.surface == f"{word.lemma}s"]
        phrases = (words[start : start + count] for start in starts for count in (3, 2, 1))
        names = [
            "_".join(word.lemma if word is phrase[-1] else word.surface for word in phrase)
            for phrase in phrases
            if phrase and all(word.is_content for word in phrase)
        ]
        known = self._known(set(names)) - FRAMING_WORDS
        return [spoken(name) for name in names if name in known][:1]

    def spellings(self, text: str) -> list[str]:
        """The concepts that the whole of a text may be, whether or not the graph has them."""
        words = [x for x in chain(*self._clauses(text)) if x.surface not in _ARTICLES]
        return list(_spellings(words)) if words else []

    def content_words(self, text: str) -> list[Word]:
        return [word for clause in self._clauses(text) for word in clause if word.is_content]

    def names(self, labels: Collection[str]) -> dict[str, list[str]]:
        """The things that each label names. A label that is a concept names that alone."""
        parts = {label: _parts(label) for label in labels}
        whole = {label: concept_name(label) for label in labels}
        known = self._known({whole[x] for x in labels if parts[x] != [spoken(whole[x])]})
        return {x: [spoken(whole[x])] if whole[x] in known else parts[x] for x in labels}

    def _clauses(self, text: str) -> Iterator[list[Word]]:
        """Runs of words that no punctuation interrupts, hyphens aside."""
        if len(self._language.vocab) > _MAX_REMEMBERED_WORDS:
            # spaCy keeps every word that it meets, which a service cannot afford.
            self._language = spacy.blank("en")
        words: list[Word] = []
        printable = "".join(c if c.isprintable() and c != "\ufffc" else " " for c in _folded(text))
        for token in self._language.make_doc(printable):
            surface = token.text
            if surface == "'s" and words:
                words[-1] = Word(words[-1].surface + surface, words[-1].surface)
            elif any(map(str.isalnum, surface)):
                words.append(Word(surface, lemma(surface)))
            elif surface != "-" and not token.is_space:
                yield words
                words = []
        yield words

    def _question_spellings(self, question: str) -> Iterator[str]:
        for clause in self._clauses(question):
            for start, first in enumerate(clause):
                if first.is_content:
                    yield from _spellings([first])
                elif first.surface not in _LIGHT_VERBS:
                    continue
                for end in range(start + 2, min(start + MAX_PHRASE_WORDS, len(clause)) + 1):
                    phrase = clause[start:end]
                    if phrase[-1].is_content or phrase[-1].surface in _PARTICLES:
                        yield from _spellings(phrase)
                        yield from _spellings([w for w in phrase if w.surface not in _ARTICLES])

    def _label_spellings(self, label: str) -> list[list[str]]:
        """For each thing that a label names, its spellings from most to least specific."""
        spellings = []
        for part in _parts(label):
            words = list(chain.from_iterable(self._clauses(part)))[-MAX_PHRASE_WORDS:]
            endings = (words[i:] for i, word in enumerate(words) if word.is_content)
            spellings.append([name for ending in endings for name in _spellings(ending)])
        return spellings


def _parts(label: str) -> list[str]:
    """ "tv or monitor" has two, and "museum/indoor" one."""
    parts = _LABEL_ALTERNATIVES.split(_LABEL_QUALIFIER.sub("", _folded(label)))
    return [" ".join(part.split()) for part in parts if part.strip()]


def _runs(question: str) -> Iterator[str]:
    words = concept_name(question).split("_")
    for start in range(len(words)):
        for end in range(start + 1, min(start + MAX_VERBATIM_WORDS, len(words)) + 1):
            run = "_".join(words[start:end]).rstrip("?!,;:")
            forms = run, run.removesuffix("."), run.strip("\"'“”().").removesuffix("'s")
            yield from (form for form in forms if not _STOP_WORDS.issuperset(form.split("_")))


def _spellings(words: Sequence[Word]) -> Iterator[str]:
    surfaces, lemmas = [word.surface for word in words], [word.lemma for word in words]
    forms = (surfaces, [*surfaces[:-1], lemmas[-1]], [lemmas[0], *surfaces[1:]], lemmas)
    for form in forms:
        yield "_".join(form)
    if len(words) == 2:
        yield from ("".join(form) for form in forms[:2])
