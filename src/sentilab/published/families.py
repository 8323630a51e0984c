"""This module maps each published architecture's settings and weight names to ours.

A family is one architecture, such as BERT. In this package, "ours" is a name in sentilab's
Transformer, and "theirs" is the matching name in Hugging Face's transformers library.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from sentilab.config import ModelConfig

ACTIVATIONS = {"relu": "relu", "gelu": "gelu"}
ACTIVATIONS |= dict.fromkeys(["gelu_new", "gelu_fast", "gelu_pytorch_tanh"], "gelu_tanh")
GLOBAL, LOCAL = "full_attention", "sliding_attention"
Settings = dict[str, Any]


class Layer(NamedTuple):
    """A Layer pairs our names for some weights with the published names for the same weights.

    If one side has several names, their matrices are concatenated in order to form the other side's
    single matrix.
    """

    ours: list[str]
    theirs: list[str]
    transposed: bool = False


@dataclass(frozen=True)
class Family:
    """A Family describes how one published architecture corresponds to our Transformer."""

    class_name: str  # This starts the class names in transformers, as "Bert" does in BertModel.
    prefix: str  # In a checkpoint with a head, the names of the other weights start with this.
    # The architecture implies these settings, so config.json omits them.
    fixed_settings: dict[str, Any]
    config_keys: dict[str, str]  # This maps our settings to their keys in config.json.
    positions: str  # This key of config.json gives the number of positions.
    stack: dict[str, str]  # This maps our layers outside the blocks to their published names.
    layer: str  # The published names of block n's weights start with "{layer}.{n}".
    # This maps the layers within a block. Names that are separated by spaces form one matrix on the
    # other side.
    block: dict[str, str]
    classifier: dict[str, Any]  # These settings apply if the model has a classification head.
    head: dict[str, str]  # This maps the layers of the classification head.
    # This names the token type embeddings. A single text has type 0 throughout.
    token_types: str | None = None
    # Even the bare encoder has this dense layer in transformers, which reads the first token.
    pooler: str | None = None
    # If true, position 0 is the embedding row after the padding token's id.
    counts_from_padding: bool = False
    transposed: bool = False  # If true, a block's published matrices are [in, out].
    # The tokenizer is built from these files if tokenizer.json is missing.
    vocabulary: list[str] = field(default_factory=list)
    # These convert the settings that need more than a new name. `read` turns config.json into our
    # settings, and `write` does the reverse.
    read: Callable[[Settings], Settings] = lambda stated: {}
    write: Callable[[ModelConfig], Settings] = lambda config: {}
    optional_biases: bool = False  # If true, a bias that the checkpoint lacks starts at 0.
    # Our blocks support only these values, so a config.json that states another value is refused.
    # A config.json may also hold keys that its family never reads, and those are not listed.
    required: Settings = field(default_factory=dict)
    # These values are required too, but only if the classification head is loaded.
    required_by_head: Settings = field(default_factory=dict)
    ties_embeddings: bool = True  # This applies if config.json omits tie_word_embeddings.

    def layers(self, config: ModelConfig) -> Iterator[Layer]:
        """Yield every layer outside the head. The published names omit the family's prefix."""
        for ours, theirs in self.stack.items():
            yield Layer([f"encoder.{ours}"], [theirs])
        for depth in range(config.num_layers):
            for ours, theirs in self.block.items():
                if config.first_norm or (depth, ours) != (0, "attention_norm"):
                    yield Layer(
                        [f"encoder.blocks.{depth}.{name}" for name in ours.split()],
                        [f"{self.layer}.{depth}.{name}" for name in theirs.split()],
                        self.transposed,
                    )

    def head_layers(self) -> list[Layer]:
        """Return the layers of the classification head."""
        return [Layer([ours], [theirs]) for ours, theirs in self.head.items()]


