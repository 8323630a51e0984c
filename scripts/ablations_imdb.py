"""What each step of `fast` and `best` buys on IMDB, on validation reviews. Nothing is tested.

python scripts/ablations_imdb.py [VALIDATION_SENTENCES.csv]
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measuring import RESULTS, print_table, train
from reading import PROBES, reading

COMMON = "data.val_size=7500", "data.test_size=0", "steps.refit=false", "trainer.threads=1"
NO_PRETRAINING, NO_STUDENT = "steps.pretrain.token_budget=0", "model.student=false"
VARIANTS = {
    "`best`": ["recipe=best"],
    "without pretraining": ["recipe=best", NO_PRETRAINING],
    "and without the student": ["recipe=best", NO_PRETRAINING, NO_STUDENT],
    "`fast`": [],
    "without single sentences": ["steps.sentences=0"],
    "without synthetic rows": ["steps.synthetic=0"],
    "`linear`: without the gate": ["recipe=linear"],
    "`linear` without self-training": ["recipe=linear", "steps.topics.rounds=0"],
    "`linear` without LSA": ["recipe=linear", "steps.topics.width=0"],
}


def row(number: int, title: str) -> list[str]:
    run = train(f"imdb-ablation-{number}", *VARIANTS[title], *COMMON)
    sentences = Path(sys.argv[1]) if sys.argv[1:] else None
    shares = reading(RESULTS / f"imdb-ablation-{number}", sentences)
    return [title, f"{run['val_accuracy']:.2%}", *(f"{share:.1%}" for share in shares.values())]


if __name__ == "__main__":
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        rows = list(pool.map(row, range(len(VARIANTS)), VARIANTS))
    print_table(["Variant", "Reviews", *PROBES, *["Sentences"] * len(sys.argv[1:])], rows)
