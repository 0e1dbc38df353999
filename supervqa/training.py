"""Training with Lightning: seeded, and resumed from the last finished epoch."""

import json
import logging
import math
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor
from torch.nn import functional as F

from supervqa.cuda_graphs import Loss, captured
from supervqa.errors import SuperVqaError
from supervqa.examples import Examples, Targets
from supervqa.files import commit, write_whole
from supervqa.hardware import best_device, best_dtype, usable_gpus
from supervqa.loading import Loader, Step, fits
from supervqa.network import Network
from supervqa.own import Own
from supervqa.selection import Selection
from supervqa.settings import Execution, TrainingSettings
from supervqa.team import Team

CHECKPOINT = "resume.ckpt"
CURVES = "curves.json"
# The weigher is too small to overfit, and slow to learn at the rate that suits the rest.
_WEIGHER_PACE = 6
_GPU_WORKERS = 4


def precision_of(settings: TrainingSettings, device: torch.device) -> str:
    if settings.precision != "auto":
        return settings.precision
    return "bf16" if best_dtype(device) == torch.bfloat16 else "fp32"


def rate_factor(settings: TrainingSettings, epochs_done: float) -> float:
    """The learning rate as a share of its peak."""
    if settings.schedule == "constant":
        return 1
    if settings.schedule == "paper":
        epoch = int(epochs_done) + 1
        return min(epoch / 4, 1) if epoch <= 16 else 0.25
    done = epochs_done / settings.epochs
    return min(0.05 + done * 10, (1 + math.cos(math.pi * done)) / 2)


def loss_of(model: Network, settings: TrainingSettings, step: Step) -> Tensor:
    experts_XBL = torch.stack(model.scores(step.batch).experts).float()
    scores_BL = torch.zeros_like(experts_XBL[0]).scatter_add_(1, step.slots_BS, step.scores_BS)
    if settings.loss == "binary":
        misfits_XBL = F.binary_cross_entropy_with_logits(
            experts_XBL, scores_BL.expand_as(experts_XBL), reduction="none"
        )
    else:
        misfits_XBL = -scores_BL * experts_XBL.log_softmax(-1)
    return (misfits_XBL.sum((0, 2)) * step.weights_B).sum()


def replayed_loss(model: Network, settings: TrainingSettings, loader: Loader) -> Loss:
    """As CUDA graphs, if the device and the model allow it."""
    loss = partial(loss_of, model, settings)
    if loader.device.type != "cuda" or not model.HAS_STATIC_STEP:
        return loss
    in_bf16 = precision_of(settings, loader.device) == "bf16"
    return captured(model.to(loader.device).train(), loss, next(iter(loader)), in_bf16)


class _Learner(lightning.LightningModule):
    def __init__(
        self,
        model: Network,
        loss: Loss,
        settings: TrainingSettings,
        loader: Loader,
        selection: Selection,
    ) -> None:
        super().__init__()
        self.loss, self.selection = loss, selection
        self.model, self.settings, self.loader = model, settings, loader
        self.curves: list[dict[str, float]] = []

    def on_train_epoch_start(self) -> None:
        # Each epoch has its own seed, so a resumed run equals one that was never interrupted.
        self.loader.seed = hash((self.settings.seed, self.current_epoch))
        torch.manual_seed(self.loader.seed + self.global_rank)
        self._total = torch.zeros((), device=self.device)

    def configure_gradient_clipping(self, optimizer: Any, *limits: Any, **named: Any) -> None:
        # Lightning's own clipping refuses a fused optimiser in mixed precision.
        if self.settings.clipping:
            torch.nn.utils.clip_grad_norm_(self.parameters(), self.settings.clipping, foreach=True)

    def transfer_batch_to_device(self, batch: Step, *where: Any, **named: Any) -> Step:
        return batch

    def training_step(self, step: Step) -> Tensor:
        loss = self.loss(step)
        self._total += loss.detach()
        return loss

    def on_train_batch_end(self, *arguments: Any, **named: Any) -> None:
        self.selection.after_step(self.global_step)

    def on_train_epoch_end(self) -> None:
        loss = float(self.trainer.strategy.reduce(self._total)) / len(self.loader)
        if not math.isfinite(loss):
            raise SuperVqaError("Training diverged. Lower learning_rate and train again.")
        measures = {"loss": loss, **self.selection.after_epoch()}
        self.curves.append({"epoch": self.current_epoch + 1, **measures})
        self.log_dict(measures)
        self.trainer.should_stop = self.selection.is_done
        folder = Path(self.trainer.default_root_dir)
        unfinished = folder / "resume.partial"
        self.trainer.save_checkpoint(unfinished, weights_only=False)
        if self.trainer.is_global_zero:
            write_whole(folder / CURVES, json.dumps(self.curves).encode())
            commit(unfinished, folder / CHECKPOINT)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint |= {"curves": self.curves, "selection": self.selection.state}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.curves, self.selection.state = checkpoint["curves"], checkpoint["selection"]
        self.trainer.should_stop = self.selection.is_done

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        settings, steps = self.settings, len(self.loader)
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


