"""One model from some questions: its vocabulary, its training and its calibration."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import lightning
import torch

from ingest.datasets.records import Question
from kgvqa.console import progress, say
from kgvqa.evaluation import is_held_out
from kgvqa.prepared import Prepared
from supervqa.answers import Answer, Vocabulary
from supervqa.calibration import Calibration
from supervqa.hardware import best_device
from supervqa.inheritance import inherit
from supervqa.metrics import Rule
from supervqa.run import Run
from supervqa.settings import Settings
from supervqa.training import CHECKPOINT, fit, precision_of, untrained

_FEWEST_TO_CALIBRATE = 20


@dataclass(frozen=True, slots=True)
class Fitter:
    """With a `parent`, training goes on from that run."""

    prepared: Prepared
    rule: Rule
    settings: Settings
    parent: Run | None = None

    def fitted(self, questions: Sequence[Question], folder: Path) -> Run:
        settings, sizes = self.settings, self.settings.model
        references = [list(map(Answer, q.answers, q.written_answers)) for q in questions]
        vocabulary = Vocabulary.of(references, self.rule, sizes.answers, sizes.merge_spellings)
        if self.parent:
            vocabulary = vocabulary.after(self.parent.vocabulary)
        examples = vocabulary.placed(self.prepared.examples(questions, vocabulary))
        targets = vocabulary.targets(references, examples, self.prepared.encode)
        vocabulary = replace(vocabulary, record=vocabulary.record.including(examples, targets))
        examples = vocabulary.record.noted(examples, targets)
        model = untrained(settings, examples, targets)
        if self.parent:
            inherit(model, vocabulary, self.parent)
        device = best_device()
        verb = "Resuming" if (folder / CHECKPOINT).exists() else "Training"
        precision = precision_of(settings.training, device)
        say(f"{verb} {folder.name} on {len(questions):,} questions ({device}, {precision})")
        with ExitStack() as bars:
            fit(settings, examples, targets, folder, start=model, callbacks=[_EpochBars(bars)])
        calibration = self.parent.calibration if self.parent else Calibration()
        return Run(
            model=model,
            settings=settings,
            vocabulary=vocabulary,
            calibration=calibration,
            origin={},
        )

    def calibration(self, questions: Sequence[Question], folder: Path) -> Calibration | None:
        """From a second model that lacks some training images, so that the first has them all."""
        held_out = [question for question in questions if is_held_out(question, "calibration")]
        others = [question for question in questions if not is_held_out(question, "calibration")]
        if min(len(held_out), len(others)) < _FEWEST_TO_CALIBRATE:
            return None
        sibling = replace(self.fitted(others, folder), calibration=Calibration())
        predictions = sibling.predict(self.prepared.examples(held_out, sibling.vocabulary), count=1)
        pairs = [
            (each.confidences[0], self.rule.score(each.answers[0].text, question.answers))
            for each, question in zip(predictions, held_out, strict=True)
        ]
        return Calibration.fitted(*torch.tensor(pairs).T)


class _EpochBars(lightning.Callback):
    def __init__(self, bars: ExitStack) -> None:
        self._bars = bars

    def on_train_epoch_start(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        title = f"Epoch {trainer.current_epoch + 1:>2}/{trainer.max_epochs}"
        if (loss := trainer.callback_metrics.get("loss")) is not None:
            title += f", from loss {loss:6.3f}"
        self._bars.close()
        self._advance = self._bars.enter_context(
            progress(f"{title:<29}", int(trainer.num_training_batches))
        )

    def on_train_batch_end(self, *arguments: Any, **named: Any) -> None:
        self._advance(1)
