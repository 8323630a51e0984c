"""This module maps our pooling and head to the modules of the sentence-transformers library.

That library runs a text through the modules that modules.json lists: a Transformer, a Pooling, and
any further layers. Each module after the Transformer has its own folder. If the further layers are
a classifier's head, the model's output is the logits, and labels.json names their classes.
"""

from typing import NamedTuple

MODULES, LABELS, TEXT_CONFIG = "modules.json", "labels.json", "sentence_bert_config.json"
NORM_EPS = 1e-5  # The library's LayerNorm module has no setting for its epsilon.


class HeadModule(NamedTuple):
    """A HeadModule describes one layer of our head as a module of sentence-transformers."""

    ours: str  # This is the layer's name in a SequenceClassifier.
    kind: str  # This is the module's class.
    activation: str = ""  # A Dense module ends with this class of torch.nn.

    @property
    def layer(self) -> str:
        """Return the name under which the module stores its weight and bias."""
        return "linear" if self.kind == "Dense" else "norm"


LOGITS = HeadModule("head", "Dense", "Identity")
# The keys are the values of model.head.
HEADS = {
    "linear": [LOGITS],
    "tanh": [HeadModule("hidden.0", "Dense", "Tanh"), LOGITS],
    "relu": [HeadModule("hidden.0", "Dense", "ReLU"), LOGITS],
    "gelu_norm": [
        HeadModule("hidden.0", "Dense", "GELU"),
        HeadModule("hidden.2", "LayerNorm"),
        LOGITS,
    ],
}
