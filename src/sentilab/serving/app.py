"""This module defines the server's HTTP routes, and the limits on their requests."""

import asyncio
from collections.abc import Collection
from dataclasses import replace
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.routing import Route

from sentilab.errors import UserError
from sentilab.inference.explain import Word
from sentilab.inference.predictor import Predictor
from sentilab.serving.batching import Batcher, QueuedRequest, QueueFullError
from sentilab.serving.origins import SameOriginOnly
from sentilab.tasks.prediction import Decision

MAX_BODY_BYTES, MAX_TEXTS = 4_000_000, 1000
PAGE_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:"
)


class PredictRequest(BaseModel):
    """This is the JSON body of a request to /predict."""

    model_config = ConfigDict(strict=True, extra="forbid")

    texts: list[str] = Field(max_length=MAX_TEXTS, fail_fast=True)
    top_k: int | None = Field(None, ge=1, description="Return only the k likeliest classes.")
    min_confidence: float | None = Field(
        None, ge=0, le=1, description="Leave out a label whose probability is below this value."
    )
    explain: bool = Field(False, description="Add a score for each word. This needs a single text.")


class PredictionSchema(BaseModel):
    """This is the prediction for one text. Which fields it has depends on the model's task."""

    text: str
    label: str | None = Field(None, description="Null for an empty text, or below min_confidence.")
    confidence: float | None = None
    probabilities: dict[str, float] = {}
    labels: list[str] = Field([], description="With task=multilabel, this replaces label.")
    score: float | None = Field(None, description="With task=regression, this replaces label.")
    interval: tuple[float, float] | None = Field(
        None, description="This range contains the true score for 90% of texts."
    )
    words: list[Word] = Field(
        [], description="With explain, this scores each word. It is empty for a very long text."
    )
    unread: tuple[int, int] | None = Field(
        None, description="With explain, this gives the start and end of the part that was cut off."
    )


class PredictResponse(BaseModel):
    """This is the JSON body of a successful response from /predict."""

    predictions: list[PredictionSchema]


class Refusal(BaseModel):
    """This is the JSON body of an error response."""

    detail: str


REFUSALS: dict[int | str, dict[str, Any]] = {
    403: {"model": Refusal, "description": "The request comes from another site's page."},
    413: {"model": Refusal, "description": f"The body is above {MAX_BODY_BYTES:,} bytes."},
    415: {"model": Refusal, "description": "Send the body as application/json."},
    422: {"model": Refusal, "description": "The body has a missing or invalid field."},
    503: {"model": Refusal, "description": "The queue is full. Try again shortly."},
}


def create_app(
    predictor: Predictor,
    default: Decision,
    allowed_hosts: Collection[str] = (),
    check_host: bool = True,
) -> FastAPI:
    """Build the FastAPI app that serves this predictor.

    `default` holds the top_k and min_confidence for requests that do not set their own.
    `allowed_hosts` and `check_host` are explained in origins.py.
    """
    # This raises UserError if the options do not suit the model's task.
    predictor.example_prediction(default)
    app = FastAPI(title="sentilab", version=version("sentilab"), docs_url=None, redoc_url=None)
    app.add_middleware(SameOriginOnly, allowed_hosts=allowed_hosts, check_host=check_host)
    batcher, name = Batcher(predictor), _model_name(predictor)
    body_schema = {
        "schema": PredictRequest.model_json_schema(),
        "example": {"texts": ["A fine film."]},
    }

    # The route reads the body itself, so that it can refuse a large body before buffering it all.
    @app.post(
        "/predict",
        response_model=PredictResponse,
        responses=REFUSALS,
        openapi_extra={
            "requestBody": {"content": {"application/json": body_schema}, "required": True}
        },
    )
    async def predict(request: Request) -> Response:
        """Return a prediction for each text, in the form that `predict --json` prints."""
        body = _parse_request(content := await _read_body(request))
        decision = default
        if body.top_k is not None:
            decision = replace(decision, top_k=body.top_k)
        if body.min_confidence is not None:
            decision = replace(decision, min_confidence=body.min_confidence)
        try:
            if decision is not default:
                predictor.example_prediction(decision)
            answers = batcher.submit(
                QueuedRequest(body.texts, decision, body.explain, len(content))
            )
        except UserError as error:
            raise HTTPException(422, str(error)) from None
        except QueueFullError:
            raise HTTPException(503, REFUSALS[503]["description"], {"Retry-After": "1"}) from None
        # Once the body has been read, the only message that can arrive is a disconnect.
        disconnect: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
        await asyncio.wait([answers, disconnect], return_when=asyncio.FIRST_COMPLETED)
        disconnect.cancel()
        if not answers.done():
            answers.cancel()
            raise HTTPException(400, "The client has left.")
        return Response(to_json({"predictions": answers.result()}), media_type="application/json")

    # The route above supplies the OpenAPI description. This plain route is matched first, and skips
    # the cost of FastAPI's dependency solver.
    app.router.routes.insert(0, Route("/predict", predict, methods=["POST"]))

    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    async def health() -> dict[str, Any]:
        """Return the server's status, even while the model is busy.

        `waiting` counts the texts that the model has yet to answer.
        """
        return {
            "status": "ok",
            "model": name,
            "labels": predictor.labels,
            "waiting": batcher.waiting,
        }

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def home() -> HTMLResponse:
        return _page("page.html")

    @app.get("/docs", include_in_schema=False)  # FastAPI's own viewer needs the internet.
    async def docs() -> HTMLResponse:
        return _page("docs.html")

    return app


def _page(name: str) -> HTMLResponse:
    """Return one of this package's HTML files, with a strict content security policy."""
    content = files(__package__).joinpath(name).read_bytes()
    return HTMLResponse(content, headers={"Content-Security-Policy": PAGE_POLICY})


def _model_name(predictor: Predictor) -> str:
    """Return a name for the model that does not reveal its full path on this machine."""
    path = predictor.path
    name = f"{path.parent.name}/{path.name}" if path.name in ("model", "export") else path.name
    return f"{name}, trained on {Path(data).name}" if (data := predictor.spec.trained_on) else name


async def _read_body(request: Request) -> bytearray:
    """Read a request's body, and raise HTTPException if it is too large or is plain text."""
    # Another site's HTML form can send JSON only as text/plain. Old browsers send forms without an
    # Origin header, so the origin check would not catch them.
    if request.headers.get("content-type", "").lower().startswith("text/plain"):
        raise HTTPException(415, REFUSALS[415]["description"])
    content, announced = bytearray(), int(request.headers.get("content-length", 0))
    try:
        if announced <= MAX_BODY_BYTES:
            async for chunk in request.stream():
                content += chunk
                if len(content) > MAX_BODY_BYTES:
                    break
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None
    if max(announced, len(content)) > MAX_BODY_BYTES:
        raise HTTPException(413, f"{REFUSALS[413]['description']} Send fewer texts at a time.")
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
    return body
