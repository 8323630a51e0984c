"""What each ingredient of `fast` buys, on 5,000 validation reviews. No test row is looked at.

python scripts/ablations.py
"""

import re

from measuring import RESULTS, Figures, print_table, remembered, train

from sentilab import Predictor, metrics
from sentilab.config import Config, from_dict
from sentilab.data.splits import load_splits

COMMON = "data.val_size=5000", "data.test_size=1", "trainer.threads=1"
FEW_LABELS = "data.train_size=7000"  # 2,000 beside the validation rows
VARIANTS = {
    "`fast`, 20,000 labels": [],
    "without polarity": ["steps.polarity=false"],
    "without word vectors": ["steps.word_vectors=false"],
    "without n-gram embeddings": ["model.ngram_buckets=0"],
    "without soft labels": ["steps.soft_labels=false"],
    "without snippets": ["trainer.snippets=0"],
    "without unlabeled text": ["data.unlabeled=false"],
    "with mean pooling": ["model.pooling=mean"],
    "on the first 256 tokens": ["data.max_length=256", "data.truncation=head"],
    "`nbsvm`, 20,000 labels": ["recipe=nbsvm"],
    "`fast`, 2,000 labels": [FEW_LABELS],
    "2,000, without soft labels": [FEW_LABELS, "steps.soft_labels=false"],
}


def validate(name: str, run: Figures) -> Figures:
    """On whole reviews, and on the last sentence of each with the review's label."""
    predictor = Predictor.load(RESULTS / name)
    val = load_splits(from_dict(Config, run["config"]).data).val
    endings = [re.split(r"(?<=[.!?])\s+", t.replace("<br />", " ").strip())[-1] for t in val.texts]
    figures = {}
    for kind, texts in (("whole", val.texts), ("sentence", endings)):
        answers = predictor.probabilities(predictor.spec.tokenizer.encode(texts)), val.targets
        figures[kind] = [f"{metrics.accuracy(*answers):.2%}", f"{metrics.log_loss(*answers):.3f}"]
    return figures


def row(title: str) -> list[str]:
    name = "-".join(["ablation", *VARIANTS[title]]).replace("=", "-")
    run = train(name, *COMMON, *VARIANTS[title])
    figures = remembered(f"{name}-validation", lambda: validate(name, run))
    return [title, *figures["whole"], *figures["sentence"]]


if __name__ == "__main__":
    header = ["Variant", "Accuracy", "Log loss", "One sentence: accuracy", "Log loss"]
    print_table(header, [row(title) for title in VARIANTS])
