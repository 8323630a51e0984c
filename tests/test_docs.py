"""These tests follow each docs page from top to bottom, with tiny synthetic data and models."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from published_models import publish

from sentilab.cli.commands.compare import WORSE
from sentilab.data.demo import load_demo

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "conf/README.md"]
PAGES += sorted(ROOT.glob("docs/*.md"))
BLOCK = re.compile(r'^```(\w*)(?: title="(.+)")?\n((?s:.*?))^```', re.MULTILINE)
# These commands need a cluster or a GPU, never end, or are not sentilab's.
NOT_RUN = re.compile(
    r"(make|source|pip|curl|tail|torchrun|\.ci/run)\b|.*(cluster=slurm|check-device cuda)"
)
# A local folder with one of these names is read in place of the hub's model.
MODELS = {
    "google-bert/bert-base-uncased": {},
    "intfloat/e5-small-v2": {},
    "answerdotai/ModernBERT-base": {"family": "modernbert"},
    "FacebookAI/roberta-base": {"family": "roberta"},
    "distilbert/distilgpt2": {"family": "gpt2"},
    "openai-community/gpt2": {"family": "gpt2"},
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": {
        "head": "ForSequenceClassification"
    },
}
# The stdout of each command must match its pattern. Only a new subcommand needs a new entry.
PRINTS = {
    "train": r"^Test (accuracy|loss|MAE|micro-F1) +\d|^Seeds +Validation|^(Class shares|Teacher) ",
    "predict": r'^\w+ +[\d.]+%  \S|"confidence": [\d.]+',
    "sentilab audit": r"^Suspect labels +\d",
    "sentilab compare": r"^Verdict +\w|Verdict.*\n(.*\n)*.*(better|worse|tie)",
    "sentilab evaluate": r"^Accuracy +(roughly )?[\d.]+%|^Wrote \d+ rows",
    "sentilab export": r"/(export|transformers)$",
    "sentilab generate": r"\w",
    "sentilab inspect": r"^Rows +\d",
    "sentilab probe": r"^negation +\d+/\d+",
    "sentilab report": r"\.html$",
    "sentilab runs": r'^outputs/\S+ +[\d-]+ [\d:]+ +finished|"status": "finished"',
    "sentilab serve": r"^http://127\.0\.0\.1:\d+$",
}
# A command with one of these words may warn that the listed keys have no effect. The tiny data is
# too small to use unlabeled text, and the added trainer.epochs=1 overrules a token budget.
MAY_HAVE_NO_EFFECT = {
    "data.unlabeled=false,true": ["data.unlabeled"],
    "sweep=ladder": ["data.unlabeled", "trainer.token_budget"],
    # The ladder's rungs set these keys of the blocks.
    "model.num_layers=0": [
        "model.attention_dropout",
        "model.d_ff",
        "model.num_heads",
        "model.window",
    ],
}
# This finds the files and folders that a command line asks to have written.
OUTPUT = re.compile(
    r" (?:-o|--output|--errors|--to-label|--duplicates|hydra\.(?:run|sweep)\.dir)[ =](\S+)"
)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def has_code(page):
    """Return whether a page has code to run. The commands of development.md run these tests."""
    return page.name != "development.md" and BLOCK.search(page.read_text("utf-8"))


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory, tiny_run, demo_run):
    folder, rows = tmp_path_factory.mktemp("docs"), load_demo(3).train
    for name, options in MODELS.items():
        publish(folder / name, **options)
    shutil.copytree(tiny_run, folder / "outputs/RUN")
    shutil.copytree(demo_run, folder / "old")  # A page asks this run for 95% accuracy.
    table = pd.DataFrame({"text": rows.texts, "label": rows.targets})[:1000]
    table["label"] = table["label"].map({0: "negative", 1: "positive"})
    table["product_id"], table["date"] = table.index % 20, 1_700_000_000 + table.index
    for part, name in enumerate(["reviews", "more", "new", "march", "check", "mixed"]):
        table[100 * part :][:100].to_csv(folder / f"{name}.csv", index=False)
    for part, name in enumerate(["april", "pool", "inbox"], 6):
        table[100 * part :][:100]["text"].to_csv(folder / f"{name}.csv", index=False)
    texts, labels = rows.texts[:100], table["label"][:100]
    tags = [["price", "delivery"][: number % 3] for number in range(100)]
    pd.DataFrame({"text": texts, "labels": tags}).to_json(
        folder / "tickets.jsonl", orient="records", lines=True
    )
    for name, column in (("tickets", map("|".join, tags)), ("stars", 1 + 4 * rows.targets[:100])):
        table = pd.DataFrame({"text": texts, "label": list(column)})
        table.to_csv(folder / f"{name}.csv", index=False)
    (folder / "book.txt").write_text("\n\n".join(texts))
    flags = [["price" in own, "delivery" in own] for own in tags]
    return folder, {"texts": texts, "labels": labels, "flags": flags, "scores": rows.targets[:100]}


def with_less_work(words):
    """Return a command with less work to do, and with a free port if it is a server."""
    if words[1:2] == ["serve"]:
        return [*words, "--port", "0"]
    if words[0] != "train" or words[1:2] == ["resume=outputs/RUN"]:
        return words
    sizes = ["data.train_size=80", "data.test_size=20", "trainer.epochs=1"]
    words = [re.sub(r"(trials=)\d+", r"\g<1>2", word).replace("=0,1,2", "=0,1") for word in words]
    if any(word.endswith("=inbox.csv") for word in words):  # There are few labels to sample.
        sizes = ["trainer.epochs=1"] if "teacher=v1" in words else []
    if "recipe=linear" in words:  # It has no epochs.
        sizes.remove("trainer.epochs=1")
    if "sweep=data_scale" in words:  # This sweep varies the training size itself.
        sizes.remove("data.train_size=80")
    if any(word.startswith("trainer.minutes=") for word in words):  # Epochs would overrule it.
        sizes.remove("trainer.epochs=1")
        words = [re.sub(r"(trainer.minutes=).+", r"\g<1>0.01", word) for word in words]
    return words + sizes


def run_and_check(cli, words):
    """Run a command of the docs, and check its exit code, its messages and what it writes."""
    line = " ".join(words)
    command = " ".join(words[:2]) if words[0] == "sentilab" else words[0]
    outputs = OUTPUT.findall(line)
    assert not any(Path(name).exists() for name in outputs), f"{line} would replace a file."
    outcome = cli(*words)
    details = f"{line}\n{outcome.out}\n{outcome.err}"

    is_worse = "--fail-if-worse" in words and "new model is worse" in outcome.out
    assert outcome.code == (WORSE if is_worse else 0), details
    assert "Traceback" not in details, details
    allowed = {key for word in words for key in MAY_HAVE_NO_EFFECT.get(word, [])}
    assert set(re.findall(r"(\S+) ha[sd] no effect", details)) <= allowed, details
    printed = outcome.out or outcome.err  # A command that only writes a file says so on stderr.
    if not (command == "predict" and outputs):  # The predictions then go to the file instead.
        assert re.search(PRINTS[command], printed, re.MULTILINE), details

    if command in ("sentilab export", "sentilab report"):  # They print the paths that they wrote.
        outputs += outcome.out.splitlines()
    for run in re.findall(r"^Run {2,}(\S+)$", outcome.out, re.MULTILINE):
        outputs += [f"{run}/result.json", f"{run}/model/model.safetensors"]
    for path in map(Path, outputs):
        assert has_content(path), f"{path} is missing or empty after {details}"


def has_content(path):
    return any(path.iterdir()) if path.is_dir() else path.is_file() and path.stat().st_size > 0


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if has_code(p)], ids=name_of)
def test_a_page_works_as_written(page, stand_ins, small_imdb, cli, monkeypatch):
    folder, variables = stand_ins
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    monkeypatch.setenv("IMDB_PATH", str(small_imdb))
    monkeypatch.setattr("sentilab.serving.server.serve", lambda *_: None)
    for name in ("MLFLOW_TRACKING_URI", "WANDB_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.delitem(sys.modules, "my_blocks", raising=False)
    for language, file, code in BLOCK.findall(page.read_text("utf-8")):
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            with open(file, "a") as saved:
                saved.write(code)
        # test_export.py runs the block that uses onnxruntime.
        elif language == "python" and "onnxruntime" not in code:
            exec(code, variables := dict(variables))
        elif language == "sh":
            for line in code.splitlines():
                if not NOT_RUN.match(line):
                    run_and_check(cli, with_less_work(shlex.split(line, comments=True)))
                if "--to-label todo.csv" in line:
                    todo = pd.read_csv("todo.csv").assign(label="positive")
                    if "inbox.csv" in line:
                        todo["label"] = [("billing", "delivery")[row % 2] for row in todo.index]
                    todo.to_csv("todo.csv", index=False)


def anchors_in(page):
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_to_what_it_names(page):
    for text, link in re.findall(r"\[([^]]+)\]\((?!https:)([^)]+)\)", page.read_text("utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor and target.suffix == ".py":
            line = target.read_text("utf-8").splitlines()[int(anchor[1:]) - 1]
            assert re.search(rf"(def|class) {text.strip('`')}\b", line), link
        elif anchor:
            assert anchor in anchors_in(target), link
