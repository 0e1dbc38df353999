"""Drawing things from a scene graph, and putting them into model-written phrases."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from ingest.detections import SceneGraph
from kgvqa.scenes.ontology import (
    ATTRIBUTE_TYPES,
    CATEGORIES,
    LEFT,
    RIGHT,
    TYPE_OF,
    categories_of,
    plural,
)

Pair = tuple[str, str]

KIND = "{Which|What} {kind|type} of"


class Thing(NamedTuple):
    number: int
    name: str
    kinds: Sequence[str]
    attributes: Sequence[str]
    centre: tuple[float, float]

    def is_a(self, name: str) -> bool:
        return name in self.kinds or plural(name) == plural(self.name)


class NoQuestionError(Exception):
    """The graph has nothing for this template, or the answer would be ambiguous."""


def require(condition: object) -> None:
    if not condition:
        raise NoQuestionError


class Phraser:
    """In its phrases, {a|b} is a choice that is left to be made."""

    def __init__(self, graph: SceneGraph, names: Sequence[str], chance: random.Random) -> None:
        self.chance, self._names = chance, names
        things = {}
        for number, each in enumerate(graph.objects):
            if each.box and not {"{", "}", "|"} & set(each.label + "".join(each.attributes)):
                x1, y1, x2, y2 = graph.shares(each.box)
                kinds, centre = categories_of(each.label), (x1 + x2 - 1, y1 + y2 - 1)
                things[number] = Thing(number, each.label, kinds, each.attributes, centre)
        self._things = list(things.values())
        self._kinded = [thing for thing in self._things if thing.kinds]
        self._described = [t for t in self._things if TYPE_OF.keys() & t.attributes]
        self._links = [
            (things[one], name, things[other])
            for one, name, other in graph.relations
            if one in things and other in things
        ]
        self._sideways = [link for link in self._links if link[1] in (LEFT, RIGHT)]
        self._telling = [link for link in self._links if link[1] not in (LEFT, RIGHT)]

    def _pick[T](self, items: Sequence[T]) -> T:
        require(items)
        return self.chance.choice(items)

    def _maybe(self, share: float) -> bool:
        return self.chance.random() < share

    def _link(self) -> tuple[Thing, str, Thing]:
        return self._pick(self._sideways if self._maybe(0.4) else self._telling)

    def _all(self, name: str) -> list[Thing]:
        return [thing for thing in self._things if thing.is_a(name)]

    def _the(self, thing: Thing, hiding: str = "", apart: Thing | None = None) -> str:
        """Words that pick out `thing`, and that give neither `hiding` nor `apart` away."""
        vague = thing.kinds and self._maybe(0.12)
        name = self._pick(thing.kinds) if vague else thing.name
        others = [other for other in self._all(name) if other is not thing]
        if not others and self._maybe(0.7):
            return f"the {name}"
        way = self.chance.random()
        if way < 0.45:
            attribute = self._pick([a for a in thing.attributes if TYPE_OF.get(a) != hiding])
            require(all(attribute not in other.attributes for other in others))
            return (
                f"the {attribute} {name}"
                if self._maybe(0.85)
                else f"the {name} that is {attribute}"
            )
        if way < 0.55 and hiding != "position":
            require(
                abs(thing.centre[0]) > 0.2
                and all(o.centre[0] * thing.centre[0] < 0 for o in others)
            )
            return f"the {name} on the {'left' if thing.centre[0] < 0 else 'right'}"
        links = self._sideways if self._maybe(0.3) else self._telling
        one, relation, other = self._pick(
            [x for x in links if thing in x[::2] and apart not in x[::2]]
        )
        if one is thing:
            require(not set(self._subjects(relation, other.name)) & {o.number for o in others})
            return f"the {name} {{||that is }}{relation} the {other.name}"
        require(not any(a.is_a(one.name) and r == relation and b in others for a, r, b in links))
        return f"the {name} {{|that }}the {one.name} is {relation}"

    def _subjects(self, relation: str, name: str) -> list[int]:
        return [one.number for one, r, other in self._links if r == relation and other.is_a(name)]

    def _attribute(self) -> tuple[Thing, str, str]:
        """A thing, one of its attributes, and one of the same type that it lacks."""
        thing = self._pick(self._described)
        attribute = self._pick([each for each in thing.attributes if each in TYPE_OF])
        rivals = ATTRIBUTE_TYPES[TYPE_OF[attribute]][: 13 if self._maybe(0.8) else None]
        return (
            thing,
            attribute,
            self._pick([each for each in rivals if each not in thing.attributes]),
        )

    def _absent(self, like: Thing | None = None) -> str:
        kin = like and like.kinds and self._maybe(0.7) and CATEGORIES[self._pick(like.kinds)]
        name = self._pick(kin or self._names)
        require(not self._all(name))
        return name

    def _either(self, one: str, other: str) -> Pair:
        return (one, other) if self._maybe(0.5) else (other, one)

    def _some(self, *names: str, joined: str = "or") -> str:
        pair = "" if len(names) == 1 else "|either" if joined == "or" else "|both"
        if self._maybe(0.6):
            listed = f" {joined} ".join(map(plural, names))
            return f"{{Are there|Do you see}} {{|any{pair}}} {listed}"
        listed = f" {joined} ".join(
            f"{'an' if name[0] in 'aeiou' else 'a'} {name}" for name in names
        )
        return f"{{Is there|Do you see}} {{{pair}}} {listed}"

    def _which(self, thing: Thing, rivals: Sequence[Thing], rest: str) -> Pair:
        """Asks for `thing`, of which `rest` is true, as it is of the `rivals`."""
        kind = self._pick(thing.kinds) if thing.kinds and self._maybe(0.9) else ""
        rivals = [each for each in rivals if not kind or kind in each.kinds]
        require(len({each.name for each in rivals}) == 1 or (kind and self._maybe(0.3)))
        if kind == "person":
            return f"Who {{||||in the picture }}is {rest}?", thing.name
        if not kind:
            return f"{{What is|What's}} {rest}?", thing.name
        noun = f"{{|item of |piece of }}{kind}" if kind in ("furniture", "clothing") else kind
        wordings = (
            f"{KIND} {kind} is {rest}?",
            f"{KIND} {kind} is {rest}?",
            f"What {noun} is {rest}?",
            f"What is the {{||name of the }}{noun} {{|that is }}{rest}?",
            f"{{What|How}} is the {noun} {{|that is }}{rest} called?",
        )
        return self._pick(wordings), thing.name
