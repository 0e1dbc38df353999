"""A bare number that is set against a limit. A ladder for 150 kg does take 100."""

from retrieval.lemmas import lemma
from retrieval.queries.attributes import Attribute
from retrieval.queries.grammar import Bound, Syntax
from retrieval.queries.readings import WHETHER, Condition, Reading
from retrieval.queries.schema import Schema

_DEADLINES = {"until": ">=", "till": ">=", "by": "<="}
_UPPER = frozenset("max maximum capacity limit payload".split())
_LOWER = frozenset("min minimum".split())
_ROOM = frozenset("sleep seat hold load carry reach range lift guest passenger berth".split())
_STOCK = frozenset("stock quantity qty available hand".split())


def asks_what_is_possible(syntax: Syntax) -> bool:
    modals = (n for n, word in enumerate(syntax.words) if word in ("can", "could", "will", "would"))
    return any(syntax.word(n + 1) != "you" for n in modals) or syntax.has("enough")


def is_bare(bound: Bound | None) -> bool:
    return bound is not None and bound.operator == "=" and not bound.degree


def with_limits(syntax: Syntax, schema: Schema, reading: Reading) -> Reading:
    def meant(condition: Condition) -> Condition:
        if condition.bound is None or not is_bare(condition.bound):
            return condition
        attribute, is_whether = schema.attribute(condition.hops[-1]), reading.form == WHETHER
        operator = _operator(syntax, attribute, is_whether)
        if is_whether and attribute.kind in ("date", "year"):
            operator = _DEADLINES.get(syntax.word(condition.bound.span.start - 1), operator)
        return condition._replace(bound=condition.bound._replace(operator=operator))

    return reading._replace(conditions=tuple(map(meant, reading.conditions)))


def _operator(syntax: Syntax, attribute: Attribute, is_whether: bool) -> str:
    """How the attribute's value must compare with the number."""
    title = {lemma(word.strip(".")) for word in attribute.phrase.split()}
    is_possible = asks_what_is_possible(syntax)
    if attribute.kind == "date" or syntax.has("exactly", *_UPPER, *_LOWER):
        return "="
    # "Cooking time (min)" is in minutes.
    if not title.isdisjoint(_LOWER) and attribute.unit != "min" and (is_whether or is_possible):
        return "<="
    if not title.isdisjoint(_UPPER | _ROOM | _STOCK) and (is_whether or is_possible):
        return ">="
    return "<=" if is_possible and attribute.kind == "money" else "="
