"""Questions that are generated from a scene graph, with model-written templates, to pretrain on."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

import inflect

from ingest.detections import SceneGraph
from kgvqa.scenes.ontology import ATTRIBUTE_TYPES, CATEGORIES, TYPE_OF

VERSION = 1
"""Part of the cache key. Raise it with any change to the questions."""

LEFT, RIGHT = "to the left of", "to the right of"
_ENGLISH = inflect.engine()
_PICTURE = "{picture|image|photo|scene|photograph}"
_KIND = "{Which|What} {kind|type} of"
_OFF_CENTRE = 0.08
_TRIES_EACH = 20

T = TypeVar("T")
Pair = tuple[str, str]


@cache
def plural(name: str) -> str:
    return name if name.endswith("s") or not name[-1].isalpha() else _ENGLISH.plural_noun(name)


@cache
def _categories() -> dict[str, list[str]]:
    found = defaultdict(list)
    for category, names in CATEGORIES.items():
        for form in {*names, *map(plural, names)}:
            found[form].append(category)
    return dict(found)


def members(category: str) -> set[str]:
    return {name for name, own in _categories().items() if category in own}


@cache
def _parts(template: str) -> list[list[str]]:
    return [part.split("|") for part in template.replace("}", "{").split("{")]


class _Thing(NamedTuple):
    number: int
    name: str
    kinds: Sequence[str]
    attributes: Sequence[str]
    centre: tuple[float, float]

    def is_a(self, name: str) -> bool:
        return name in self.kinds or plural(name) == plural(self.name)


class _NoQuestionError(Exception):
    """The graph has nothing for this template, or the answer would be ambiguous."""


def _require(condition: object) -> None:
    if not condition:
        raise _NoQuestionError


def generated(graph: SceneGraph, count: int, names: Sequence[str], seed: str) -> Iterator[Pair]:
    """Up to `count` questions with their answers. `names` are drawn from for what is absent."""
    asker, asked = _Asker(graph, names, random.Random(seed)), set[str]()
    templates, weights = zip(*_TEMPLATES.items(), strict=True)
    for template in asker.chance.choices(templates, weights, k=count * _TRIES_EACH):
        if len(asked) == count:
            return
        try:
            wording, answer = template(asker)
        except _NoQuestionError:
            continue
        text = "".join(map(asker.chance.choice, _parts(wording)))
        if text not in asked:
            asked.add(text)
            yield " ".join(text.split()).replace(" ?", "?"), answer


class _Asker:
    """Each public method is a template. In its wording, {a|b} is a choice."""

    def __init__(self, graph: SceneGraph, names: Sequence[str], chance: random.Random) -> None:
        self.chance, self._names = chance, names
        things = {}
        for number, each in enumerate(graph.objects):
            if each.box and not {"{", "}", "|"} & set(each.label + "".join(each.attributes)):
                x1, y1, x2, y2 = graph.shares(each.box)
                kinds, centre = _categories().get(each.label, ()), (x1 + x2 - 1, y1 + y2 - 1)
                things[number] = _Thing(number, each.label, kinds, each.attributes, centre)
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

    def _pick(self, items: Sequence[T]) -> T:
        _require(items)
        return self.chance.choice(items)

    def _maybe(self, share: float) -> bool:
        return self.chance.random() < share

    def _link(self) -> tuple[_Thing, str, _Thing]:
        return self._pick(self._sideways if self._maybe(0.4) else self._telling)

    def _all(self, name: str) -> list[_Thing]:
        return [thing for thing in self._things if thing.is_a(name)]

    def _the(self, thing: _Thing, hiding: str = "", apart: _Thing | None = None) -> str:
        """Words that pick out `thing`, and that give neither `hiding` nor `apart` away."""
        vague = thing.kinds and self._maybe(0.12)
        name = self._pick(thing.kinds) if vague else thing.name
        others = [other for other in self._all(name) if other is not thing]
        if not others and self._maybe(0.7):
            return f"the {name}"
        way = self.chance.random()
        if way < 0.45:
            attribute = self._pick([a for a in thing.attributes if TYPE_OF.get(a) != hiding])
            _require(all(attribute not in other.attributes for other in others))
            return (
                f"the {attribute} {name}"
                if self._maybe(0.85)
                else f"the {name} that is {attribute}"
            )
        if way < 0.55 and hiding != "position":
            _require(
                abs(thing.centre[0]) > 0.2
                and all(o.centre[0] * thing.centre[0] < 0 for o in others)
            )
            return f"the {name} on the {'left' if thing.centre[0] < 0 else 'right'}"
        links = self._sideways if self._maybe(0.3) else self._telling
        one, relation, other = self._pick(
            [x for x in links if thing in x[::2] and apart not in x[::2]]
        )
        if one is thing:
            _require(not set(self._subjects(relation, other.name)) & {o.number for o in others})
            return f"the {name} {{||that is }}{relation} the {other.name}"
        _require(not any(a.is_a(one.name) and r == relation and b in others for a, r, b in links))
        return f"the {name} {{|that }}the {one.name} is {relation}"

    def _subjects(self, relation: str, name: str) -> list[int]:
        return [one.number for one, r, other in self._links if r == relation and other.is_a(name)]

    def _attribute(self) -> tuple[_Thing, str, str]:
        """A thing, one of its attributes, and one of the same type that it lacks."""
        thing = self._pick(self._described)
        attribute = self._pick([each for each in thing.attributes if each in TYPE_OF])
        rivals = ATTRIBUTE_TYPES[TYPE_OF[attribute]][: 13 if self._maybe(0.8) else None]
        return (
            thing,
            attribute,
            self._pick([each for each in rivals if each not in thing.attributes]),
        )

    def _absent(self, like: _Thing | None = None) -> str:
        kin = like and like.kinds and self._maybe(0.7) and CATEGORIES[self._pick(like.kinds)]
        name = self._pick(kin or self._names)
        _require(not self._all(name))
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

    def _which(self, thing: _Thing, rivals: Sequence[_Thing], rest: str) -> Pair:
        """Asks for `thing`, of which `rest` is true, as it is of the `rivals`."""
        kind = self._pick(thing.kinds) if thing.kinds and self._maybe(0.9) else ""
        rivals = [each for each in rivals if not kind or kind in each.kinds]
        _require(len({each.name for each in rivals}) == 1 or (kind and self._maybe(0.3)))
        if kind == "person":
            return f"Who {{||||in the picture }}is {rest}?", thing.name
        if not kind:
            return f"{{What is|What's}} {rest}?", thing.name
        noun = f"{{|item of |piece of }}{kind}" if kind in ("furniture", "clothing") else kind
        wordings = (
            f"{_KIND} {kind} is {rest}?",
            f"{_KIND} {kind} is {rest}?",
            f"What {noun} is {rest}?",
            f"What is the {{||name of the }}{noun} {{|that is }}{rest}?",
            f"{{What|How}} is the {noun} {{|that is }}{rest} called?",
        )
        return self._pick(wordings), thing.name

    def subject(self) -> Pair:
        one, relation, other = self._link()
        rivals = [a for a, r, b in self._links if r == relation and b is other]
        the = self._the(other, apart=one)
        return self._which(one, rivals, f"{relation} {the}")

    def object(self) -> Pair:
        one, relation, other = self._pick(self._telling)
        the = self._the(one, apart=other)
        if other.kinds and self._maybe(0.3):
            kind = self._pick(other.kinds)
            wordings = (
                f"{_KIND} {kind} is {the} {relation}?",
                f"What is the {kind} that {the} is {relation}?",
            )
            return self._pick(wordings), other.name
        _require(len({b.name for a, r, b in self._links if r == relation and a is one}) == 1)
        if "place" in other.kinds and self._maybe(0.6):
            return f"Where is {the}?", other.name
        return self._pick(
            [f"What is {the} {relation}?"] * 3 + [f"{the} is {relation} what?"]
        ), other.name

    def by_attribute(self) -> Pair:
        thing, attribute, lacked = self._attribute()
        _require(thing.kinds)
        if self._maybe(0.25):
            rivals = [each for each in self._things if lacked not in each.attributes]
            return self._which(thing, rivals, f"not {lacked}")
        return self._which(thing, [t for t in self._things if attribute in t.attributes], attribute)

    def category(self) -> Pair:
        thing = self._pick(self._kinded)
        kind = self._pick(thing.kinds)
        _require(kind != "person")
        if self._maybe(0.5):
            _require(len({each.name for each in self._all(kind)}) == 1)
            return (
                f"{{Which|What}} {{|kind of |type of }}{kind} is {{it|this|shown|pictured}}?",
                thing.name,
            )
        one, other = self._either(thing.name, self._absent(thing))
        return (
            f"{{Is this|Is it|Is that|Which kind of {kind} is this,}} a {one} or a {other}?",
            thing.name,
        )

    def choose_thing(self) -> Pair:
        thing, attribute, _ = self._attribute()
        kind = self._pick(thing.kinds)
        other = self._pick([t for t in self._all(kind) if attribute not in t.attributes])
        _require(other.name != thing.name)
        one, two = self._either(thing.name, other.name)
        is_negated = self._maybe(0.35)
        wording = f"{_KIND} {kind} is {'not ' * is_negated}{attribute}, the {one} or the {two}?"
        return wording, (other if is_negated else thing).name

    def attribute(self) -> Pair:
        thing, attribute, _ = self._attribute()
        kind = TYPE_OF[attribute]
        the = self._the(thing, kind)
        if kind == "material" and self._maybe(0.7):
            return f"What {{|material }}is {the} made of?", attribute
        if kind in ("pose", "activity", "sport"):
            return f"What is {the} doing?", attribute
        _require(kind in ("color", "material", "shape", "size", "pattern", "weather"))
        wordings = (
            f"{{What|What|Which}} {kind} is {the}?",
            f"What is the {kind} of {the}?",
            f"{{What|Which}} {kind} does {the} have?",
        )
        return self._pick(wordings), attribute

    def choose_attribute(self) -> Pair:
        thing, attribute, lacked = self._attribute()
        kind = TYPE_OF[attribute]
        the, (one, other) = self._the(thing, kind), self._either(attribute, lacked)
        wordings = (
            f"Is {the} {'made of ' * (kind == 'material')}{one} or {{|||is it }}{other}?",
            f"Is {the} {one} or {other}?",
            f"Does {the} look {one} or {other}?",
            f"{{What|Which}} {kind} is {the}, {one} or {other}?",
        )
        return self._pick(wordings), attribute

    def verify_attribute(self) -> Pair:
        thing, attribute, lacked = self._attribute()
        the, is_true = self._the(thing, TYPE_OF[attribute]), self._maybe(0.5)
        said = attribute if is_true else lacked
        return self._pick([f"Is {the} {said}?", f"Does {the} look {said}?"]), _yes(is_true)

    def position(self) -> Pair:
        thing, axis = self._pick(self._things), int(self._maybe(0.2))
        _require(abs(thing.centre[axis]) > 2 * _OFF_CENTRE)
        sides = (("left", "right"), ("top", "bottom"))[axis]
        the, side = self._the(thing, "position"), sides[thing.centre[axis] > 0]
        one, other = self._either(*sides)
        way = self.chance.random()
        if way < 0.15:
            return f"Is {the} {{on|in}} the {one} {{side|part}} of the {_PICTURE}?", _yes(
                one == side
            )
        if way < 0.35 or axis:
            wordings = (
                f"Is {the} {{on|in}} the {one} {{|side|part}} or {{on|in}} the {other}?",
                f"In which part of the {_PICTURE} is {the}, the {one} or the {other}?",
            )
            return self._pick(wordings), side
        return self._pick(
            [
                f"On which side is {the}?",
                f"On which side of the {_PICTURE} is {the}?",
                f"Which side of the {_PICTURE} is {the} on?",
            ]
        ), side

    def choose_side(self) -> Pair:
        one, relation, other = self._pick(self._sideways)
        _require(one.name != other.name)
        first, second = self._either("left", "right")
        this, that = self._the(one, apart=other), self._the(other, apart=one)
        return f"Is {this} to the {first} or to the {second} of {that}?", relation.split()[2]

    def verify_relation(self) -> Pair:
        one, relation, other = self._link()
        the, name = self._the(other, apart=one), one.name
        if self._maybe(0.5):
            if relation in (LEFT, RIGHT) and self._maybe(0.5):
                relation = LEFT if relation == RIGHT else RIGHT
            else:
                name = self._absent(one)
        is_true = any(a.is_a(name) and r == relation and b is other for a, r, b in self._links)
        if name == one.name and self._maybe(0.4):
            is_true = (one, relation, other) in self._links
            return f"Is {self._the(one, apart=other)} {relation} {the}?", _yes(is_true)
        if self._maybe(0.25):
            name = other.name if self._maybe(0.5) else self._absent(other)
            is_true = any(a is one and r == relation and b.is_a(name) for a, r, b in self._links)
            return f"Is {self._the(one, apart=other)} {relation} a {name}?", _yes(is_true)
        return f"{self._some(name)} {relation} {the}?", _yes(is_true)

    def exists(self) -> Pair:
        thing, way = self._pick(self._things), self.chance.random()
        where = "{|in the picture|in the image|in this photo|there}"
        if way < 0.75:
            is_true = self._maybe(0.5)
            names = [thing.name if is_true else self._absent(thing)]
            names = names if way < 0.25 else list(self._either(names[0], self._absent(thing)))
            return f"{self._some(*names)} {where}?", _yes(is_true)
        is_true = self._maybe(0.5)
        other = self._pick(self._things).name if is_true else self._absent()
        _require(other != thing.name)
        return f"{self._some(*self._either(thing.name, other), joined='and')} {where}?", _yes(
            is_true
        )

    def exists_with_attribute(self) -> Pair:
        thing, attribute, lacked = self._attribute()
        said, is_negated = attribute if self._maybe(0.5) else lacked, self._maybe(0.25)
        names = [thing.name]
        if self._maybe(0.85):
            names = list(self._either(thing.name, self._absent(thing)))
        is_true = any((said in each.attributes) != is_negated for each in self._all(thing.name))
        if not is_negated and self._maybe(0.2):
            return f"{self._some(f'{said} {names[0]}', *names[1:])}?", _yes(is_true)
        return f"{self._some(*names)} that {{are|are|is}} {'not ' * is_negated}{said}?", _yes(
            is_true
        )

    def compare(self) -> Pair:
        thing, attribute, _ = self._attribute()
        kind = TYPE_OF[attribute]
        _require(kind in ("color", "material", "shape"))
        typed = [t for t in self._described if kind in map(TYPE_OF.get, t.attributes)]
        is_same = self._maybe(0.75)
        other = self._pick([t for t in typed if (attribute in t.attributes) == is_same])
        _require(other.name != thing.name)
        both = f"{self._the(thing, kind, other)} and {self._the(other, kind, thing)}"
        if is_same and self._maybe(0.67):
            return f"What do {{|both }}{both} have in common?", kind
        if self._maybe(0.3):
            return f"Do {both} have different {kind}s?", _yes(not is_same)
        return f"{{Do|Are}} {both} {{have|}} the same {kind}?", _yes(is_same)


def _yes(is_true: bool) -> str:
    return "yes" if is_true else "no"


# How often each is tried. Those that often find nothing to ask are tried more.
_TEMPLATES: dict[Callable[[_Asker], Pair], float] = {
    _Asker.subject: 14,
    _Asker.object: 5,
    _Asker.by_attribute: 4,
    _Asker.category: 3,
    _Asker.choose_thing: 8,
    _Asker.attribute: 3,
    _Asker.choose_attribute: 3,
    _Asker.verify_attribute: 1,
    _Asker.position: 3,
    _Asker.choose_side: 6,
    _Asker.verify_relation: 4,
    _Asker.exists: 1,
    _Asker.exists_with_attribute: 2.5,
    _Asker.compare: 6,
}
