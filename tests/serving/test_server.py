"""These tests send requests to `sentilab serve` over loopback."""

import hashlib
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
from sentilab.inference.explain import Word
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
    from sentilab.serving.server import build_server, listen

    model = EXPORT.parents[2] / request.param if hasattr(request, "param") else demo_run
    predictor, free, batches = Predictor.load(model), threading.Event(), []
    apps, logits = [create_app(predictor, Decision())], predictor.logits

    async def newest_app(scope, receive, send):
        await apps[-1](scope, receive, send)

    def held_up(rows, *_):
        batches.append(len(rows))
        free.wait()
        return logits(rows)

    predictor.logits = held_up
    free.set()
    server = build_server(newest_app)
    with listen("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        yield SimpleNamespace(
            port=port, free=free, batches=batches, predictor=predictor, restart_with=apps.append
        )
        free.set()
        server.should_exit = True
        thread.join()


def metrics_of(port):
    """Return the lines of /metrics, as a dict from each sample's name and labels to its value."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", "/metrics")
        lines = connection.getresponse().read().decode().splitlines()
    samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
    return {name: float(value) for name, _, value in samples}


@pytest.fixture
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path).new_page()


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


def test_a_large_request_takes_turns_with_a_small_one(served, monkeypatch):
    monkeypatch.setattr("sentilab.serving.batching.BATCH_BYTES", 200)
    texts = [f"{word:100}" for word in ["wonderful", "dull", "awful"] * 2]
    served.free.clear()
    with ThreadPoolExecutor(2) as pool:
        large = pool.submit(ask, served.port, {"texts": texts})
        wait_until_waiting(served.port, 6)
        pool.submit(ask, served.port, {"texts": ["Fine."]})
        wait_until_waiting(served.port, 7)
        served.free.set()
    assert served.batches == [2, 3, 2]  # The small request did not wait for the large one's end.
    found = [(one["text"], one["label"]) for one in large.result()[1]["predictions"]]
    assert found == [(one.text, one.label) for one in served.predictor.predict(texts)]


def test_an_explanation_holds_up_no_prediction_and_ends_when_its_client_leaves(served):
    started, go_on, chunks = threading.Event(), threading.Event(), []

    def held_up(rows):
        chunks.append(len(rows))
        started.set()
        go_on.wait(60)
        return np.zeros(len(rows))

    served.predictor._evidence = held_up
    with closing(HTTPConnection("127.0.0.1", served.port)) as client:
        client.request("POST", "/predict", json.dumps({"texts": ["dull " * 900], "explain": True}))
        assert started.wait(60)
        assert ask(served.port, {"texts": ["Fine."]})[0] == 200 and len(chunks) == 1
    wait_until_waiting(served.port, 0)
    go_on.set()
    assert ask(served.port, {"texts": ["Fine"], "explain": True})[0] == 200
    assert chunks[0] < 100 and chunks[1:] == [2]


def test_a_stalled_upload_takes_room_in_the_queue_and_then_times_out(served, monkeypatch):
    monkeypatch.setattr("sentilab.serving.batching.MAX_WAITING_BYTES", 1000)
    half_sent = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n\r\n"
    with socket.create_connection(("127.0.0.1", served.port), 60) as client:
        client.sendall(half_sent + b" " * 990)
        while metrics_of(served.port)["sentilab_waiting_bytes"] != 990:
            time.sleep(0.005)
        assert ask(served.port, {"texts": ["Fine."]})[0] == 503
    monkeypatch.setattr("sentilab.serving.app.UPLOAD_SECONDS", 0.05)
    with socket.create_connection(("127.0.0.1", served.port), 60) as client:
        client.sendall(half_sent + b"{")
        assert client.makefile("rb").read().startswith(b"HTTP/1.1 408")
    assert metrics_of(served.port)["sentilab_waiting_bytes"] == 0


def test_stalled_headers_are_cut_off_but_a_request_that_waits_is_not(served, monkeypatch):
    monkeypatch.setattr("sentilab.serving.server.IDLE_SECONDS", 0.2)
    served.free.clear()
    with closing(HTTPConnection("127.0.0.1", served.port, timeout=60)) as patient:
        patient.request("POST", "/predict", json.dumps({"texts": ["Fine."]}))
        for _ in range(3):
            with socket.create_connection(("127.0.0.1", served.port), 60) as stalled:
                stalled.sendall(b"POST /predict HTTP/1.1\r\nHost: loc")
                assert stalled.recv(1000) == b""
        served.free.set()
        assert patient.getresponse().status == 200


def test_an_offer_to_upgrade_to_http2_is_declined_quietly(served, capfd):
    offer = {
        "Connection": "Upgrade, HTTP2-Settings",
        "Upgrade": "h2c",
        "HTTP2-Settings": "AAMAAABk",
    }
    body = {"texts": ["A fine film."]}
    assert ask(served.port, body, headers=offer) == ask(served.port, body)
    assert capfd.readouterr().err == ""


def test_a_closing_slash_never_leads_to_the_servers_own_address(served):
    body = {"texts": ["A fine film."]}
    assert ask(served.port, body, "/predict/") == ask(served.port, body)
    assert ask(served.port, path="/health/")[0] == 200
    with closing(HTTPConnection("127.0.0.1", served.port)) as connection:
        connection.request("GET", "/docs/")
        assert connection.getresponse().headers["Location"] == "../docs"


def test_every_response_names_the_weights_by_their_hash(served, demo_run):
    expected = hashlib.sha256((demo_run / "model/model.safetensors").read_bytes()).hexdigest()[:16]
    assert ask(served.port, {"texts": []})[1]["model_hash"] == expected
    for path, host in (("/health", "localhost"), ("/none", "localhost"), ("/", "other.test")):
        with closing(HTTPConnection("127.0.0.1", served.port)) as connection:
            connection.request("GET", path, headers={"Host": host})
            assert connection.getresponse().headers["X-Model-Hash"] == expected


def test_a_model_without_a_file_is_named_by_its_tensors(demo_run):
    from sentilab.serving.model_info import describe_model

    loaded = Predictor.load(demo_run)
    predictor = Predictor(loaded.spec, loaded.model, Path("owner/name"))
    before = describe_model(predictor, Decision()).model_hash
    assert describe_model(predictor, Decision()).model_hash == before
    next(predictor.model.parameters()).data += 1
    assert describe_model(predictor, Decision()).model_hash != before


def test_the_metrics_count_requests_and_answers_and_hold_no_text(served):
    ask(served.port, {"texts": ["The secret was wonderful.", "A wonderful cast.", ""]})
    ask(served.port, {"texts": ["Bus"], "min_confidence": 1}, "/predict/")
    ask(served.port, {"secret": 1})
    ask(served.port, path="/secret")
    expected = {
        'requests_total{route="/predict",status="200"}': 2,
        'requests_total{route="/predict",status="422"}': 1,
        'requests_total{route="other",status="404"}': 1,
        'request_seconds_count{route="/predict"}': 3,
        'labels_total{label="positive"}': 2,
        'labels_total{label="negative"}': 0,
        'texts_total{outcome="no_label"}': 1,
        'texts_total{outcome="empty"}': 1,
        "confidence_count": 3,
        "waiting_texts": 0,
    }
    found = metrics_of(served.port)
    assert {name: found[f"sentilab_{name}"] for name in expected} == expected
    assert "secret" not in str(found)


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


@pytest.mark.parametrize("served", ["v5/mixed", "v5/multilabel", "v5/regression"], indirect=True)
def test_the_docs_show_a_true_example_and_only_the_options_that_the_model_takes(served):
    api = ask(served.port, path="/openapi.json")[1]
    route = api["paths"]["/predict"]["post"]
    body = route["requestBody"]["content"]["application/json"]
    answer = route["responses"]["200"]["content"]["application/json"]["example"]
    assert ask(served.port, body["example"]) == (200, answer)

    plain = {"texts": ["so superb"], "explain": True}
    fields = api["components"]["schemas"]["PredictionSchema"]["properties"]
    assert ask(served.port, plain)[1]["predictions"][0].keys() == fields.keys()
    options = {"top_k": 1, "min_confidence": 0.5, "threshold": 0.5}
    for name, value in (options | {"explain_label": served.predictor.labels[0]}).items():
        expected = 200 if name in body["schema"]["properties"] else 422
        assert ask(served.port, plain | {name: value})[0] == expected, name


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
    assert ask(served.port, {"texts": []})[1]["predictions"] == []
    described = ask(served.port, path="/openapi.json")[1]["paths"]["/predict"]["post"]
    assert [*described["responses"]] == ["200", "403", "408", "413", "415", "422", "503"]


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
    assert json.loads(reply)["predictions"] == expected.json_lines()
    assert server.returncode == 0


def test_the_page_works_by_keyboard_on_a_phone_and_keeps_text_as_text(served, page):
    from playwright import sync_api as playwright

    served.predictor.labels[:] = "bad" * 30, MARKUP
    served.predictor.model.penalty = None  # The markup's unfamiliar tokens would mute every word.
    text = f"😀😀 {MARKUP} The acting was wonderful. {'w' * 90}"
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
    top_of = {name: page.locator(name).bounding_box()["y"] for name in ("#unread", "#words")}
    assert top_of["#unread"] < top_of["#words"]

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
    assert '"model_hash"' in page.text_content("main")
    assert all(f"127.0.0.1:{served.port}" in address for address in addresses)


@pytest.mark.parametrize("served", ["v5/multilabel"], indirect=True)
def test_the_page_shows_which_labels_apply_and_follows_a_restart_with_scores(served, page):
    from playwright.sync_api import expect

    from sentilab.serving.app import create_app

    # The likeliest label misses its threshold, and the second likeliest reaches its own.
    predictor, text = served.predictor, "so superb, the handle broke"
    probabilities = predictor.predict(text)[0].probabilities
    first, second, *_ = sorted(probabilities, key=probabilities.get, reverse=True)
    predictor.task.thresholds = [0.0 if name == second else 1.0 for name in predictor.labels]
    served.restart_with(create_app(predictor, Decision()))
    page.goto(f"http://127.0.0.1:{served.port}/")
    page.fill("#text", text)
    page.get_by_role("button", name="Find labels").click()
    expect(page.get_by_role("status")).to_have_text(second)
    expect(page.locator("#why")).to_have_text(f"Why does “{second}” apply?")
    [given] = page.locator("#classes tr.given").all_text_contents()
    assert second in given and given.startswith("✓") and given.endswith("%0.00%")
    page.get_by_label("Label to explain").select_option(first)
    expect(page.locator("#why")).to_have_text(f"Why does “{first}” not apply?")

    scorer = Predictor.load(EXPORT.parents[2] / "v5/regression")
    effects = {"superb": 9, "so": -0.001, ",": 8, "Superb": -7}
    scorer.explain_prediction = lambda prediction, *_: [
        Word(word, (start := prediction.text.index(word)), start + len(word), effect)
        for word, effect in effects.items()
        if word in prediction.text
    ]
    served.restart_with(create_app(scorer, Decision()))
    page.fill("#text", "so superb, Superb")
    page.keyboard.press("Control+Enter")
    scale = f"on a scale from {scorer.task.lowest:.3g} to {scorer.task.highest:.3g}"
    expect(page.get_by_role("status")).to_contain_text(scale)
    assert "regression" in page.text_content("#model") and page.text_content("button") == "Score"
    assert "probably between" in page.text_content("#meaning")
    assert page.text_content("#strongest") == "Higher: superb"
    page.fill("#text", "so")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#strongest")).to_have_text("No single word moves the answer much.")
    assert page.locator("#words mark").count() == 0
    assert metrics_of(served.port)["sentilab_score_count"] == 2
