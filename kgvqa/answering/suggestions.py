"""Questions that a thing's facts can answer."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import polars as pl

from kg.chains import Hop
from kgvqa.answering.answer import Answer
from kgvqa.requests import MAX_LABEL_CHARACTERS, MAX_QUESTION_CHARACTERS, Request
from retrieval.lemmas import lemma
from retrieval.queries.attributes import Attribute
from retrieval.queries.schema import Schema
from retrieval.queries.words import AUXILIARIES, ends_in_s

_MOST_OFFERED, _MOST_TRIED = 4, 8
_SURE = 0.5
# Any other header of one word that ends in s is taken for a plural.
_VERBS = frozenset(
    """accepts contains costs eats fits holds includes lasts makes measures needs prevents produces
    replaces requires serves takes treats weighs""".split()
)
_IS_A_PATH = re.compile(r".*\.[a-z]{3,4}", re.IGNORECASE)


def suggestions(
    name: str, facts: pl.DataFrame, ask: Callable[[Sequence[Request]], Iterator[Answer]]
) -> list[str]:
    """Each has been asked, and was answered by the very fact that it was made from."""
    if facts.is_empty() or len(name) > MAX_LABEL_CHARACTERS:
        return []
    attributes = Schema(facts).attributes
    hops = facts.select("relation", "wording").unique(maintain_order=True).iter_rows()
    ordered = sorted((attributes[Hop(*each)] for each in hops), key=_is_dull)
    # A thing that is called by its code or its class is reached through that fact.
    naming = {each.hop for each in ordered if each.is_alias or each.is_class}

    def is_answered(attribute: Attribute, question: str) -> bool:
        [answer] = ask([Request(question=question, labels=[name], only_facts=True)])
        cited = {Hop(edge.relation, edge.wording) for path in answer.paths for edge in path.edges}
        return answer.confidence >= _SURE and cited - (naming - {attribute.hop}) == {attribute.hop}

    tried = ((each, _question(each)[:MAX_QUESTION_CHARACTERS]) for each in ordered[:_MOST_TRIED])
    return list(islice((text for x, text in tried if is_answered(x, text)), _MOST_OFFERED))


def _is_dull(attribute: Attribute) -> bool:
    return (
        attribute.is_class or attribute.is_alias or bool(_IS_A_PATH.fullmatch(attribute.tails[0]))
    )


def _question(attribute: Attribute) -> str:
    title = attribute.plain_title.strip(" ?:").replace("_", " ") or attribute.phrase
    words = [word if word.isupper() else word.lower() for word in title.split()]
    plain = attribute._replace(phrase=" ".join(words).lower())
    verb, *rest = (plain.predicate or "").split() or [""]
    if attribute.hop.relation == "isa":
        return "What type is this?"
    if attribute.kind == "flag" and verb in ("", "is"):
        return f"Is this {' '.join(rest or words)}?"
    is_plural = attribute.key_column and len(words) == 1 and ends_in_s(verb) and verb not in _VERBS
    if not verb or is_plural:
        return f"What {'are' if ends_in_s(words[-1]) else 'is'} the {' '.join(words)} of this?"
    is_auxiliary = verb in AUXILIARIES and verb != "has"
    clause = [verb, "this", *rest] if is_auxiliary else ["does", "this", lemma(verb), *rest]
    return f"{' '.join(clause if attribute.kind == 'flag' else ['what', *clause]).capitalize()}?"
