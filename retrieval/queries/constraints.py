"""Readings that no wording can mean, so that the ranker need not learn to avoid them."""

from collections.abc import Sequence

from kg.chains import Hop
from retrieval.lemmas import lemma
from retrieval.queries.attributes import Attribute
from retrieval.queries.grammar import Syntax
from retrieval.queries.linking import EXACT, Referent
from retrieval.queries.readings import ALL_SEEN, EVERYTHING, LIST, ONE_SEEN, WHETHER, Reading
from retrieval.queries.roles import runs_the_other_way
from retrieval.queries.safety import SafetyQuestion
from retrieval.queries.schema import Schema
from retrieval.queries.words import content_words, opposites

_IMPOSSIBLE = -1
_EXISTENTIAL = "any anything anyone anybody some something someone somebody there we you".split()
_SENSES = {"of": {"stuff"}, "in": {"place"}, "at": {"place"}, "by": {"agent"}}


def are_apart(spans: Sequence[range]) -> bool:
    return sum(map(len, spans)) == len({n for span in spans for n in span})


def answer_fit(syntax: Syntax, attribute: Attribute, hop: Hop) -> float:
    """From -1 to 1: whether it gives the kind of value that the question word asks for."""
    kind, opening = attribute.kind if hop.forward else "text", syntax.opening
    if opening == "when" or syntax.has("what year", "which year", "what date", "what time"):
        fits = {"date": 1, "year": 1, "text": -0.5, "code": -0.5}
    elif opening in ("who", "where"):
        fits = {"text": 1, "code": 0} | ({"number": 0} if opening == "where" else {})
    elif opening == "how many":
        fits = {"number": 1, "year": 0, "code": -0.5}
    elif opening == "how much":
        fits = {"number": 1, "money": 1, "year": 0, "code": -0.5, "text": -0.5}
    else:
        return 0
    return fits.get(kind, _IMPOSSIBLE)


