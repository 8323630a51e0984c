"""These tests send requests to `sentilab serve` over loopback."""

import json
import shutil
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import command_line

from sentilab import Predictor
from sentilab.data.demo import load_demo
from sentilab.tasks.prediction import Decision

uvicorn = pytest.importorskip("uvicorn", reason="needs the serve extra")
EXPORT = Path(__file__).parents[1] / "samples/v2/tuned/export"
MARKUP = "<img src=x onerror=alert(1)>"


def ask(port, body=None, path="/predict", headers=None):
    if isinstance(body, dict):
        body = json.dumps(body)
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = connection.getresponse()
        return response.status, json.loads(response.read())


@pytest.fixture
def served(demo_run, request):
    """Serve a model in this process, so that a test can block the model and see its batches."""
    from sentilab.serving.app import create_app
    from sentilab.serving.server import listen

    model = EXPORT.parents[2] / request.param if hasattr(request, "param") else demo_run
    predictor, free, batches = Predictor.load(model), threading.Event(), []
    logits = predictor.logits

    def held_up(rows, *_):
        batches.append(len(rows))
        free.wait()
        return logits(rows)

    predictor.logits = held_up
    free.set()
    server = uvicorn.Server(uvicorn.Config(create_app(predictor, Decision()), log_config=None))
    with listen("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        yield SimpleNamespace(port=port, free=free, batches=batches, predictor=predictor)
        free.set()
        server.should_exit = True
        thread.join()


def wait_until_waiting(port, texts):
    while ask(port, path="/health")[1]["waiting"] != texts:
        time.sleep(0.005)


def test_waiting_requests_share_a_batch_and_keep_their_own_answers(served, demo_run, monkeypatch):
    monkeypatch.setattr("sentilab.serving.batching.MAX_WAITING", 24)
    texts, alone = load_demo(1).test.texts, Predictor.load(demo_run)
    options = [{"top_k": 1}, {"min_confidence": 1}, {}] * 4
    bodies = [{"texts": [texts[n], ""], **own} for n, own in enumerate(options)]
    served.free.clear()
    with ThreadPoolExecutor(len(bodies)) as pool:
        replies = pool.map(lambda body: ask(served.port, body), bodies)
        # This shows that /health answers while the model is busy.
        wait_until_waiting(served.port, 24)
        refusal = ask(served.port, {"texts": ["One too many."]})
        served.free.set()
    assert refusal == (503, {"detail": "The queue is full. Try again shortly."})
    assert len(served.batches) <= 2
    for body, (_, reply) in zip(bodies, replies, strict=True):
        for found, answer in zip(reply["predictions"], alone.predict(**body), strict=True):
            assert found == asdict(answer) | {
                "confidence": pytest.approx(answer.confidence, abs=1e-5),
                "probabilities": pytest.approx(answer.probabilities, abs=1e-5),
            }
    assert ask(served.port, path="/health")[1]["waiting"] == 0


def test_clients_that_leave_free_the_queue_and_are_not_scored(served, monkeypatch):
    monkeypatch.setattr("sentilab.serving.batching.MAX_WAITING", 12)
    served.free.clear()
    clients = [HTTPConnection("127.0.0.1", served.port) for _ in range(4)]
    for number, client in enumerate(clients, 1):
        client.request("POST", "/predict", json.dumps({"texts": ["Gone."] * 3}))
        wait_until_waiting(served.port, 3 * number)
    for client in clients:
        client.close()
    wait_until_waiting(served.port, 0)
    with ThreadPoolExecutor(1) as pool:
        live = pool.submit(ask, served.port, {"texts": ["Still here."] * 2})
        wait_until_waiting(served.port, 2)
        served.free.set()
    assert live.result()[0] == 200
    assert served.batches == [3, 2]  # The first request had already reached the model.


def test_requests_from_programs_and_the_servers_own_page_are_answered_but_not_cross_site_ones(
    served,
):
    def status(headers):
        return ask(served.port, {"texts": ["Fine."]}, headers=headers)[0]

    # This is the content type that `curl -d` sends.
    assert status({"Content-Type": "application/x-www-form-urlencoded"}) == 200
    for host in ("127.0.0.1:8000", "localhost:9000", "[::1]:8000", "localhost"):
        assert status({"Host": host, "Origin": f"http://{host}"}) == 200
    for origin in ("https://other.test", "null", "http://127.0.0.1:1", ""):
        assert status({"Origin": origin}) == 403
    for host in ("other.test:8000", "localhost.other.test", "127.0.0.1.other.test"):
        assert status({"Host": host, "Origin": f"http://{host}"}) == 403
        code, reply = ask(served.port, path="/health", headers={"Host": host})
        assert code == 403 and "--allow-host" in reply["detail"]
    assert status({"Content-Type": "text/plain;charset=UTF-8"}) == 415


@pytest.mark.parametrize("path", ["/health", "/"])
def test_head_answers_as_get_does(served, path):
    with closing(HTTPConnection("127.0.0.1", served.port)) as connection:
        connection.request("HEAD", path)
        assert connection.getresponse().status == 200


def test_the_example_that_the_docs_page_fills_in_gets_a_label(served):
    described = ask(served.port, path="/openapi.json")[1]["paths"]["/predict"]["post"]
    example = described["requestBody"]["content"]["application/json"]["example"]
    assert ask(served.port, example)[1]["predictions"][0]["label"] in served.predictor.labels


def test_a_bad_request_gets_its_cause_in_json(served):
    bad = ["", "[", "[]", "[" * 5000, b'{"texts": ["\xff"]}', '{"texts": ["\\ud800"]}']
    bad += ['{"texts": [], "min_confidence": NaN}', {"text": "a"}, {"texts": "a"}, {"texts": [1]}]
    bad += [{"texts": ["a"] * 1001}, {"texts": [], "top_k": 0}, {"texts": [], "topk": 1}]
    bad += [{"texts": ["a", "b"], "explain": True}]
    for body in bad:
        status, reply = ask(served.port, body)
        assert (status, type(reply["detail"])) == (422, str), body
    # The first body is sent with its length, and the second in chunks.
    for body in (b" " * 4_000_001, [b" " * 2_000_001] * 2):
        assert ask(served.port, body)[0] == 413
    assert ask(served.port, {"texts": []}) == (200, {"predictions": []})
    described = ask(served.port, path="/openapi.json")[1]["paths"]["/predict"]["post"]
    assert [*described["responses"]] == ["200", "403", "413", "415", "422", "503"]


def test_unusual_characters_never_cause_a_server_error(served):
    rng = np.random.default_rng(0)
    pieces = [
        "\0",
        "\u200b",
        "\ufffe",
        "😀",
        "e\u0301",
        "\u202e",
        " ",
        "\n",
        "[SEP]",
        "<br />",
        "a",
    ]
    for _ in range(40):
        text = "".join(pieces[n] for n in rng.integers(len(pieces), size=rng.integers(6)))
        status, reply = ask(served.port, {"texts": [text], "explain": True, "top_k": 10**30})
        assert (status, reply["predictions"][0]["text"]) == (200, text)


def test_the_command_finishes_what_it_accepted_and_logs_no_text(cli):
    command = command_line("sentilab", "serve", EXPORT, "--port=0", "--top-k=1")
    command += ["--allow-host", "my.test"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        try:
            address = server.stdout.readline().decode()
            assert address.startswith("http://127.0.0.1:")
            port, body = int(address.rpartition(":")[2]), b'{"texts": ["My secret."]}'
            cli("sentilab", "serve", EXPORT, "--port", port).refused("in use", "--port")
            assert ask(port, {"texts": []}, headers={"Origin": "https://my.test"})[0] == 200
            assert ask(port, {"texts": []}, headers={"Host": "other.test"})[0] == 403
            with socket.create_connection(("127.0.0.1", port)) as client:
                head = b"POST /predict HTTP/1.1\r\nHost: my.test\r\nExpect: 100-continue\r\n"
                client.sendall(head + b"Content-Length: %d\r\n\r\n" % len(body))
                assert b"100 Continue" in client.recv(1000)
                server.send_signal(signal.SIGTERM)
                time.sleep(0.3)
                client.sendall(body)
                reply = client.makefile("rb").read().rpartition(b"\r\n")[2]
            assert b"secret" not in server.communicate(timeout=60)[0]
        finally:
            server.kill()
    expected = cli("predict", "--checkpoint", EXPORT, "--json", "--top-k=1", "My secret.")
    assert json.loads(reply) == {"predictions": expected.json_lines()}
    assert server.returncode == 0


def test_the_page_works_by_keyboard_on_a_phone_and_keeps_text_as_text(served):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on PATH")
    served.predictor.labels = ["bad" * 30, MARKUP]
    text = f"😀😀 {MARKUP} The acting was wonderful. {'w' * 90}"
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=path).new_page()
        page.set_viewport_size({"width": 320, "height": 640})
        page.goto(f"http://127.0.0.1:{served.port}/")
        playwright.expect(page.get_by_label("Text", exact=True)).to_be_focused()
        page.keyboard.press("Control+Enter")
        playwright.expect(page.get_by_role("alert")).to_have_text("Type a text first.")
        page.keyboard.insert_text(text)
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        playwright.expect(page.get_by_role("status")).to_contain_text(MARKUP)
        assert page.text_content("#words") == text
        assert "100.0" not in page.text_content("main") and "demo" in page.text_content("#model")
        assert "wonderful" in page.locator("#words .for").all_text_contents()
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 320

        assert page.is_hidden("#unread")
        served.predictor.spec.tokenizer.max_length = 8
        page.fill("#text", "😀 good bad dull the plot was not so very great")
        page.keyboard.press("Control+Enter")
        playwright.expect(page.locator("#words s")).to_contain_text("good bad dull the plot")
        assert page.is_visible("#unread")

        page.fill("#text", "wonderful " * 10_000)
        # The earlier answer was about another text.
        playwright.expect(page.get_by_role("status")).to_be_empty()
        served.free.clear()
        served.batches.clear()
        for _ in range(3):
            page.keyboard.press("Control+Enter")
        wait_until_waiting(served.port, 1)
        served.free.set()
        playwright.expect(page.locator("#words s")).to_contain_text("[…]")
        # One batch is the prediction, and the other is the explanation.
        assert len(served.batches) == 2
        page.context.set_offline(True)
        page.keyboard.press("Control+Enter")
        playwright.expect(page.get_by_role("alert")).to_contain_text("does not answer")
        assert page.is_hidden("#details") and not page.text_content("#verdict")

        page.context.set_offline(False)
        addresses = []
        page.on("request", lambda request: addresses.append(request.url))
        page.get_by_text("API docs").click()
        playwright.expect(page.get_by_text("min_confidence: number or null")).to_be_visible()
        assert all(f"127.0.0.1:{served.port}" in address for address in addresses)


@pytest.mark.parametrize("served", ["v5/multilabel", "v5/regression"], indirect=True)
def test_several_labels_and_scores_are_served_and_shown(served):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on PATH")
    [answer] = served.predictor.predict(text := "so superb, the handle broke")
    assert ask(served.port, {"texts": [text]}) == (200, {"predictions": [answer.as_json()]})
    is_score = hasattr(answer, "score")
    assert ask(served.port, {"texts": [text], "top_k": 1})[0] == (422 if is_score else 200)
    verdict = f"{answer.score:#.3g}, with a 90% interval" if is_score else ", ".join(answer.labels)
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=path).new_page()
        page.goto(f"http://127.0.0.1:{served.port}/")
        # Autofocus may come after the page has loaded.
        playwright.expect(page.locator("#text")).to_be_focused()
        page.keyboard.press("Control+Enter")
        playwright.expect(page.get_by_role("alert")).to_have_text("Type a text first.")
        page.fill("#text", text)
        page.keyboard.press("Control+Enter")
        playwright.expect(page.get_by_role("status")).to_contain_text(verdict or "No label applies")
        assert page.text_content("#words") == text
