import json
import re
import shutil
import subprocess
import time
from urllib.request import ProxyHandler, Request, build_opener

from support import command_line

JSON = {"Content-Type": "application/json"}


def test_tensorboards_own_server_sorts_and_filters_runs_of_every_kind(tiny_run, plain_run, gpt_run):
    for name, run in {"fast": tiny_run, "plain": plain_run, "gpt": gpt_run}.items():
        shutil.copytree(run / "tensorboard", f"logs/{name}")
    command = command_line("tensorboard", "--logdir=logs", "--host=127.0.0.1", "--port=0")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"http://127\S+/", line) for line in server.stderr)
            address = next(filter(None, found))[0]

            def ask(route, **request):
                body = json.dumps(request).encode()
                sent = Request(f"{address}data/plugin/hparams/{route}", body, JSON)
                return json.load(build_opener(ProxyHandler({})).open(sent, timeout=60))

            def groups(*columns):
                statuses = ["STATUS_SUCCESS", "STATUS_UNKNOWN"]
                request = {"colParams": columns, "allowedStatuses": statuses, "sliceSize": 9}
                return ask("session_groups", **request).get("sessionGroups", [])

            for _ in range(300):
                if len(groups()) == 3:
                    break
                time.sleep(0.1)
            experiment = ask("experiment")
            rate = {"hparam": "trainer.embedding_eps", "order": "ORDER_DESC"}
            crop = {"hparam": "trainer.crop", "excludeMissingValues": True}
            ordered = groups(rate)
            filtered = groups(crop | {"filterInterval": {"minValue": 100, "maxValue": 200}})
        finally:
            server.kill()
    types = {column["name"]: column["type"] for column in experiment["hparamInfos"]}
    assert types["trainer.crop"] == types["trainer.clip_norm"] == "DATA_TYPE_FLOAT64"
    tags = {column["name"]["tag"] for column in experiment["metricInfos"]}
    assert {"final/test_accuracy", "final/test_perplexity"} <= tags
    assert (ordered[0]["name"], [group["name"] for group in filtered]) == ("fast", ["fast"])
