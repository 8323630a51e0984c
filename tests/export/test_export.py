import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import TINY, result_of
from tokenizers import Tokenizer

import sentilab
from sentilab import Predictor
from sentilab.cli import main
from sentilab.data.demo import load_demo
from sentilab.data.imdb import load_imdb
from sentilab.export.compression import compress_model, size_of, smallest_model
from sentilab.export.model_card import model_card
from sentilab.export.onnx_graph import StandaloneClassifier
from sentilab.export.portable import KeyIndex
from sentilab.runs.folder import RunFolder
from sentilab.runs.lineage import splits_of
from sentilab.tasks.classification import Classification
from sentilab.utils import extras

onnxruntime = pytest.importorskip("onnxruntime", reason="needs the onnx extra")
TESTS = Path(__file__).parents[1]
WITHOUT_TORCH = "import sys; sys.modules.update(torch=None, sentilab=None, onnx=None)\n"


@pytest.fixture(scope="module")
def exported(demo_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "my model"
    assert main.main(["export", str(demo_run), "-o", str(folder)]) == 0
    return folder


def assert_matches_predict(folder, run, texts):
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    tokenizer, found = Tokenizer.from_file(str(folder / "tokenizer.json")), []
    for start in range(0, len(texts), 37):
        batch = tokenizer.encode_batch(texts[start : start + 37])
        ids, mask = [text.ids for text in batch], [text.attention_mask for text in batch]
        found += list(session.run(None, {"input_ids": ids, "attention_mask": mask})[0])
    expected = [list(p.probabilities.values()) for p in Predictor.load(run).predict(texts)]
    # With constant probabilities, any graph would pass.
    assert np.ptp(expected, axis=0).min() > 0.01
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=0)
    assert_same_answers(folder, run, [*texts, "", " "])


def assert_same_answers(folder, run, texts):
    answers = (Predictor.load(path).predict(texts) for path in (folder, run))
    for found, expected in zip(*answers, strict=True):
        assert found.label == expected.label
        assert found.probabilities == pytest.approx(expected.probabilities, abs=1e-4)


def megabytes(folder):
    return sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6


def run_example(page, folder):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    [example] = [block for block in blocks if "onnxruntime" in block]
    command = [sys.executable, "-c", WITHOUT_TORCH + example]
    lines = subprocess.check_output(command, cwd=folder, text=True).splitlines()
    return [line.split()[0] for line in lines]


def test_the_default_models_export_matches_predict(exported, demo_run):
    texts = load_demo(1).test.texts
    assert_matches_predict(exported, demo_run, [" ".join(texts[n : 3 * n + 1]) for n in range(60)])


def test_the_examples_in_the_docs_and_the_card_run_without_torch(exported):
    for page in (TESTS.parent / "docs" / "export.md", exported / "README.md"):
        assert run_example(page, exported) == ["positive", "negative"]


@pytest.mark.parametrize(
    "folder", [p for p in sorted(TESTS.glob("samples/*/*/export")) if p.parent.name != "regression"]
)
def test_a_stored_export_still_answers_the_example(folder):
    texts = ["The acting was wonderful.", "The plot was dull."]
    expected = [answer.label for answer in Predictor.load(folder.parent).predict(texts)]
    assert run_example(TESTS.parent / "docs" / "export.md", folder) == expected
    assert_same_answers(folder, folder.parent, [*texts, "", "Dull, but not bad. " * 200])


