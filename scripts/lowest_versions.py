"""This script runs the demo and an export at the lowest versions that pyproject.toml allows.

python scripts/lowest_versions.py FOLDER

FOLDER gets a virtual environment of several GB, which a second call reuses.
"""

import re
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
COMMANDS = [
    ["train", "experiment=demo", "hydra.run.dir=run"],
    ["predict", "--input", "rows.csv", "--output", "rows.xlsx", "--checkpoint", "run"],
    ["predict", "--input", "rows.xlsx", "--output", "rows.parquet", "--checkpoint", "run"],
    ["sentilab", "report", "run"],
    ["sentilab", "export", "run"],
]
# The commands above do not import these libraries, which only hub downloads need.
IMPORTS = "import datasets; from transformers import AutoTokenizer"


def lowest_pins() -> list[str]:
    """Return each requirement pinned to its lower bound: "torch>=2.9,<3" becomes "torch==2.9"."""
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    required = project["dependencies"] + project["optional-dependencies"]["onnx"]
    return [re.sub(r">=([^,]+).*", r"==\1", requirement) for requirement in required]


def main() -> None:
    """Install the lowest versions into the folder that argv names, and run the commands there."""
    [folder] = map(Path, sys.argv[1:])
    programs, pins = folder.resolve() / "bin", lowest_pins()
    if not programs.exists():
        venv.create(folder, with_pip=True)
    install = [programs / "pip", "install", "--quiet", "--no-compile", "--only-binary=numpy,scipy"]
    subprocess.run([*install, *pins, "--editable", PROJECT], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "rows.csv").write_text("text\nThe plot was dull.\nThe cast was great.\n")
        for program, *arguments in [*COMMANDS, ["python", "-c", IMPORTS]]:
            print("$", program, *arguments, flush=True)
            subprocess.run([programs / program, *arguments], cwd=scratch, check=True)
    print("All of it ran with", ", ".join(pins))


if __name__ == "__main__":
    main()