class Constraints:
    def __init__(
        self,
        schema: Schema,
        syntax: Syntax,
        mentions: Sequence[Referent],
        seen: Sequence[Referent],
        unknown: Sequence[str],
    ) -> None:
        self._schema, self._syntax, self._seen = schema, syntax, seen
        self.safety = SafetyQuestion(syntax)
        exact = [each for each in mentions if each.match == EXACT]
        named = {n for each in exact for n in each.span}
        named.update(syntax.degree.span if syntax.degree and syntax.has("which") else ())
        self._lemmas = {lemma(word) for n, word in enumerate(syntax.words) if n not in named}
        self._proper_names = [
            each
            for each in exact
            if each.span.start > syntax.main and each.text[0].isupper() and not syntax.has("or")
        ]
        pointer = syntax.pointer
        is_deictic = pointer is not None or syntax.names_the_picture
        self._points_elsewhere = is_deictic and bool(unknown) and not seen
        """At a picture that has none of the user's things."""
        self.is_about_a_scene = syntax.names_the_surroundings and len(seen) + len(unknown) > 1
        self._is_about_another = any(
            syntax.has(f"the {label}") if pointer is None else syntax.says(pointer + 1, label)
            for label in map(str.lower, unknown)
            if label != "person" and not any(label in x.text.lower() for x in mentions)
        )

    def allow(self, reading: Reading) -> bool:
        return (
            are_apart([x.span for x in reading.subjects] + [x.span for x in reading.conditions])
            and self._gives_what_is_asked(reading)
            and self._has_the_right_subject(reading)
            and self._fits_the_picture(reading)
            and self._keeps_the_negation(reading)
            and not runs_the_other_way(self._syntax, self._schema, reading)
            and not any(map(self._is_opposed, reading.hops))
            and not self._is_idle(reading)
        )

    def _gives_what_is_asked(self, reading: Reading) -> bool:
        # "Lighter than a bike" does not ask for the lightest.
        if reading.ranking and self._syntax.has("than") and not self._syntax.bounds:
            return False
        if reading.form != LIST:
            return True
        hops = (reading.after or reading.before)[-1:]
        if not hops:
            return self._syntax.opening not in ("when", "how many", "how much")
        # "Which country?" is not answered by a city whose country is known.
        asked = (self._syntax.asked_noun,)
        further = (hop for hop in self._schema.after(hops[0]) if hop.forward and hops[0].forward)
        if any(self._words(x) == asked for x in further) and asked[0] not in self._words(hops[0]):
            return False
        return answer_fit(self._syntax, self._schema.attribute(hops[0]), hops[0]) != _IMPOSSIBLE

    def _fits_the_picture(self, reading: Reading) -> bool:
        """A question about a whole picture may choose among its things, or single one out."""
        syntax = self._syntax
        if self.is_about_a_scene and reading.start == ONE_SEEN:
            return False
        if syntax.asks_for_a_thing:
            gives_a_value = reading.after or (reading.before and reading.before[-1].forward)
            return not gives_a_value and (reading.start == ALL_SEEN or not syntax.names_the_picture)
        if syntax.names_the_picture and reading.start == ONE_SEEN and syntax.pointer is None:
            return syntax.has(*(f"the {x}" for x in ("item", "object", "thing", "product", "one")))
        return True

    def _words(self, hop: Hop) -> tuple[str, ...]:
        return content_words(self._schema.attribute(hop).phrase)

    def _has_the_right_subject(self, reading: Reading) -> bool:
        used = [*reading.subjects, *(each.value for each in reading.conditions if each.value)]
        names = {name for each in used for name in each.names}
        if any(names.isdisjoint(each.names) for each in self._proper_names):
            return False
        if reading.start == EVERYTHING and not self._may_be_about_everything(reading):
            return False
        if any(not each.span for each in used):
            return not self._is_about_another
        if self._asks_whether_this_is(reading):
            return False
        if self._points_elsewhere:
            return self._is_about_a_named_thing(reading)
        if self._syntax.pointer is None or not self._seen:
            return True
        is_seen = any(not names.isdisjoint(each.names) for each in self._seen)
        # "This mare" is the one in the picture, and not just any.
        if any(x.span.start - 1 == self._syntax.pointer and x.members for x in reading.subjects):
            return not is_seen and all(len(x.members) == 1 for x in reading.subjects)
        return is_seen or any(x.leads_to_a_thing for x in reading.subjects)

    def _is_about_a_named_thing(self, reading: Reading) -> bool:
        """As "Never mind this, who supplies the vice?" is, and "Which of these is red?" is not."""
        is_named = all(
            x.leads_to_a_thing and (x.match == EXACT or x.members) for x in reading.subjects
        )
        is_forward = all(x.forward for x in reading.before[:1])
        return (
            bool(reading.subjects) and is_named and is_forward and not self._syntax.has("of these")
        )

    def _asks_whether_this_is(self, reading: Reading) -> bool:
        """As "Is this a stallion or a gelding?" does. "Is this colt tame?" names its subject."""
        syntax, named = self._syntax, {each.span.start for each in reading.subjects}
        is_about_this = syntax.opening == "whether" and syntax.word(syntax.main + 1) == "this"
        return is_about_this and syntax.main + 2 not in named

    def _may_be_about_everything(self, reading: Reading) -> bool:
        """That some thing is organic says nothing of "this", or of a kettle that no table has."""
        is_existential = self._syntax.has(*_EXISTENTIAL)
        return not self._syntax.names_the_picture and (reading.form != WHETHER or is_existential)

    def _keeps_the_negation(self, reading: Reading) -> bool:
        position = self._syntax.negation
        is_negated = position is not None and not any(position in x.span for x in reading.mentions)
        walked = map(self._schema.attribute, (*reading.before, *reading.after))
        return is_negated == any(each.is_negative for each in walked) or (
            is_negated and bool(reading.conditions)
        )

    def _is_opposed(self, hop: Hop) -> bool:
        """As the last inspection is to the next, or "made of" to "made in"."""
        if self.safety.is_opposed_to(attribute := self._schema.attribute(hop)):
            return False  # the reader turns such a reading round, or refuses it
        words = attribute.phrase.split()
        if len(words) > 1 and words[-1] in _SENSES:
            unlike = (x for x in _SENSES if _SENSES[x].isdisjoint(_SENSES[words[-1]]))
            if self._syntax.has(*(f"{words[-2]} {x}" for x in unlike)) and not self._syntax.has(
                " ".join(words[-2:])
            ):
                return True
        own = set(map(lemma, words))
        for word in own:
            others = opposites(word) & (self._lemmas - own)
            if others and all(self._lemmas.isdisjoint(opposites(each)) for each in others):
                return True
        return False

    def _is_idle(self, reading: Reading) -> bool:
        """Whether it only gives back the thing that is seen, or chooses by what all share."""
        chooses = self._syntax.has("which", "of these", "of them")
        if reading.start == ALL_SEEN and len(reading.subjects) == 1 and not chooses:
            return True
        if not reading.before:
            return False
        first = self._schema.attribute(reading.before[0])
        if (
            reading.start == ONE_SEEN
            and not reading.before[0].forward
            and (first.is_class or first.is_alias)
        ):
            asks_for_members = self._syntax.opening in ("what", "none") or self._syntax.has(
                "are there", "we have"
            )
            if len(reading.before) > 1 or not asks_for_members:
                return True
        # All of a club's players have its country, so that is no way to choose among them.
        shared, determines = reading.before[-1].inverse, self._schema.determines
        return reading.form != WHETHER and any(
            determines(shared, x.hops[0]) or determines(x.hops[0], shared)
            for x in reading.conditions
            if x.value and not x.bound and len(reading.before) == len(x.hops) == 1
            if not self._schema.attribute(shared).is_class
            and not self._schema.attribute(x.hops[0]).is_class
        )
