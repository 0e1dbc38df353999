"""A reading as the sentence that would answer it: "The city of the supplier of this is Essen"."""

from collections.abc import Sequence

from kg.chains import Hop
from retrieval.queries.grammar import Syntax
from retrieval.queries.readings import COUNT, ONE_SEEN, WHETHER, Condition, Reading
from retrieval.queries.schema import Schema
from retrieval.queries.words import AUXILIARIES, PREPOSITIONS, is_content, is_participle

_LONGEST_VALUE = 40
_PRONOUNS = {"its": "it", "his": "he", "him": "he", "her": "she", "their": "they", "them": "they"}


class Sentences:
    """Their values are examples, so no query need run."""

    def __init__(self, schema: Schema, syntax: Syntax) -> None:
        self._schema, self._syntax = schema, syntax

    def of(self, reading: Reading) -> str:
        text = self._statement(reading)
        return f"{text[:1].upper()}{text[1:]}."

    def _statement(self, reading: Reading) -> str:
        subject = self._subject(reading)
        if reading.form == WHETHER:
            subject = self._along(subject, self._spoken(reading.before))
            return " and ".join(self._condition(subject, x) for x in reading.conditions)
        if reading.before:
            *links, last = self._spoken(reading.before)
            value = self._example(last)
            clauses = [self._fact(self._along(subject, links), last, value)]
        else:
            value, clauses = self._example(reading.hops[0].inverse), []
        clauses += [self._condition(value, each) for each in reading.conditions]
        if ranking := reading.ranking:
            degree = " ".join(self._syntax.words[n] for n in ranking.degree.span)
            clauses.append(self._fact(value, ranking.hop, f"the {degree}"))
        for hop in reading.after:
            clauses.append(self._fact(value, hop, value := self._example(hop)))
        text = " and ".join(clauses)
        return text.replace(value, "three of them") if reading.form == COUNT else text

    def _spoken(self, hops: Sequence[Hop]) -> Sequence[Hop]:
        """In a flat table, a club's country stands in the rows of its players."""
        if (
            len(hops) > 1
            and not hops[0].forward
            and self._schema.determines(hops[0].inverse, hops[1])
        ):
            return hops[1:]
        return hops

    def _example(self, hop: Hop) -> str:
        attribute = self._schema.attribute(hop)
        return (attribute.tails if hop.forward else attribute.heads)[0][:_LONGEST_VALUE]

    def _subject(self, reading: Reading) -> str:
        """In the question's own words."""
        syntax, pointer = self._syntax, self._syntax.pointer
        if reading.start != ONE_SEEN and reading.subjects and reading.subjects[0].span:
            return " and ".join(each.text for each in reading.subjects)
        if pointer is None:
            return "the " + reading.subjects[0].text if reading.subjects else "it"
        word, noun = syntax.word(pointer), syntax.word(pointer + 1)
        # In "Where does this live?", what follows is a verb.
        is_verb = (
            syntax.word(pointer + 2) in ("?", "", *PREPOSITIONS)
            and syntax.word(pointer - 1) in AUXILIARIES
        )
        if word in ("this", "these") and is_content(noun) and not (is_verb or is_participle(noun)):
            return f"{word} {noun}"
        return _PRONOUNS.get(word, word)

    def _fact(self, subject: str, hop: Hop, value: str) -> str:
        attribute = self._schema.attribute(hop)
        head, tail = (subject, value) if hop.forward != attribute.is_swapped else (value, subject)
        if predicate := attribute.predicate:
            return f"{head} {predicate} {tail}"
        return f"the {attribute.phrase} of {head} is {tail}"

    def _along(self, subject: str, hops: Sequence[Hop]) -> str:
        for hop in hops:
            attribute = self._schema.attribute(hop)
            predicate = attribute.predicate
            if hop.forward != attribute.is_swapped:
                subject = (
                    f"the one that {subject} {predicate}"
                    if predicate
                    else f"the {attribute.phrase} of {subject}"
                )
            else:
                link = f"that {predicate}" if predicate else f"whose {attribute.phrase} is"
                subject = f"the one {link} {subject}"
        return subject

    def _condition(self, subject: str, condition: Condition) -> str:
        *links, last = condition.hops
        subject = self._along(subject, links)
        if (
            not condition.span
            and not condition.value
            and self._schema.attribute(last).kind == "flag"
        ):
            flag = self._schema.attribute(last)
            return f"{subject} {flag.predicate or f'is {flag.phrase}'}"
        said = " ".join(self._syntax.typed[n] for n in condition.span)
        value = said or (condition.value.text if condition.value else self._example(last))
        return self._fact(subject, last, "not " * condition.is_negated + value)
