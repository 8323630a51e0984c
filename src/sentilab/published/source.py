"""A model in transformers' layout, on the hub or in a folder: what its small files say of it."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sentilab.config import DataConfig, ModelConfig
from sentilab.config.checks import check_model
from sentilab.config.schema import CLASSIFICATION, ENCODER, MAX_LENGTH
from sentilab.errors import UserError
from sentilab.published.families import ACTIVATIONS, FAMILIES, REQUIRED
from sentilab.utils.files import OUTPUTS

CONFIG = "config.json"
NAME = r"\w[\w.-]*"
HUB_ID = re.compile(f"{NAME}/{NAME}(@{NAME}(/{NAME})*)?", re.ASCII)  # as owner/name@refs/pr/1
UNSTATED: dict[str, Any] = {"norm_eps": 1e-12, "d_ff": None}
# Those of sentence-transformers that we have, by their present and their older names.
SENTENCE_POOLINGS = {"mean": "mean", "cls": "first", "lasttoken": "last"}
SENTENCE_POOLINGS |= {"mean_tokens": "mean", "cls_token": "first"}


def is_hub_id(path: Path) -> bool:
    """What begins with a folder that is here, or with outputs/, is a path, even if mistyped."""
    name = path.as_posix()
    owner = Path(name.partition("/")[0])
    return bool(HUB_ID.fullmatch(name)) and owner != OUTPUTS and not owner.exists()


def is_published(path: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        return "model_type" in json.loads((path / CONFIG).read_bytes())
    return is_hub_id(path)


@dataclass
class SentenceSettings:
    """What a sentence-transformers model adds to its encoder's config."""

    pooling: str | None = None  # by their name for it
    max_length: int = MAX_LENGTH  # of the texts that it was trained on
    lowercase: bool = False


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
        except NotImplementedError as error:
            raise UserError(f"{path} has {error}, which our blocks do not have.") from error
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise UserError(f"The config of {path} is incomplete or damaged: {error!r}.") from error

    def file(self, name: str) -> Path | None:
        if not self.on_hub:
            return self.path / name if (self.path / name).is_file() else None
        from sentilab.data.hub import model_file

        # Whoever fetched the weights had no use for a file that the cache lacks.
        optional = name != CONFIG and any(self.folder.glob("*.safetensors"))
        return model_file(self.repo, self.revision or None, name, optional)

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
        self.kind = kind
        self.family = family = FAMILIES[kind]
        sizes = UNSTATED | {
            ours: stated[theirs]
            for ours, theirs in family.keys.items()
            if theirs in stated or ours not in UNSTATED
        }
        others = [key for key, value in REQUIRED.items() if stated.get(key, value) != value]
        if "ffn" in sizes and sizes["ffn"] not in ACTIVATIONS:
            others.append(family.keys["ffn"])
        for key in others:
            raise NotImplementedError(f"{key}={stated[key]}")

        self.labels, self.other_head = self._head()
        causal = family.fixed.get("causal")
        self.task = CLASSIFICATION if self.labels else "causal_lm" if causal else ENCODER
        self.sentence = SentenceSettings() if self.labels else self._sentence_settings()
        pooling = SENTENCE_POOLINGS.get(self.sentence.pooling or "mean", "mean")
        top = family.classifier if self.labels else {"pooling": pooling}
        if "ffn" in sizes:
            sizes["ffn"] = ACTIVATIONS[sizes["ffn"]]
        settings = sizes | family.fixed | family.read(stated) | top
        self.config = ModelConfig(**settings, attention="fused")
        self.first_position = stated.get("pad_token_id", 1) + 1 if family.counts_from_padding else 0
        self.max_length = min(MAX_LENGTH, stated[family.positions] - self.first_position)
        check_model(self.config, DataConfig(max_length=self.max_length), self.task)

    def _head(self) -> tuple[list[str], str | None]:
        """The classes of a head that gives each text one of them, or else the head's kind."""
        kinds, names = self.stated.get("architectures") or [], self.stated.get("id2label")
        names = names or {"0": "LABEL_0", "1": "LABEL_1"}  # transformers leaves its default out
        if not any(kind.endswith("ForSequenceClassification") for kind in kinds):
            return [], None
        if self.stated.get("problem_type") == "multi_label_classification":
            return [], "multi-label"
        if self.stated.get("problem_type") == "regression" or len(names) == 1:
            return [], "regression"
        return [str(names[str(number)]) for number in range(len(names))], None

    def _sentence_settings(self) -> SentenceSettings:
        modules = self.read("modules.json")
        folders = [module["path"] for module in modules if module["type"].endswith(".Pooling")]
        if not folders:
            return SentenceSettings()
        pooling, text = self.read(f"{folders[0]}/{CONFIG}"), self.read("sentence_bert_config.json")
        # Older releases have a flag for each mode. Newer ones leave the length to the tokenizer.
        flags = [key for key in pooling if key.startswith("pooling_mode_") and pooling[key]]
        modes = pooling.get("pooling_mode") or [key.removeprefix("pooling_mode_") for key in flags]
        length = text.get("max_seq_length")
        length = length or self.read("tokenizer_config.json").get("model_max_length", MAX_LENGTH)
        name = modes if isinstance(modes, str) else " and ".join(modes)
        return SentenceSettings(name or "mean", int(length), bool(text.get("do_lower_case")))
