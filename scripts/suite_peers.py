"""What a user might pick for their own file. Prints its label for each test row, as JSON.

python scripts/suite_peers.py tfidf TRAIN.csv TEST.csv
python scripts/suite_peers.py fasttext TRAIN.csv TEST.csv [SECONDS TO AUTOTUNE]
python scripts/suite_peers.py setfit TRAIN.csv TEST.csv ENCODER MOST_STEPS
"""

import csv
import json
import math
import os
import random
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

TOKEN = r"\w+|[^\w\s]"


def read(path: str | Path) -> tuple[list[str], list[str]]:
    with open(path, encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [row["text"] for row in rows], [row["label"] for row in rows]


def tfidf_features() -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_union

    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=TOKEN, sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True)
    return make_union(words, letters)


def fitted_tfidf(texts: list[str], labels: list[str]) -> Any:
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    return make_pipeline(tfidf_features(), LinearSVC(C=0.5)).fit(texts, labels)


def tfidf(texts: list[str], labels: list[str], test: list[str]) -> list[str]:
    return fitted_tfidf(texts, labels).predict(test).tolist()


def setfit(
    texts: list[str], labels: list[str], test: list[str], encoder: str, most: str
) -> list[str]:
    """With its defaults, but it stops after `most` steps: 77 classes would take 23,000."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    steps = math.ceil(sum(a != b for a in labels for b in labels) / 16)  # of pairs, oversampled
    limit = int(most) if steps > int(most) else -1
    model, rows = SetFitModel.from_pretrained(encoder), {"text": texts, "label": labels}
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(folder, max_steps=limit, save_strategy="no", report_to="none")
        Trainer(model, arguments, Dataset.from_dict(rows)).train()
    return [str(label) for label in model.predict(test)]


def fasttext(texts: list[str], labels: list[str], test: list[str], seconds: str = "") -> list[str]:
    """On lower-cased, shuffled lines. Autotuning holds a tenth of them out."""
    import fasttext

    def words(text: str) -> str:
        spaced = re.sub(
            r"[\u3040-\u30ff\u4e00-\u9fff]", r" \g<0> ", text.lower()
        )  # it needs spaces
        return " ".join(re.findall(TOKEN, spaced))

    names = sorted(set(labels))
    lines = [f"__label__{names.index(y)} {words(x)}\n" for x, y in zip(texts, labels, strict=True)]
    random.Random(0).shuffle(lines)
    held = len(lines) // 10 if seconds else 0
    with tempfile.TemporaryDirectory() as folder:
        train, val = Path(folder, "train"), Path(folder, "val")
        train.write_text("".join(lines[held:]), encoding="utf-8")
        val.write_text("".join(lines[:held]), encoding="utf-8")
        tuning = {"autotuneValidationFile": str(val), "autotuneDuration": int(seconds or 0)}
        options = {"thread": os.cpu_count(), "verbose": 0, **(tuning if seconds else {})}
        model = fasttext.train_supervised(str(train), **options)
    guesses, _ = model.predict([words(text) for text in test])
    return [names[int(guess[0].removeprefix("__label__"))] for guess in guesses]


if __name__ == "__main__":
    peer, train_path, test_path, *rest = sys.argv[1:]
    run = {"tfidf": tfidf, "fasttext": fasttext, "setfit": setfit}[peer]
    print(json.dumps(run(*read(train_path), read(test_path)[0], *rest)))
