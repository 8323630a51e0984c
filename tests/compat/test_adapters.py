"""Programs written against 37664cc."""

from pathlib import Path

import pytest
import torch
from sentilab.cli.jobs import plan
from sentilab.cli.launch import launch
from sentilab.model.classifier import Classifier
from sentilab.model.layout import Padded
from sentilab.runs.inheritance import inherit
from sentilab.scorecard import score_classifier, score_language_model, show_in_tensorboard
from sentilab.training.language_recipe import train_language_model
from sentilab.training.recipe import train_classifier
from sentilab.training.workbench import Workbench
from support import TINY, result_of, same_weights, weights_of

from sentilab.cli import train
from sentilab.config import ModelConfig
from sentilab.data.batches import Examples, training_loader
from sentilab.data.splits import load_splits
from sentilab.experiment import run_experiment, train_and_test
from sentilab.model.block import Block
from sentilab.runs.checkpoints import Checkpoint
from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result
from sentilab.runs.saved_model import load_model
from sentilab.training.objectives import Classification
from sentilab.training.trainer import Trainer


def bench_for(run):
    config, (spec, _) = RunFolder(run).read_result().config, load_model(run / "model")
    splits = load_splits(config.data)
    train, val, test = (
        Examples(spec.encoder.encode(r.texts), r.targets)
        for r in (splits.train, splits.val, splits.test)
    )
    return Workbench(
        config, RunFolder(Path("run")), spec, torch.device("cpu"), train, val, []
    ), test


def test_a_workbench_trains_and_scores_a_classifier(tiny_run):
    (bench, test), result = bench_for(tiny_run), Result()
    bench.displayed = test
    model = train_classifier(bench)
    score_classifier(result, bench, model, test)
    show_in_tensorboard(result, bench)
    torch.testing.assert_close(dict(model.state_dict()), weights_of(tiny_run), atol=0, rtol=0)
    assert result.test_accuracy == result_of(tiny_run)["test_accuracy"]
    assert "test_accuracy" in bench.history["train"][-1]
    objective = Classification(bench.config.trainer, encoder=bench.spec.encoder)
    assert bench.fit("more", bench.config.trainer, model, objective, bench.train).total == 18
    assert "val_accuracy" in bench.history["more"][0]


def test_a_workbench_trains_and_scores_a_language_model(gpt_run):
    (bench, test), result = bench_for(gpt_run), Result()
    score_language_model(result, bench, train_language_model(bench), test)
    assert result.test_loss == pytest.approx(result_of(gpt_run)["test_loss"], abs=0.2)


def test_the_trainer_takes_a_checkpoint_and_a_folder_for_curves(tiny_run):
    bench, _ = bench_for(tiny_run)
    config, saved = bench.config.trainer, Checkpoint(Path("own.pt"), bench.spec)
    trainer = Trainer(config, torch.device("cpu"), 0, saved, Path("curves"))
    loader = training_loader(bench.train, 16, 1, 0)
    trainer.fit(bench.new_model(), Classification(config, bench.spec.encoder), loader)
    assert trainer.progress.position == saved.load()["progress"]["position"] == 9
    assert any(Path("curves").iterdir())


def test_the_parts_of_the_command_still_make_runs(tiny_run):
    [job] = plan(TINY, sweeping=False)
    run_experiment(Result(config=job.config), RunFolder(Path("a")))
    train_and_test(result := Result(config=job.config), RunFolder(Path("b")))
    launch([*TINY, "hydra.run.dir=c"])
    assert (
        train.start([*TINY, "hydra.run.dir=d"], sweeping=False)
        == train.resume({"resume": "d"})
        == 0
    )
    assert all(same_weights(run, tiny_run) for run in "abcd")
    assert result.test_accuracy == result_of(tiny_run)["test_accuracy"]
    job.config.init_from, job.config.model.d_model = str(tiny_run), 64
    inherit(job.config, ())
    assert job.config.model.d_model == 16


def test_the_layers_take_a_layout():
    config = ModelConfig(d_model=16, ngram_buckets=9, pooling="attention")
    model, ids, lengths = (
        Classifier(config, 20, 9, 2).eval(),
        torch.randint(20, (2, 9)),
        torch.tensor([9, 4]),
    )
    x = model.encoder.embedding(ids, layout := Padded(ids, lengths, 0))
    assert (
        model.encoder.embedding.ngrams(ids, layout).shape
        == Block(config, 0)(x, layout).shape
        == x.shape
    )
    for block in model.encoder.blocks:
        x = block(x, layout)
    torch.testing.assert_close(x, model.encoder(ids, lengths)[0])
    assert model.importance(x).shape == (2, 9, 1)
