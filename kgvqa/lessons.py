"""From prepared questions and their answers to what a model is taught and examined on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from ingest.datasets.records import Question
from kgvqa.prepared import Prepared
from kgvqa.splits import is_held_out
from supervqa.answers import Answer, Vocabulary
from supervqa.course import Exam, Lesson
from supervqa.metrics import Rule
from supervqa.settings import ModelSettings

_FEWEST_TO_CALIBRATE = 20
# From this size on, one image in fifty is enough to calibrate with, and is not missed in training.
_MANY_QUESTIONS, _SHARE_OF_MANY = 100_000, 50


@dataclass(frozen=True, slots=True)
class Lessons:
    """With a `parent`, the answers that it knows are kept."""

    prepared: Prepared
    rule: Rule
    sizes: ModelSettings
    parent: Vocabulary | None = None

    def calibrated(self, questions: Sequence[Question]) -> tuple[Lesson, Lesson | None]:
        """The lesson, and one for a second model if the first is to have every image."""
        if len(questions) >= _MANY_QUESTIONS:
            return self._holding_out(questions, _SHARE_OF_MANY) or self.lesson(questions), None
        return self.lesson(questions), self._holding_out(questions, 5)

    def lesson(self, questions: Sequence[Question]) -> Lesson:
        sizes, answer = self.sizes, cache(Answer)
        references = [list(map(answer, q.answers, q.written_answers)) for q in questions]
        if questions[0].choices:
            vocabulary = Vocabulary([], 0, {}, self.rule)
        else:
            vocabulary = Vocabulary.of(references, self.rule, sizes.answers, sizes.merge_spellings)
        if self.parent:
            vocabulary = vocabulary.after(self.parent)
        examples = vocabulary.placed(self.prepared.examples(questions, vocabulary))
        targets = vocabulary.targets(references, examples, self.prepared.encode)
        vocabulary = replace(vocabulary, record=vocabulary.record.including(examples, targets))
        return Lesson(vocabulary, vocabulary.record.noted(examples, targets), targets)

    def exam(self, questions: Sequence[Question], vocabulary: Vocabulary) -> Exam:
        examples = vocabulary.readied(self.prepared.examples(questions, vocabulary))
        references = [question.answers for question in questions]
        marks = vocabulary.marks(references, examples) if all(references) else None
        return Exam(examples, [question.id for question in questions], marks)

    def _holding_out(self, questions: Sequence[Question], share: int) -> Lesson | None:
        held_out = [q for q in questions if is_held_out(q, "calibration", share=share)]
        others = [q for q in questions if not is_held_out(q, "calibration", share=share)]
        if min(len(held_out), len(others)) < _FEWEST_TO_CALIBRATE:
            return None
        lesson = self.lesson(others)
        return lesson._replace(held_out=self.exam(held_out, lesson.vocabulary))
