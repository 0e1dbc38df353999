"""A model on this machine. It is loaded for the first result that is not in a cache."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL.Image import Image
from safetensors.numpy import load, save

from ingest.photos import content_digest
from kgvqa.pretrained import model_names
from kgvqa.pretrained.int8.smolvlm import SmolVlmNetwork
from kgvqa.pretrained.loading import loading_from
from kgvqa.vlm.decoding import AnswerDecoder, AnswerTree
from kgvqa.vlm.interface import Prompt
from kgvqa.vlm.smolvlm import SmolVlm
from kgvqa.workspace import caches
from retrieval.cache import digest
from retrieval.encoders.text import Floats

VERSION = 1
"""Part of every cache key. Raise it with any change to the prompt or the search."""
MAX_ENCODED_PHOTOS = 100
MAX_CACHED_ANSWERS = 1_000_000


class Network(Protocol):
    def encode(self, image: Image) -> dict[str, Floats]: ...

    def decoder(self, photo: Mapping[str, Floats], prompt: Prompt) -> AnswerDecoder: ...


class LocalModel:
    """With `cache_texts`, its answers are kept on disk. The last photos' encodings always are."""

    def __init__(self, name: str, cache_texts: bool = False) -> None:
        self._source, self._caches_texts = name, cache_texts
        self._last: tuple[str, AnswerTree] | None = None

    @cached_property
    def name(self) -> str:
        return model_names.identity(self._source)

    def propose(self, prompt: Prompt) -> dict[str, float | None]:
        [answers] = self._results(prompt, [None], lambda tree, _: [tree.best(prompt.candidates)])
        return dict(answers)

    def score(self, prompt: Prompt, answers: Sequence[str]) -> list[float]:
        return self._results(prompt, answers, lambda tree, new: tree.log_probabilities(new))

    def _results[T](
        self,
        prompt: Prompt,
        items: Sequence[T],
        compute: Callable[[AnswerTree, list[T]], Iterable[object]],
    ) -> list[Any]:
        photo = digest(VERSION, content_digest(prompt.photo), prompt.box)

        def computed(new: list[T]) -> list[bytes]:
            return [json.dumps(x).encode() for x in compute(self._tree(prompt, photo), new)]

        if not (self._caches_texts and items):
            return list(map(json.loads, computed(list(items)) if items else ()))
        stored = caches.shared("text", self.name, most_entries=MAX_CACHED_ANSWERS).fill(
            items,
            lambda item: digest(photo, prompt.question, *filter(None, [prompt.choices]), item),
            computed,
            chunk=len(items),
            description="",
        )
        return list(map(json.loads, stored))

    def _tree(self, prompt: Prompt, photo: str) -> AnswerTree:
        def encode(_: object) -> list[bytes]:
            tensors = self._network.encode(prompt.image())
            return [
                save(
                    {name: np.ascontiguousarray(each, np.float16) for name, each in tensors.items()}
                )
            ]

        key = digest(photo, prompt.instruction)
        if self._last is None or self._last[0] != key:
            [encoded] = caches.shared("pictures", self.name, most_entries=MAX_ENCODED_PHOTOS).fill(
                [photo], str, encode, chunk=1, description=""
            )
            tensors = {name: each.astype(np.float32) for name, each in load(encoded).items()}
            self._last = key, AnswerTree(self._network.decoder(tensors, prompt))
        return self._last[1]

    @cached_property
    def _network(self) -> Network:
        with loading_from(self._source, "KGVQA_VLM") as folder:
            is_int8 = model_names.is_int8(self._source)
            return SmolVlm(SmolVlmNetwork(folder)) if is_int8 else _on_pytorch(folder)


def _on_pytorch(folder: Path) -> Network:
    import transformers

    from kgvqa.pretrained.pytorch.placement import frozen, require_words, weight_options
    from kgvqa.pretrained.pytorch.smolvlm import TorchSmolVlm
    from kgvqa.vlm.blip import Blip
    from kgvqa.vlm.chat import ChatModel

    kind = transformers.AutoConfig.from_pretrained(folder).model_type
    loader: Any = transformers.AutoModelForImageTextToText
    if kind == "blip":
        loader = transformers.BlipForQuestionAnswering
    model, loading = loader.from_pretrained(folder, **weight_options(), output_loading_info=True)
    if loading["missing_keys"]:  # such as BLIP for captions, which would answer at random
        raise ValueError("it lacks weights that answering needs")
    processor = transformers.AutoProcessor.from_pretrained(folder)
    require_words(processor.tokenizer)
    if kind == "idefics3":
        return SmolVlm(TorchSmolVlm(processor, frozen(model)))
    return (Blip if kind == "blip" else ChatModel)(processor, frozen(model))
