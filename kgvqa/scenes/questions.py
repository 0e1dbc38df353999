"""Questions that are generated from a scene graph, with model-written templates, to pretrain on."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from ingest.detections import SceneGraph
from kgvqa.scenes.ontology import (
    LEFT,
    RIGHT,
    TYPE_OF,
)
from kgvqa.scenes.phrasing import KIND, NoQuestionError, Pair, Phraser, require

VERSION = 1
"""Part of the cache key. Raise it with any change to the questions."""

_PICTURE = "{picture|image|photo|scene|photograph}"
_OFF_CENTRE = 0.08
_TRIES_EACH = 20


@cache
def _parts(template: str) -> list[list[str]]:
    return [part.split("|") for part in template.replace("}", "{").split("{")]


def generated(graph: SceneGraph, count: int, names: Sequence[str], seed: str) -> Iterator[Pair]:
    """Up to `count` questions with their answers. `names` are drawn from for what is absent."""
    asker, asked = _Asker(graph, names, random.Random(seed)), set[str]()
    templates, weights = zip(*_TEMPLATES.items(), strict=True)
    for template in asker.chance.choices(templates, weights, k=count * _TRIES_EACH):
        if len(asked) == count:
            return
        try:
            wording, answer = template(asker)
        except NoQuestionError:
            continue
        text = "".join(map(asker.chance.choice, _parts(wording)))
        if text not in asked:
            asked.add(text)
            yield " ".join(text.split()).replace(" ?", "?"), answer


class _Asker(Phraser):
    """Each method is a family of templates."""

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
                f"{KIND} {kind} is {the} {relation}?",
                f"What is the {kind} that {the} is {relation}?",
            )
            return self._pick(wordings), other.name
        require(len({b.name for a, r, b in self._links if r == relation and a is one}) == 1)
        if "place" in other.kinds and self._maybe(0.6):
            return f"Where is {the}?", other.name
        return self._pick(
            [f"What is {the} {relation}?"] * 3 + [f"{the} is {relation} what?"]
        ), other.name

    def by_attribute(self) -> Pair:
        thing, attribute, lacked = self._attribute()
        require(thing.kinds)
        if self._maybe(0.25):
            rivals = [each for each in self._things if lacked not in each.attributes]
            return self._which(thing, rivals, f"not {lacked}")
        return self._which(thing, [t for t in self._things if attribute in t.attributes], attribute)

    def category(self) -> Pair:
        thing = self._pick(self._kinded)
        kind = self._pick(thing.kinds)
        require(kind != "person")
        if self._maybe(0.5):
            require(len({each.name for each in self._all(kind)}) == 1)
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
        require(other.name != thing.name)
        one, two = self._either(thing.name, other.name)
        is_negated = self._maybe(0.35)
        wording = f"{KIND} {kind} is {'not ' * is_negated}{attribute}, the {one} or the {two}?"
        return wording, (other if is_negated else thing).name

    def attribute(self) -> Pair:
        thing, attribute, _ = self._attribute()
        kind = TYPE_OF[attribute]
        the = self._the(thing, kind)
        if kind == "material" and self._maybe(0.7):
            return f"What {{|material }}is {the} made of?", attribute
        if kind in ("pose", "activity", "sport"):
            return f"What is {the} doing?", attribute
        require(kind in ("color", "material", "shape", "size", "pattern", "weather"))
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
        require(abs(thing.centre[axis]) > 2 * _OFF_CENTRE)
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
        require(one.name != other.name)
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
        require(other != thing.name)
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
        require(kind in ("color", "material", "shape"))
        typed = [t for t in self._described if kind in map(TYPE_OF.get, t.attributes)]
        is_same = self._maybe(0.75)
        other = self._pick([t for t in typed if (attribute in t.attributes) == is_same])
        require(other.name != thing.name)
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
