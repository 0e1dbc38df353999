"""The 17 merged relations (KagNet's merge: Lin et al., EMNLP 2019)."""

import re
from typing import NamedTuple


class Relation(NamedTuple):
    wording: str
    sources: tuple[str, ...]
    swapped_sources: tuple[str, ...] = ()


# Among equally heavy edges the earlier relation is cited, so the vaguest come last.
RELATIONS = {
    "usedfor": Relation("is used for", ("UsedFor",)),
    "capableof": Relation("can", ("CapableOf",)),
    "atlocation": Relation("is found at", ("AtLocation", "LocatedNear")),
    "isa": Relation("is a kind of", ("IsA", "InstanceOf", "DefinedAs")),
    "partof": Relation("is part of", ("PartOf",), ("HasA",)),
    "madeof": Relation("is made of", ("MadeOf",)),
    "hasproperty": Relation("is", ("HasProperty",)),
    "receivesaction": Relation("can be", ("ReceivesAction",)),
    "createdby": Relation("is created by", ("CreatedBy",)),
    "desires": Relation("wants", ("Desires",)),
    "causes": Relation("causes", ("Causes", "CausesDesire"), ("MotivatedByGoal",)),
    "hassubevent": Relation(
        "involves",
        (
            "HasSubevent",
            "HasFirstSubevent",
            "HasLastSubevent",
            "HasPrerequisite",
            "Entails",
            "MannerOf",
        ),
    ),
    "notcapableof": Relation("cannot", ("NotCapableOf",)),
    "notdesires": Relation("does not want", ("NotDesires",)),
    "antonym": Relation("is the opposite of", ("Antonym", "DistinctFrom")),
    "hascontext": Relation("is a term of", ("HasContext",)),
    "relatedto": Relation("is related to", ("RelatedTo", "SimilarTo", "Synonym")),
}
RELATION_NAMES = tuple(RELATIONS)

OTHER = "other"
"""The type of a user's fact whose relation is none of the 17. The edge carries its wording."""
RELATION_TYPES = (*RELATION_NAMES, OTHER)


class RelationSpelling(NamedTuple):
    relation: str
    is_swapped: bool = False
    """Head and tail change places, as in "has a"."""
    wording: str = ""
    """Where it means something narrower than the relation that it is merged into."""


def dehumped(text: str) -> str:
    """ "SuppliedBy" as "Supplied By"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text)


def squashed(relation: str) -> str:
    return re.sub(r"[\s_-]", "", relation.lower().removeprefix("/r/"))


def _spellings() -> dict[str, RelationSpelling]:
    known = dict.fromkeys(("isan", "kindof"), RelationSpelling("isa")) | {
        "hasan": RelationSpelling("partof", True)
    }
    for name, (wording, (main, *merged), swapped) in RELATIONS.items():
        known |= {squashed(each): RelationSpelling(name) for each in (wording, main)}
        known |= {
            squashed(each): RelationSpelling(name, False, dehumped(each).lower()) for each in merged
        }
        known |= {squashed(each): RelationSpelling(name, True) for each in swapped}
    return {f"{verb}{each}": known[each] for verb in ("is", "are") for each in known} | known


SPELLINGS = _spellings()
"""The ways to write one of the 17, `squashed`."""


def is_swapped(relation: str) -> bool:
    return (spelling := SPELLINGS.get(squashed(relation))) is not None and spelling.is_swapped


CLASS_WORDING = re.compile(r"((\w+ )?(type|category|kind|class)|species|instance of)")
"""A user's relation that says, as `isa` does, what a thing is."""
