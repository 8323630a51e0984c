"""Run the tutorial's experiments, and print the tables of docs/reference.md.

python scripts/reproduce.py [sampled] [full]
"""

import sys

from measuring import duration, print_table, train

TUTORIAL = {"sampled": ("0.3814", "74.20%"), "full": ("0.2347", "84.10%")}


def main() -> None:
    runs = {name: train(name, f"experiment={name}") for name in sys.argv[1:] or TUTORIAL}
    rows = []
    for name, run in runs.items():
        (low, high), (loss, accuracy) = run["test_interval"], TUTORIAL[name]
        rows.append(
            [
                f"`{name}`",
                f"{run['n_train']:,} / {run['n_test']:,}",
                f"{run['parameters']:,}",
                f"{run['train_loss']:.4f} ({loss})",
                f"**{run['test_accuracy']:.2%}** ({accuracy})",
                f"{low:.1%} to {high:.1%}",
                f"{duration(run['seconds'])} / {run['threads']}",
                f"{run['gigabytes']:.1f} GB",
            ]
        )
    header = ["Experiment", "Train / test", "Parameters", "Last loss (tutorial)"]
    print_table(
        [*header, "Test accuracy (tutorial)", "95% interval", "Time / threads", "Memory"], rows
    )
    print_table(
        ["Sentence", *(f"`{name}`" for name in runs)],
        [
            [answers[0]["text"], *(f"{a['label']}, {a['confidence']:.2%}" for a in answers)]
            for answers in zip(*(run["sentences"] for run in runs.values()), strict=True)
        ],
    )


if __name__ == "__main__":
    main()
