"""This module saves tiny random checkpoints of each published model family with transformers."""

import json
import time
from pathlib import Path
from types import SimpleNamespace

import torch
import transformers
from huggingface_hub import constants, hf_api
from huggingface_hub.utils import _http
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from sentilab.data.demo import load_demo

BERT = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}
BERT |= {"intermediate_size": 24, "max_position_embeddings": 48}
SIZES = {
    "bert": BERT,
    "roberta": BERT | {"type_vocab_size": 1, "layer_norm_eps": 1e-3},
    "xlm-roberta": BERT | {"hidden_act": "relu"},
    "distilbert": {"dim": 16, "n_heads": 2, "n_layers": 2, "hidden_dim": 24},
    "gpt2": {"n_embd": 16, "n_head": 2, "n_layer": 2, "n_positions": 48, "eos_token_id": 0},
}
SIZES["gpt2"] |= {"bos_token_id": 0, "pad_token_id": 0}
SIZES["modernbert"] = BERT | {"num_hidden_layers": 3, "global_attn_every_n_layers": 2}
SIZES["modernbert"] |= {"local_attention": 6, "classifier_pooling": "mean", "pad_token_id": 1}
SIZES["modernbert"] |= {"bos_token_id": 0, "cls_token_id": 0, "eos_token_id": 2, "sep_token_id": 2}
SIZES["llama"] = BERT | {"num_attention_heads": 4, "num_key_value_heads": 2, "pad_token_id": 0}
SIZES["llama"] |= {"tie_word_embeddings": True, "bos_token_id": 0, "eos_token_id": 0}
MARKERS = dict.fromkeys(["bert", "distilbert", "modernbert"], ("[CLS]", "[PAD]", "[SEP]", "[MASK]"))
MARKERS |= dict.fromkeys(["roberta", "xlm-roberta"], ("<s>", "<pad>", "</s>", "<mask>"))
MARKERS["gpt2"] = MARKERS["llama"] = ("<|endoftext|>",)


def tokenizer_of(family):
    tokenizer, markers = Tokenizer(models.BPE()), list(MARKERS[family])
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder, letters = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=500, special_tokens=markers, initial_alphabet=letters, show_progress=False
    )
    tokenizer.train_from_iterator(load_demo(0).train.texts[:200], trainer)
    if family not in ("gpt2", "llama"):
        tokenizer.post_processor = processors.BertProcessing((markers[2], 2), (markers[0], 0))
    return tokenizer


def publish(folder, family="bert", head="", shard="1GB", **settings):
    """Save a tiny random model to `folder`, and return the model and its tokenizer.

    `head` completes the name of an AutoModel class, as in "ForSequenceClassification".
    """
    tokenizer = tokenizer_of(family)
    settings = SIZES[family] | {"vocab_size": tokenizer.get_vocab_size()} | settings
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **settings)
    model = getattr(transformers, f"AutoModel{head}").from_config(config).eval()
    # Without noise, a mix-up of two biases or norms would go unnoticed.
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder, max_shard_size=shard)
    tokenizer.save(f"{folder}/tokenizer.json")
    return model, tokenizer


def as_sentence_transformer(folder, pooling, **text):
    """Add the files with which sentence-transformers describes its modules."""
    files = {
        "modules.json": [{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}],
        "1_Pooling/config.json": pooling,
        "sentence_bert_config.json": text,
    }
    Path(folder, "1_Pooling").mkdir()
    for name, content in files.items():
        Path(folder, name).write_text(json.dumps(content))


def use_stand_in(hub, monkeypatch):
    """Point this process's hub client at the `hub` fixture, and make it retry without waiting."""
    address = hub.env["HF_ENDPOINT"]
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(hf_api.api, "endpoint", address)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", hub.env["HF_HUB_CACHE"])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(_http, "time", SimpleNamespace(**vars(time) | {"sleep": lambda _: None}))
    monkeypatch.setattr("sentilab.data.hub._missing", set())
    monkeypatch.setenv("SENTILAB_CACHE", hub.env["SENTILAB_CACHE"])