def fit(
    model: Network,
    settings: TrainingSettings,
    examples: Examples,
    targets: Targets,
    folder: Path,
    *,
    execution: Execution = Execution(),  # noqa: B008
    device: torch.device | None = None,
    callbacks: Sequence[lightning.Callback] = (),
    judge: Callable[[], float] | None = None,
) -> None:
    """Train `model`, keeping its curves and its checkpoint in `folder`.

    `judge` gives its accuracy on held-out questions, after each epoch.
    """
    team = Team.joined()
    device = device or best_device()
    checkpoint = folder / CHECKPOINT
    if len(set(team.gathered(checkpoint.exists()))) > 1:
        raise SuperVqaError(f"Only some hosts have {checkpoint}. Copy it to the others.")
    if checkpoint.exists() and not _is_whole(checkpoint):
        raise SuperVqaError(f"{checkpoint} is damaged. Delete it, to train from the first epoch.")
    workers = execution.workers
    if workers is None:
        workers = _GPU_WORKERS if device.type == "cuda" else 0
    resident = fits(examples, device)
    loader = Loader(examples, targets, settings.batch_size, device, team, workers, resident)
    selection = Selection(model, settings, judge)
    loss: Loss = partial(loss_of, model, settings)
    if execution.compile:
        model.compile_core()
        loss = replayed_loss(model, settings, loader)
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        trainer = lightning.Trainer(
            accelerator=device.type,
            precision="bf16-mixed" if precision_of(settings, device) == "bf16" else 32,
            max_epochs=settings.epochs,
            default_root_dir=folder,
            logger=bool(find_spec("tensorboard"))
            and TensorBoardLogger(folder, name="curves", version="", default_hp_metric=False),
            callbacks=list(callbacks) if team.leads else [],
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            **_spread_over(team, model, device),
        )
        try:
            trainer.fit(
                _Learner(model, loss, settings, loader, selection),
                loader,
                ckpt_path=checkpoint if checkpoint.exists() else None,
                weights_only=True,
            )
        except SystemExit as stop:  # Lightning would end a terminated process with status 0
            raise SuperVqaError("Training was stopped. Repeat the command to resume it.") from stop
    selection.finish()


def _is_whole(checkpoint: Path) -> bool:
    try:
        with zipfile.ZipFile(checkpoint) as archive:
            return archive.testzip() is None
    except zipfile.BadZipFile:
        return False


def _spread_over(team: Team, model: Network, device: torch.device) -> dict[str, Any]:
    """The environment is named, or Lightning would guess one from a scheduler's variables."""
    is_gpu = device.type == "cuda"
    if team.size == 1:
        return {
            "devices": [device.index or 0] if is_gpu else 1,
            "plugins": [LightningEnvironment()],
        }
    # Our models use the same weights at every step. Looking for unused ones waits for the device.
    is_own = isinstance(model, Own)
    strategy = DDPStrategy(
        cluster_environment=TorchElasticEnvironment(),
        broadcast_buffers=is_own,
        find_unused_parameters=is_own,
        static_graph=not is_own,
        gradient_as_bucket_view=True,
    )
    hosts = team.size // team.on_this_host
    devices = usable_gpus()[: team.on_this_host] if is_gpu else team.on_this_host
    return {"devices": devices, "num_nodes": hosts, "strategy": strategy}
