"""A run: a folder with all that a trained model needs.

run.json            format, settings, shapes, and where the data came from
answers.json        the answer vocabulary
curves.json         the loss after each epoch
path_encoder.safetensors   with `path_encoder=graph`
scene_parser.safetensors   for a state machine
training_pictures.safetensors   what keeps them out of its scores; not in format 1
model.safetensors   the weights; written last, so a run that has them is finished
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load, load_file, save
from torch import Tensor

from supervqa.answers import Answer, Vocabulary
from supervqa.calibration import Calibration
from supervqa.errors import SuperVqaError
from supervqa.examples import Examples
from supervqa.files import write_whole
from supervqa.hardware import best_device
from supervqa.loading import moved
from supervqa.models import built
from supervqa.network import NEVER, Network
from supervqa.own import Own, OwnModule
from supervqa.settings import Settings, Shapes

FORMAT = 2
WEIGHTS = "model.safetensors"
PATH_ENCODER, SCENE_PARSER = "path_encoder.safetensors", "scene_parser.safetensors"
TRAINING_PICTURES = "training_pictures.safetensors"


def save_aids(aids: Mapping[str, bytes], folder: Path) -> list[str]:
    """Aids are the safetensors files that a run keeps for its caller, by name."""
    for name, content in aids.items():
        write_whole(folder / name, content)
    return sorted(aids)


def load_aids(names: Sequence[str], folder: Path) -> dict[str, bytes]:
    known = PATH_ENCODER, SCENE_PARSER, TRAINING_PICTURES
    aids = {name: (folder / name).read_bytes() for name in known if name in names}
    for content in aids.values():
        load(content)  # so that damage is reported as the folder's
    return aids


class Prediction(NamedTuple):
    answers: list[Answer]
    """Best first."""
    confidences: list[float]
    support_P2: Tensor | None
    gates_TMM: Tensor | None
    """In each iteration, from each module to each."""
    words_NL: Tensor | None
    visits_NS: Tensor | None


@dataclass(frozen=True, kw_only=True)
class Run:
    model: Network
    settings: Settings
    vocabulary: Vocabulary
    calibration: Calibration = Calibration()  # noqa: RUF009
    aids: Mapping[str, bytes] = field(default_factory=dict)
    origin: dict[str, Any]
    """Whatever the caller needs to prepare inputs in the same way again."""
    folder: Path | None = None
    """Where it was loaded from."""

    def save(self, folder: Path) -> None:
        description = {
            "format": FORMAT,
            "model": self.model.KIND,
            "settings": self.settings.to_json(),
            "shapes": asdict(self.model.shapes),
            "calibration": self.calibration._asdict(),
            "aids": save_aids(self.aids, folder),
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
            if description["format"] > FORMAT:
                raise SuperVqaError(f"{folder} was written by a newer kgvqa. Upgrade kgvqa.")
            if (description["model"] == Own.KIND) != bool(own):
                raise SuperVqaError(
                    f"{folder} is not a run of an own model. Leave out --model."
                    if own
                    else f"{folder} is a run of your own model, which can only be scored. "
                    "Name the model, as in `kgvqa eval --run RUN --model FILE.py:CLASS`."
                )
            settings = Settings.from_json(description["settings"])
            model = built(settings, Shapes(**description["shapes"]), own)
            model.load_state_dict(load_file(folder / WEIGHTS))
            return cls(
                model=model,
                settings=settings,
                vocabulary=Vocabulary.from_json(json.loads((folder / "answers.json").read_bytes())),
                calibration=Calibration(**description["calibration"]),
                aids=load_aids(description["aids"], folder),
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
    ) -> list[Prediction]:
        """The likeliest answers to each question. Always computed in float32."""
        device = best_device()
        model = self.model.to(device).eval()
        examples = self.vocabulary.readied(examples)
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
                    Prediction(
                        [self.vocabulary.answer(s, examples, start + n) for s in slots[n][:real]],
                        confidences[n][:real],
                        *(each if each is None else each[n] for each in details),
                    )
                    for n, real in enumerate(counts)
                ]
        return predictions

    def _confidences(self, logits_BL: Tensor, slots_BK: Tensor) -> Tensor:
        is_binary = self.settings.training.loss == "binary"
        shares_BK = (logits_BL.sigmoid() if is_binary else logits_BL.softmax(1)).gather(1, slots_BK)
        best_B1 = self.calibration(shares_BK[:, :1])
        # The runners-up keep their proportion to the best, unless that leaves them too much.
        room_B1 = (1 - best_B1) / shares_BK[:, 1:].sum(1, keepdim=True).clamp(min=1e-6)
        others_BK = shares_BK[:, 1:] * torch.minimum(best_B1 / shares_BK[:, :1], room_B1)
        return torch.cat([best_B1, others_BK], 1)
