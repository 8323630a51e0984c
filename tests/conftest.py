import gc
import json
import os
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from support import ALONE, TINY, TINY_LM, Outcome

from sentilab.cli import main, predict, train
from sentilab.data.demo import load_demo

# The commands under test must not see IMDB_PATH. pytest's workers inherit the new name.
REAL_IMDB = os.environ.setdefault("SENTILAB_REAL_IMDB", os.environ.pop("IMDB_PATH", ""))
COMMANDS = {"train": train.main, "predict": predict.main, "sentilab": main.main}
# Otherwise each Hydra config makes the garbage collector walk through all of torch's objects.
gc.set_threshold(100_000)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["SENTILAB_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    # Tiny models gain nothing from more threads, in this process or in a child.
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capfd):
    """Return a function that runs a command in this process and returns its Outcome."""

    def run(name, *arguments):
        capfd.readouterr()
        code = COMMANDS[name]([str(argument) for argument in arguments])
        return Outcome(code, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory, private_cache):
    """Return the folder of a run of `train experiment=demo`, with the shipped settings."""
    run = tmp_path_factory.mktemp("demo") / "outputs" / "run"
    assert train.main(["experiment=demo", "trainer.device=cpu", f"hydra.run.dir={run}"]) == 0
    return run


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory, private_cache):
    run = tmp_path_factory.mktemp("tiny") / "run"
    assert train.main([*TINY, f"hydra.run.dir={run}"]) == 0
    return run


@pytest.fixture(scope="session")
def plain_run(tmp_path_factory, private_cache):
    """Return the folder of a run of a Transformer without a linear member."""
    run = tmp_path_factory.mktemp("plain") / "run"
    assert train.main([*ALONE, *TINY, f"hydra.run.dir={run}"]) == 0
    return run


@pytest.fixture(scope="session")
def gpt_run(tmp_path_factory, private_cache):
    run = tmp_path_factory.mktemp("gpt") / "run"
    assert train.main([*TINY_LM, "recipe=gpt", f"hydra.run.dir={run}"]) == 0
    return run


@pytest.fixture(scope="session")
def mlm_run(tmp_path_factory, private_cache):
    run = tmp_path_factory.mktemp("mlm") / "run"
    assert train.main([*TINY_LM, "recipe=mlm", f"hydra.run.dir={run}"]) == 0
    return run


@pytest.fixture(scope="session")
def published_bert(tmp_path_factory):
    from published_models import publish

    publish(folder := tmp_path_factory.mktemp("published") / "bert")
    return folder


@pytest.fixture(scope="session")
def real_imdb():
    if not REAL_IMDB:
        pytest.skip("IMDB_PATH does not point to the IMDB corpus")
    return f"data.path={REAL_IMDB}"


@pytest.fixture(scope="session")
def imdb_run(real_imdb, tmp_path_factory, private_cache):
    """Return the folder of a short `fast` run on real reviews."""
    run = tmp_path_factory.mktemp("imdb") / "run"
    short = "data.unlabeled_size=3000", "trainer.token_budget=700000", f"hydra.run.dir={run}"
    assert train.main(["experiment=sampled", "recipe=fast", real_imdb, *short]) == 0
    return run


@pytest.fixture
def small_imdb(tmp_path):
    """Return a folder of synthetic reviews in the layout of the hub's IMDB."""
    rows = load_demo(7).train
    folder = tmp_path / "small imdb" / "plain_text"
    folder.mkdir(parents=True)
    order = sorted(range(120), key=lambda row: (row >= 80, rows.targets[row]))
    # Three of the unlabeled texts are test reviews.
    unlabeled = rows.texts[120:200] + rows.texts[80:83]
    parts = {
        "train": ([rows.texts[row] for row in order[:80]], rows.targets[order[:80]]),
        "test": ([rows.texts[row] for row in order[80:]], rows.targets[order[80:]]),
        "unsupervised": (unlabeled, [-1] * len(unlabeled)),
    }
    for split, (texts, labels) in parts.items():
        table = pa.table({"text": texts, "label": labels})
        pq.write_table(table, folder / f"{split}-00000-of-00001.parquet")
    return folder.parent


class StandInHub(BaseHTTPRequestHandler):
    """A StandInHub serves `server.folder` as every repository of the Hugging Face hub.

    If `server.refusal` is set, every request gets that status. If `server.token` is set, requests
    need that token. The owner "old" redirects to "new".
    """

    def do_GET(self):
        self.server.requests.append(self.path)
        path, folder = unquote(urlparse(self.path).path), self.server.folder
        files = {f.relative_to(folder).as_posix(): f for f in folder.rglob("*") if f.is_file()}
        status, body, headers = 200, b"", {"X-Repo-Commit": "c" * 40}
        moved = self.path.replace("/old/", "/new/")
        if self.server.refusal:
            status = self.server.refusal
        elif moved != self.path:
            status, headers["Location"] = 307, moved
        elif self.server.token and self.headers["Authorization"] != f"Bearer {self.server.token}":
            status = 401
            headers |= {"X-Error-Code": self.server.denial, "X-Error-Message": "Ask the owner."}
        elif "/tree/" in path:
            sizes = {name: file.stat().st_size for name, file in files.items()}
            tree = [{"type": "file", "path": n, "size": sizes[n], "oid": "0" * 40} for n in files]
            body = json.dumps(tree).encode()
        elif path.startswith("/api/"):
            siblings = [{"rfilename": name} for name in files]
            body = json.dumps({"id": "a/b", "sha": "c" * 40, "siblings": siblings}).encode()
        elif file := files.get(path.partition("/resolve/")[2].partition("/")[2]):
            body = file.read_bytes()
            headers["ETag"] = f'"{sha1(body).hexdigest()}"'
        else:
            status, headers["X-Error-Code"] = 404, "EntryNotFound"
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(small_imdb, tmp_path):
    """Yield a stand-in for the hub on loopback. Pass `hub.env` to a new process to use it."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), StandInHub)
    server.folder, server.refusal, server.requests = small_imdb, None, []
    server.token, server.denial = None, "GatedRepo"
    server.env = os.environ | {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HOME": str(tmp_path / "hf"),
        "HF_HUB_CACHE": str(tmp_path / "hf" / "hub"),
        "HF_HUB_OFFLINE": "0",
        "SENTILAB_CACHE": str(tmp_path / "cache"),
    }
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
