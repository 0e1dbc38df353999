"""Questions that arrive while the engine is busy share its next pass."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import TypeVar

from kgvqa.answering import Answer
from kgvqa.engine import Engine
from kgvqa.queries import Request
from retrieval.cache import chunks
from retrieval.knowledge import Knowledge
from retrieval.retriever import Retrieved

T = TypeVar("T")

QUESTIONS_PER_PASS = 512
PATHS_PER_PASS = 1024
ANSWERS_PER_PASS = 32


class Batcher:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # Always the same thread, because torch starts a team of workers for each that calls it.
        self.thread = ThreadPoolExecutor(1)
        # Photos have their own, so that they do not hold up every other question.
        self._photo_thread = ThreadPoolExecutor(1)
        self._turn = asyncio.Lock()
        self._waiting: deque[tuple[Sequence[Request], asyncio.Future[list[Retrieved]]]] = deque()

    async def paths(self, requests: Sequence[Request]) -> list[Retrieved]:
        """A large batch goes in parts, so that other callers get their turns."""
        found = []
        for part in chunks(requests, QUESTIONS_PER_PASS):
            answer: asyncio.Future[list[Retrieved]] = asyncio.Future()
            self._waiting.append((part, answer))
            async with self._turn:
                while not answer.done():
                    await self._next_pass()
            found += answer.result()
        return found

    async def knowledge(self, requests: Sequence[Request]) -> Knowledge:
        found = await self.paths(requests)
        count = max((request.k or 1 for request in requests), default=1)
        parts = list(chunks(found, max(1, PATHS_PER_PASS // count))) or [found]
        encoded = [await self._run(partial(self._engine.encode, part, count)) for part in parts]
        return Knowledge.joined(encoded)

    async def answers(self, requests: Sequence[Request]) -> list[Answer]:
        answers: list[Answer] = []
        for part in chunks(requests, ANSWERS_PER_PASS):
            answers += await self._run(partial(list, self._engine.ask_batch(part)))
        return answers

    async def on_photo(self, work: Callable[[bytes], T], photo: bytes) -> T:
        return await asyncio.wrap_future(self._photo_thread.submit(work, photo))

    async def _run(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self.thread.submit(work))

    async def _next_pass(self) -> None:
        parts = []
        requests: list[Request] = []
        while self._waiting and len(requests) < QUESTIONS_PER_PASS:
            parts.append(self._waiting.popleft())
            requests += parts[-1][0]
        try:
            found = iter(await self._run(lambda: list(self._engine.paths_batch(requests))))
        except Exception as error:
            for _, answer in parts:
                answer.set_exception(error)
        else:
            for part, answer in parts:
                answer.set_result(list(islice(found, len(part))))
