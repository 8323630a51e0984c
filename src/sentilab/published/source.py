"""This module reads the config files of a published model, on the hub or in a folder.

The model must be stored in the format of Hugging Face's transformers library.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sentilab.config import DataConfig, ModelConfig
from sentilab.config.checks import check_model
from sentilab.config.schema import CLASSIFICATION, ENCODER, MAX_LENGTH
from sentilab.errors import UserError
from sentilab.published.families import ACTIVATIONS, FAMILIES, Layer
from sentilab.published.sentence_modules import HEADS, LABELS, MODULES, TEXT_CONFIG
from sentilab.utils.files import OUTPUTS

CONFIG = "config.json"
NAME = r"\w[\w.-]*"
# A hub id looks like owner/name or owner/name@refs/pr/1.
HUB_ID = re.compile(f"{NAME}/{NAME}(@{NAME}(/{NAME})*)?", re.ASCII)
# These defaults apply if a model's config.json does not state the setting.
DEFAULT_SETTINGS: dict[str, Any] = {"norm_eps": 1e-12, "d_ff": None}
# This maps the current and the older pooling names of sentence-transformers to ours.
SENTENCE_POOLINGS = {"mean": "mean", "cls": "first", "lasttoken": "last"}
SENTENCE_POOLINGS |= {"mean_tokens": "mean", "cls_token": "first"}


def is_hub_id(path: Path) -> bool:
    """Return whether the path is a hub id, such as owner/name, and not a local path.

    A path that starts with an existing folder or with outputs/ is local, even if it is mistyped.
    """
    name = path.as_posix()
    owner = Path(name.partition("/")[0])
    return bool(HUB_ID.fullmatch(name)) and owner != OUTPUTS and not owner.exists()


def is_published(path: Path) -> bool:
    """Return whether the path is a hub id, or a folder in the format of transformers."""
    with suppress(OSError, ValueError, TypeError):
        return "model_type" in json.loads((path / CONFIG).read_bytes())
    return is_hub_id(path)


@dataclass
class SentenceSettings:
    """SentenceSettings hold what a sentence-transformers model adds to its encoder's config."""

    pooling: str | None = None  # This is the name that sentence-transformers uses.
    max_length: int = MAX_LENGTH  # The model was trained on texts of up to this many tokens.
    lowercase: bool = False
    # The remaining fields are set only if the modules after the pooling are a classifier's head.
    labels: list[str] = field(default_factory=list)
    head: str = "linear"  # This is a value of model.head.
    head_folders: list[str] = field(default_factory=list)


