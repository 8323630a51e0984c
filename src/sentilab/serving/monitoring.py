"""This module counts the server's requests and answers for Prometheus. It records no text."""

import time
from collections.abc import Collection

import numpy as np
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
)
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sentilab.serving.batching import QueueLimit
from sentilab.serving.model_info import ModelInfo
from sentilab.tasks.multilabel import MultiLabelPrediction
from sentilab.tasks.prediction import Prediction
from sentilab.tasks.regression import ScorePrediction

SECONDS = 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60
CONFIDENCES = 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99


class ServerMetrics:
    """ServerMetrics hold one server's counters, in a registry that no other code shares."""

    def __init__(self, info: ModelInfo, queue: QueueLimit) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        model = Info("sentilab_model", "The model that is served.", registry=registry)
        model.info({"hash": info.model_hash, "task": info.task})
        self.requests = Counter(
            "sentilab_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "sentilab_request_seconds",
            "The time from a request's headers to its response.",
            ["route"],
            buckets=SECONDS,
            registry=registry,
        )
        texts = Gauge("sentilab_waiting_texts", "Texts yet to be answered.", registry=registry)
        texts.set_function(lambda: queue.texts)
        size = Gauge("sentilab_waiting_bytes", "Bytes of unanswered requests.", registry=registry)
        size.set_function(lambda: queue.bytes)
        self.texts = Counter(
            "sentilab_texts", "Texts: answered, no_label or empty.", ["outcome"], registry=registry
        )
        if info.scale:
            tenths = np.unique(np.linspace(*info.scale, 11)[1:]).tolist()
            self.scores = Histogram(
                "sentilab_score", "Each text's score.", buckets=tenths, registry=registry
            )
        else:
            self.labels = Counter("sentilab_labels", "Labels given.", ["label"], registry=registry)
            for label in info.labels:  # A label that was never given then shows as 0.
                self.labels.labels(label)
            self.confidences = Histogram(
                "sentilab_confidence",
                "Each text's confidence, or with several labels its highest probability.",
                buckets=CONFIDENCES,
                registry=registry,
            )

    def count_answer(self, prediction: Prediction) -> None:
        """Add one text's labels and confidence, or its score, to the metrics."""
        outcome = "answered"
        if prediction.is_empty:
            outcome = "empty"
        elif isinstance(prediction, ScorePrediction):
            self.scores.observe(prediction.score or 0.0)
        else:
            labels = [] if prediction.label is None else [prediction.label]
            if isinstance(prediction, MultiLabelPrediction):
                labels = prediction.labels
            for label in labels:
                self.labels.labels(label).inc()
            outcome = "answered" if labels else "no_label"
            confidence = prediction.confidence or max(prediction.probabilities.values())
            self.confidences.observe(confidence)
        self.texts.labels(outcome).inc()


class RecordResponses:
    """This middleware counts and times each response, and names the model in its headers.

    A path outside `routes` is counted as "other", since a client may put any text in a path.
    """

    def __init__(
        self, app: ASGIApp, metrics: ServerMetrics, routes: Collection[str], model_hash: str
    ) -> None:
        self.app, self.metrics, self.routes = app, metrics, routes
        self.header = b"x-model-hash", model_hash.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def send_with_hash(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], self.header]
            await send(message)

        try:
            await self.app(scope, receive, send_with_hash)
        finally:
            path = scope["path"].removesuffix("/") or "/"
            route = path if path in self.routes else "other"
            self.metrics.requests.labels(route, status).inc()
            self.metrics.seconds.labels(route).observe(time.perf_counter() - started)
