"""The 17 merged relations (KagNet's merge: Lin et al., EMNLP 2019)."""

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
