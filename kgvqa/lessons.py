"""From prepared questions and their answers to what a model is taught and examined on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from ingest.datasets.records import Question
from kgvqa.prepared import Prepared
from kgvqa.splits import is_held_out
from supervqa.answers import Answer, Vocabulary
from supervqa.course import Exam, Lesson
from supervqa.metrics import Rule
from supervqa.settings import MachineSettings, Settings

_FEWEST_HELD_OUT = 20
# One image in so many is held out: for a second model, of few questions, and of many.
_SIBLING_SHARE, _SHARE_OF_FEW, _SHARE_OF_MANY = 5, 15, 50
_MANY_QUESTIONS = 100_000


@dataclass(frozen=True, slots=True)
class Lessons:
    """With a `parent`, what it knows is kept. `may_learn` chooses among generated questions."""

    prepared: Prepared
    rule: Rule
    settings: Settings
    may_learn: Callable[[Question], bool]
    parent: Vocabulary | None = None

    def planned(
        self, questions: Sequence[Question], calibrate: bool
    ) -> tuple[Lesson, Lesson | None]:
        """The lesson, and one for a second model if the first is to have every image."""
        if not (calibrate or self.settings.training.patience):
            return self._lesson(questions), None
        is_many = len(questions) >= _MANY_QUESTIONS
        is_machine = isinstance(self.settings.model, MachineSettings)
        if is_many or is_machine or self.settings.training.patience:
            share = _SHARE_OF_MANY if is_many else _SHARE_OF_FEW
            return self._holding_out(questions, share) or self._lesson(questions), None
        return self._lesson(questions), self._holding_out(questions, _SIBLING_SHARE)

    def exam(self, questions: Sequence[Question], vocabulary: Vocabulary) -> Exam:
        examples = vocabulary.readied(self.prepared.examples(questions, vocabulary))
        references = [question.answers if question.is_scored else [] for question in questions]
        marks = vocabulary.marks(references, examples)
        return Exam(examples, [question.id for question in questions], marks)

    def _holding_out(self, questions: Sequence[Question], share: int) -> Lesson | None:
        def is_kept(question: Question) -> bool:
            return not is_held_out(question, "calibration", share=share)

        held_out = [question for question in questions if not is_kept(question)]
        if min(len(held_out), len(questions) - len(held_out)) < _FEWEST_HELD_OUT:
            return None
        lesson = self._lesson(list(filter(is_kept, questions)), is_kept)
        return lesson._replace(held_out=self.exam(held_out, lesson.vocabulary))

    def _lesson(
        self, questions: Sequence[Question], is_kept: Callable[[Question], bool] = bool
    ) -> Lesson:
        sizes, answer = self.settings.model, cache(Answer)
        generated = [] if self.parent else self.prepared.generated
        every = [*questions, *(q for q in generated if self.may_learn(q) and is_kept(q))]
        references = [list(map(answer, q.answers, q.written_answers, strict=True)) for q in every]
        if questions[0].choices:
            vocabulary = Vocabulary([], 0, {}, self.rule)
        else:
            vocabulary = Vocabulary.of(references, self.rule, sizes.answers, sizes.merge_spellings)
        if self.parent:
            vocabulary = vocabulary.after(self.parent)
        examples = self.prepared.examples(every, vocabulary)
        vocabulary = vocabulary.with_concepts(examples)
        examples = vocabulary.placed(examples)
        targets = vocabulary.targets(references, examples, self.prepared.encode)
        vocabulary = replace(vocabulary, record=vocabulary.record.including(examples, targets))
        whole = Lesson(vocabulary, vocabulary.record.noted(examples, targets), targets)
        if len(every) == len(questions):
            return whole
        real = range(len(questions))
        return Lesson(vocabulary, whole.examples.select(real), targets.select(real), None, whole)
