"""The library must leave the global state of the calling process unchanged."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from support import TINY

from sentilab import Predictor
from sentilab.data.demo import load_demo
from sentilab.utils.threads import use_threads

HOST = """
import csv, ctypes, logging, os, pickle, random, signal, sys, threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import hydra, numpy, torch
from hydra.core.global_hydra import GlobalHydra

def state():
    ours, root = logging.getLogger("sentilab"), logging.getLogger()
    return {
        "generators": pickle.dumps([random.getstate(), numpy.random.get_state()]),
        "torch": torch.get_rng_state().tolist(),
        "threads": torch.get_num_threads(),
        "new thread": ThreadPoolExecutor(1).submit(torch.get_num_threads).result(),
        "logging": [(log.level, log.propagate, log.handlers[:]) for log in (ours, root)],
        "hooks": [sys.excepthook, threading.excepthook, *map(signal.getsignal, (2, 15))],
        "rest": [os.getcwd(), csv.field_size_limit(), sys.argv[:], GlobalHydra.instance().hydra],
    }

def unchanged(after):
    now = state()
    assert now == before, (after, [name for name in now if now[name] != before[name]])

def forbidden(*_):
    raise AssertionError("a setting of the whole process")

torch.set_num_threads(2)
hydra.initialize(None, version_base="1.3")
open("a.csv", "w").write("text,label\\n" + "good,a\\nbad,b\\n" * 9)
sys.addaudithook(lambda name, what: name == "ctypes.dlsym" and "mallopt" in what and forbidden())
before = state()

import sentilab
from sentilab.config import FileOptions
from sentilab.readers.records import read_file
read_file(Path("a.csv"), FileOptions())
unchanged("reading")
run = sentilab.train(*sys.argv[1:])
unchanged("train")
model = sentilab.TextClassifier("nbsvm", overrides={"tokenizer": "trained"})
model.fit(["a", "b"] * 9, [0, 1] * 9)
unchanged("fit")
torch.set_num_threads = forbidden
run.predictor().predict(["a fine film"] * 1000)
sentilab.Predictor.load(run.path / "checkpoints" / "train.pt")
unchanged("predict")
"""


def test_the_library_leaves_the_callers_global_state_unchanged():
    done = subprocess.run([sys.executable, "-c", HOST, *TINY], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_one_predictor_serves_several_threads(tiny_run):
    predictor, texts = Predictor.load(tiny_run), load_demo(1).test.texts

    def answers(start):
        return predictor.predict(texts[start:]), predictor.explain(texts[start])

    starts = range(0, 1000, 125)
    with use_threads(2), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answers, starts)) == list(map(answers, starts))
