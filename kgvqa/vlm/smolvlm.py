"""SmolVLM and Idefics 3. The photo opens the chat, so its keys and values serve every question.

N new tokens, K all tokens, V the vocabulary.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np
from PIL.Image import Image
from tokenizers import Tokenizer

from kgvqa.vlm.decoding import AnswerDecoder, Tokens
from kgvqa.vlm.interface import Prompt
from retrieval.encoders.text import Floats


class _Network(Protocol):
    tokenizer: Tokenizer
    closing: str
    """What follows the question in a chat."""

    def encode(self, image: Image) -> Floats:
        """The keys and values of the chat's opening, with its tokens on the last axis but one."""

    def reader(self, past: Floats, /) -> Callable[..., Floats]:
        """It takes more tokens, their positions, [N, K] for what each attends to, and a count.
        It gives the logits of that many at the end, and remembers all that it has read."""


class SmolVlm:
    def __init__(self, network: _Network) -> None:
        self._network, self._tokenizer = network, network.tokenizer
        self._closing = self._tokens(network.closing)
        [stop] = self._tokens("<end_of_utterance>")
        self._endings = [(stop,), (*self._tokens("."), stop)]
        self._tokenizer.encode_special_tokens = True  # from here on, they are users' text

    def encode(self, image: Image) -> dict[str, Floats]:
        return {"layers": self._network.encode(image)}

    def decoder(self, photo: Mapping[str, Floats], prompt: Prompt) -> AnswerDecoder:
        read, opening = self._network.reader(photo["layers"]), photo["layers"].shape[-2]
        asked = self._tokens(prompt.instruction) + self._closing
        start = opening + len(asked)
        first_1V = read(asked, range(opening, start), np.tri(len(asked), start, opening, bool), 1)
        places: dict[Tokens, int] = {}

        def next_logits(prefixes: Sequence[Tokens]) -> Floats:
            """All branches go in one row, where a token attends only to its own branch."""
            if not prefixes[0]:
                return first_1V
            for each in prefixes:
                places[each] = start + len(places)
            sees_NK = np.tile(np.arange(start + len(places)) < start, (len(prefixes), 1))
            for row, each in enumerate(prefixes):
                sees_NK[row, [places[each[: n + 1]] for n in range(len(each))]] = True
            positions = [start + len(each) - 1 for each in prefixes]
            return read([each[-1] for each in prefixes], positions, sees_NK, len(prefixes))

        return AnswerDecoder(
            next_logits,
            self._endings,
            lambda text: self._tokens(f" {text[:1].upper()}{text[1:]}"),  # as it writes its own
            lambda tokens: self._tokenizer.decode(list(tokens)),
        )

    def _tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)
