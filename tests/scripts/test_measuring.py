import runpy
import shutil
from importlib import resources
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "scripts" / "measuring.py"


def test_a_figure_is_remembered_only_for_the_same_product_and_inputs(monkeypatch):
    for package in ("sentilab", "sentilab.conf"):
        shutil.copytree(str(resources.files(package)), package, ignore=lambda *_: ["__pycache__"])
    monkeypatch.setattr(resources, "files", Path)
    fresh = iter(range(9))

    def figure(*inputs):
        return runpy.run_path(str(SCRIPT))["remembered"]("a", lambda: next(fresh), *inputs)

    assert [figure(), figure(), figure("lr=1")] == [0, 0, 1]
    for expected, file in enumerate(["sentilab/metrics.py", "sentilab.conf/model/fast.yaml"], 2):
        Path(file).write_text("# changed")
        assert figure() == expected