def test_the_commands_use_an_export_without_torch_and_with_few_libraries(cli, exported, demo_run):
    def run(module, absent, *words):
        code = f"import sys; sys.modules.update(dict.fromkeys({absent.split()}))\n"
        code += f"from sentilab.cli.{module} import main; sys.exit(main())"
        out = subprocess.check_output([sys.executable, "-c", code, *map(str, words)])
        return json.loads(out)

    words = "--json", "--explain", "The plot was dull, but the acting was wonderful."
    absent = "torch pyarrow scipy pandas hydra huggingface_hub filelock onnx"
    found = run("predict", absent, "--checkpoint", exported, *words)
    [expected] = cli("predict", "--checkpoint", demo_run, *words).json_lines()
    scores = [[word["score"] for word in one["words"]] for one in (found, expected)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)

    Path("rows.csv").write_text("text,label\nThe plot was dull.,negative\nA dull cast.,positive\n")
    absent = "torch scipy pandas hydra datasets"
    assert run("main", absent, "evaluate", exported, "rows.csv", "--json")["accuracy"] == 0.5
    cli("sentilab", "evaluate", exported).refused("Name labelled data")


@pytest.mark.parametrize("name", ["model.onnx", "tokenizer.json", "export.json"])
def test_a_damaged_export_is_noticed(cli, exported, name):
    file = shutil.copytree(exported, Path("copy")) / name
    content = file.read_bytes()
    file.write_bytes(content[:-300] + bytes(100) + content[-200:])
    cli("predict", "--checkpoint", "copy", "Fine.").refused(name, "damaged")


@pytest.mark.slow
def test_an_export_keeps_to_its_size_limit_and_measures_the_cost(cli, demo_run, exported):
    refusal = cli("sentilab", "export", demo_run, "-o", "small", "--max-mb", "0.01")
    refusal.refused("smallest possible")
    assert not Path("small").exists()
    limit = float(re.search(r"--max-mb (\S+)\.$", refusal.err)[1]) + 0.03
    notice = cli("sentilab", "export", demo_run, "-o", "small", "--max-mb", limit).ok().err
    assert megabytes("small") <= limit < megabytes(exported)

    test = splits_of(RunFolder(demo_run).read_result(), RunFolder(demo_run)).test
    labels = [answer.label for answer in Predictor.load("small").predict(test.texts)]
    accuracy = np.mean((np.array(labels) == "positive") == test.targets)
    assert accuracy > result_of(demo_run)["test_accuracy"] - 0.02
    for text in (notice, Path("small/README.md").read_text()):
        assert f"test accuracy is {accuracy:.2%}" in text


@pytest.mark.parametrize("size", [1, 2, 63, 5000])
def test_the_hash_table_finds_its_keys_and_no_others(size):
    rng = np.random.default_rng(size)
    keys = torch.from_numpy(np.unique(rng.integers(2 ** rng.integers(1, 35, size))))
    index = KeyIndex(keys)
    asked = torch.cat([keys, keys + 1, keys - 1, keys + index.buckets, torch.tensor([-1, 0])])
    rows, known = index(asked)
    assert torch.equal(known, torch.isin(asked, keys))
    assert torch.equal(keys[index.order][rows[known]], asked[known])


@pytest.mark.parametrize("sample", ["v1/best", "v1/nbsvm", "v3/linear", "v4/gate"])
def test_every_kind_of_model_is_pruned_to_any_size(sample):
    predictor = Predictor.load(TESTS / "samples" / sample)
    model, rows = predictor.model, predictor.spec.tokenizer.encode(load_demo(1).test.texts[:40])
    least = size_of(smallest_model(model, Classification()))
    for size in (least, least + 300, least + 10**7):
        small = compress_model(model, Classification(), size, rows, rows)
        assert size_of(small) <= size
    found = Predictor(predictor.spec, small).probabilities(rows)
    np.testing.assert_allclose(found, predictor.probabilities(rows), atol=0.02)


