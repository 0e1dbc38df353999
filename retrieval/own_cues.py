"""What a question wants of the user's own facts, whose relations no pattern can know."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from kg.paths import GraphPath, spoken
from retrieval.cues import Cues

_MOSTLY = 0.5
_LEAST_LIKENESS = 0.3


class OwnFact(NamedTuple):
    """The last fact of a path, with the share of each part's words that the question has."""

    number: int
    verb_echo: float
    end_echo: float
    entity_echo: float


class Reading(NamedTuple):
    cues: Cues
    settled: Mapping[tuple[int, int], float]
    """How surely a path's middle (0) or entity (1) is what the question asks for."""


def read(
    cues: Cues,
    paths: Sequence[GraphPath],
    facts: Sequence[OwnFact],
    names_a_thing: bool,
    likeness: Callable[[str], float],
) -> Reading:
    """`names_a_thing` is whether the question names anything that is seen."""
    if not facts:
        return Reading(cues, {})
    takes_a_thing = cues.asks_about or names_a_thing or (cues.points and not cues.compares)
    if not takes_a_thing and ((things := _things_described(cues, paths, facts)) or cues.compares):
        return Reading(cues, things)
    is_open = not (cues.asks_about and cues.relations)

    def sureness(fact: OwnFact) -> tuple[float, float]:
        edge = paths[fact.number].edges[-1]
        alike = likeness(edge.verb)
        if cues.asks_about and edge.relation in cues.relations:
            is_forwards = edge.head == paths[fact.number].concepts[-1]
            return float(is_forwards != (edge.relation == "partof")), alike
        if not edge.wording and not (is_open and takes_a_thing and fact.end_echo):
            return 0, alike
        if fact.verb_echo < _MOSTLY and not takes_a_thing:
            return 0, alike
        # "What battery does this need?" shares a word with its answer.
        hinted = _MOSTLY * (fact.end_echo > 0 or (is_open and alike >= _LEAST_LIKENESS))
        return max(fact.verb_echo, hinted), alike + fact.end_echo

    # "What is the cup made of?" is not about the spoon beside it.
    meant = max(fact.entity_echo for fact in facts)
    if names_a_thing and not meant:
        return Reading(cues, {})
    fits = {f.number: sureness(f) for f in facts if f.entity_echo == meant and f.end_echo < 1}
    best = max(fits.values(), default=(0, 0))
    if best[0] < _MOSTLY:
        return Reading(cues, {})
    edges = [paths[number].edges[-1] for number, fit in fits.items() if fit == best]
    relations = frozenset(edge.wording or edge.relation for edge in edges)
    return Reading(
        cues._replace(chooses=False, asks_about=True, relations=relations),
        {(number, 0): fit[0] for number, fit in fits.items() if fit == best},
    )


def _things_described(
    cues: Cues, paths: Sequence[GraphPath], facts: Sequence[OwnFact]
) -> dict[tuple[int, int], float]:
    """For a question that gives the far end: "Which tool is supplied by Acme?"."""
    fits = {}
    for fact in facts:
        has_verb = (
            fact.verb_echo >= _MOSTLY or paths[fact.number].edges[-1].relation in cues.relations
        )
        if fact.end_echo >= _MOSTLY and (has_verb or not cues.relations):
            fits[fact.number] = fact.end_echo, 1 if has_verb else _MOSTLY
    return {(number, 1): fit[1] for number, fit in fits.items() if fit == max(fits.values())}


def own_facts(paths: Sequence[GraphPath], echo: Callable[[str, str], float]) -> list[OwnFact]:
    """`echo` gives the share of a text's words, bar those of another, that the question has."""
    facts = []
    for number, path in enumerate(paths):
        end, entity = map(spoken, path.concepts[-2:])
        if (edge := path.edges[-1]).file:
            facts.append(OwnFact(number, echo(edge.verb, ""), echo(end, entity), echo(entity, "")))
    return facts
