"""A run: a folder with all that a trained model needs.

run.json            format, settings, shapes, features, and where the data came from
answers.json        the answer vocabulary
curves.json         the loss after each epoch
path_encoder.safetensors   with `path_encoder=graph`
scene_parser.safetensors   for a state machine
training_pictures.safetensors   what keeps them out of its scores; not in format 1
model.safetensors   the weights; written last, so a run that has them is finished
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from supervqa.config import Config, Shapes
from supervqa.data.artifacts import load_artifacts, save_artifacts
from supervqa.data.examples import Examples, FeatureNames
from supervqa.data.formats import (
    FEATURES_BEFORE_3,
    FORMAT,
    renamed,
    require_readable,
    upgraded_vocabulary,
)
from supervqa.data.vocabulary import Spelling, Vocabulary
from supervqa.errors import SuperVqaError
from supervqa.files import write_whole
from supervqa.hardware import best_device, moved
from supervqa.models.base import NEVER, Model
from supervqa.models.calibration import Calibration
from supervqa.models.factory import built
from supervqa.models.own import OwnModel, OwnModule

WEIGHTS = "model.safetensors"


class ModelOutput(NamedTuple):
    answers: list[Spelling]
    """Best first."""
    confidences: list[float]
    support_P2: Tensor | None
    gates_TMM: Tensor | None
    """In each iteration, from each module to each."""
    words_NL: Tensor | None
    visits_NS: Tensor | None


@dataclass(frozen=True, kw_only=True)
class Run:
    model: Model
    config: Config
    vocabulary: Vocabulary
    feature_names: FeatureNames = field(default_factory=dict)
    calibration: Calibration = Calibration()  # noqa: RUF009
    artifacts: Mapping[str, bytes] = field(default_factory=dict)
    origin: dict[str, Any]
    """Whatever the caller needs to prepare inputs in the same way again."""
    folder: Path | None = None
    """Where it is stored."""

    def save(self, folder: Path) -> None:
        description = {
            "format": FORMAT,
            "model": self.model.KIND,
            "settings": self.config.to_json(),
            "shapes": asdict(self.model.shapes),
            "features": self.feature_names,
            "calibration": self.calibration._asdict(),
            "artifacts": save_artifacts(self.artifacts, folder),
            "origin": self.origin,
        }
        write_whole(folder / "run.json", json.dumps(description, indent=2).encode())
        write_whole(folder / "answers.json", json.dumps(self.vocabulary.to_json()).encode())
        # Copied, because safetensors refuses the tied weights that a user's module may have.
        state = self.model.state_dict().items()
        write_whole(folder / WEIGHTS, save({name: x.contiguous().clone() for name, x in state}))

    @classmethod
    def load(cls, folder: Path, own: OwnModule | None = None) -> Self:
        """A run never names code to be imported: a user's module has to be given."""
        if not (folder / WEIGHTS).exists():
            raise SuperVqaError(
                f"{folder} is not a finished run: it has no {WEIGHTS}. "
                "If training was interrupted, repeat the command to resume it."
            )
        try:
            description = json.loads((folder / "run.json").read_bytes())
            require_readable(description, folder)
            if (description["model"] == OwnModel.KIND) != bool(own):
                raise SuperVqaError(
                    f"{folder} is not a run of an own model. Leave out --model."
                    if own
                    else f"{folder} is a run of your own model, and a run stores no code. "
                    "Name the class again, with --model FILE.py:CLASS."
                )
            weights = load_file(folder / WEIGHTS)
            vocabulary = json.loads((folder / "answers.json").read_bytes())
            if description["format"] < 3:
                shapes, names = renamed(description["shapes"]), FEATURES_BEFORE_3
                description = renamed(description) | {"shapes": shapes, "features": names}
                weights = weights if own else renamed(weights)
                vocabulary = upgraded_vocabulary(vocabulary)
            config = Config.from_json(description["settings"])
            model = built(config, Shapes(**description["shapes"]), own)
            model.load_state_dict(weights)
            return cls(
                model=model,
                config=config,
                vocabulary=Vocabulary.from_json(vocabulary),
                feature_names=description["features"],
                calibration=Calibration(**description["calibration"]),
                artifacts=load_artifacts(description["artifacts"], folder),
                origin=description["origin"],
                folder=folder,
            )
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise SuperVqaError(
                f"The run {folder} is damaged{', or is for another class' if own else ''} "
                f"({error}). Copy it again, or delete it and retrain."
            ) from error

    @torch.inference_mode()
    def predict(
        self, examples: Examples, count: int = 3, batch_size: int = 128
    ) -> list[ModelOutput]:
        """The likeliest answers to each question. Always computed in float32."""
        device = best_device()
        model = self.model.to(device).eval()
        examples = self.vocabulary.ready(examples).aligned(self.feature_names)
        predictions = []
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.manual_seed(0)  # for router=random
            for start in range(0, len(examples), batch_size):
                rows_B = torch.arange(start, min(start + batch_size, len(examples)))
                logits_BL, _, *insights = model.scores(moved(examples.batch(rows_B), device))
                best_BK, slots_BK = logits_BL.topk(min(count, logits_BL.shape[1]))
                confidences = self._confidences(logits_BL, slots_BK).tolist()
                slots, counts = slots_BK.tolist(), (best_BK > NEVER).sum(1).tolist()
                details = [each if each is None else each.cpu() for each in insights]
                predictions += [
                    ModelOutput(
                        [self.vocabulary.answer(s, examples, start + n) for s in slots[n][:real]],
                        confidences[n][:real],
                        *(each if each is None else each[n] for each in details),
                    )
                    for n, real in enumerate(counts)
                ]
        return predictions

    def _confidences(self, logits_BL: Tensor, slots_BK: Tensor) -> Tensor:
        is_binary = self.config.training.loss == "binary"
        shares_BK = (logits_BL.sigmoid() if is_binary else logits_BL.softmax(1)).gather(1, slots_BK)
        best_B1 = self.calibration(shares_BK[:, :1])
        # The runners-up keep their proportion to the best, unless that leaves them too much.
        room_B1 = (1 - best_B1) / shares_BK[:, 1:].sum(1, keepdim=True).clamp(min=1e-6)
        others_BK = shares_BK[:, 1:] * torch.minimum(best_B1 / shares_BK[:, :1], room_B1)
        return torch.cat([best_B1, others_BK], 1)
