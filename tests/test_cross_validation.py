from pathlib import Path

import numpy as np
import pytest
from support import TINY, interrupt_once, result_of, same_weights

from sentilab.data.corpus import Rows
from sentilab.data.holdout import folds_of
from sentilab.runs.folder import RunFolder
from sentilab.training.trainer import Trainer


@pytest.mark.parametrize("seed", range(10))
def test_folds_are_stratified_and_keep_copies_together(seed):
    rng = np.random.default_rng(seed)
    numbers, count = rng.integers(120, size=200), int(rng.integers(2, 8))
    folds = folds_of(Rows([*map(str, numbers)], numbers % 7 // 2), count, seed)
    assert len(set(zip(numbers, folds, strict=True))) == len(set(numbers))
    distinct, firsts = np.unique(numbers, return_index=True)
    for target in range(4):
        assert np.ptp(np.bincount(folds[firsts][distinct % 7 // 2 == target], minlength=count)) <= 1


def test_cross_validation_scores_every_row_resumes_and_ends_with_a_model_of_all_rows(
    cli, monkeypatch
):
    outcome = cli("train", *TINY, "data.folds=2", "hydra.run.dir=whole").ok()
    result, stored = result_of("whole"), RunFolder(Path("whole")).read_predictions("val")
    assert (result["n_train"], result["n_val"], len(stored.targets)) == (160, 0, 160)
    mean = np.mean([fold["val_accuracy"] for fold in result["folds"]])
    assert stored.are_right().mean() == result["val_accuracy"] == pytest.approx(mean, abs=0.005)
    assert result["val_interval"][0] < mean - 0.03 and "over 2 folds" in outcome.out
    cli("train", *TINY, "data.val_size=0", "hydra.run.dir=plain").ok()
    assert same_weights("whole", "plain")

    with monkeypatch.context() as patch:
        interrupt_once(patch, Trainer, "_update", 14)
        assert cli("train", *TINY, "data.folds=2", "hydra.run.dir=cut").code == 130
    assert Path("cut/checkpoints/fold_1.pt").exists() and Path("cut/checkpoints/fold_2").is_dir()
    cli("train", "resume=cut").ok()
    assert result_of("cut")["folds"] == result["folds"] and same_weights("whole", "cut")


def test_duplicated_texts_with_random_labels_score_at_chance(cli):
    labels = np.random.default_rng(0).integers(2, size=60)
    rows = [f"w{n}x w{n}y,{label}" for n, label in enumerate(labels)] * 2
    Path("noise.csv").write_text("\n".join(["text,label", *rows, "alone,2"]))
    words = "data.path=noise.csv", "tokenizer=trained", "data.folds=3", "data.test_size=0"
    words += ("steps.logit_adjustment=0",)
    shown = cli("train", "-m", *words, "recipe=nbsvm,linear", "hydra.sweep.dir=sweep").ok().out
    assert all(result_of(f"sweep/{job}")["val_accuracy"] < 0.7 for job in (0, 1))
    assert "121 in 3 folds" in shown and "tie" in shown


@pytest.mark.parametrize(
    "words, cause",
    [
        (["data.folds=1"], "out of range"),
        (["data.folds=50", "data.train_size=20"], "different texts"),
        (["data.folds=2", "recipe=gpt"], "it is for classifiers"),
    ],
)
def test_folds_that_cannot_work_are_refused(cli, words, cause):
    cli("train", *TINY, *words).refused(cause)
    assert not Path("outputs").exists()
