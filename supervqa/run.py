"""A run: a folder with all that a trained model needs.

run.json            format, settings, shapes, and where the data came from
answers.json        the answer vocabulary
model.safetensors   the weights; written last, so a run that has them is finished
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from supervqa.answers import Answer
from supervqa.batch import Batch
from supervqa.errors import SuperVqaError
from supervqa.examples import Examples
from supervqa.hardware import best_device
from supervqa.settings import Settings, Shapes
from supervqa.super.network import Super

FORMAT = 1
WEIGHTS = "model.safetensors"


@dataclass(frozen=True, kw_only=True)
class Run:
    model: Super
    settings: Settings
    shapes: Shapes
    answers: list[Answer]
    origin: dict[str, Any]
    """Whatever the caller needs to prepare inputs in the same way again."""

    def save(self, folder: Path) -> None:
        description = {
            "format": FORMAT,
            "model": "super",
            "settings": asdict(self.settings),
            "shapes": asdict(self.shapes),
            "origin": self.origin,
        }
        (folder / "run.json").write_text(json.dumps(description, indent=2))
        (folder / "answers.json").write_text(json.dumps([each._asdict() for each in self.answers]))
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
            shapes = Shapes(**description["shapes"])
            answers = [
                Answer(**each) for each in json.loads((folder / "answers.json").read_bytes())
            ]
            model = Super(settings.model, shapes)
            model.load_state_dict(load_file(folder / WEIGHTS))
            origin = description["origin"]
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise SuperVqaError(
                f"The run {folder} is damaged ({error}). Copy it again, or delete it and retrain."
            ) from error
        return cls(model=model, settings=settings, shapes=shapes, answers=answers, origin=origin)

    @torch.inference_mode()
    def predict(
        self, examples: Examples, count: int = 3, batch_size: int = 128
    ) -> list[list[Answer]]:
        """The likeliest answers to each question, best first. Always computed in float32."""
        device = best_device()
        model = self.model.to(device).eval()
        best = []
        for rows_B in torch.arange(len(examples)).split(batch_size):
            batch = examples.batch(rows_B)
            logits_BA = model(Batch(*(tensor.to(device) for tensor in batch)))
            best += logits_BA.topk(min(count, len(self.answers))).indices.tolist()
        return [[self.answers[index] for index in row] for row in best]
