"""From prepared questions and their answers to what a model is trained and scored on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from ingest.datasets.records import Question
from kgvqa.datasets.splits import is_held_out
from kgvqa.inputs.dataset_tensors import DatasetTensors
from supervqa.config import Config
from supervqa.data.prepared import EvaluationSet, TrainingSet
from supervqa.data.vocabulary import Spelling, Vocabulary
from supervqa.metrics import Rule

_FEWEST_HELD_OUT = 20
# One image in so many is held out: for a second model, of few questions, and of many.
_CALIBRATION_SHARE, _SHARE_OF_FEW, _SHARE_OF_MANY = 5, 15, 50
_MANY_QUESTIONS = 100_000


@dataclass(frozen=True, slots=True)
class SetBuilder:
    """With a `parent`, what it knows is kept. `may_learn` chooses among generated questions."""

    tensors: DatasetTensors
    rule: Rule
    config: Config
    may_learn: Callable[[Question], bool]
    parent: Vocabulary | None = None

    def training_sets(
        self, questions: Sequence[Question], calibrate: bool
    ) -> tuple[TrainingSet, TrainingSet | None]:
        """The training set, and one for a second model if the first is to have every image."""
        if not (calibrate or self.config.training.patience):
            return self._training_set(questions), None
        is_many = len(questions) >= _MANY_QUESTIONS
        if (
            is_many
            or self.config.training.patience
            or not self.config.model.CALIBRATES_BY_SECOND_MODEL
        ):
            share = _SHARE_OF_MANY if is_many else _SHARE_OF_FEW
            return self._holding_out(questions, share) or self._training_set(questions), None
        return self._training_set(questions), self._holding_out(questions, _CALIBRATION_SHARE)

    def evaluation_set(
        self, questions: Sequence[Question], vocabulary: Vocabulary
    ) -> EvaluationSet:
        examples = vocabulary.ready(self.tensors.examples(questions, vocabulary))
        references = [question.answers if question.is_scored else [] for question in questions]
        credits = vocabulary.credits(references, examples)
        return EvaluationSet(examples, [question.id for question in questions], credits)

    def _holding_out(self, questions: Sequence[Question], share: int) -> TrainingSet | None:
        def is_kept(question: Question) -> bool:
            return not is_held_out(question, "calibration", share=share)

        held_out = [question for question in questions if not is_kept(question)]
        if min(len(held_out), len(questions) - len(held_out)) < _FEWEST_HELD_OUT:
            return None
        kept = self._training_set(list(filter(is_kept, questions)), is_kept)
        return kept._replace(held_out=self.evaluation_set(held_out, kept.vocabulary))

    def _training_set(
        self, questions: Sequence[Question], is_kept: Callable[[Question], bool] = bool
    ) -> TrainingSet:
        model, answer = self.config.model, cache(Spelling)
        generated = [] if self.parent else self.tensors.generated
        every = [*questions, *(q for q in generated if self.may_learn(q) and is_kept(q))]
        references = [list(map(answer, q.answers, q.written_answers, strict=True)) for q in every]
        if questions[0].choices:
            vocabulary = Vocabulary([], 0, {}, self.rule)
        else:
            vocabulary = Vocabulary.of(references, self.rule, model.answers, model.merge_spellings)
        if self.parent:
            vocabulary = vocabulary.after(self.parent)
        examples = self.tensors.examples(every, vocabulary)
        vocabulary = vocabulary.with_concepts(examples)
        examples = vocabulary.placed(examples)
        targets = vocabulary.targets(references, examples, self.tensors.encode)
        vocabulary = replace(
            vocabulary, statistics=vocabulary.statistics.including(examples, targets)
        )
        whole = TrainingSet(vocabulary, vocabulary.statistics.added_to(examples, targets), targets)
        if len(every) == len(questions):
            return whole
        real = range(len(questions))
        return TrainingSet(
            vocabulary, whole.examples.select(real), targets.select(real), None, whole
        )
