"""A picture's labels and a question's words, as the things and values of the user's tables."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kg.chains import Hop, Walk
from kg.paths import concept_name
from kg.quantities import FLAGS, is_literal
from retrieval.encoders.text import Floats, TextEncoder
from retrieval.lemmas import lemma
from retrieval.queries.database import Database
from retrieval.queries.grammar import Syntax
from retrieval.queries.names import keys_of
from retrieval.queries.schema import Entry, Schema
from retrieval.queries.words import DETERMINERS, content_words, denies, is_content, stem, tokens_of

EXACT, PARTIAL, SYNONYM, UNKNOWN = MATCHES = ("exact", "partial", "synonym", "unknown")
MAX_MEMBERS = 25
MAX_PLAIN_NAMES = 3000

_MAX_NAME_WORDS = 12
_MAX_MENTIONS = 8
_MOST_PARTIAL = 6
_SYNONYM = 0.8
_HARMLESS = frozenset("new old little big small large same other spare first last next".split())


_SYNONYMS = {
    name: names
    for line in Path(__file__).with_name("synonyms.txt").read_text().splitlines()
    for names in [line.split(", ")]
    for name in names
}


class OwnThing(NamedTuple):
    node: Entry
    link: Walk | None = None
    """The fact that joins it to what it was called: an alias, or a class."""


class Referent(NamedTuple):
    """What a label or some words of the question stand for."""

    text: str
    match: str
    nodes: tuple[Entry, ...] = ()
    members: tuple[OwnThing, ...] = ()
    """The things that have one of `nodes` as an alias or as their class."""
    sureness: float = 1.0
    span: range = range(0)
    """Its place in the question, unless it is a label."""

    @property
    def names(self) -> list[str]:
        return [node.name for node in (*self.nodes, *(each.node for each in self.members))]

    @property
    def own_hops(self) -> frozenset[Hop]:
        return frozenset().union(*(node.hops for node in self.nodes))

    @property
    def hops(self) -> frozenset[Hop]:
        return self.own_hops.union(*(member.node.hops for member in self.members))

    @property
    def leads_to_a_thing(self) -> bool:
        """Whether it or a member has facts of its own, and is not only a value."""
        return any(hop.forward for hop in self.hops)

    def things(self, hop: Hop) -> Sequence[OwnThing]:
        """Which are meant, by one who asks for `hop`."""
        has_it = any(hop in member.node.hops for member in self.members)
        is_thing = any(node.is_thing for node in self.nodes)
        if self.members and hop not in self.own_hops and (has_it or not is_thing):
            return self.members
        return [OwnThing(node) for node in self.nodes]


class NameLinker:
    def __init__(self, schema: Schema, database: Database, text: TextEncoder) -> None:
        self._schema, self._database, self._text = schema, database, text
        self._attribute_stems = {
            stem(word)
            for each in schema.attributes.values()
            for word in content_words(f"{each.phrase} {each.key_column}")
        }

    def label(self, label: str, is_exact: bool = False) -> Referent | None:
        words = tokens_of(label.lower())
        if nodes := self._exact([[label]])[0] or self._exact([words])[0]:
            return self._referent(label, EXACT, nodes)
        listed = self._listed_synonym(label)
        if listed or is_exact:
            return listed
        return self._partial(label, words, is_label=True) or self._synonym(label)

    def mentions(self, syntax: Syntax) -> list[Referent]:
        """They may overlap, unless one lies within an exact one."""
        words = syntax.words
        spans = [
            range(start, stop)
            for start in range(len(words))
            for stop in range(start + 1, min(start + _MAX_NAME_WORDS, len(words)) + 1)
            if words[start][0].isalnum() and words[stop - 1][0].isalnum()
            if any(map(is_content, words[start:stop])) or _is_initial(syntax, start, stop)
        ]
        texts = {x: " ".join(syntax.typed[x.start : x.stop]).replace(" 's", "'s") for x in spans}
        exact = zip(
            spans, self._exact([syntax.typed[x.start : x.stop] for x in spans]), strict=True
        )
        found: dict[range, Referent] = {}
        for span, nodes in sorted(exact, key=lambda each: -len(each[0])):
            nodes = [node for node in nodes if self._is_a_name(node)]
            if words[span.start] in ("the", "a", "an"):
                nodes = [x for x in nodes if x.text.lower().startswith(f"{words[span.start]} ")]
            if nodes and not _within(span, found):
                found[span] = self._referent(texts[span], EXACT, nodes)
        whole = list(found)
        for span in sorted((x for x in spans if len(x) <= 3), key=len, reverse=True):
            part = words[span.start : span.stop]
            if _within(span, found) or not all(map(is_content, part)):
                continue
            overlaps = any(set(span) & set(other) for other in whole)
            is_attribute = all(stem(word) in self._attribute_stems for word in part)
            if is_attribute or _is_part_of_a_name(syntax, span):
                continue
            referent = self._listed_synonym(texts[span]) or self._partial(
                texts[span], part, is_label=False
            )
            if not (referent or overlaps) and syntax.word(span.start - 1) in DETERMINERS:
                referent = self._synonym(texts[span])
            if referent and _has_another_object(syntax, span, referent):
                continue
            if referent and referent.match == PARTIAL and _is_a_proper_name(syntax, span):
                referent = referent._replace(match=EXACT)
            if referent:
                found[span] = referent
        covered = {n for span in found for n in span}
        kept = [
            x._replace(span=span)
            for span, x in found.items()
            if not (
                self._is_modified(syntax, span, x, covered) or self._is_a_title(syntax, span, x)
            )
        ]
        return sorted(kept[:_MAX_MENTIONS], key=lambda each: each.span.start)

    def _is_modified(self, syntax: Syntax, span: range, named: Referent, covered: set[int]) -> bool:
        """A sledge hammer is not the hammer."""
        word = syntax.word(span.start - 1)
        return (
            named.leads_to_a_thing
            and named.text.islower()
            and syntax.word(span.start - 2) in ("the", "a", "an", "our", "my")
            and span.start - 1 not in covered
            and not (syntax.degree and span.start - 1 in syntax.degree.span)
            and is_content(word)
            and word not in _HARMLESS
            and stem(word) not in self._attribute_stems
        )

    def _is_a_title(self, syntax: Syntax, span: range, named: Referent) -> bool:
        """A value such as "protein" is none in "How much protein?", if a column measures it."""
        if syntax.words.count(syntax.words[span.start]) > 1:
            return False
        said = " ".join(syntax.words[span.start : span.stop])
        is_measured = syntax.word(span.stop) in ("content", "level", "per") or any(
            syntax.says(span.start - 2, each) for each in ("how much", "amount of")
        )
        return any(
            (each.phrase != said and syntax.has(each.phrase) and not named.text.istitle())
            or (is_measured and each.kind == "number")
            for each in self._schema.attributes.values()
            if f" {said} " in f" {each.phrase} "
        )

    def _is_a_name(self, node: Entry) -> bool:
        """Numbers are compared as numbers, unless they identify something."""
        if node.text.lower() in FLAGS and not node.is_thing:
            return False
        kinds = {self._schema.attribute(hop).kind for hop in node.hops}
        return node.is_thing or not is_literal(node.text) or bool(kinds & {"code", "text"})

    def _exact(self, phrases: Sequence[Sequence[str]]) -> list[list[Entry]]:
        """As it is written, or else without its article, or in the singular or the plural."""
        forms = [form for words in phrases for form in _forms(" ".join(words).lower())]
        found = self._schema.named(keys_of(forms))
        best = [next(filter(None, found[n : n + 4]), []) for n in range(0, len(found), 4)]
        return [_most_literal(" ".join(x), nodes) for x, nodes in zip(phrases, best, strict=True)]

    def _partial(self, text: str, words: Sequence[str], is_label: bool) -> Referent | None:
        """ "Acme" for "Acme GmbH" and "mouse" for "Computer mouse", but no table is a table saw."""
        numbers = self._schema.with_word(keys_of(words))
        shared = set.intersection(*numbers) if numbers else set()
        if not 0 < len(shared) <= _MOST_PARTIAL:
            return None
        nodes = list(filter(self._is_a_name, self._schema.nodes(shared)))
        nodes = [node for node in nodes if not _is_another_activity(node, words)]
        nodes = [node for node in nodes if denies(text) or not denies(node.text)]
        if is_label:
            nodes = [node for node in nodes if self._could_be_seen(node, text, words[-1])]
        return self._referent(text, PARTIAL, nodes, 0.9) if nodes else None

    def _could_be_seen(self, node: Entry, label: str, last_word: str) -> bool:
        if not (node.is_thing or self._members([node])):
            return False
        if node.text.lower().endswith(last_word) or not label.isalpha() or not label.islower():
            return True
        return (
            float(np.vecdot(*self._text.encode([label.lower(), node.text.lower()])))
            > _SYNONYM - 0.05
        )

    def _listed_synonym(self, text: str) -> Referent | None:
        others = _SYNONYMS.get(text.lower()) or _SYNONYMS.get(text.lower().removesuffix("s"))
        nodes = (
            next(filter(None, self._exact([x.split() for x in others])), None) if others else None
        )
        return self._referent(text, SYNONYM, nodes, 0.95) if nodes else None

    def _synonym(self, text: str) -> Referent | None:
        nodes, vectors_NE = self._plain_names
        if not nodes or not text.replace(" ", "").replace("-", "").isalpha():
            return None
        similarity_N = vectors_NE @ self._text.encode([text.lower()])[0]
        node, similarity = nodes[best := int(similarity_N.argmax())], float(similarity_N[best])
        own, other = ({stem(x) for x in content_words(each)} for each in (text, node.text))
        # A kind of the thing, or its like with another modifier, is not the thing.
        if similarity < _SYNONYM or own & other or (text.istitle() and " " in text):
            return None
        return self._referent(text, SYNONYM, [node], min(0.9, 0.5 + 3 * (similarity - _SYNONYM)))

    @cached_property
    def _plain_names(self) -> tuple[list[Entry], Floats]:
        nodes = self._schema.plain_names(MAX_PLAIN_NAMES)
        texts = [node.text.lower() for node in nodes] or [""]
        return nodes, self._text.encode(texts, "Encoding your things' names")

    def _referent(self, text: str, match: str, nodes: list[Entry], sureness: float = 1) -> Referent:
        return Referent(text, match, tuple(nodes), tuple(self._members(nodes)), sureness)

    def _members(self, nodes: Sequence[Entry]) -> list[OwnThing]:
        walks = {walk.concepts[1]: walk for node in nodes for walk in self._links(node)}
        return [OwnThing(self._schema.node(name), walk) for name, walk in walks.items()]

    def _links(self, node: Entry) -> Iterator[Walk]:
        for hop in sorted(node.hops):
            attribute = self._schema.attribute(hop)
            if not hop.forward and (attribute.is_class or attribute.is_alias):
                yield from self._database.walks(node.name, (hop,), MAX_MEMBERS + 1)[1]


def _forms(name: str) -> tuple[str, str, str, str]:
    bare = re.sub(r"^(the|an?) ", "", name)
    start, _, last = bare.rpartition(" ")
    singular = lemma(last) if last.endswith(("s", "n")) else last
    return name, bare, f"{start} {singular}", bare + "s" * (len(last) > 2)


def _most_literal(text: str, nodes: list[Entry]) -> list[Entry]:
    """Of "C" and "C-", or "5 mW" and "5 MW", the one that is written."""
    if len(nodes) < 2:
        return nodes
    same = [node for node in nodes if concept_name(node.text) == concept_name(text)]
    is_cased = any(node.name != node.name.lower() for node in same)
    return [node for node in same if not is_cased or node.text == text] or same or nodes


def _is_another_activity(node: Entry, words: Sequence[str]) -> bool:
    """The "food" of "cooking food" is not that of "keeping food cold"."""
    first = node.text.partition(" ")[0]
    return (
        first.islower() and first.endswith("ing") and lemma(first) != first and first not in words
    )


def _has_another_object(syntax: Syntax, span: range, named: Referent) -> bool:
    """The "driving" of "driving cars" is not that of "driving nails"."""
    verb, after = syntax.word(span.stop - 1), syntax.word(span.stop)
    phrases = (node.text.split() for node in named.nodes)
    is_verb = verb.endswith("ing") and is_content(after)
    return is_verb and all(words[0] == verb and after not in words for words in phrases)


def _within(span: range, others: dict[range, Referent]) -> bool:
    return any(other.start <= span.start and span.stop <= other.stop for other in others)


def _is_initial(syntax: Syntax, start: int, stop: int) -> bool:
    """As in "group A", or "IT"."""
    return (
        start > 0
        and stop == start + 1
        and syntax.typed[start].isupper()
        and syntax.typed[start] != "I"
    )


def _is_a_proper_name(syntax: Syntax, span: range) -> bool:
    """Then "Acme" is as good as "Acme GmbH"."""
    return (
        span.start > 0
        and syntax.typed[span.start][0].isupper()
        and syntax.word(span.start - 1) not in ".?!"
    )


def _is_part_of_a_name(syntax: Syntax, span: range) -> bool:
    """Ann Smith is not Bob Smith."""
    around = (n for n in (span.start - 1, span.stop) if 0 < n < len(syntax.words))
    return syntax.typed[span.start][0].isupper() and any(
        syntax.typed[n][0].isupper() and is_content(syntax.words[n]) for n in around
    )
