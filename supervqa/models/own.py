"""A user's own module, in place of one of ours."""

import hashlib
import inspect
import pkgutil
import sys
from pathlib import Path

from torch import Tensor, nn

from supervqa.config import Shapes
from supervqa.data.batch import Batch
from supervqa.errors import SuperVqaError
from supervqa.models.base import Model, Scores
from supervqa.presets import BUILT_IN_MODELS

OwnModule = type[nn.Module]


def own_module(given: str | OwnModule | None) -> OwnModule | None:
    """The class that `--model` names, unless it names one of ours. Its file is imported."""
    if given is None or str(given).lower() in BUILT_IN_MODELS:
        return None
    found: object = given
    if isinstance(given, str):
        place, _, name = given.rpartition(":")
        if place.endswith(".py"):
            if not Path(place).is_file():
                raise SuperVqaError(f"There is no file {place}. Check the path in --model.")
            sys.path.insert(0, str(Path(place).resolve().parent))
            file, place = Path(place).resolve(), Path(place).stem
            if place in sys.modules and getattr(sys.modules[place], "__file__", "") != str(file):
                raise SuperVqaError(f"Another module is called {place}. Rename {file.name}.")
        try:
            found = pkgutil.resolve_name(f"{place}:{name}")
        except (ImportError, AttributeError, ValueError) as error:
            raise SuperVqaError(
                f"The model {given!r} cannot be imported ({error}). "
                "Give super, nsm, FILE.py:CLASS or MODULE:CLASS."
            ) from error
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise SuperVqaError(f"{given!r} is not a subclass of torch.nn.Module. Name one that is.")
    return found


def identity(module: OwnModule) -> str:
    """It changes with the file that defines the class, so an edited model is trained anew."""
    try:
        source = Path(inspect.getfile(module)).read_bytes()
    except (OSError, TypeError):  # defined in a notebook
        methods = (each.__code__ for each in vars(module).values() if inspect.isfunction(each))
        source = repr([(m.co_code, m.co_names, m.co_consts) for m in methods]).encode()
    return f"{module.__name__}@{hashlib.sha256(source).hexdigest()[:16]}"


class OwnModel(Model):
    KIND = "own"
    HAS_STATIC_GRAPH = False

    def __init__(self, module: OwnModule, shapes: Shapes) -> None:
        super().__init__(shapes)
        self.module = module(shapes)

    def transferable(self) -> dict[str, Tensor]:
        return {name: x for name, x in self.state_dict().items() if isinstance(x, Tensor)}

    def compile_core(self) -> None:
        self.module.compile(mode="reduce-overhead")

    def scores(self, batch: Batch) -> Scores:
        logits_BL = self.module(batch)
        expected = len(batch.question_BE), self.shapes.choices or self.shapes.answers
        given = tuple(logits_BL.shape) if isinstance(logits_BL, Tensor) else type(logits_BL)
        if given != expected:
            raise SuperVqaError(
                f"{type(self.module).__name__} returned {given}. It must return logits of the "
                f"shape {expected}: one for each {'choice' if self.shapes.choices else 'answer'}."
            )
        return Scores(logits_BL, (logits_BL,))
