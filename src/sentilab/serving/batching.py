"""This module does dynamic batching: requests that wait for the model are scored together."""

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
# A text with more tokens is not explained, since the work grows with the square of its length.
MAX_EXPLAINED = 5000
# The queue holds at most this many texts, and this many bytes of requests.
MAX_WAITING, MAX_WAITING_BYTES = 10_000, 64_000_000
JsonPredictions = list[dict[str, Any]]


class QueueFullError(Exception):
    """This exception says that the queue is too full to accept a request."""


@dataclass
class QueuedRequest:
    """This class holds one request's texts and options while the request waits in the queue."""

    texts: list[str]
    decision: Decision
    explain: bool
    size: int  # This is the size of the request's body, in bytes.


class Batcher:
    """A Batcher queues requests, and scores them in batches.

    The model runs on a separate thread, so that the event loop keeps answering.
    """

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.thread = predictor, ThreadPoolExecutor(1)
        self.queue: OrderedDict[asyncio.Future[JsonPredictions], QueuedRequest] = OrderedDict()
        self.waiting = self.waiting_bytes = 0
        self.working: asyncio.Task[None] | None = None

    def submit(self, item: QueuedRequest) -> asyncio.Future[JsonPredictions]:
        """Queue a request and return a future for its predictions, or raise Busy if full.

        Cancelling the future removes the request from the queue.
        """
        texts = max(1, len(item.texts))
        if self.waiting + texts > MAX_WAITING or self.waiting_bytes + item.size > MAX_WAITING_BYTES:
            raise QueueFullError

        def release(future: asyncio.Future[JsonPredictions]) -> None:
            self.queue.pop(future, None)
            self.waiting -= texts
            self.waiting_bytes -= item.size

        future = asyncio.get_running_loop().create_future()
        future.add_done_callback(release)
        self.queue[future] = item
        self.waiting, self.waiting_bytes = self.waiting + texts, self.waiting_bytes + item.size
        if self.working is None or self.working.done():
            self.working = asyncio.create_task(self._work())
        return future

    async def _work(self) -> None:
        """Score batches until the queue is empty."""
        while self.queue:
            futures, batch = zip(*self._next_batch(), strict=True)
            try:
                scored = await asyncio.wrap_future(self.thread.submit(self._score, batch))
            except Exception as error:  # Pass the error on, or the requests would wait for ever.
                for future in futures:
                    if not future.cancelled():
                        future.set_exception(error)
            else:
                for future, answers in zip(futures, scored, strict=True):
                    if not future.cancelled():
                        future.set_result(answers)

    def _next_batch(self) -> Iterator[tuple[asyncio.Future[JsonPredictions], QueuedRequest]]:
        """Take requests from the queue until they fill a batch, and yield each with its future.

        An explanation scores its text once for each word, so one such request fills a batch.
        """
        texts = 0
        while self.queue and texts < BATCH_TEXTS:
            future, item = self.queue.popitem(last=False)
            texts += BATCH_TEXTS if item.explain else len(item.texts)
            yield future, item

    def _score(self, batch: tuple[QueuedRequest, ...]) -> list[JsonPredictions]:
        """Predict the texts of all the requests at once, and split the results by request."""
        predictions = iter(self.predictor.predict(text for item in batch for text in item.texts))
        return [
            [self._answer(item, one) for one in islice(predictions, len(item.texts))]
            for item in batch
        ]

    def _answer(self, item: QueuedRequest, prediction: Prediction) -> dict[str, Any]:
        """Return one prediction as JSON, with the request's options and any explanation."""
        prediction = prediction.apply_decision(item.decision)
        if not item.explain:
            return prediction.as_json()
        [tokens] = (tokenizer := self.predictor.spec.tokenizer).encode([prediction.text])
        words = (
            self.predictor.explain_prediction(prediction) if len(tokens) <= MAX_EXPLAINED else []
        )
        return prediction.as_json(words) | {"unread": unread_span(prediction.text, tokenizer)}
