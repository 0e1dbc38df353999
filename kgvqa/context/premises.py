"""A thing that a question takes to be in the photo, and that has not been seen there."""

from itertools import chain

from kgvqa.context.question_kind import QuestionKind
from kgvqa.context.references import references
from kgvqa.context.samples import Context
from kgvqa.vision.classes import KINDS
from retrieval.lemmas import lemma
from retrieval.queries.grammar import parse
from retrieval.queries.words import AUXILIARIES, content_words
from retrieval.ranking import FRAMING_WORDS

_COMMON_THINGS = frozenset(chain(KINDS, *KINDS.values()))


def unseen_premise(context: Context) -> str | None:
    """The question's words for it. Only what can be seen counts, and not "the weather"."""
    sample, syntax = context.sample, parse(context.sample.question)
    if sample.focus and (sample.focus.missing or sample.focus.subject):
        return sample.focus.missing
    seen = {lemma(word) for each in context.objects for word in content_words(each.label)}
    for reference in references(syntax):
        noun, (start, stop) = " ".join(reference.words), (reference.span.start, reference.span.stop)
        members = (lemma(word) for each in KINDS.get(noun, ()) for word in each.split())
        is_seen = not seen.isdisjoint(chain(reference.words, members))
        if is_seen or not FRAMING_WORDS.isdisjoint(reference.words) or not noun:
            continue
        has_a_colour = QuestionKind.of(sample).colour and syntax.word(start - 1) in (
            *AUXILIARIES,
            "of",
        )
        if has_a_colour or (noun in _COMMON_THINGS and not sample.focus):
            return " ".join(syntax.typed[start:stop])
    return None
