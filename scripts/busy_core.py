"""A short `fast` run while another program keeps a core busy, on all threads and on one.

python scripts/busy_core.py
"""

import subprocess
import sys

from measuring import print_table, train

SHORT = "data.train_size=2000", "data.test_size=2000", "data.unlabeled_size=4000"
SHORT += "trainer.token_budget=200000", "trainer.device=cpu"

if __name__ == "__main__":
    train("busy-warm-up", *SHORT, "recipe=linear")  # which fills the token cache
    busy = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        default = train("busy-default", *SHORT)["seconds"]
        single = train("busy-single", *SHORT, "trainer.threads=1")["seconds"]
    finally:
        busy.kill()
    cells = f"{default:.1f} s", f"{single:.1f} s", f"{default / single:.2f}"
    print_table(["By default", "On one thread", "Ratio"], [cells])
