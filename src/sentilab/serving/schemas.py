"""This module defines the JSON that the server takes and sends, and its OpenAPI description."""

from collections.abc import Collection
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from sentilab.inference.explain import Word
from sentilab.inference.predictor import Predictor
from sentilab.serving.model_info import ModelInfo
from sentilab.tasks.prediction import Decision

MAX_BODY_BYTES, MAX_TEXTS, UPLOAD_SECONDS = 4_000_000, 1000, 30
EXAMPLE_TEXT, EXAMPLE_TOP_K = "A fine film.", 3


class PredictRequest(BaseModel):
    """This is the JSON body of a request to /predict."""

    model_config = ConfigDict(strict=True, extra="forbid")

    texts: list[str] = Field(
        max_length=MAX_TEXTS, fail_fast=True, description=f"Up to {MAX_TEXTS:,} texts."
    )
    top_k: int | None = Field(None, ge=1, description="Return only the k highest probabilities.")
    min_confidence: float | None = Field(
        None, ge=0, le=1, description="Leave out a label whose probability is below this value."
    )
    threshold: float | None = Field(
        None, ge=0, le=1, description="Use this probability in place of every label's threshold."
    )
    explain: bool = Field(False, description="Add a score for each word. This needs a single text.")
    explain_label: str | None = Field(
        None, description="With explain, score the words for this label."
    )


class PredictionSchema(BaseModel):
    """This is the prediction for one text. Which fields it has depends on the model's task."""

    text: str = Field(description="The text, as it was sent.")
    label: str | None = Field(description="Null for an empty text, or below min_confidence.")
    confidence: float | None = Field(description="The label's probability.")
    labels: list[str] = Field(description="The labels that apply, with the likeliest first.")
    probabilities: dict[str, float] = Field(description="Each label's probability.")
    score: float | None = Field(description="The predicted score, or null for an empty text.")
    interval: tuple[float, float] | None = Field(
        description="This range contains the true score for 90% of texts."
    )
    words: list[Word] = Field(
        [], description="With explain, this scores each word. It is empty for a very long text."
    )
    unread: tuple[int, int] | None = Field(
        None, description="With explain, this gives the start and end of the part that was cut off."
    )
    explained_label: str | None = Field(
        None, description="With explain, this is the label that the words count for or against."
    )


class Health(ModelInfo):
    """This is the JSON body of a response from /health."""

    status: str = Field(description='Always "ok".')
    waiting: int = Field(description="The number of texts that the model has yet to answer.")


class Refusal(BaseModel):
    """This is the JSON body of an error response."""

    detail: str


REFUSALS = {
    403: "The request comes from another site's page.",
    408: f"The body did not arrive within {UPLOAD_SECONDS} seconds.",
    413: f"The body is above {MAX_BODY_BYTES:,} bytes.",
    415: "Send the body as application/json.",
    422: "The body has a missing or invalid field.",
    503: "The queue is full. Try again shortly.",
}


def predict_route_description(
    predictor: Predictor, info: ModelInfo, default: Decision
) -> dict[str, Any]:
    """Return FastAPI's arguments that describe /predict, with only the fields of this model's task.

    The example answer is the model's real answer to the example request.
    """
    example: dict[str, Any] = {"texts": [EXAMPLE_TEXT]}
    if len(info.labels) > EXAMPLE_TOP_K:
        example["top_k"] = EXAMPLE_TOP_K
    [prediction] = predictor.predict(**vars(default) | example)
    answer = {"predictions": [prediction.as_json()], "model_hash": info.model_hash}

    options, fields = {"texts", "explain"}, {*prediction.as_json(), "words", "unread"}
    if info.scale is None:
        options |= {"top_k", "min_confidence"}
    if info.thresholds is not None:
        options |= {"threshold", "explain_label"}
        fields.add("explained_label")
    response = create_model(
        "PredictResponse",
        __config__=ModelInfo.model_config,
        predictions=(list[_with_fields(PredictionSchema, fields)], ...),  # type: ignore[misc, arg-type]
        model_hash=(str, ModelInfo.model_fields["model_hash"]),
    )
    body = {"schema": _with_fields(PredictRequest, options).model_json_schema(), "example": example}
    return {
        "response_model": response,
        "response_description": "The texts were answered.",
        "responses": {200: {"content": {"application/json": {"example": answer}}}}
        | {code: {"model": Refusal, "description": cause} for code, cause in REFUSALS.items()},
        "openapi_extra": {"requestBody": {"content": {"application/json": body}, "required": True}},
    }


def _with_fields(schema: type[BaseModel], names: Collection[str]) -> type[BaseModel]:
    """Return a copy of a schema that has only the named fields."""
    fields: dict[str, Any] = {
        name: (field.annotation, field)
        for name, field in schema.model_fields.items()
        if name in names
    }
    return create_model(schema.__name__, __config__=schema.model_config, **fields)
