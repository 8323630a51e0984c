"""The routes, and the limits on what they take."""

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
from sentilab.serving.batching import Batcher, Busy, Job
from sentilab.serving.origins import SameOriginOnly
from sentilab.tasks.prediction import Decision

MAX_BODY_BYTES, MAX_TEXTS = 4_000_000, 1000
PAGE_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:"
)


class Question(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    texts: list[str] = Field(max_length=MAX_TEXTS, fail_fast=True)
    top_k: int | None = Field(None, ge=1, description="Give so many of the likeliest classes.")
    min_confidence: float | None = Field(None, ge=0, le=1, description="Below it, give no label.")
    explain: bool = Field(False, description="Of a single text, add the words that mattered.")


class Answer(BaseModel):
    """It has the fields of the model's task."""

    text: str
    label: str | None = Field(None, description="Null for an empty text, or below min_confidence.")
    confidence: float | None = None
    probabilities: dict[str, float] = {}
    labels: list[str] = Field([], description="With task=multilabel, in place of label.")
    score: float | None = Field(None, description="With task=regression.")
    interval: tuple[float, float] | None = Field(None, description="It holds 90% of true scores.")
    words: list[Word] = Field([], description="With explain, unless it read too many words.")
    unread: tuple[int, int] | None = Field(
        None, description="With explain: the start and end of what a long text lost to truncation."
    )


class Answers(BaseModel):
    predictions: list[Answer]


class Refusal(BaseModel):
    detail: str


REFUSALS: dict[int | str, dict[str, Any]] = {
    403: {"model": Refusal, "description": "The request comes from another site's page."},
    413: {"model": Refusal, "description": f"The body is above {MAX_BODY_BYTES:,} bytes."},
    415: {"model": Refusal, "description": "Send the body as application/json."},
    422: {"model": Refusal, "description": "The body is not as described."},
    503: {"model": Refusal, "description": "The queue is full. Try again shortly."},
}


def create_app(
    predictor: Predictor,
    default: Decision,
    allowed_hosts: Collection[str] = (),
    check_host: bool = True,
) -> FastAPI:
    """A request's own top_k and min_confidence replace those of `default`."""
    predictor.sample(default)
    app = FastAPI(title="sentilab", version=version("sentilab"), docs_url=None, redoc_url=None)
    app.add_middleware(SameOriginOnly, allowed_hosts=allowed_hosts, check_host=check_host)
    batcher, name = Batcher(predictor), _name_of(predictor)
    described = {"schema": Question.model_json_schema(), "example": {"texts": ["A fine film."]}}

    # The body is read by hand, so that a large one is refused before it is held.
    @app.post(
        "/predict",
        response_model=Answers,
        responses=REFUSALS,
        openapi_extra={
            "requestBody": {"content": {"application/json": described}, "required": True}
        },
    )
    async def predict(request: Request) -> Response:
        """Each prediction is as `predict --json` prints it."""
        question = _parsed(content := await _body(request))
        decision = default
        if question.top_k is not None:
            decision = replace(decision, top_k=question.top_k)
        if question.min_confidence is not None:
            decision = replace(decision, min_confidence=question.min_confidence)
        try:
            if decision is not default:
                predictor.sample(decision)
            answers = batcher.submit(Job(question.texts, decision, question.explain, len(content)))
        except UserError as error:
            raise HTTPException(422, str(error)) from None
        except Busy:
            raise HTTPException(503, REFUSALS[503]["description"], {"Retry-After": "1"}) from None
        # After the body, only a disconnect can come.
        leaving: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
        await asyncio.wait([answers, leaving], return_when=asyncio.FIRST_COMPLETED)
        leaving.cancel()
        if not answers.done():
            answers.cancel()
            raise HTTPException(400, "The client has left.")
        return Response(to_json({"predictions": answers.result()}), media_type="application/json")

    # That route is the description. This one comes first, and skips FastAPI's dependency solver.
    app.router.routes.insert(0, Route("/predict", predict, methods=["POST"]))

    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    async def health() -> dict[str, Any]:
        """Also while the model is busy. `waiting` counts the texts that it has yet to answer."""
        return {
            "status": "ok",
            "model": name,
            "labels": predictor.labels,
            "waiting": batcher.waiting,
        }

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def home() -> HTMLResponse:
        return _page("page.html")

    @app.get("/docs", include_in_schema=False)  # FastAPI's own viewer needs the internet
    async def docs() -> HTMLResponse:
        return _page("docs.html")

    return app


def _page(name: str) -> HTMLResponse:
    content = files(__package__).joinpath(name).read_bytes()
    return HTMLResponse(content, headers={"Content-Security-Policy": PAGE_POLICY})


def _name_of(predictor: Predictor) -> str:
    """Its folder's, without the rest of a path on this machine."""
    path = predictor.path
    name = f"{path.parent.name}/{path.name}" if path.name in ("model", "export") else path.name
    return f"{name}, trained on {Path(data).name}" if (data := predictor.spec.trained_on) else name


async def _body(request: Request) -> bytearray:
    # Only this type lets an HTML form carry JSON, and an old browser sends a form with no Origin.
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


def _parsed(content: bytearray) -> Question:
    try:
        question = Question.model_validate_json(content.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        first = error.errors(include_input=False, include_url=False)[0]
        where = ".".join(map(str, first["loc"]))[:80] or "The body"
        raise HTTPException(422, f'{where}: {first["msg"]}. Send {{"texts": ["..."]}}.') from None
    if question.explain and question.texts[1:]:
        raise HTTPException(422, "explain takes one text.")
    return question
