"""What each ingredient of `fast` buys, on a quarter of each train.csv. No test file is read.

python scripts/ablations.py FOLDER [SET...]        FOLDER is as for suite.py
"""

import sys
from pathlib import Path
from statistics import fmean

from measuring import print_table, stamp, train

VARIANTS = {
    "`fast`": [],
    "without the adversary": ["trainer.adversarial=0"],
    "without subwords": ["model.subwords=false"],
    "`linear`: without the Transformer": ["recipe=linear"],
    "`linear` without pairs": ["recipe=linear", "model.pair_window=0"],
    "`linear` without the final fit": ["recipe=linear", "steps.refit=false"],
    "`linear` with class weights": ["recipe=linear", "trainer.class_weights=true"],
}


def row(number: int, title: str, files: list[Path]) -> list[str]:
    common = *VARIANTS[title], "data.test_size=0.25", "trainer.threads=1"
    runs = [
        train(f"ablation-{f.parent.name}-{number}", f"data.path={f}", *common, inputs=stamp(f))
        for f in files
    ]
    accuracies = [run["test_accuracy"] for run in runs]
    macro_f1 = fmean(run["test_macro_f1"] for run in runs)
    return [
        title,
        *(f"{value:.2%}" for value in (*accuracies, fmean(accuracies))),
        f"{macro_f1:.3f}",
    ]


if __name__ == "__main__":
    found = sorted(Path(sys.argv[1]).glob("*/train.csv"))
    files = [file for file in found if file.parent.name in sys.argv[2:] or not sys.argv[2:]]
    header = ["Variant", *(file.parent.name for file in files), "Mean", "Macro-F1"]
    print_table(header, [row(number, title, files) for number, title in enumerate(VARIANTS)])
