"""Run an export's example as its README prints it, in new environments with nothing else.

python scripts/export_example.py EXPORT

One has the newest versions, and one those of constraints.txt. A third has the small installation
of docs/export.md. All must give the answers that `Predictor` gives here.
"""

import ast
import json
import math
import os
import re
import shlex
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from sentilab import Predictor

PROJECT = Path(__file__).resolve().parents[1]


def output_after(installs: list[str], command: list[str], export: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True)
        programs = Path(folder, "bin")
        clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        for install in installs:
            words = [programs / "python", "-m", *shlex.split(install), "--quiet", "--no-compile"]
            subprocess.run(words, cwd=PROJECT, env=clean, check=True)
        frozen = subprocess.check_output([programs / "pip", "freeze"], env=clean, text=True)
        print(*re.findall(r"(?m)^(?:onnxruntime|tokenizers|torch)==.*", frozen))
        words = [programs / command[0], *command[1:]]
        return subprocess.check_output(words, cwd=export, env=clean, text=True).splitlines()


def main() -> None:
    export = Path(sys.argv[1]).resolve()
    card = (export / "README.md").read_text(encoding="utf-8")
    [install] = re.findall(r"`(pip install [^`]*)`", card)
    [example] = re.findall(r"(?s)```python\n(.*?)```", card)
    [texts] = map(ast.literal_eval, re.findall(r"texts = (.*)", example))
    found = []
    for pins in ("", " -c constraints.txt"):
        lines = output_after([install + pins], ["python", "-c", example], export)
        found.append([line.rsplit(" ", 1) for line in lines])
    page = (PROJECT / "docs" / "export.md").read_text(encoding="utf-8")
    small = re.findall(r"(?m)^pip install .*", page.partition("## Without torch")[2])
    lines = output_after(small, ["predict", "--checkpoint", ".", "--json", *texts], export)
    found.append([(line["label"], line["confidence"]) for line in map(json.loads, lines)])
    for answers in found:
        for (label, share), own in zip(answers, Predictor.load(export).predict(texts), strict=True):
            if label != own.label or not math.isclose(float(share), own.confidence, abs_tol=1e-4):
                sys.exit(f"{label} at {share} is not {own}.")
    print("All three agree with Predictor.")


if __name__ == "__main__":
    main()
