"""A model uses the attention kernel that its config names, for all of its texts."""

from pathlib import Path

import pytest
import torch
from support import TINY, TINY_LM, classifier, result_of

from sentilab import Predictor, UserError
from sentilab.config import ModelConfig
from sentilab.launch.compose import config_for
from sentilab.model import attention, fused_attention

SHORT, LONG = "The plot was dull", "The plot was dull, but the acting was wonderful. " * 9
FORMULA = attention.attention_weights


def drop_the_scale(patch):
    def unscaled(q, k, mask):
        return FORMULA(q * q.shape[-1] ** 0.5, k, mask)

    patch.setattr(attention, "attention_weights", unscaled)


@pytest.mark.parametrize("text", [SHORT, LONG], ids=["short", "long"])
@pytest.mark.parametrize(
    "words, follows_the_edit",
    [
        ("recipe=reference", True),
        ("recipe=reference model.attention_dropout=0", True),
        ("recipe=transformer", True),
        ("recipe=reference model.attention=fused", False),
    ],
)
def test_an_edit_to_the_attention_formula_affects_both_training_and_predicting_or_neither(
    cli, monkeypatch, text, words, follows_the_edit
):
    rows = (f'"{text} {number}",{number % 2}\n' for number in range(40))
    Path("rows.csv").write_text("text,label\n" + "".join(rows))
    settings = *TINY[3:], *words.split(), "data.path=rows.csv", "tokenizer=trained"
    settings += "data.group_near_duplicates=false", "model.embedding_std=1"

    def observe(run):
        cli("train", *settings, f"hydra.run.dir={run}").ok()
        return result_of(run)["train_loss"], Predictor.load("before").predict(text)[0].confidence

    before = observe("before")
    assert (len(Predictor.load("before").spec.tokenizer.encode([text])[0]) > 64) == (text == LONG)
    drop_the_scale(monkeypatch)
    changed = [abs(one - other) > 1e-6 for one, other in zip(before, observe("after"), strict=True)]
    assert changed == [follows_the_edit] * 2


@pytest.mark.parametrize("kernel", ["written", "fused"])
def test_another_device_runs_the_same_kernel(monkeypatch, kernel):
    model = classifier(ModelConfig(d_model=8, attention=kernel), 9, 99, 2).to("meta")
    calls = []
    monkeypatch.setattr(attention, "attention_weights", lambda *a: calls.append(1) or FORMULA(*a))
    model.fast_logits(torch.zeros(2, 99, dtype=torch.int64, device="meta"), torch.tensor([99, 3]))
    assert len(calls) == (2 if kernel == "written" else 0)


def test_a_decoder_reads_its_encoder_through_the_formula_too(cli, monkeypatch):
    monkeypatch.setattr(fused_attention, "scaled_dot_product_attention", None)
    cli("train", *TINY_LM, "recipe=denoise", "model.attention=written").ok()


def test_the_kernels_agree_in_bf16():
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 2, 4, 9, 8).bfloat16()
    mask = torch.randn(2, 1, 9, 9).bfloat16()
    with torch.autocast("cpu"):
        written, fused = (
            f(q, k, v, mask) for f in (attention.attend, fused_attention.fused_attend)
        )
    torch.testing.assert_close(fused, written, atol=0.05, rtol=0.05)


def test_a_child_keeps_its_parents_kernel_unless_another_is_typed(gpt_run, plain_run):
    assert config_for(f"init_from={gpt_run}").model.attention == "fused"
    assert config_for(f"init_from={plain_run}").model.attention == "written"
    typed = config_for(f"init_from={plain_run}", "model.attention=fused")
    assert typed.model.attention == "fused"


def test_scores_that_cannot_fit_are_refused_with_overrides_that_work(cli, monkeypatch):
    monkeypatch.setattr(fused_attention, "ALWAYS_FITS", 0)
    monkeypatch.setattr(fused_attention, "memory_of", lambda _: 10**6)
    words = *TINY, "recipe=reference", "data.train_size=16", "hydra.run.dir=run"
    words += "data.keep_padding=true", "data.max_length=300"
    (outcome := cli("train", *words)).refused("model.attention=fused")
    assert not Path("run").exists()
    cli("train", *words, *outcome.err.partition("Train with ")[2].partition(",")[0].split()).ok()


def test_a_batch_of_scores_that_cannot_fit_names_the_fused_kernel(cli):
    sizes = "data.keep_padding=true", "data.max_length=16384", "trainer.batch_size=160"
    cli("train", *TINY, "recipe=reference", *sizes).refused("GB", "model.attention=fused")


def test_predicting_refuses_a_text_whose_scores_cannot_fit(cli, monkeypatch):
    cli("train", *TINY, "recipe=reference", "hydra.run.dir=run").ok()
    monkeypatch.setattr(fused_attention, "ALWAYS_FITS", 0)
    monkeypatch.setattr(fused_attention, "memory_of", lambda _: 10**4)
    predictor = Predictor.load("run")
    assert predictor.predict(SHORT)[0].label
    with pytest.raises(UserError, match=r"model\.attention=fused"):
        predictor.predict(LONG)