@pytest.mark.parametrize("recipe", ["reference", "linear", "best"])
@pytest.mark.slow
def test_real_reviews_of_every_length_match_predict(cli, real_imdb, recipe):
    short = "data.train_size=96", "data.test_size=8", "trainer.epochs=1", "tokenizer=trained"
    short += "data.unlabeled=false", "steps.topics.iterations=1", "trainer.precision=fp32"
    if recipe == "best":  # Temperature scaling would flatten this model's probabilities.
        short += "data.val_size=0", "steps.pretrain.token_budget=0", "model.gate=true"
        short += ("trainer.lr=0.02",)
    cli("train", real_imdb, f"recipe={recipe}", *short, "hydra.run.dir=run").ok()
    assert cli("sentilab", "export", "run").ok().out.strip() == str(Path("run/export"))
    texts = sorted(load_imdb(Path(real_imdb.partition("=")[2]), False).test.texts, key=len)
    chosen = [texts[round(index)] for index in np.linspace(0, len(texts) - 1, 150)]
    assert_matches_predict(Path("run/export"), "run", chosen)


@pytest.mark.slow
def test_a_causal_rotary_swiglu_model_exports_and_matches_predict(cli):
    options = "model.positions=rotary", "model.ffn=swiglu", "model.causal=true", "model.window=0"
    options += "data.keep_padding=true", "data.max_length=12", "model.num_layers=1"
    cli("train", *TINY, *options, "hydra.run.dir=run").ok()
    cli("sentilab", "export", "run").ok()
    assert_matches_predict(Path("run/export"), "run", load_demo(1).test.texts[:38])


def test_the_card_has_the_runs_figures_and_no_path(exported, demo_run):
    card = (exported / "README.md").read_text(encoding="utf-8")
    assert "| synthetic demo reviews | 4,500 | 500 | 500 | 0 |" in card
    assert re.findall("^## (.*)", card, re.MULTILINE) == ["Data", "Metrics", "Limits", "Usage"]
    for file in exported.iterdir():
        for private in (Path(sentilab.__file__).parent, demo_run.parent, sys.prefix):
            assert str(private).encode() not in file.read_bytes()


def test_a_graph_that_answers_differently_is_not_written(cli, monkeypatch):
    cli("train", *TINY, "model.num_layers=1", "model.window=0", "hydra.run.dir=run").ok()
    forward = StandaloneClassifier.forward
    monkeypatch.setattr(
        StandaloneClassifier, "forward", lambda s, ids, mask: forward(s, ids, mask) + 0.001
    )
    cli("sentilab", "export", "run").refused("differs")
    assert not list(Path("run").rglob("*.onnx"))


def test_export_never_replaces_unrelated_files(cli, tiny_run):
    for name in ("README.md", "notes.txt"):
        Path(name).write_text("mine")
    for folder in (".", "README.md", tiny_run / "model"):
        cli("sentilab", "export", tiny_run, "-o", folder, "--overwrite").refused("other things")
    assert Path("README.md").read_text() == "mine"


def test_a_copied_model_folder_exports_and_replaces_an_edited_export_on_request(cli, exported):
    shutil.copytree(TESTS / "samples/v1/nbsvm/model", "copy")
    card = shutil.copytree(exported, Path("copy/export")) / "README.md"
    card.write_text("edited")
    cli("sentilab", "export", "copy").refused("README.md exists", "--overwrite")
    assert card.read_text() == "edited"
    cli("sentilab", "export", "copy", "--overwrite").ok()
    assert_matches_predict(Path("copy/export"), "copy", load_demo(1).test.texts[:38])
    assert "without its run" in Path("copy/export/README.md").read_text()
    cli("sentilab", "export", "copy/export", "-o", "again").refused("an export already")


def test_a_missing_extra_names_the_install_command(cli, tiny_run, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    cli("sentilab", "export", tiny_run).refused('pip install ".[onnx]"')


def test_the_card_shows_labels_and_file_names_as_text(tiny_run):
    result, predictor = RunFolder(tiny_run).read_result(), Predictor.load(tiny_run)
    result.data, predictor.spec.labels = "a|b\n# c.csv", ["<img src=x>", "[link](x)"]
    card = model_card(result, predictor)
    assert r"| a\|b # c.csv |" in card
    assert r"\<img src=x\>, \[link\](x)" in card
