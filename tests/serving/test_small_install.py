"""These tests cover deploy/, which installs what an export needs and leaves out torch."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import venv
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from sentilab import Predictor

ROOT = Path(__file__).parents[2]
RUN = ROOT / "tests/samples/v6/fused"


def requirements_of(project):
    return set(project["dependencies"]).union(*project["optional-dependencies"].values())


def test_the_small_install_repeats_the_projects_version_and_requirements():
    full, small = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "deploy")
    )
    assert small["version"] == f"{full['version']}+serve"
    assert small["requires-python"] == full["requires-python"]
    assert requirements_of(small) <= requirements_of(full)
    assert set(full["optional-dependencies"]["serve"]) <= set(small["dependencies"])
    assert any(name.startswith("torch") for name in full["dependencies"])


@pytest.mark.slow
def test_a_fresh_environment_serves_an_export_without_torch(tmp_path):
    for folder in ("deploy", "src"):  # pip builds in the folder that it installs.
        leftovers = shutil.ignore_patterns("build", "__pycache__", "*.egg-info")
        shutil.copytree(ROOT / folder, Path("checkout", folder), ignore=leftovers)
    venv.create("small")
    programs = tmp_path / "small" / ("Scripts" if os.name == "nt" else "bin")
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command):
        return subprocess.run(command, env=env, capture_output=True, text=True)

    pip = sys.executable, "-m", "pip", "--python", "small"
    installed = run(
        *pip, "install", "--no-compile", "-c", ROOT / "constraints.txt", "checkout/deploy"
    )
    if "Retrying" in installed.stderr and installed.returncode:
        pytest.skip("pip cannot reach a package index")
    assert installed.returncode == 0 and "ERROR" not in installed.stderr, installed.stderr
    assert run(*pip, "check").returncode == 0
    assert "torch" not in run(*pip, "list").stdout
    shutil.rmtree("checkout")

    predict = programs / "predict", "--checkpoint"
    assert "sentilab export" in run(*predict, RUN, "Fine.").stderr
    assert "[files]" in run(*predict, RUN / "export", "--input=a.csv", "--output=b.csv").stderr
    refusal = run(programs / "sentilab", "export", RUN).stderr
    assert refusal.endswith("pip install .\n") and "Traceback" not in refusal
    command = programs / "sentilab", "serve", RUN / "export", "--port=0"
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as server:
        try:
            port = int(server.stdout.readline().rpartition(b":")[2])
            with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as client:
                client.request("POST", "/predict", '{"texts": ["A fine film."], "explain": true}')
                [found] = json.load(client.getresponse())["predictions"]
                for path in ("/", "/docs", "/metrics"):
                    client.request("GET", path)
                    response = client.getresponse()
                    assert response.read() and response.status == 200
        finally:
            server.kill()
    [expected] = Predictor.load(RUN).predict("A fine film.")
    assert found["probabilities"] == pytest.approx(expected.probabilities, abs=1e-4)
