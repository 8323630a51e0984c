"""How often `compare` calls identical settings different, in simulated runs.

python scripts/false_verdicts.py

Rows differ in how hard they are, and a seed shifts its model's log-odds on all of them.
"""

import numpy as np
from measuring import print_table

from sentilab.analysis.verdicts import difference, mcnemar

ROWS, REPEATS, SPREADS = 1000, 2000, (0, 0.2, 0.6)


def rate(settings: int, seeds: int, spread: float) -> str:
    """The best setting meets the worst. With one seed, it is McNemar's test that is tried."""
    rng, called = np.random.default_rng(0), 0
    for _ in range(REPEATS):
        skill = 4 + spread * rng.normal(size=(settings, seeds, 1)) - 3 * rng.normal(size=ROWS)
        worst, *_, best = sorted(rng.logistic(size=skill.shape) < skill, key=np.mean)
        if seeds == 1:
            called += mcnemar(["a", "b"], best[0], worst[0]).p_value < 0.05
        else:
            pair = ({"rows": own.astype(float)} for own in (best, worst))
            called += difference(["a", "b"], *pair, "accuracy", settings).verdict != "tie"
    return f"{called / REPEATS:.1%}"


if __name__ == "__main__":
    cases = (2, 2), (2, 3), (2, 5), (6, 3), (2, 1)
    rows = [[*case, *(rate(*case, spread) for spread in SPREADS)] for case in cases]
    print_table(["Settings", "Seeds", *(f"Seeds' SD {spread}" for spread in SPREADS)], rows)
