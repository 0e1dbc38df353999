"""Training with Lightning: seeded, and resumed from the last finished epoch."""

import json
import logging
import math
import warnings
import zipfile
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning.pytorch.callbacks import EarlyStopping, WeightAveraging
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor
from torch.nn import functional as F

from supervqa.config import Execution, TrainingConfig
from supervqa.data.examples import Examples, Targets
from supervqa.errors import SuperVqaError
from supervqa.files import commit, write_whole
from supervqa.hardware import best_device, best_dtype, usable_gpus
from supervqa.models.base import Model
from supervqa.train.cuda_graphs import Loss, captured
from supervqa.train.distributed import ProcessGroup
from supervqa.train.loader import Loader, TrainingBatch, fits

CHECKPOINT = "resume.ckpt"
CURVES = "curves.json"
_ACCURACY = "held_out_accuracy"
_GPU_WORKERS = 4


def precision_of(config: TrainingConfig, device: torch.device) -> str:
    if config.precision != "auto":
        return config.precision
    return "bf16" if best_dtype(device) == torch.bfloat16 else "fp32"


def rate_factor(config: TrainingConfig, epochs_done: float) -> float:
    """The learning rate as a share of its peak."""
    if config.schedule == "constant":
        return 1
    if config.schedule == "paper":
        epoch = int(epochs_done) + 1
        return min(epoch / 4, 1) if epoch <= 16 else 0.25
    done = epochs_done / config.epochs
    return min(0.05 + done * 10, (1 + math.cos(math.pi * done)) / 2)


def loss_of(model: Model, config: TrainingConfig, step: TrainingBatch) -> Tensor:
    experts_XBL = torch.stack(model.scores(step.batch).experts).float()
    scores_BL = torch.zeros_like(experts_XBL[0]).scatter_add_(1, step.slots_BS, step.scores_BS)
    if config.loss == "binary":
        misfits_XBL = F.binary_cross_entropy_with_logits(
            experts_XBL, scores_BL.expand_as(experts_XBL), reduction="none"
        )
    else:
        misfits_XBL = -scores_BL * experts_XBL.log_softmax(-1)
    return (misfits_XBL.sum((0, 2)) * step.weights_B).sum()


def replayed_loss(model: Model, config: TrainingConfig, loader: Loader) -> Loss:
    """As CUDA graphs, if the device and the model allow it."""
    loss = partial(loss_of, model, config)
    if loader.device.type != "cuda" or not model.HAS_STATIC_STEP:
        return loss
    in_bf16 = precision_of(config, loader.device) == "bf16"
    return captured(model.to(loader.device).train(), loss, next(iter(loader)), in_bf16)


class _Learner(lightning.LightningModule):
    def __init__(
        self,
        model: Model,
        loss: Loss,
        config: TrainingConfig,
        steps: int,
        evaluate: Callable[[], float] | None,
    ) -> None:
        super().__init__()
        self.model, self.loss, self.config = model, loss, config
        self.steps, self.evaluate = steps, evaluate
        self.curves: list[dict[str, float]] = []
        self.best_weights: dict[str, Tensor] = {}

    def on_train_epoch_start(self) -> None:
        # Each epoch has its own seed, so a resumed run equals one that was never interrupted.
        loader: Any = self.trainer.train_dataloader
        loader.seed = hash((self.config.seed, self.current_epoch))
        torch.manual_seed(loader.seed + self.global_rank)
        self._total = torch.zeros((), device=self.device)

    def configure_gradient_clipping(self, optimizer: Any, *limits: Any, **named: Any) -> None:
        # Lightning's own clipping refuses a fused optimiser in mixed precision.
        if self.config.clipping:
            torch.nn.utils.clip_grad_norm_(self.parameters(), self.config.clipping, foreach=True)

    def transfer_batch_to_device(
        self, batch: TrainingBatch, *where: Any, **named: Any
    ) -> TrainingBatch:
        return batch

    def training_step(self, step: TrainingBatch) -> Tensor:
        loss = self.loss(step)
        self._total += loss.detach()
        return loss

    def on_train_batch_end(self, outputs: Any, batch: Any, number: int) -> None:
        if number + 1 == self.steps:
            loss = float(self.trainer.strategy.reduce(self._total)) / self.steps
            if not math.isfinite(loss):
                raise SuperVqaError("Training diverged. Lower learning_rate and train again.")
            self.curves.append({"epoch": self.current_epoch + 1, "loss": loss})

    def validation_step(self, _: object) -> None:
        """The only one of an epoch. With averaging, the model has the averaged weights here."""
        assert self.evaluate
        with torch.autocast(self.device.type, enabled=False):
            self.curves[-1][_ACCURACY] = accuracy = self.evaluate()
        self.log(_ACCURACY, accuracy, batch_size=1)
        if self.config.patience and all(accuracy > each[_ACCURACY] for each in self.curves[:-1]):
            self.best_weights = {name: x.clone() for name, x in self.model.state_dict().items()}

    def on_train_epoch_end(self) -> None:
        self.log("loss", self.curves[-1]["loss"])
        folder = Path(self.trainer.default_root_dir)
        unfinished = folder / "resume.partial"
        self.trainer.save_checkpoint(unfinished, weights_only=False)
        if self.trainer.is_global_zero:
            write_whole(folder / CURVES, json.dumps(self.curves).encode())
            commit(unfinished, folder / CHECKPOINT)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["progress"] = self.curves, self.best_weights, self.trainer.should_stop

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.curves, self.best_weights, self.trainer.should_stop = checkpoint["progress"]

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        config, steps, groups = self.config, self.steps, self.model.parameter_groups().items()
        optimizer = torch.optim.AdamW(
            [{"params": each, "lr": factor * config.learning_rate} for factor, each in groups],
            betas=(0.9, 0.98),
            weight_decay=config.weight_decay,
            fused=True,
        )
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: rate_factor(config, step / steps)
        )
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }


