"""Training with Lightning: seeded, and resumed from the last finished epoch."""

import logging
import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import lightning
import torch
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor
from torch.nn import functional as F

from supervqa.batch import Batch
from supervqa.errors import SuperVqaError
from supervqa.examples import Examples, Targets
from supervqa.hardware import best_device, best_dtype
from supervqa.settings import Settings, Shapes, TrainingSettings
from supervqa.super.network import Super
from supervqa.super.precedents import MAX_PRECEDENTS

CHECKPOINT = "resume.ckpt"
# The weigher is too small to overfit, and slow to learn at the rate that suits the rest.
_WEIGHER_PACE = 6


def precision_of(settings: TrainingSettings, device: torch.device) -> str:
    if settings.precision != "auto":
        return settings.precision
    return "bf16" if best_dtype(device) == torch.bfloat16 else "fp32"


def shapes_of(examples: Examples, targets: Targets) -> Shapes:
    answers, text_width = targets.answers_AE.shape
    shapes = Shapes(
        text_width=text_width,
        region_width=text_width + examples.descriptors_RNG.shape[-1],
        path_width=examples.path_vectors_VW.shape[-1],
        answers=answers,
    )
    if examples.candidate_clues_QCX is None or examples.path_clues_QPY is None:
        return shapes
    return replace(
        shapes,
        frequent_answers=targets.frequent_answers,
        candidate_clues=examples.candidate_clues_QCX.shape[-1],
        path_clues=examples.path_clues_QPY.shape[-1],
        precedents=min(len(examples), MAX_PRECEDENTS),
        answers_each=targets.slot_QS.shape[1],
    )


def rate_factor(settings: TrainingSettings, epochs_done: float) -> float:
    """The learning rate as a share of its peak."""
    if settings.schedule == "paper":
        epoch = int(epochs_done) + 1
        return min(epoch / 4, 1) if epoch <= 16 else 0.25
    done = epochs_done / settings.epochs
    return min(0.05 + done * 10, (1 + math.cos(math.pi * done)) / 2)


class _Batches:
    def __init__(self, examples: Examples, targets: Targets, size: int) -> None:
        self._examples, self._targets, self._size = examples, targets, size
        self.seed = 0

    def __len__(self) -> int:
        return math.ceil(len(self._examples) / self._size)

    def __iter__(self) -> Iterator[tuple[Batch, Tensor, Tensor]]:
        generator = torch.Generator().manual_seed(self.seed)
        for rows_B in torch.randperm(len(self._examples), generator=generator).split(self._size):
            targets = self._targets
            yield self._examples.batch(rows_B), targets.slot_QS[rows_B], targets.score_QS[rows_B]


class _Learner(lightning.LightningModule):
    def __init__(self, model: Super, settings: TrainingSettings, batches: _Batches) -> None:
        super().__init__()
        self.model, self.settings, self.batches = model, settings, batches

    def on_train_epoch_start(self) -> None:
        # Each epoch has its own seed, so a resumed run equals one that was never interrupted.
        self.batches.seed = hash((self.settings.seed, self.current_epoch))
        torch.manual_seed(self.batches.seed)

    def training_step(self, batch: tuple[Batch, Tensor, Tensor]) -> Tensor:
        inputs, slots_BS, scores_BS = batch
        experts_XBL = torch.stack(self.model.scores(inputs).experts).float()
        logits_ZL = experts_XBL.flatten(0, 1)
        scores_BL = torch.zeros_like(experts_XBL[0]).scatter_add_(1, slots_BS, scores_BS)
        is_binary = self.settings.loss == "binary"
        misfit = F.binary_cross_entropy_with_logits if is_binary else F.cross_entropy
        loss = misfit(logits_ZL, scores_BL.repeat(len(experts_XBL), 1), reduction="sum") / len(
            scores_BL
        )
        self.log("loss", loss, on_step=False, on_epoch=True, batch_size=len(scores_BL))
        return loss

    def on_train_epoch_end(self) -> None:
        if not self.trainer.callback_metrics["loss"].isfinite():
            raise SuperVqaError("Training diverged. Lower learning_rate and train again.")
        checkpoint = Path(self.trainer.default_root_dir) / CHECKPOINT
        self.trainer.save_checkpoint(checkpoint.with_suffix(".partial"), weights_only=False)
        checkpoint.with_suffix(".partial").replace(checkpoint)

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        settings, steps = self.settings, len(self.batches)
        paces = defaultdict(list)
        for name, parameter in self.named_parameters():
            paces[_WEIGHER_PACE if ".weigher." in name else 1].append(parameter)
        optimizer = torch.optim.AdamW(
            [{"params": each, "lr": pace * settings.learning_rate} for pace, each in paces.items()],
            betas=(0.9, 0.98),
            weight_decay=settings.weight_decay,
            fused=True,
        )
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: rate_factor(settings, step / steps)
        )
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }


def untrained(settings: Settings, examples: Examples, targets: Targets) -> Super:
    torch.manual_seed(hash((settings.training.seed,)))
    model = Super(settings.model, shapes_of(examples, targets))
    model.remember(examples, targets)
    return model


def fit(
    settings: Settings,
    examples: Examples,
    targets: Targets,
    folder: Path,
    *,
    start: Super | None = None,
    device: torch.device | None = None,
    callbacks: Sequence[lightning.Callback] = (),
) -> Super:
    """Train `start`, or a new model, keeping its curves and its checkpoint in `folder`."""
    device = device or best_device()
    model = start or untrained(settings, examples, targets)
    batches = _Batches(examples, targets, settings.training.batch_size)
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        trainer = lightning.Trainer(
            accelerator=device.type,
            devices=1,
            precision="bf16-mixed" if precision_of(settings.training, device) == "bf16" else 32,
            max_epochs=settings.training.epochs,
            default_root_dir=folder,
            logger=TensorBoardLogger(folder, name="curves", version="", default_hp_metric=False),
            callbacks=list(callbacks),
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        checkpoint = folder / CHECKPOINT
        try:
            trainer.fit(
                _Learner(model, settings.training, batches),
                batches,
                ckpt_path=checkpoint if checkpoint.exists() else None,
                weights_only=True,
            )
        except SystemExit as stop:  # Lightning would end a terminated process with status 0
            raise SuperVqaError("Training was stopped. Repeat the command to resume it.") from stop
    return model
