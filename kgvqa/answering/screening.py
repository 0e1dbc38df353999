"""Questions that are refused before a model can make something up for them."""

import re
from collections.abc import Iterator, Sequence
from string import ascii_lowercase

from kgvqa.answering.answer import Answer
from kgvqa.answering.photo_answerer import may_look
from kgvqa.answering.pipeline import Answerer, Prediction, not_seen
from kgvqa.context.builder import ContextBuilder
from kgvqa.context.premises import unseen_premise
from kgvqa.context.samples import Context, Sample
from kgvqa.vlm.interface import Prompt, VisionLanguageModel
from kgvqa.vlm.presence import presence
from retrieval.lemmas import lemma
from retrieval.queries.execution import listed
from retrieval.queries.grammar import Syntax, parse
from retrieval.queries.words import QUESTION_WORDS, is_content

# The model often overlooks a small thing, and seldom this surely.
_PRESENT = 0.125
_CORRECTED_LENGTHS = range(6, 20)
# Where there are tables, they refuse these in any wording. This is for all who have none.
_RECORDS = re.compile(
    r"\b(prices?|priced|costs?|worth|how (expensive|cheap)|suppliers?|vendors?|in stock|warranty"
    r"|(serial|part|article|order|asset) (number|no|code)|sku|invoice|expir(es?|y|ation)"
    r"|best before|(use|sell) by)\b"
    r"|^how much (is|are|was|for) (this|that|it|these|those|they|one)\b"
    r"|\bwho (supplie[sd]|sells|sold|delivers|owns|is responsible)\b"
    r"|\b(when|date)\b.*\b(due|buy|bought|purchased?|order(ed)?|deliver(ed|y)|install(ed)?"
    r"|serviced?|inspect(ed|ion)|checked|replaced|calibrat(ed|ion))\b"
    r"|^(who|when|where|how (many|much)) .*\b(our|we)\b(?<!can we)(?<!would we)(?<!could we)"
)


def _refusal(reason: str) -> Prediction:
    return Prediction([], reason=reason, is_final=True, is_checked=True)


class _Screen(Answerer):
    def __init__(self, builder: ContextBuilder) -> None:
        self._builder = builder

    def find_subjects(self, samples: Sequence[Sample]) -> list[Context]:
        return self._builder.find_subjects(samples)

    def propose(self, contexts: Sequence[Context]) -> list[Context]:
        return list(contexts)


class EmptyQuestionScreen(_Screen):
    """For "the" or "???"."""

    def takes(self, sample: Sample, so_far: Answer | None) -> bool:
        return not any(is_content(x) or x in QUESTION_WORDS for x in parse(sample.question).words)

    def score(self, contexts: Sequence[Context]) -> list[Prediction]:
        return [_refusal("That asks nothing. Write a whole question.") for _ in contexts]


class PhotoScreen(_Screen):
    """For nonsense, the user's own values, and things that are not there."""

    def __init__(self, model: VisionLanguageModel, builder: ContextBuilder) -> None:
        super().__init__(builder)
        self._model = model

    def takes(self, sample: Sample, so_far: Answer | None) -> bool:
        return may_look(sample, so_far) and not sample.choices

    def score(self, contexts: Sequence[Context]) -> list[Prediction]:
        return [self._refused(each) or Prediction([], is_checked=True) for each in contexts]

    def _refused(self, context: Context) -> Prediction | None:
        sample, syntax = context.sample, parse(context.sample.question)
        if _asks_for_a_record(sample, syntax):
            return _refusal("Only your tables could say that, and they do not.")
        if unknown := self._nonsense(syntax):
            words = listed((f'"{each}"' for each in unknown), "or")
            return _refusal(f"I do not know {words}. Check the spelling, and ask in English.")
        assert sample.photo is not None
        if missing := unseen_premise(context):
            prompt, thing = Prompt(sample.photo, sample.question), missing.partition(" ")[2]
            if presence(self._model, prompt, thing) < _PRESENT:
                return not_seen(missing)._replace(is_checked=True)
        return None

    def _nonsense(self, syntax: Syntax) -> list[str]:
        """The words that nobody knows, if they are half of those that matter. A name is known."""
        words = [word for word in syntax.words if is_content(word)]
        names = {word.lower() for word in syntax.typed[1:] if word.istitle()}
        unknown = [
            word
            for word, pieces in zip(words, self._builder.text.pieces(words), strict=True)
            if word.isalpha() and word not in names and (len(pieces) > 1 or not word.isascii())
            if not (_is_english(word) or any(map(_is_english, _corrections(word))))
        ]
        if unknown and (retriever := self._builder.retriever):
            known = retriever.graph.known(unknown)
            unknown = [word for word in unknown if word not in known]
        return list(dict.fromkeys(unknown)) if 2 * len(unknown) >= len(words) else []


def _is_english(word: str) -> bool:
    return lemma(word) != word or lemma(f"{word}s") == word


def _corrections(word: str) -> Iterator[str]:
    """All that a slip of one letter may have been meant as. A short word would be too many."""
    for n in range(len(word)) if len(word) in _CORRECTED_LENGTHS else ():
        start, end = word[:n], word[n:]
        yield from (start + end[1:], start + end[1:2] + end[0] + end[2:])
        yield from (start + x + rest for x in ascii_lowercase for rest in (end, end[1:]))


def _asks_for_a_record(sample: Sample, syntax: Syntax) -> bool:
    """The price or the supplier of anything, or a person, a date or an amount for an own thing."""
    thing = sample.focus and (sample.focus.subject or sample.focus.implied)
    is_users = thing and (thing.recognised or thing.is_in_facts) and syntax.pointer is not None
    is_particular = syntax.opening in ("who", "when", "how much") and not syntax.has("holding")
    return bool(_RECORDS.search(" ".join(syntax.words)) or (is_users and is_particular))
