"""Dynamic batching: the requests that arrive while the model is busy are scored together."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any

from sentilab.inference.explain import unread_span
from sentilab.inference.predictor import Predictor
from sentilab.tasks.prediction import Decision, Prediction

BATCH_TEXTS = 256
MAX_EXPLAINED = 5000  # tokens that the model reads, since the work grows with their square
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
        self.queue: OrderedDict[asyncio.Future[Answers], Job] = OrderedDict()
        self.waiting = self.waiting_bytes = 0
        self.working: asyncio.Task[None] | None = None

    def submit(self, job: Job) -> asyncio.Future[Answers]:
        """Cancelling the future takes the job out of the queue."""
        texts = max(1, len(job.texts))
        if self.waiting + texts > MAX_WAITING or self.waiting_bytes + job.size > MAX_WAITING_BYTES:
            raise Busy

        def release(future: asyncio.Future[Answers]) -> None:
            self.queue.pop(future, None)
            self.waiting, self.waiting_bytes = self.waiting - texts, self.waiting_bytes - job.size

        future = asyncio.get_running_loop().create_future()
        future.add_done_callback(release)
        self.queue[future] = job
        self.waiting, self.waiting_bytes = self.waiting + texts, self.waiting_bytes + job.size
        if self.working is None or self.working.done():
            self.working = asyncio.create_task(self._work())
        return future

    async def _work(self) -> None:
        while self.queue:
            futures, jobs = zip(*self._next_batch(), strict=True)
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

    def _next_batch(self) -> Iterator[tuple[asyncio.Future[Answers], Job]]:
        """An explanation scores its text once for each word, so it fills a batch."""
        texts = 0
        while self.queue and texts < BATCH_TEXTS:
            future, job = self.queue.popitem(last=False)
            texts += BATCH_TEXTS if job.explain else len(job.texts)
            yield future, job

    def _score(self, jobs: tuple[Job, ...]) -> list[Answers]:
        predictions = iter(self.predictor.predict(text for job in jobs for text in job.texts))
        return [
            [self._answer(job, one) for one in islice(predictions, len(job.texts))] for job in jobs
        ]

    def _answer(self, job: Job, prediction: Prediction) -> dict[str, Any]:
        prediction = prediction.decided(job.decision)
        if not job.explain:
            return prediction.as_json()
        [read] = (tokenizer := self.predictor.spec.tokenizer).encode([prediction.text])
        words = self.predictor.words_behind(prediction) if len(read) <= MAX_EXPLAINED else []
        return prediction.as_json(words) | {"unread": unread_span(prediction.text, tokenizer)}