def _read_modernbert(stated: Settings) -> Settings:
    """Return the settings that a ModernBERT config implies, and refuse those that we lack.

    transformers 5 lists each layer's kind of attention. Earlier releases have one key that says how
    often a layer is global.
    """
    every, layers = stated.get("global_attn_every_n_layers", 3), stated["num_hidden_layers"]
    if kinds := stated.get("layer_types"):
        every = [*kinds[1:], GLOBAL].index(GLOBAL) + 1
        if kinds != [LOCAL if depth % every else GLOBAL for depth in range(layers)]:
            raise NotImplementedError("unevenly spaced global layers")
    bases = {GLOBAL: stated.get("global_rope_theta"), LOCAL: stated.get("local_rope_theta")}
    for kind, rope in (stated.get("rope_parameters") or {}).items():
        if rope.get("rope_type", "default") != "default":
            raise NotImplementedError(f"rope_type={rope['rope_type']}")
        bases[kind] = rope["rope_theta"]
    if stated.get("hidden_activation", "gelu") != "gelu":
        raise NotImplementedError(f"hidden_activation={stated['hidden_activation']}")
    return {
        "reach": stated["local_attention"] // 2,
        "global_every": every,
        "rotary_base": bases[GLOBAL],
        "local_rotary_base": bases[LOCAL] or bases[GLOBAL],
        "pooling": "mean" if stated.get("classifier_pooling") == "mean" else "first",
    }


def _write_modernbert(config: ModelConfig) -> Settings:
    """Return the entries of ModernBERT's config.json that express our config, for an export.

    The entries turn biases on. Our layers always have biases, which fine-tuning moves away from 0.
    """
    return {
        "local_attention": 2 * config.reach,
        "global_attn_every_n_layers": config.global_every,
        "global_rope_theta": config.rotary_base,
        "local_rope_theta": config.local_rotary_base,
        "classifier_pooling": "mean" if config.pooling == "mean" else "cls",
    } | dict.fromkeys(["attention_bias", "norm_bias", "classifier_bias"], True)


def _read_llama(stated: Settings) -> Settings:
    """Return the settings that a LLaMA config implies, and refuse those that our blocks lack."""
    rope = stated.get("rope_parameters") or {}  # transformers 5 states its rotary settings here.
    head_width = stated["hidden_size"] // stated["num_attention_heads"]
    found = {
        "rope_type": (rope.get("rope_type", "default"), "default"),
        "hidden_act": (stated.get("hidden_act", "silu"), "silu"),
        "head_dim": (stated.get("head_dim") or head_width, head_width),
        "attention_bias": (stated.get("attention_bias", False), False),
    }
    for key, (theirs, ours) in found.items():
        if theirs != ours:
            raise NotImplementedError(f"{key}={theirs}")
    return {
        "kv_heads": stated.get("num_key_value_heads"),
        "rotary_base": float(rope.get("rope_theta") or stated.get("rope_theta", 10_000)),
    }


