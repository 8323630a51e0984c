"""`sentilab serve` under load from wrk, beside a FastAPI route that does nothing.

pip install ".[bench]" && python scripts/serving.py MODEL TEXTS.csv      wrk must be on PATH

Each request holds one of the texts. The server and wrk share this machine's cores.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from measuring import Figures, installed, print_table
from suite_peers import read

CLIENTS, SECONDS, LONG_RUN, MOST_ROUNDS = (1, 16, 64), 8, 100_000, 60
BARE = """
from fastapi import FastAPI
from sentilab.serving.server import address_of, listen, serve
app, listener = FastAPI(), listen("127.0.0.1", 0)
@app.post("/predict")
async def nothing():
    return {}
print(address_of(listener), flush=True)
serve(app, listener)
"""
WRK = """
local requests, turn = {}, 0
function init(args)
  for body in io.lines(args[1]) do
    table.insert(requests, wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body))
  end
end
function request()
  turn = turn % #requests + 1
  return requests[turn]
end
function done(all, latency)
  local e = all.errors
  print(all.requests, all.duration, latency:percentile(50), latency:percentile(99),
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


@contextmanager
def running(*command: object) -> Iterator[tuple[str, psutil.Process]]:
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip() + "/predict", psutil.Process(server.pid)
        finally:
            server.terminate()


def load(address: str, clients: int, folder: Path, seconds: int = SECONDS) -> Figures:
    command = ["wrk", "-t1", f"-c{clients}", f"-d{seconds}", "-s", folder / "wrk.lua", address]
    last = subprocess.check_output([*command, "--", folder / "bodies"], text=True).splitlines()[-1]
    requests, microseconds, p50, p99, errors = map(float, last.split())
    rate = 1e6 * requests / microseconds
    return {"requests": requests, "rate": rate, "p50": p50, "p99": p99, "errors": errors}


def cells(run: Figures) -> list[str]:
    return [f"{run['rate']:,.0f}", f"{run['p50'] / 1000:.1f}", f"{run['p99'] / 1000:.1f}"]


def main(model: str, texts: str, folder: Path) -> None:
    (folder / "wrk.lua").write_text(WRK)
    (folder / "bodies").write_text("\n".join(json.dumps({"texts": [t]}) for t in read(texts)[0]))
    with (
        running(installed("sentilab"), "serve", model, "--port=0") as (ours, process),
        running(sys.executable, "-c", BARE) as (bare, _),
    ):
        for address in (ours, bare):
            load(address, max(CLIENTS), folder, seconds=2)  # to warm up
        rows, runs, memory = [], [], []
        for clients in CLIENTS:
            own, other = load(ours, clients, folder), load(bare, clients, folder)
            rows.append([clients, *cells(own), *cells(other), f"{own['rate'] / other['rate']:.2f}"])
            runs.append(own)
        each = ["requests/s", "p50, ms", "p99, ms"]
        print_table(
            ["Clients", "Ours, " + each[0], *each[1:], "Bare, " + each[0], *each[1:], "Ratio"], rows
        )
        while (count := sum(run["requests"] for run in runs[len(CLIENTS) :])) < LONG_RUN:
            if len(memory) == MOST_ROUNDS:
                break
            memory.append(process.memory_info().rss)
            runs.append(load(ours, max(CLIENTS), folder))
        memory.append(process.memory_info().rss)
    print(f"Errors: {sum(run['errors'] for run in runs):.0f}. Over {count:,.0f} more requests,")
    print(f"memory went {', '.join(f'{size / 1e6:.0f}' for size in memory)} MB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(*sys.argv[1:], Path(scratch))
