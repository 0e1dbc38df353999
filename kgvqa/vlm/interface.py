"""What the pipeline asks of a vision-language model."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from PIL.Image import Image

from ingest.detections import Box
from ingest.photos import Photo, crops_of, open_photo

MAX_ANSWER_TOKENS = 24
NEGLIGIBLE = -13.0
"""The least log probability that is told from none."""


class Prompt(NamedTuple):
    photo: Photo
    question: str
    box: Box | None = None
    """The part of the photo to look at, in shares of its sides."""
    choices: Sequence[str] = ()
    facts: Sequence[str] = ()
    """Best first, for a model that can make use of them."""
    candidates: Sequence[str] = ()
    """Answers that will be scored next. A model may read them along with its own."""

    @property
    def instruction(self) -> str:
        """For a chat model."""
        if self.choices:
            options = ", ".join(self.choices).capitalize()
            return (
                f"{self.question}\nChoose the right answer from the options.\nOptions: {options}."
            )
        return f"{self.question}\nGive a very brief answer."

    def image(self) -> Image:
        return crops_of(self.photo, [self.box])[0] if self.box else open_photo(self.photo).image


class VisionLanguageModel(Protocol):
    @property
    def name(self) -> str: ...

    def propose(self, prompt: Prompt) -> dict[str, float | None]:
        """Its own answers, best first, with their log probabilities if it gives any."""

    def score(self, prompt: Prompt, answers: Sequence[str]) -> list[float] | None:
        """Each one's log probability, or None from a model that can only write its own."""
