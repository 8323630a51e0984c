"""Called directly, a model behaves as ordinary PyTorch."""

import numpy as np
import pytest
import torch
from support import TINY, language_model

from sentilab import Predictor, UserError
from sentilab.config import ModelConfig
from sentilab.data.batches import pad
from sentilab.model import SequenceClassifier, Transformer, TransformerBlock

TEXTS = ["Not good.", "The plot was dull, but the acting was wonderful. " * 9, "Great!"]


def model_and_batch(longest, **settings):
    torch.manual_seed(0)
    config = ModelConfig(d_model=16, num_heads=2, **settings)
    model = SequenceClassifier(Transformer(config, vocab_size=50, max_length=200), 3).eval()
    lengths = torch.tensor([longest, 5, longest // 2])
    return model, torch.randint(50, (3, longest)), (torch.arange(longest) < lengths[:, None]).long()


def shapes_in_blocks(model):
    shapes = []
    for block in (part for part in model.modules() if isinstance(part, TransformerBlock)):
        for part in (block, block.attention, block.feed_forward):
            part.register_forward_hook(lambda _, __, output: shapes.append(output.shape))
    return shapes


@pytest.mark.parametrize("settings", [{}, {"window": 8}, {"context": 16}, {"causal": True}])
def test_a_mask_of_any_type_gives_what_lengths_and_the_fast_path_do(settings):
    model, ids, mask = model_and_batch(100, **settings)
    expected = model.fast_logits(ids, mask.sum(dim=1))
    for given in (mask, mask.bool(), mask.float(), mask.sum(dim=1)):
        torch.testing.assert_close(model(input_ids=ids, attention_mask=given), expected)
    torch.testing.assert_close(model(ids[:1]), expected[:1])


@pytest.mark.parametrize("longest", [10, 150])
@pytest.mark.parametrize("window", [0, 8])
def test_a_hook_always_gets_a_row_for_each_text(longest, window):
    model, ids, mask = model_and_batch(longest, window=window)
    shapes = shapes_in_blocks(model)
    model(ids, mask), model.train()(ids, mask.sum(dim=1)), model.encoder(ids, mask)
    assert set(shapes) == {(3, longest, 16)}


def test_a_mask_that_would_give_a_wrong_answer_is_refused():
    model, ids, mask = model_and_batch(10)
    for wrong in (mask.flip(1), mask[:, :9]):
        with pytest.raises(ValueError, match="padding after them"):
            model(ids, wrong)
    with pytest.raises(ValueError, match=r"\[texts, tokens\]"):
        model(ids[0], mask[0])


def test_a_language_model_takes_a_mask_too():
    _, ids, mask = model_and_batch(80)
    model = language_model(ModelConfig(d_model=16, causal=True), 50, 80).eval()
    torch.testing.assert_close(model(ids, mask)[1, :5], model(ids[1:2, :5])[0])


def test_a_model_can_be_traced_by_torch_export():
    model, ids, mask = model_and_batch(10)
    traced = torch.export.export(model, (ids, mask)).module()
    torch.testing.assert_close(traced(ids, mask.flip(0)), model(ids, mask.flip(0)))


@pytest.mark.parametrize("norm", ["post", "pre"])
def test_hidden_states_run_from_the_embeddings_to_the_vector_of_a_text(norm):
    model, ids, mask = model_and_batch(100, norm=norm)
    first, _, last = model.encoder.hidden_states(ids, mask)
    torch.testing.assert_close(first, model.encoder.embedding(ids, mask))
    torch.testing.assert_close(last, model.encoder(ids, mask))
    means = (last * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
    torch.testing.assert_close(model.embed(ids, mask), means)


def test_a_saved_model_is_called_in_the_same_way(plain_run):
    predictor = Predictor.load(plain_run)
    ids, lengths = pad(predictor.spec.tokenizer.encode(TEXTS))
    expected = [list(answer.probabilities.values()) for answer in predictor.predict(TEXTS)]
    shapes = shapes_in_blocks(predictor.model)
    logits = predictor.model(ids, torch.arange(ids.shape[1]) < lengths[:, None])
    np.testing.assert_allclose(logits.softmax(dim=1).detach(), expected, atol=1e-5)
    assert set(shapes) == {(*ids.shape, 16)}


def test_embed_gives_the_vector_that_the_head_reads(plain_run):
    predictor = Predictor.load(plain_run)
    logits = predictor.model.members["transformer"].head(torch.from_numpy(predictor.embed(TEXTS)))
    expected = predictor.logits(predictor.spec.tokenizer.encode(TEXTS))
    np.testing.assert_allclose(logits.detach() / predictor.spec.temperature, expected, atol=1e-5)


@pytest.mark.parametrize("word", ["recipe=fast", "model.gate=true", "recipe=reference"])
def test_embed_gives_each_text_its_own_vector_in_any_batch(cli, word):
    cli("train", *TINY, word, "hydra.run.dir=run").ok()
    predictor = Predictor.load("run")
    vectors = predictor.embed([*TEXTS, ""])
    assert vectors.shape == (4, 16) and len(np.unique(vectors, axis=0)) == 4
    alone = np.concatenate([predictor.embed(text) for text in [*TEXTS, ""]])
    np.testing.assert_allclose(vectors, alone, atol=1e-5)
    assert predictor.embed([]).shape == (0, 16)


def test_embed_says_why_a_linear_model_has_no_vectors(cli):
    cli("train", *TINY[:3], "recipe=linear", "hydra.run.dir=run").ok()
    with pytest.raises(UserError, match="linear, so it has no text vectors"):
        Predictor.load("run").embed(TEXTS)
