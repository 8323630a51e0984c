"""Each page is followed from top to bottom, on tiny synthetic stand-ins for its data and models."""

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
# These need a cluster or a GPU, never end, or are no commands of ours.
NOT_RUN = re.compile(
    r"(make|pip|curl|tail|torchrun|\.ci/run)\b|.*(cluster=slurm|check-device cuda)"
)
# A folder of such a name is read in place of the hub's model.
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


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def has_code(page):
    """That of the tour is for developers, and runs these tests."""
    return page.name != "development.md" and BLOCK.search(page.read_text("utf-8"))


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory, tiny_run, demo_run):
    folder, rows = tmp_path_factory.mktemp("docs"), load_demo(3).train
    for name, options in MODELS.items():
        publish(folder / name, **options)
    shutil.copytree(tiny_run, folder / "outputs/RUN")
    shutil.copytree(demo_run, folder / "old")  # which has to reach 95%
    table = pd.DataFrame({"text": rows.texts, "label": rows.targets})[:1000]
    table["label"] = table["label"].map({0: "negative", 1: "positive"})
    table["product_id"], table["date"] = table.index % 20, 1_700_000_000 + table.index
    for part, name in enumerate(["reviews", "more", "new", "march", "check", "mixed"]):
        table[100 * part :][:100].to_csv(folder / f"{name}.csv", index=False)
    for part, name in enumerate(["april", "pool"], 6):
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


def shortened(words):
    """Only the amount of work changes."""
    if words[1:2] == ["serve"]:
        return [*words, "--port", "0"]
    if words[0] != "train" or words[1:2] == ["resume=outputs/RUN"]:
        return words
    sizes = "data.train_size=80", "data.test_size=20", "trainer.epochs=1"
    words = [re.sub(r"(trials=)\d+", r"\g<1>2", word).replace("=0,1,2", "=0,1") for word in words]
    return words + [
        size for size in sizes if "sweep=data_scale" not in words or "train_" not in size
    ]


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if has_code(p)], ids=name_of)
def test_a_page_works_as_written(page, stand_ins, small_imdb, cli, monkeypatch):
    folder, variables = stand_ins
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    monkeypatch.setenv("IMDB_PATH", str(small_imdb))
    monkeypatch.setattr("sentilab.serving.server.serve", lambda *_: None)
    monkeypatch.delitem(sys.modules, "my_blocks", raising=False)
    for language, file, code in BLOCK.findall(page.read_text("utf-8")):
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            with open(file, "a") as saved:
                saved.write(code)
        elif language == "python" and "onnxruntime" not in code:  # test_export.py runs that one
            exec(code, variables := dict(variables))
        elif language == "sh":
            for line in code.splitlines():
                if not NOT_RUN.match(line):
                    outcome = cli(*shortened(shlex.split(line, comments=True)))
                    assert outcome.code in (0, WORSE), outcome.err
                if "--to-label todo.csv" in line:
                    pd.read_csv("todo.csv").assign(label="positive").to_csv("todo.csv", index=False)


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
