"""A run: a folder with all that a trained model needs.

run.json            format, settings, shapes, and where the data came from
answers.json        the answer vocabulary
path_encoder.safetensors   with `path_encoder=graph`
model.safetensors   the weights; written last, so a run that has them is finished
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from supervqa.answers import Answer, Vocabulary
from supervqa.calibration import Calibration
from supervqa.errors import SuperVqaError
from supervqa.examples import Examples
from supervqa.hardware import best_device
from supervqa.settings import Settings, Shapes
from supervqa.super.network import Super
from supervqa.super.weighing import NEVER

FORMAT = 1
WEIGHTS = "model.safetensors"
PATH_ENCODER = "path_encoder.safetensors"


class Prediction(NamedTuple):
    answers: list[Answer]
    """Best first."""
    confidences: list[float]
    support_P2: Tensor | None
    gates_TMM: Tensor | None
    """In each iteration, from each module to each."""


@dataclass(frozen=True, kw_only=True)
class Run:
    model: Super
    settings: Settings
    vocabulary: Vocabulary
    calibration: Calibration = Calibration()  # noqa: RUF009
    path_encoder: bytes | None = None
    origin: dict[str, Any]
    """Whatever the caller needs to prepare inputs in the same way again."""

    def save(self, folder: Path) -> None:
        description = {
            "format": FORMAT,
            "model": "super",
            "settings": asdict(self.settings),
            "shapes": asdict(self.model.shapes),
            "calibration": self.calibration._asdict(),
            "origin": self.origin,
        }
        (folder / "run.json").write_text(json.dumps(description, indent=2))
        (folder / "answers.json").write_text(json.dumps(self.vocabulary.to_json()))
        if self.path_encoder:
            (folder / PATH_ENCODER).write_bytes(self.path_encoder)
        partial = folder / f"{WEIGHTS}.partial"
        partial.write_bytes(save(self.model.state_dict()))
        partial.replace(folder / WEIGHTS)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / WEIGHTS).exists():
            raise SuperVqaError(
                f"{folder} is not a finished run: it has no {WEIGHTS}. "
                "If training was interrupted, repeat the command to resume it."
            )
        try:
            description = json.loads((folder / "run.json").read_bytes())
            if description["format"] > FORMAT:
                raise SuperVqaError(f"{folder} was written by a newer kgvqa. Upgrade kgvqa.")
            settings = Settings.from_json(description["settings"])
            model = Super(settings.model, Shapes(**description["shapes"]))
            model.load_state_dict(load_file(folder / WEIGHTS))
            has_encoder = settings.model.paths and settings.model.path_encoder == "graph"
            return cls(
                model=model,
                settings=settings,
                vocabulary=Vocabulary.from_json(json.loads((folder / "answers.json").read_bytes())),
                calibration=Calibration(**description["calibration"]),
                path_encoder=save(load_file(folder / PATH_ENCODER)) if has_encoder else None,
                origin=description["origin"],
            )
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise SuperVqaError(
                f"The run {folder} is damaged ({error}). Copy it again, or delete it and retrain."
            ) from error

    @torch.inference_mode()
    def predict(
        self, examples: Examples, count: int = 3, batch_size: int = 128
    ) -> list[Prediction]:
        """The likeliest answers to each question. Always computed in float32."""
        device = best_device()
        model = self.model.to(device).eval()
        examples = self.vocabulary.record.noted(self.vocabulary.placed(examples))
        predictions = []
        with torch.random.fork_rng():
            torch.manual_seed(0)  # for router=random
            for rows_B in torch.arange(len(examples)).split(batch_size):
                logits_BL, _, *insights = model.scores(examples.batch(rows_B).to(device))
                slots_BK = logits_BL.topk(min(count, logits_BL.shape[1])).indices
                is_answer_BK = (logits_BL.gather(1, slots_BK) > NEVER).cpu()
                confidences_BK = self._confidences(logits_BL, slots_BK).cpu()
                for n, (row, real_K) in enumerate(zip(rows_B.tolist(), is_answer_BK, strict=True)):
                    slots = slots_BK[n].cpu()[real_K].tolist()
                    predictions.append(
                        Prediction(
                            [self.vocabulary.answer(slot, examples, row) for slot in slots],
                            confidences_BK[n, real_K].tolist(),
                            *(None if each is None else each[n].cpu() for each in insights),
                        )
                    )
        return predictions

    def _confidences(self, logits_BL: Tensor, slots_BK: Tensor) -> Tensor:
        is_binary = self.settings.training.loss == "binary"
        shares_BK = (logits_BL.sigmoid() if is_binary else logits_BL.softmax(1)).gather(1, slots_BK)
        best_B1 = self.calibration(shares_BK[:, :1])
        # The runners-up keep their proportion to the best, unless that leaves them too much.
        room_B1 = (1 - best_B1) / shares_BK[:, 1:].sum(1, keepdim=True).clamp(min=1e-6)
        others_BK = shares_BK[:, 1:] * torch.minimum(best_B1 / shares_BK[:, :1], room_B1)
        return torch.cat([best_B1, others_BK], 1)
