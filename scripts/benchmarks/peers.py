"""This script trains a peer, which is a classifier that a user might pick instead of sentilab.

It imports nothing from sentilab, so that the peers are timed fairly. Run it as:

python scripts/benchmarks/peers.py NAME TRAIN.csv TEST.csv OPTIONS_AS_JSON
"""

import csv
import json
import math
import os
import random
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Row = tuple[str, str]  # A row is a text and its label.
Classifier = Callable[[list[str]], list[str]]
TOKEN = r"\w+|[^\w\s]"
UNSPACED = r"[\u3040-\u30ff\u4e00-\u9fff]"  # These are Japanese and Chinese characters.
BIGRAMS = {"wordNgrams": 2, "lr": 0.5, "epoch": 25}  # These are fastText's options on IMDB.


def read_rows(path: str | Path) -> list[Row]:
    """Return the (text, label) pairs of a CSV file."""
    with open(path, encoding="utf-8", newline="") as file:
        return [(row["text"], row["label"]) for row in csv.DictReader(file)]


def texts_of(rows: list[Row]) -> list[str]:
    """Return the text of each row."""
    return [text for text, _ in rows]


def labels_of(rows: list[Row]) -> list[str]:
    """Return the label of each row."""
    return [label for _, label in rows]


def tfidf_features() -> Any:
    """Return an unfitted TF-IDF vectoriser of word 1- and 2-grams and character 2- to 5-grams."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_union

    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=TOKEN, sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True)
    return make_union(words, letters)


def fit_tfidf(rows: list[Row], **options: Any) -> Classifier:
    """Train a linear SVM on TF-IDF features. The options go to LinearSVC."""
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    model = make_pipeline(tfidf_features(), LinearSVC(C=0.5, **options))
    model.fit(texts_of(rows), labels_of(rows))
    return lambda texts: model.predict(texts).tolist()


def fit_setfit(rows: list[Row], encoder: str, max_steps: int) -> Classifier:
    """Train SetFit with its defaults, but for at most `max_steps` steps.

    Without the limit, 77 classes would take 23,000 steps.
    """
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    labels = labels_of(rows)
    # SetFit oversamples pairs of rows, and takes 16 pairs in a step.
    steps = math.ceil(sum(a != b for a in labels for b in labels) / 16)
    limit = max_steps if steps > max_steps else -1
    model = SetFitModel.from_pretrained(encoder)
    data = Dataset.from_dict({"text": texts_of(rows), "label": labels})
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(folder, max_steps=limit, save_strategy="no", report_to="none")
        Trainer(model, arguments, data).train()
    return lambda texts: [str(label) for label in model.predict(texts)]


def separate_tokens(text: str) -> str:
    """Return the text in lower case with spaces between tokens, as fastText splits only there."""
    text = re.sub(UNSPACED, r" \g<0> ", text.replace("<br />", " ").lower())
    return " ".join(re.findall(TOKEN, text))


def fit_fasttext(
    rows: list[Row], prepare: Callable[[str], str] = separate_tokens, **options: Any
) -> Classifier:
    """Train fastText on the shuffled rows. Autotuning holds a tenth of them out."""
    import fasttext

    classes = sorted(set(labels_of(rows)))
    lines = [f"__label__{classes.index(label)} {prepare(text)}\n" for text, label in rows]
    random.Random(0).shuffle(lines)
    with tempfile.TemporaryDirectory() as folder:
        training, validation = Path(folder, "training"), Path(folder, "validation")
        if "autotuneDuration" in options:
            held_out = len(lines) // 10
            validation.write_text("".join(lines[:held_out]), encoding="utf-8")
            options["autotuneValidationFile"] = str(validation)
            lines = lines[held_out:]
        training.write_text("".join(lines), encoding="utf-8")
        model = fasttext.train_supervised(
            str(training), thread=os.cpu_count(), verbose=0, **options
        )

    def classify(texts: list[str]) -> list[str]:
        guesses, _ = model.predict([prepare(text) for text in texts])
        return [classes[int(guess[0].removeprefix("__label__"))] for guess in guesses]

    return classify


if __name__ == "__main__":
    name, training_file, test_file, options = sys.argv[1:]
    fit = {"tfidf": fit_tfidf, "fasttext": fit_fasttext, "setfit": fit_setfit}[name]
    classify = fit(read_rows(training_file), **json.loads(options))
    test_texts = texts_of(read_rows(test_file))
    started = time.perf_counter()
    predicted = classify(test_texts)
    rate = len(test_texts) / (time.perf_counter() - started)
    print(json.dumps({"predicted": predicted, "predict_rate": rate}))
