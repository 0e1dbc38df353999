"""Who does what to whom, in a question and in an attribute's title."""

from retrieval.lemmas import lemma
from retrieval.queries.attributes import Attribute
from retrieval.queries.grammar import Syntax
from retrieval.queries.readings import Reading
from retrieval.queries.schema import Schema
from retrieval.queries.words import (
    DETERMINERS,
    POINTERS,
    PREPOSITIONS,
    content_words,
    ends_in_s,
    is_participle,
)

POSSESSIVES = ("'s", "its", "his", "her", "their", "whose")


def is_a_noun(syntax: Syntax, position: int) -> bool:
    is_determined = syntax.word(position - 1) in DETERMINERS - {"this", "these", "those"}
    return is_determined or syntax.word(position + 1) in ("of", "'s")


def head_voice(attribute: Attribute, is_asked_as_noun: bool) -> float:
    """1 if the head does or is the title ("supplies", "mentor of"), and else -1 ("supplier")."""
    words = attribute.phrase.split()
    content = content_words(attribute.phrase)
    if not content:
        return 0
    if any(map(is_participle, content)):
        return -1
    if words[-1] in ("of", "to", "for"):
        return 1
    # "Hosts" could be either, so the question decides.
    is_plural = is_asked_as_noun and len(words) == 1 and not attribute.is_verb
    return 1 if ends_in_s(content[0]) and not is_plural else -1


def word_voice(syntax: Syntax, position: int, anchor: int | None) -> float:
    """1 if the subject does or is what the word says, or -1 if it undergoes or has it."""
    word, before, after = (syntax.word(position + offset) for offset in (0, -1, 1))
    if before in POSSESSIVES:
        return 1 if before == "whose" else -1
    if syntax.opening == "whether" and anchor == position - 2 and before in ("the", "a"):
        return 1
    if anchor is None:
        return -0.5
    clause = syntax.words[max(min(anchor, position) - 2, 0) : position]
    has_be = not {"is", "are", "was", "were", "be", "been"}.isdisjoint(clause)
    is_passive = is_participle(word) and (has_be or after == "by")
    if anchor > position:
        return 1 if is_passive and after in PREPOSITIONS else -1
    if before in DETERMINERS - POINTERS:
        return 1 if has_be else -1
    return -1 if is_passive else 1


def preposition_fit(syntax: Syntax, position: int | None, attribute: Attribute) -> float:
    """ "Made of" is not "made in"."""
    own = attribute.phrase.rpartition(" ")[2]
    if position is None or own not in PREPOSITIONS:
        return 0
    following = [x for x in syntax.words[position + 1 : position + 3] if x in PREPOSITIONS]
    implied = {"where": ("in", "at", "on", "from"), "when": ("in", "on", "at"), "who": ("by",)}
    if following:
        return 1 if own in following else -1
    return 0.5 if own in implied.get(syntax.opening, ()) or syntax.has(own) else -0.5


def is_possessed(syntax: Syntax, position: int) -> bool:
    return syntax.word(position - 1) in POSSESSIVES or syntax.word(position + 1) == "of"


def is_owner(syntax: Syntax, position: int) -> bool:
    before = syntax.word(position - 1 - (syntax.word(position - 1) in DETERMINERS))
    return syntax.word(position + 1) == "'s" or before == "of"


def runs_the_other_way(syntax: Syntax, schema: Schema, reading: Reading) -> bool:
    """ "What does this control?" and "What controls this?" leave no doubt about who acts."""
    if not reading.before:
        return False
    phrase, pointer = schema.attribute(hop := reading.before[0]).phrase, syntax.pointer
    words = content_words(phrase)
    span = reading.subjects[0].span or (
        range(0) if pointer is None else range(pointer, pointer + 1)
    )
    is_active = (phrase,) == words and phrase.endswith("s")
    if len(words) != 1 or not span or not (is_active or phrase.endswith(" by")):
        return False
    verb, start = lemma(words[0]), span.start - (syntax.word(span.start - 1) == "the")
    acts = syntax.word(start - 1) in ("does", "do", "did") and syntax.word(span.stop) == verb
    undergoes = syntax.word(start - 2) in ("who", "what") and lemma(syntax.word(start - 1)) == verb
    return acts != undergoes and hop.forward != (acts == is_active)
