"""Going on from a model, against training afresh. It is scored on a quarter of the one file.

python scripts/updating.py TRAIN.csv        with the columns text and label, and 6,000 rows or more
"""

import sys
from pathlib import Path

import pandas as pd
from measuring import RESULTS, print_table, stamp, train

OLD, NEW, NEW_CLASSES = 3000, 1000, 5


def column(source: Path, recipe: str) -> dict[str, str]:
    rows = pd.read_csv(source, dtype=str, keep_default_na=False).sample(frac=1, random_state=0)
    test, old, new = rows[-len(rows) // 4 :], rows[:OLD], rows[OLD : OLD + NEW]
    added = sorted(set(rows.label))[:NEW_CLASSES]
    RESULTS.mkdir(parents=True, exist_ok=True)
    test.to_csv(test_path := RESULTS / "updating-test.csv", index=False)

    def run(name: str, table: pd.DataFrame, parent: str = "") -> str:
        table.to_csv(path := RESULTS / f"updating-{name}.csv", index=False)
        start = f"init_from={RESULTS}/updating-{recipe}-{parent}" if parent else f"recipe={recipe}"
        words = f"data.path={path}", f"data.test_path={test_path}", start, "trainer.threads=1"
        result = train(f"updating-{recipe}-{name}", *words, inputs=stamp(source))
        return f"{result['test_accuracy']:.1%}"

    without, of_added = old[~old.label.isin(added)], old[old.label.isin(added)]
    return {
        f"{OLD:,} old rows": run("old", old),
        f"going on with {NEW:,} new rows": run("more", new, "old"),
        "afresh on both": run("afresh", pd.concat([old, new])),
        f"The old rows without {NEW_CLASSES} of the classes": run("fewer", without),
        "going on with those, and the new rows": run("added", pd.concat([of_added, new]), "fewer"),
        "going on with those, and only 30 others": run(
            "alone", pd.concat([of_added, new[:30]]), "fewer"
        ),
    }


if __name__ == "__main__":
    fast, linear = (column(Path(sys.argv[1]), recipe) for recipe in ("fast", "linear"))
    print_table(
        ["Trained on", "`fast`", "`linear`"], [[key, fast[key], linear[key]] for key in fast]
    )