BERT = Family(
    class_name="Bert",
    prefix="bert.",
    fixed_settings={"positions": "learned", "norm": "post", "embedding_norm": True},
    config_keys={
        "d_model": "hidden_size",
        "num_heads": "num_attention_heads",
        "num_layers": "num_hidden_layers",
        "d_ff": "intermediate_size",
        "ffn": "hidden_act",
        "norm_eps": "layer_norm_eps",
    },
    positions="max_position_embeddings",
    stack={
        "embedding.tokens": "embeddings.word_embeddings",
        "embedding.positions": "embeddings.position_embeddings",
        "embedding.norm": "embeddings.LayerNorm",
    },
    layer="encoder.layer",
    block={
        "attention.qkv": "attention.self.query attention.self.key attention.self.value",
        "attention.output": "attention.output.dense",
        "attention_norm": "attention.output.LayerNorm",
        "feed_forward.up": "intermediate.dense",
        "feed_forward.down": "output.dense",
        "feed_forward_norm": "output.LayerNorm",
    },
    classifier={"pooling": "first", "head": "tanh"},
    head={"hidden.0": "pooler.dense", "head": "classifier"},
    token_types="embeddings.token_type_embeddings",
    pooler="pooler.dense",
    vocabulary=["vocab.txt"],
    required={
        "position_embedding_type": "absolute",
        "is_decoder": False,
        "add_cross_attention": False,
    },
)
ROBERTA = replace(
    BERT,
    class_name="Roberta",
    prefix="roberta.",
    head={"hidden.0": "classifier.dense", "head": "classifier.out_proj"},
    counts_from_padding=True,
    vocabulary=["vocab.json", "merges.txt"],
)
DISTILBERT = replace(
    BERT,
    class_name="DistilBert",
    prefix="distilbert.",
    config_keys={
        "d_model": "dim",
        "num_heads": "n_heads",
        "num_layers": "n_layers",
        "d_ff": "hidden_dim",
        "ffn": "activation",
    },
    layer="transformer.layer",
    block={
        "attention.qkv": "attention.q_lin attention.k_lin attention.v_lin",
        "attention.output": "attention.out_lin",
        "attention_norm": "sa_layer_norm",
        "feed_forward.up": "ffn.lin1",
        "feed_forward.down": "ffn.lin2",
        "feed_forward_norm": "output_layer_norm",
    },
    classifier={"pooling": "first", "head": "relu"},
    head={"hidden.0": "pre_classifier", "head": "classifier"},
    token_types=None,
    pooler=None,
    required={},
)
GPT2 = Family(
    class_name="GPT2",
    prefix="transformer.",
    fixed_settings={"positions": "learned", "norm": "pre", "causal": True},
    config_keys={
        "d_model": "n_embd",
        "num_heads": "n_head",
        "num_layers": "n_layer",
        "d_ff": "n_inner",
        "ffn": "activation_function",
        "norm_eps": "layer_norm_epsilon",
    },
    positions="n_positions",
    stack={"embedding.tokens": "wte", "embedding.positions": "wpe", "norm": "ln_f"},
    layer="h",
    block={
        "attention.qkv": "attn.c_attn",
        "attention.output": "attn.c_proj",
        "attention_norm": "ln_1",
        "feed_forward.up": "mlp.c_fc",
        "feed_forward.down": "mlp.c_proj",
        "feed_forward_norm": "ln_2",
    },
    classifier={"pooling": "last"},
    head={"head": "score"},
    transposed=True,
    vocabulary=["vocab.json", "merges.txt"],
    required={
        "add_cross_attention": False,
        "scale_attn_weights": True,
        "scale_attn_by_inverse_layer_idx": False,
    },
)
MODERNBERT = Family(
    class_name="ModernBert",
    prefix="model.",
    fixed_settings={
        "positions": "rotary",
        "norm": "pre",
        "embedding_norm": True,
        "first_norm": False,
        "ffn": "geglu",
    },
    config_keys={
        "d_model": "hidden_size",
        "num_heads": "num_attention_heads",
        "num_layers": "num_hidden_layers",
        "d_ff": "intermediate_size",
        "norm_eps": "norm_eps",
    },
    positions="max_position_embeddings",
    stack={
        "embedding.tokens": "embeddings.tok_embeddings",
        "embedding.norm": "embeddings.norm",
        "norm": "final_norm",
    },
    layer="layers",
    block={
        "attention.qkv": "attn.Wqkv",
        "attention.output": "attn.Wo",
        "attention_norm": "attn_norm",
        "feed_forward.gate feed_forward.up": "mlp.Wi",
        "feed_forward.down": "mlp.Wo",
        "feed_forward_norm": "mlp_norm",
    },
    classifier={"head": "gelu_norm"},
    head={"hidden.0": "head.dense", "hidden.2": "head.norm", "head": "classifier"},
    read=_read_modernbert,
    write=_write_modernbert,
    optional_biases=True,
    required={"mlp_bias": False, "rope_scaling": None},
    required_by_head={"classifier_activation": "gelu"},
)
LLAMA = Family(
    class_name="Llama",
    prefix="model.",
    fixed_settings={
        "positions": "rotary",
        "norm": "pre",
        "norm_type": "rms",
        "ffn": "swiglu",
        "bias": False,
        "causal": True,
    },
    config_keys={
        "d_model": "hidden_size",
        "num_heads": "num_attention_heads",
        "num_layers": "num_hidden_layers",
        "d_ff": "intermediate_size",
        "norm_eps": "rms_norm_eps",
    },
    positions="max_position_embeddings",
    stack={"embedding.tokens": "embed_tokens", "norm": "norm"},
    layer="layers",
    block={
        "attention.qkv": "self_attn.q_proj self_attn.k_proj self_attn.v_proj",
        "attention.output": "self_attn.o_proj",
        "attention_norm": "input_layernorm",
        "feed_forward.gate": "mlp.gate_proj",
        "feed_forward.up": "mlp.up_proj",
        "feed_forward.down": "mlp.down_proj",
        "feed_forward_norm": "post_attention_layernorm",
    },
    classifier={"pooling": "last"},
    head={"head": "score"},
    read=_read_llama,
    required={"mlp_bias": False, "rope_scaling": None},
    ties_embeddings=False,
)
# The keys are the values of model_type in config.json.
FAMILIES = {
    "bert": BERT,
    "distilbert": DISTILBERT,
    "roberta": ROBERTA,
    "xlm-roberta": replace(
        ROBERTA, class_name="XLMRoberta", vocabulary=["sentencepiece.bpe.model"]
    ),
    "gpt2": GPT2,
    "modernbert": MODERNBERT,
    "llama": LLAMA,
}
