"""With model.num_layers=0, a classifier pools its embeddings and has no blocks at all."""

from pathlib import Path

import numpy as np
import pytest
import torch
from labelled_rows import SMALL, with_scores, with_several_labels, write_csv, write_lists
from support import TINY, classifier, result_of

from sentilab import Predictor, UserError
from sentilab.config import ModelConfig
from sentilab.launch.compose import config_for

NO_BLOCKS = "model.num_layers=0"
TEXTS = ["The plot was dull.", "so the handle broke today", "A superb film, and the parcel came."]
POOLING = """from torch import nn

class Sum(nn.Module):
    def __init__(self, config):
        super().__init__()

    def forward(self, x, mask):
        return (x * mask[..., None]).sum(dim=1)
"""


@pytest.mark.parametrize("design", [{}, {"window": 4}, {"norm": "pre", "first_norm": False}])
def test_without_blocks_a_token_is_unaffected_by_its_neighbours(design):
    model = classifier(ModelConfig(d_model=8, num_layers=0, **design), 20, 9, 2).eval()
    ids, lengths = torch.tensor([[1, 2, 3, 4, 5], [1, 7, 8, 0, 0]]), torch.tensor([5, 3])
    states = model.encoder(ids, lengths)
    assert torch.equal(states[0, 0], states[1, 0])
    torch.testing.assert_close(model.fast_logits(ids, lengths), model(ids, lengths))


@pytest.mark.parametrize(
    "word", ["recipe=gpt", "recipe=denoise", "model.pooling=first", "model.ffn=moe"]
)
def test_a_setting_that_needs_a_block_is_refused(word):
    with pytest.raises(UserError, match=r"model\.num_layers=1"):
        config_for(word, NO_BLOCKS)


def test_a_run_without_blocks_names_the_settings_and_maps_that_it_lacks(cli):
    Path("sum_pooling.py").write_text(POOLING)
    words = "recipe=transformer", NO_BLOCKS, "model.pooling=sum_pooling.Sum", "hydra.run.dir=run"
    outcome = cli("train", *TINY, *words).ok()
    assert "model.d_ff has no effect" in outcome.err and "model.d_model has" not in outcome.err
    with pytest.raises(UserError, match="no attention"):
        Predictor.load("run", allow_code=True).attention(TEXTS[0])


def rows_for(task):
    """Write 30 rows for a task, and return the overrides that train on them."""
    if task == "multilabel":
        file = write_lists("rows.jsonl", with_several_labels(30))
    elif task == "regression":
        file = write_csv("rows.csv", "text,score", with_scores(30))
    else:
        rows = [(text, score > 0, n // 2) for n, (text, score) in enumerate(with_scores(30))]
        return [f"data.path={write_csv('rows.csv', 'text,label,id', rows)}", "data.group_column=id"]
    return [f"data.path={file}", f"task={task}"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "task"),
    [
        ("transformer", "classification"),
        ("transformer", "multilabel"),
        ("transformer", "regression"),
        ("fast", "classification"),
    ],
)
def test_a_model_without_blocks_reports_updates_and_exports(cli, recipe, task):
    pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    data = rows_for(task)
    cli("train", f"recipe={recipe}", *data, *SMALL, NO_BLOCKS, "hydra.run.dir=run").ok()
    cli("sentilab", "report", "run").ok()
    cli("predict", "--checkpoint", "run", "--explain", TEXTS[1]).ok()
    cli("train", "init_from=run", *data, "hydra.run.dir=update").ok()
    assert result_of("update")["config"]["model"]["num_layers"] == 0

    cli("sentilab", "export", "run").ok()
    answers = (Predictor.load(Path(folder)).predict(TEXTS) for folder in ("run", "run/export"))
    numbers = [
        [one.score if task == "regression" else [*one.probabilities.values()] for one in own]
        for own in answers
    ]
    np.testing.assert_allclose(*numbers, atol=1e-3)
