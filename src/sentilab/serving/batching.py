"""This module does dynamic batching: requests that wait for the model are scored together.

A large request is scored a part at a time, and takes turns with the other requests.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from threading import Event
from typing import Any

from sentilab.inference.explain import explanation_fields, unread_span
from sentilab.inference.predictor import Predictor
from sentilab.tasks.prediction import Decision, Prediction

# A batch ends at this many texts or bytes. Only a text's first LONG_TEXT characters count.
BATCH_TEXTS, BATCH_BYTES, LONG_TEXT = 256, 64_000, 4000
# A text with more tokens is not explained, since the work grows with the square of its length.
MAX_EXPLAINED = 5000
# The server holds at most this many texts, and this many bytes of requests.
MAX_WAITING, MAX_WAITING_BYTES = 10_000, 64_000_000


class QueueFullError(Exception):
    """This exception says that the queue is too full to accept a request."""


class QueueLimit:
    """A QueueLimit counts the texts and bytes of all the requests that are yet to be answered."""

    def __init__(self) -> None:
        self.texts = self.bytes = 0

    @contextmanager
    def admit(self) -> Iterator[Callable[[int, int], None]]:
        """Yield a function that reserves room for texts and bytes, or raises QueueFullError.

        One request's room is freed when its block ends.
        """
        own_texts = own_bytes = 0

        def reserve(texts: int, size: int) -> None:
            nonlocal own_texts, own_bytes
            if self.texts + texts > MAX_WAITING or self.bytes + size > MAX_WAITING_BYTES:
                raise QueueFullError
            self.texts, self.bytes = self.texts + texts, self.bytes + size
            own_texts, own_bytes = own_texts + texts, own_bytes + size

        try:
            yield reserve
        finally:
            self.texts, self.bytes = self.texts - own_texts, self.bytes - own_bytes


@dataclass
class QueuedRequest:
    """This class holds one request's texts and options, and the predictions that it has so far."""

    texts: list[str]
    decision: Decision
    predictions: list[Prediction] = field(default_factory=list)


Reply = asyncio.Future[list[Prediction]]
Part = tuple[Reply, QueuedRequest, list[str]]  # A part holds some of one request's texts.


class Batcher:
    """A Batcher queues requests, and scores them in batches.

    The model runs on a separate thread, so that the event loop keeps answering.
    """

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.thread = predictor, ThreadPoolExecutor(1)
        self.queue: OrderedDict[Reply, QueuedRequest] = OrderedDict()
        self.working: asyncio.Task[None] | None = None

    async def predict(self, texts: list[str], decision: Decision) -> list[Prediction]:
        """Return a prediction for each text. Cancelling the call takes its texts off the queue."""
        reply = asyncio.get_running_loop().create_future()
        self.queue[reply] = QueuedRequest(texts, decision)
        if self.working is None or self.working.done():
            self.working = asyncio.create_task(self._work())
        try:
            return await reply
        finally:
            self.queue.pop(reply, None)

    async def _work(self) -> None:
        """Score batches until the queue is empty."""
        while self.queue:
            batch = list(self._next_batch())
            try:
                await asyncio.wrap_future(self.thread.submit(self._score, batch))
            except Exception as error:  # Pass the error on, or the requests would wait for ever.
                for reply, _, _ in batch:
                    if not reply.cancelled():
                        reply.set_exception(error)
            for reply, request, _ in batch:
                if reply.done():
                    continue
                if len(request.predictions) == len(request.texts):
                    reply.set_result(request.predictions)
                else:
                    self.queue[reply] = request  # The rest of its texts go to the back.

    def _next_batch(self) -> Iterator[Part]:
        """Take requests from the queue until their texts fill a batch."""
        texts_left, bytes_left = BATCH_TEXTS, BATCH_BYTES
        while self.queue and texts_left > 0 and bytes_left > 0:
            reply, request = self.queue.popitem(last=False)
            texts: list[str] = []
            for text in islice(request.texts, len(request.predictions), None):
                texts.append(text)
                texts_left -= 1
                bytes_left -= len(text[:LONG_TEXT].encode())
                if texts_left <= 0 or bytes_left <= 0:
                    break
            yield reply, request, texts

    def _score(self, batch: list[Part]) -> None:
        """Predict all the texts of a batch at once, and add the predictions to their requests."""
        predictions = iter(self.predictor.predict(text for *_, texts in batch for text in texts))
        for _, request, texts in batch:
            own = islice(predictions, len(texts))
            request.predictions += [one.apply_decision(request.decision) for one in own]


class Explainer:
    """An Explainer explains one prediction at a time, on a thread of its own.

    An explanation scores its text once for each word, so it would hold up the Batcher's requests.
    """

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.thread = predictor, ThreadPoolExecutor(1)

    async def explain(self, prediction: Prediction, label: str | None) -> dict[str, Any]:
        """Return the prediction as JSON with its explanation. Cancelling the call ends the work."""
        cancel = Event()
        try:
            work = self.thread.submit(self._explain, prediction, label, cancel)
            return await asyncio.wrap_future(work)
        finally:
            cancel.set()

    def _explain(self, prediction: Prediction, label: str | None, cancel: Event) -> dict[str, Any]:
        label = prediction.label_to_explain if label is None else label
        words = []
        if sum(map(len, self.predictor.encode([prediction.text]).values())) <= MAX_EXPLAINED:
            words = self.predictor.explain_prediction(prediction, label, cancel)
        unread = unread_span(prediction.text, self.predictor.spec.tokenizer)
        return prediction.as_json(words) | explanation_fields(unread, label)
