"""A reading in words, so that people can see how their question was taken."""

from collections.abc import Sequence

from kg.chains import Hop
from retrieval.queries.execution import Outcome, listed
from retrieval.queries.readings import COUNT, WHETHER, Condition, Reading
from retrieval.queries.schema import Schema

_OPERATORS = {"<": "below ", "<=": "at most ", ">": "above ", ">=": "at least ", "=": ""}


def in_words(reading: Reading, outcome: Outcome, schema: Schema) -> str:
    """Such as: the "based in" of the "supplied by" of Microwave."""
    names = [thing.node.text for thing in outcome.things] or [x.text for x in reading.subjects]
    text = _along(listed(names) if names else "all things", reading.before, schema)
    conditions = " and ".join(_condition(each, schema) for each in reading.conditions)
    if reading.form == WHETHER:
        return f"whether, for {'each of ' * reading.of_all}{text}, {conditions}"
    if conditions:
        text = f"{text}, where {conditions}"
    if ranking := reading.ranking:
        attribute = schema.attribute(ranking.hop)
        extreme = "greatest" if attribute.wants_most(ranking.degree) else "least"
        text = f'{text}, with the {extreme} "{attribute.title}"'
    text = _along(text, reading.after, schema)
    return f"the number of {text}" if reading.form == COUNT else text


def _along(text: str, hops: Sequence[Hop], schema: Schema) -> str:
    for hop in hops:
        attribute = schema.attribute(hop)
        if hop.forward != attribute.is_swapped:
            text = f'the "{attribute.title}" of {text}'
        else:
            text = f'the things whose "{attribute.title}" is {text}'
    return text


def _condition(condition: Condition, schema: Schema) -> str:
    attribute, bound = schema.attribute(condition.hops[-1]), condition.bound
    if bound and bound.degree:
        wanted = ("above " if attribute.wants_most(bound.degree) else "below ") + bound.amount
    elif bound:
        wanted = _OPERATORS[bound.operator] + bound.amount
    else:
        wanted = (
            condition.value.text
            if condition.value
            else "yes"
            if attribute.kind == "flag"
            else "given"
        )
    return f"{_along('it', condition.hops, schema)} is {'not ' * condition.is_negated}{wanted}"
