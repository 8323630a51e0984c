"""Dynamic batching: the requests that arrive while the model is busy are scored together."""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any

from sentilab.inference.predictor import Decision, Predictor

BATCH_TEXTS = 256
MAX_WAITING, MAX_WAITING_BYTES = 10_000, 64_000_000  # texts, and the requests that hold them
Answers = list[dict[str, Any]]


class Busy(Exception):
    """The queue is full."""


@dataclass
class Job:
    texts: list[str]
    decision: Decision
    explain: bool
    size: int  # of its request, in bytes


class Batcher:
    """The model works on a thread of its own, so that the event loop goes on answering."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.thread = predictor, ThreadPoolExecutor(1)
        self.queue: deque[tuple[Job, asyncio.Future[Answers]]] = deque()
        self.waiting = self.waiting_bytes = 0
        self.working: asyncio.Task[None] | None = None

    async def answer(self, job: Job) -> Answers:
        texts = max(1, len(job.texts))
        if self.waiting + texts > MAX_WAITING or self.waiting_bytes + job.size > MAX_WAITING_BYTES:
            raise Busy
        self.queue.append((job, answers := asyncio.get_running_loop().create_future()))
        self.waiting, self.waiting_bytes = self.waiting + texts, self.waiting_bytes + job.size
        if self.working is None or self.working.done():
            self.working = asyncio.create_task(self._work())
        try:
            return await answers
        finally:
            self.waiting, self.waiting_bytes = self.waiting - texts, self.waiting_bytes - job.size

    async def _work(self) -> None:
        while self.queue:
            batch, texts = [], 0
            while self.queue and texts < BATCH_TEXTS:
                batch.append(self.queue.popleft())
                texts += len(batch[-1][0].texts)
            jobs, futures = zip(*batch, strict=True)
            try:
                scored = await asyncio.wrap_future(self.thread.submit(self._score, jobs))
            except Exception as error:  # or they would wait for ever
                for future in futures:
                    if not future.cancelled():
                        future.set_exception(error)
            else:
                for future, answers in zip(futures, scored, strict=True):
                    if not future.cancelled():
                        future.set_result(answers)

    def _score(self, jobs: tuple[Job, ...]) -> list[Answers]:
        predictions = iter(self.predictor.predict(text for job in jobs for text in job.texts))
        return [
            [
                one.as_json(self.predictor.words_behind(one) if job.explain else None)
                for one in map(job.decision.apply, islice(predictions, len(job.texts)))
            ]
            for job in jobs
        ]
