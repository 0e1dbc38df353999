"""Questions that arrive while the engine is busy share its next pass.

Large work goes in parts, so that other callers get their turns.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

import numpy as np

from kgvqa.answering.answer import Answer
from kgvqa.engine import Engine
from kgvqa.requests import Request
from retrieval.cache import chunks
from retrieval.encoders.text import Floats
from retrieval.knowledge import Knowledge
from retrieval.retriever import Retrieved

Check = Callable[[], Awaitable[None]]
"""Raises if the caller has gone. It is awaited before each part."""

QUESTIONS_PER_PASS = 512
PATHS_PER_PASS = 10_000
TEXTS_PER_PASS = 128
ANSWERS_PER_PASS = 32


class Worker:
    """A thread that does one thing at a time, and nothing for a caller who has gone."""

    def __init__(self) -> None:
        self._thread, self._lock = ThreadPoolExecutor(1), asyncio.Lock()

    async def run[T](self, work: Callable[[], T], check: Check) -> T:
        async with self._lock:
            await check()
            return await asyncio.wrap_future(self._thread.submit(work))


class Batcher:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # Always the same thread, because torch starts a team of workers for each that calls it.
        self.thread = ThreadPoolExecutor(1)
        # These have their own, so that they do not hold up every question.
        self.photos, self.tables = Worker(), Worker()
        self._lock = asyncio.Lock()
        self._waiting: deque[tuple[Sequence[Request], asyncio.Future[list[Retrieved]]]] = deque()

    async def paths(self, requests: Sequence[Request], check: Check) -> list[Retrieved]:
        found = []
        for part in chunks(requests, _questions_per_pass(requests)):
            await check()
            answer: asyncio.Future[list[Retrieved]] = asyncio.Future()
            self._waiting.append((part, answer))
            async with self._lock:
                while not answer.done():
                    await self._next_pass()
            found += answer.result()
        return found

    async def knowledge(self, requests: Sequence[Request], check: Check) -> Knowledge:
        found = await self.paths(requests, check)
        paths = {path.text: path for each in found for path in each.paths}
        # Texts of one length share a pass of the model without padding.
        by_length = [paths[text] for text in sorted(paths, key=len)]
        vectors: dict[str, Floats] = {}
        for part in list(chunks(by_length, TEXTS_PER_PASS)) or [[]]:
            await check()
            encode = partial(self._engine.encode, [Retrieved([], [], list(part))], TEXTS_PER_PASS)
            encoded = (await self.run(encode)).only()
            vectors |= zip(encoded.texts, encoded.vectors, strict=False)
        vectors[""] = np.zeros_like(encoded.vectors[0])
        count = max((request.k or 1 for request in requests), default=1)
        return await asyncio.to_thread(
            Knowledge.of, found, count, lambda texts: np.stack([vectors[text] for text in texts])
        )

    async def answers(self, requests: Sequence[Request], check: Check) -> list[Answer]:
        answers: list[Answer] = []
        for part in chunks(requests, ANSWERS_PER_PASS):
            await check()
            answers += await self.run(partial(list, self._engine.ask_batch(part)))
        return answers

    async def run[T](self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self.thread.submit(work))

    async def _next_pass(self) -> None:
        parts = []
        requests: list[Request] = []
        while self._waiting and len(requests) < _questions_per_pass(requests):
            parts.append(self._waiting.popleft())
            requests += parts[-1][0]
        try:
            found = iter(await self.run(lambda: list(self._engine.paths_batch(requests))))
        except Exception as error:
            for _, answer in parts:
                answer.set_exception(error)
        else:
            for part, answer in parts:
                answer.set_result(list(islice(found, len(part))))


def _questions_per_pass(requests: Sequence[Request]) -> int:
    most_paths = max((request.k or 1 for request in requests), default=1)
    return max(1, min(QUESTIONS_PER_PASS, PATHS_PER_PASS // most_paths))
