"""This module defines the server's HTTP routes, and applies the limits on their requests."""

import asyncio
from collections.abc import Callable, Collection, Coroutine
from dataclasses import replace
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.routing import Route

from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor
from sentilab.serving.batching import Batcher, Explainer, QueueFullError, QueueLimit
from sentilab.serving.model_info import describe_model
from sentilab.serving.monitoring import RecordResponses, ServerMetrics
from sentilab.serving.origins import SameOriginOnly
from sentilab.serving.schemas import (
    MAX_BODY_BYTES,
    REFUSALS,
    UPLOAD_SECONDS,
    Health,
    PredictRequest,
    predict_route_description,
)
from sentilab.tasks.prediction import Decision

ROUTES = "/", "/predict", "/health", "/metrics", "/docs", "/openapi.json"
PAGE_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:"
)
CLIENT_LEFT = 499  # As in nginx, this status marks a request that was abandoned.


def create_app(
    predictor: Predictor,
    default: Decision,
    allowed_hosts: Collection[str] = (),
    check_host: bool = True,
) -> FastAPI:
    """Build the FastAPI app that serves this predictor.

    `default` holds the options for requests that do not set their own. `allowed_hosts` and
    `check_host` are explained in origins.py.
    """
    # This raises UserError if the options do not suit the model's task.
    predictor.example_prediction(default)
    info, queue = describe_model(predictor, default), QueueLimit()
    batcher, explainer = Batcher(predictor), Explainer(predictor)
    metrics = ServerMetrics(info, queue)
    # Behind a proxy the server does not know its public address, so it cannot redirect to it.
    app = FastAPI(
        title="sentilab",
        version=version("sentilab"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.add_middleware(SameOriginOnly, allowed_hosts=allowed_hosts, check_host=check_host)
    app.add_middleware(RecordResponses, metrics=metrics, routes=ROUTES, model_hash=info.model_hash)

    async def answer(body: PredictRequest) -> list[dict[str, Any]]:
        """Return the JSON of each text's prediction, with the explanation if one is asked for."""
        options = {name: getattr(body, name) for name in vars(default)}
        decision = default
        if given := {name: value for name, value in options.items() if value is not None}:
            predictor.example_prediction(decision := replace(default, **given))
        predictor.check_explained_label(body.explain_label)
        predictions = await batcher.predict(body.texts, decision)
        for prediction in predictions:
            metrics.count_answer(prediction)
        if body.explain:
            return [await explainer.explain(one, body.explain_label) for one in predictions]
        return [one.as_json() for one in predictions]

    # The route reads the body itself, so that it can refuse a large body before buffering it all.
    @app.post("/predict", **predict_route_description(predictor, info, default))
    async def predict(request: Request) -> Response:
        """Return a prediction for each text, in the order of the texts."""
        try:
            with queue.admit() as reserve:
                body = _parse_request(await _read_body(request, reserve))
                reserve(max(1, len(body.texts)), 0)
                predictions = await _while_connected(request, answer(body))
        except UserError as error:
            raise HTTPException(422, str(error)) from None
        except QueueFullError:
            raise HTTPException(503, REFUSALS[503], {"Retry-After": "1"}) from None
        except ClientDisconnect:
            raise HTTPException(CLIENT_LEFT, "The client has left.") from None
        content = to_json({"predictions": predictions, "model_hash": info.model_hash})
        return Response(content, media_type="application/json")

    # The route above supplies the OpenAPI description. These plain routes are matched first, and
    # skip the cost of FastAPI's dependency solver.
    app.router.routes[:0] = [Route(p, predict, methods=["POST"]) for p in ("/predict", "/predict/")]

    @app.api_route("/health/", methods=["GET", "HEAD"], include_in_schema=False)
    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    async def health() -> Health:
        """Describe the model and the queue, even while the model is busy."""
        return Health(**vars(info), status="ok", waiting=queue.texts)

    @app.get("/metrics/", include_in_schema=False)
    @app.get("/metrics", response_class=PlainTextResponse)
    async def prometheus_metrics() -> Response:
        """Return counts of requests and answers in Prometheus's format. They hold no text."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def home() -> HTMLResponse:
        return _page("page.html")

    @app.get("/docs", include_in_schema=False)  # FastAPI's own viewer needs the internet.
    async def docs() -> HTMLResponse:
        return _page("docs.html")

    @app.get("/docs/", include_in_schema=False)  # The page's relative links need the other address.
    async def docs_with_slash() -> RedirectResponse:
        return RedirectResponse("../docs")

    return app


def _page(name: str) -> HTMLResponse:
    """Return one of this package's HTML files, with a strict content security policy."""
    content = files(__package__).joinpath(name).read_bytes()
    return HTMLResponse(content, headers={"Content-Security-Policy": PAGE_POLICY})


async def _while_connected(request: Request, work: Coroutine[Any, Any, Any]) -> Any:
    """Return the result of `work`. If the client leaves, cancel it and raise ClientDisconnect."""
    # Once the body has been read, the only message that can arrive is a disconnect.
    result, disconnect = asyncio.create_task(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([result, disconnect], return_when=asyncio.FIRST_COMPLETED)
        if not result.done():
            raise ClientDisconnect
        return result.result()
    finally:
        result.cancel()
        disconnect.cancel()


async def _read_body(request: Request, reserve: Callable[[int, int], None]) -> bytearray:
    """Read a request's body, and raise HTTPException if it is too large, too slow or plain text.

    `reserve` claims room in the queue for each part of the body as that part arrives.
    """
    # Another site's HTML form can send JSON only as text/plain. Old browsers send forms without an
    # Origin header, so the origin check would not catch them.
    if request.headers.get("content-type", "").lower().startswith("text/plain"):
        raise HTTPException(415, REFUSALS[415])
    content, announced = bytearray(), int(request.headers.get("content-length", 0))
    try:
        if announced <= MAX_BODY_BYTES:
            async with asyncio.timeout(UPLOAD_SECONDS):
                async for chunk in request.stream():
                    reserve(0, len(chunk))
                    content += chunk
                    if len(content) > MAX_BODY_BYTES:
                        break
    except TimeoutError:
        raise HTTPException(408, REFUSALS[408], {"Connection": "close"}) from None
    if max(announced, len(content)) > MAX_BODY_BYTES:
        raise HTTPException(413, f"{REFUSALS[413]} Send fewer texts at a time.")
    return content


def _parse_request(content: bytearray) -> PredictRequest:
    """Parse and validate a request's JSON, or raise a 422 error that names the first fault."""
    try:
        body = PredictRequest.model_validate_json(content.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        first = error.errors(include_input=False, include_url=False)[0]
        where = ".".join(map(str, first["loc"]))[:80] or "The body"
        raise HTTPException(422, f'{where}: {first["msg"]}. Send {{"texts": ["..."]}}.') from None
    if body.explain and body.texts[1:]:
        raise HTTPException(422, "explain works on one text at a time. Send a request for each.")
    if body.explain_label is not None and not body.explain:
        raise HTTPException(422, 'explain_label needs "explain": true.')
    return body
