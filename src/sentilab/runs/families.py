"""Published architectures, each as a table: what it calls our settings and our weights."""

from dataclasses import dataclass, field, replace
from typing import Any

ACTIVATIONS = {"relu": "relu", "gelu": "gelu"}
ACTIVATIONS |= dict.fromkeys(["gelu_new", "gelu_fast", "gelu_pytorch_tanh"], "gelu_tanh")
# Our blocks have no other value for these.
REQUIRED = {
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "add_cross_attention": False,
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}


@dataclass(frozen=True)
class Family:
    prefix: str  # of the stack's weights, in a checkpoint that also has a head
    fixed: dict[str, Any]  # settings that its config.json does not state
    keys: dict[str, str]  # our settings, and their names there
    positions: str  # the key for how many it has learned
    stack: dict[str, str]  # our layers, and their names
    layer: str  # where a block's weights are
    block: dict[str, str]  # several names make one layer of ours
    classifier: dict[str, Any]  # its settings
    head: dict[str, str]  # and its layers
    token_types: str | None = None  # a single text has type 0 throughout
    counts_from_padding: bool = False  # position 0 is the row after the padding token's id
    transposed: bool = False  # a block's matrices are [in, out]
    vocabulary: list[str] = field(default_factory=list)  # files, where tokenizer.json is missing


BERT = Family(
    prefix="bert.",
    fixed={"norm": "post", "embedding_norm": True},
    keys={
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
    vocabulary=["vocab.txt"],
)
ROBERTA = replace(
    BERT,
    prefix="roberta.",
    head={"hidden.0": "classifier.dense", "head": "classifier.out_proj"},
    counts_from_padding=True,
    vocabulary=["vocab.json", "merges.txt"],
)
DISTILBERT = replace(
    BERT,
    prefix="distilbert.",
    keys={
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
)
GPT2 = Family(
    prefix="transformer.",
    fixed={"norm": "pre", "causal": True},
    keys={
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
)
FAMILIES = {  # by the model_type in config.json
    "bert": BERT,
    "distilbert": DISTILBERT,
    "roberta": ROBERTA,
    "xlm-roberta": replace(ROBERTA, vocabulary=["sentencepiece.bpe.model"]),
    "gpt2": GPT2,
}