class PublishedModel:
    """This class describes a published model in our terms: its config, task and labels.

    It fetches no weights, so that a wrong name or an unsupported setting is refused at once.
    `config_json` holds the contents of the model's config.json.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.on_hub = path, is_hub_id(path)
        self.repo, _, self.revision = path.as_posix().partition("@")
        if (file := self.file(CONFIG)) is None:
            raise UserError(
                f"{path} is neither a local folder nor a model on the hub with a {CONFIG}."
            )
        self.folder = file.parent
        # The cache folder is named after the commit. All later files come from that same commit.
        self.revision = self.folder.name if self.on_hub else ""
        self.name = f"{self.repo}@{self.revision}" if self.on_hub else str(path)
        self.config_json = self.read(CONFIG)
        try:
            self._translate_config()
        except NotImplementedError as error:
            raise UserError(f"{path} has {error}, which sentilab does not support.") from error
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise UserError(f"The config of {path} is incomplete or damaged: {error!r}.") from error

    def file(self, name: str) -> Path | None:
        """Return the local path of one of the model's files, or None if it has no such file.

        A hub model's file is downloaded if needed.
        """
        if not self.on_hub:
            return self.path / name if (self.path / name).is_file() else None
        from sentilab.data.hub import model_file

        # If the weights are cached, an earlier load has already fetched every file that it needed.
        # A missing file is then no error when the hub cannot be reached.
        optional = name != CONFIG and any(self.folder.glob("*.safetensors"))
        return model_file(self.repo, self.revision or None, name, optional)

    def read(self, name: str) -> Any:
        """Return the contents of one of the model's JSON files, or {} if it has no such file."""
        try:
            return json.loads(file.read_bytes()) if (file := self.file(name)) else {}
        except ValueError as error:
            raise UserError(f"{name} of {self.path} is damaged: {error}.") from error

    def head_layers(self) -> list[Layer]:
        """Return the layers of the model's classification head, or [] if none is loaded."""
        if not self.sentence.labels:
            return self.family.head_layers() if self.has_family_head else []
        modules = zip(self.sentence.head_folders, HEADS[self.sentence.head], strict=True)
        return [Layer([module.ours], [f"{folder}/{module.layer}"]) for folder, module in modules]

    def _translate_config(self) -> None:
        """Translate config.json into our config, and set the task, labels and length limit."""
        stated = self.config_json
        if (kind := stated.get("model_type")) not in FAMILIES:
            raise UserError(
                f"{self.path} has the architecture {kind!r}. These load: {', '.join(FAMILIES)}."
            )
        self.kind = kind
        self.family = family = FAMILIES[kind]
        sizes = DEFAULT_SETTINGS | {
            ours: stated[theirs]
            for ours, theirs in family.config_keys.items()
            if theirs in stated or ours not in DEFAULT_SETTINGS
        }
        self.labels, self.unsupported_head = self._head()
        self.has_family_head = bool(self.labels)
        self.sentence = SentenceSettings() if self.labels else self._sentence_settings()
        self.labels = self.labels or self.sentence.labels
        causal = family.fixed_settings.get("causal")
        self.task = CLASSIFICATION if self.labels else "causal_lm" if causal else ENCODER
        self._refuse_unsupported_settings()
        pooling = SENTENCE_POOLINGS.get(self.sentence.pooling or "mean", "mean")
        sentence_head = {"pooling": pooling, "head": self.sentence.head}
        head_settings = family.classifier if self.has_family_head else sentence_head
        if "ffn" in sizes:
            sizes["ffn"] = ACTIVATIONS[sizes["ffn"]]
        settings = sizes | family.fixed_settings | family.read(stated) | head_settings
        self.config = ModelConfig(**settings, attention="fused")
        self.first_position = stated.get("pad_token_id", 1) + 1 if family.counts_from_padding else 0
        self.max_length = min(MAX_LENGTH, stated[family.positions] - self.first_position)
        check_model(self.config, DataConfig(max_length=self.max_length), self.task)

    def _refuse_unsupported_settings(self) -> None:
        """Raise NotImplementedError if a layer that is loaded has a setting that ours lacks."""
        stated, family = self.config_json, self.family
        required = family.required | (family.required_by_head if self.has_family_head else {})
        for key, value in required.items():
            if stated.get(key, value) != value:
                raise NotImplementedError(f"{key}={stated[key]}")
        if (key := family.config_keys.get("ffn", "")) and stated[key] not in ACTIVATIONS:
            raise NotImplementedError(f"{key}={stated[key]}")
        # Our language models score the next token with their token embeddings.
        is_tied = stated.get("tie_word_embeddings", family.ties_embeddings)
        if self.task == "causal_lm" and not is_tied:
            raise NotImplementedError("tie_word_embeddings=False")

    def _head(self) -> tuple[list[str], str | None]:
        """Return the classes of the model's head, and the kind of any head that we cannot load.

        A single-label classifier gives (classes, None). A model without a classification head gives
        ([], None). Any other head gives ([], "multi-label") or ([], "regression").
        """
        kinds, names = self.config_json.get("architectures") or [], self.config_json.get("id2label")
        # transformers leaves these default labels out of config.json.
        names = names or {"0": "LABEL_0", "1": "LABEL_1"}
        if not any(kind.endswith("ForSequenceClassification") for kind in kinds):
            return [], None
        if self.config_json.get("problem_type") == "multi_label_classification":
            return [], "multi-label"
        if self.config_json.get("problem_type") == "regression" or len(names) == 1:
            return [], "regression"
        return [str(names[str(number)]) for number in range(len(names))], None

    def _sentence_settings(self) -> SentenceSettings:
        """Read the sentence-transformers settings, or return defaults if the model has none."""
        modules = self.read(MODULES)
        folders = [module["path"] for module in modules if module["type"].endswith(".Pooling")]
        if not folders:
            return SentenceSettings()
        pooling, text = self.read(f"{folders[0]}/{CONFIG}"), self.read(TEXT_CONFIG)
        # Older releases have a flag for each pooling mode. Newer releases store the length limit in
        # the tokenizer's config.
        flags = [key for key in pooling if key.startswith("pooling_mode_") and pooling[key]]
        modes = pooling.get("pooling_mode") or [key.removeprefix("pooling_mode_") for key in flags]
        length = text.get("max_seq_length")
        length = length or self.read("tokenizer_config.json").get("model_max_length", MAX_LENGTH)
        name = modes if isinstance(modes, str) else " and ".join(modes)
        settings = SentenceSettings(name or "mean", int(length), bool(text.get("do_lower_case")))
        return self._with_sentence_head(settings, modules[2:])

    def _with_sentence_head(
        self, settings: SentenceSettings, modules: list[dict[str, Any]]
    ) -> SentenceSettings:
        """Return `settings` with the labels and head of a sentence-transformers classifier added.

        `modules` are the entries of modules.json that follow the pooling. If they are not a
        classifier's head, `settings` is returned unchanged.
        """
        kinds = [module["type"].rpartition(".")[2] for module in modules]
        if "Dense" not in kinds or not (labels := self.read(LABELS)):
            return settings
        if settings.pooling not in SENTENCE_POOLINGS:
            raise NotImplementedError(f"a classifier with the pooling {settings.pooling!r}")
        folders = [module["path"] for module in modules]
        configs = [self.read(f"{folder}/{CONFIG}") for folder in folders]
        activations = [one.get("activation_function", "").rpartition(".")[2] for one in configs]
        found = list(zip(kinds, activations, strict=True))
        for head, wanted in HEADS.items():
            if found == [(module.kind, module.activation) for module in wanted]:
                return replace(settings, labels=labels, head=head, head_folders=folders)
        layers = ", ".join(" with ".join(filter(None, pair)) for pair in found)
        raise NotImplementedError(f"a head made of {layers}")
