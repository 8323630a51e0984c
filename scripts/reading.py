"""How well finished runs read: the probes, and any labelled file of sentences.

python scripts/reading.py SENTENCES.csv RUN...        benchmark.py and ablations.py call this too
"""

import sys
from pathlib import Path

from measuring import Figures, print_table

from sentilab import Predictor
from sentilab.analysis.probing import custom_suite, probe
from sentilab.config import FileOptions

PROBES = ["but", "negation", "late verdict"]


def reading(run: Path, sentences: Path | None) -> Figures:
    """The share passed of each."""
    own = {"sentences": custom_suite(sentences, FileOptions())[0]} if sentences else {}
    results = probe(Predictor.load(run), own)
    return {one.suite: one.rate for one in results if one.suite in [*PROBES, *own]}


if __name__ == "__main__":
    rows = {run: reading(Path(run), Path(sys.argv[1])).values() for run in sys.argv[2:]}
    cells = [[run, *(f"{rate:.1%}" for rate in rates)] for run, rates in rows.items()]
    print_table(["Run", *PROBES, "sentences"], cells)