def fit(
    model: Model,
    config: TrainingConfig,
    examples: Examples,
    targets: Targets,
    folder: Path,
    *,
    execution: Execution = Execution(),  # noqa: B008
    device: torch.device | None = None,
    callbacks: Sequence[lightning.Callback] = (),
    evaluate: Callable[[], float] | None = None,
) -> None:
    """Train `model`, keeping its curves and its checkpoint in `folder`.

    `evaluate` gives its accuracy on held-out questions, after each epoch.
    """
    group = ProcessGroup.current()
    device = device or best_device()
    checkpoint = folder / CHECKPOINT
    if len(set(group.gathered(checkpoint.exists()))) > 1:
        raise SuperVqaError(f"Only some hosts have {checkpoint}. Copy it to the others.")
    if checkpoint.exists() and not _is_whole(checkpoint):
        raise SuperVqaError(f"{checkpoint} is damaged. Delete it, to train from the first epoch.")
    workers = execution.workers
    if workers is None:
        workers = _GPU_WORKERS if device.type == "cuda" else 0
    resident = fits(examples, device)
    loader = Loader(examples, targets, config.batch_size, device, group, workers, resident)
    loss: Loss = partial(loss_of, model, config)
    if execution.compile:
        model.compile_core()
        loss = replayed_loss(model, config, loader)
    learner = _Learner(model, loss, config, len(loader), evaluate)
    averaging = _averaging(config.averaging, device) if config.averaging else None
    selecting: list[lightning.Callback] = [averaging] if averaging else []
    if evaluate and config.patience:
        selecting.append(
            EarlyStopping(_ACCURACY, 0, config.patience, mode="max", check_on_train_epoch_end=False)
        )
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        trainer = lightning.Trainer(
            accelerator=device.type,
            precision="bf16-mixed" if precision_of(config, device) == "bf16" else 32,
            max_epochs=config.epochs,
            default_root_dir=folder,
            logger=bool(find_spec("tensorboard"))
            and TensorBoardLogger(folder, name="curves", version="", default_hp_metric=False),
            callbacks=[*selecting, *(callbacks if group.is_main else ())],
            num_sanity_val_steps=0,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            **_spread_over(group, model, device),
        )
        try:
            trainer.fit(
                learner,
                loader,
                [0] if evaluate else None,
                ckpt_path=checkpoint if checkpoint.exists() else None,
                weights_only=True,
            )
        except SystemExit as stop:  # Lightning would end a terminated process with status 0
            raise SuperVqaError("Training was stopped. Repeat the command to resume it.") from stop
    if learner.best_weights:
        model.load_state_dict(learner.best_weights)
    elif averaging:
        averaging.on_train_end(trainer, learner)  # Lightning skips it if no epoch was left to do


def _averaging(decay: float, device: torch.device) -> WeightAveraging:
    def update(average: list[Tensor], weights: list[Tensor], count: Tensor) -> None:
        # At first it follows closely, or a short training would end near its random start.
        steps = int(count) + 1
        torch._foreach_lerp_(average, weights, 1 - min(decay, steps / (9 + steps)))

    return WeightAveraging(device, use_buffers=False, multi_avg_fn=update)


def _is_whole(checkpoint: Path) -> bool:
    try:
        with zipfile.ZipFile(checkpoint) as archive:
            return archive.testzip() is None
    except zipfile.BadZipFile:
        return False


def _spread_over(group: ProcessGroup, model: Model, device: torch.device) -> dict[str, Any]:
    """The environment is named, or Lightning would guess one from a scheduler's variables."""
    is_gpu = device.type == "cuda"
    if group.size == 1:
        return {
            "devices": [device.index or 0] if is_gpu else 1,
            "plugins": [LightningEnvironment()],
        }
    # Looking for unused weights waits for the device.
    is_static = model.HAS_STATIC_GRAPH
    strategy = DDPStrategy(
        cluster_environment=TorchElasticEnvironment(),
        broadcast_buffers=not is_static,
        find_unused_parameters=not is_static,
        static_graph=is_static,
        gradient_as_bucket_view=True,
    )
    hosts = group.size // group.on_this_host
    devices = usable_gpus()[: group.on_this_host] if is_gpu else group.on_this_host
    return {"devices": devices, "num_nodes": hosts, "strategy": strategy}
