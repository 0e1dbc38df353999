"""What a question wants of the user's own facts, whose relations no pattern can know."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from kg.paths import GraphPath, spoken
from retrieval.intent import QuestionIntent

_MOSTLY = 0.5
_LEAST_SIMILARITY = 0.3


class OwnFact(NamedTuple):
    """The last fact of a path, with the share of each part's words that the question has."""

    number: int
    verb_overlap: float
    end_overlap: float
    entity_overlap: float


class Reading(NamedTuple):
    intent: QuestionIntent
    matches: Mapping[tuple[int, int], float]
    """How surely a path's middle (0) or entity (1) is what the question asks for."""


def read(
    intent: QuestionIntent,
    paths: Sequence[GraphPath],
    facts: Sequence[OwnFact],
    names_a_thing: bool,
    similarity: Callable[[str], float],
) -> Reading:
    """`names_a_thing` is whether the question names anything that is seen."""
    if not facts:
        return Reading(intent, {})
    takes_a_thing = intent.asks_about or names_a_thing or (intent.points and not intent.compares)
    if not takes_a_thing and (
        (things := _things_described(intent, paths, facts)) or intent.compares
    ):
        return Reading(intent, things)
    is_open = not (intent.asks_about and intent.relations)

    def sureness(fact: OwnFact) -> tuple[float, float]:
        edge = paths[fact.number].edges[-1]
        alike = similarity(edge.verb)
        if intent.asks_about and edge.relation in intent.relations:
            is_forwards = edge.head == paths[fact.number].concepts[-1]
            return float(is_forwards != (edge.relation == "partof")), alike
        if not edge.wording and not (is_open and takes_a_thing and fact.end_overlap):
            return 0, alike
        if fact.verb_overlap < _MOSTLY and not takes_a_thing:
            return 0, alike
        # "What battery does this need?" shares a word with its answer.
        hinted = _MOSTLY * (fact.end_overlap > 0 or (is_open and alike >= _LEAST_SIMILARITY))
        return max(fact.verb_overlap, hinted), alike + fact.end_overlap

    # "What is the cup made of?" is not about the spoon beside it.
    meant = max(fact.entity_overlap for fact in facts)
    if names_a_thing and not meant:
        return Reading(intent, {})
    fits = {f.number: sureness(f) for f in facts if f.entity_overlap == meant and f.end_overlap < 1}
    best = max(fits.values(), default=(0, 0))
    if best[0] < _MOSTLY:
        return Reading(intent, {})
    edges = [paths[number].edges[-1] for number, fit in fits.items() if fit == best]
    relations = frozenset(edge.wording or edge.relation for edge in edges)
    return Reading(
        intent._replace(chooses=False, asks_about=True, relations=relations),
        {(number, 0): fit[0] for number, fit in fits.items() if fit == best},
    )


def _things_described(
    intent: QuestionIntent, paths: Sequence[GraphPath], facts: Sequence[OwnFact]
) -> dict[tuple[int, int], float]:
    """For a question that gives the far end: "Which tool is supplied by Acme?"."""
    fits = {}
    for fact in facts:
        has_verb = (
            fact.verb_overlap >= _MOSTLY
            or paths[fact.number].edges[-1].relation in intent.relations
        )
        if fact.end_overlap >= _MOSTLY and (has_verb or not intent.relations):
            fits[fact.number] = fact.end_overlap, 1 if has_verb else _MOSTLY
    return {(number, 1): fit[1] for number, fit in fits.items() if fit == max(fits.values())}


def own_facts(paths: Sequence[GraphPath], overlap: Callable[[str, str], float]) -> list[OwnFact]:
    """`overlap` gives the share of a text's words, bar those of another, that the question has."""
    facts = []
    for number, path in enumerate(paths):
        end, entity = map(spoken, path.concepts[-2:])
        if (edge := path.edges[-1]).file:
            facts.append(
                OwnFact(number, overlap(edge.verb, ""), overlap(end, entity), overlap(entity, ""))
            )
    return facts
