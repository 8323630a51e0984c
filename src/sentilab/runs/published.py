"""A model in transformers' layout, on the hub or in a folder: what its small files say of it."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from sentilab.config import DataConfig, ModelConfig
from sentilab.config.checks import check_model
from sentilab.config.schema import CLASSIFICATION, ENCODER, MAX_LENGTH
from sentilab.errors import UserError
from sentilab.runs.families import ACTIVATIONS, FAMILIES, REQUIRED
from sentilab.runs.folder import OUTPUTS

CONFIG = "config.json"
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w.-]+)?", re.ASCII)  # owner/name@revision
UNSTATED: dict[str, Any] = {"norm_eps": 1e-12, "d_ff": None}
SENTENCE_POOLINGS = {"pooling_mode_cls_token": "first", "pooling_mode_lasttoken": "last"}
SENTENCE_POOLINGS |= {"cls": "first", "lasttoken": "last"}


def is_hub_id(path: Path) -> bool:
    """What begins with a folder that is here, or with outputs/, is a path, even if mistyped."""
    looks_like_one = HUB_ID.fullmatch(path.as_posix())
    return bool(looks_like_one) and path.parent != OUTPUTS and not path.parent.exists()


def is_published(path: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        return "model_type" in json.loads((path / CONFIG).read_bytes())
    return is_hub_id(path)


class Published:
    """No weight is fetched here, so that a wrong name or setting is refused at once."""

    def __init__(self, path: Path) -> None:
        self.path, self.on_hub = path, is_hub_id(path)
        self.repo, _, self.revision = path.as_posix().partition("@")
        if (file := self.file(CONFIG)) is None:
            raise UserError(
                f"{path} is no folder here, and the hub has no such model with a {CONFIG}."
            )
        self.folder = file.parent
        self.revision = self.folder.name if self.on_hub else ""  # every file is of this one commit
        self.name = f"{self.repo}@{self.revision}" if self.on_hub else str(path)
        self.stated = self.read(CONFIG)
        try:
            self._describe()
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise UserError(f"The config of {path} is incomplete or damaged: {error!r}.") from error

    def file(self, name: str) -> Path | None:
        if not self.on_hub:
            return self.path / name if (self.path / name).is_file() else None
        from sentilab.data.hub import model_file

        return model_file(self.repo, self.revision or None, name)

    def read(self, name: str) -> Any:
        """A JSON file, or {} if there is none."""
        try:
            return json.loads(file.read_bytes()) if (file := self.file(name)) else {}
        except ValueError as error:
            raise UserError(f"{name} of {self.path} is damaged: {error}.") from error

    def _describe(self) -> None:
        stated = self.stated
        if (kind := stated.get("model_type")) not in FAMILIES:
            raise UserError(
                f"{self.path} has the architecture {kind!r}. These load: {', '.join(FAMILIES)}."
            )
        self.family = family = FAMILIES[kind]
        sizes = UNSTATED | {
            ours: stated[theirs]
            for ours, theirs in family.keys.items()
            if theirs in stated or ours not in UNSTATED
        }
        others = [key for key, value in REQUIRED.items() if stated.get(key, value) != value]
        if sizes["ffn"] not in ACTIVATIONS:
            others.append(family.keys["ffn"])
        for key in others:
            raise UserError(f"{self.path} has {key}={stated[key]}, which our blocks do not have.")

        self.labels = self._labels()
        causal = family.fixed.get("causal")
        self.task = CLASSIFICATION if self.labels else "causal_lm" if causal else ENCODER
        top = family.classifier if self.labels else {"pooling": self._sentence_pooling()}
        sizes["ffn"] = ACTIVATIONS[sizes["ffn"]]
        self.config = ModelConfig(positions="learned", **sizes, **family.fixed, **top)
        self.first_position = stated.get("pad_token_id", 1) + 1 if family.counts_from_padding else 0
        self.max_length = min(MAX_LENGTH, stated[family.positions] - self.first_position)
        check_model(self.config, DataConfig(max_length=self.max_length), self.task)

    def _labels(self) -> list[str]:
        """None unless it gives each text one of several classes."""
        kinds, names = self.stated.get("architectures") or [], self.stated.get("id2label")
        names = names or {"0": "LABEL_0", "1": "LABEL_1"}  # transformers leaves its default out
        single = self.stated.get("problem_type") in (None, "single_label_classification")
        classifies = any(kind.endswith("ForSequenceClassification") for kind in kinds)
        usable = classifies and single and len(names) > 1
        return [str(names[str(number)]) for number in range(len(names))] if usable else []

    def _sentence_pooling(self) -> str:
        """That of a sentence-transformers model. Any other gets the mean."""
        for module in self.read("modules.json"):
            if module["type"].endswith(".Pooling"):
                stated = self.read(f"{module['path']}/{CONFIG}")
                modes = [
                    stated.get("pooling_mode"),
                    *(key for key in stated if stated[key] is True),
                ]
                return next((SENTENCE_POOLINGS[m] for m in SENTENCE_POOLINGS if m in modes), "mean")
        return "mean"
