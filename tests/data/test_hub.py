"""These tests download from a stand-in for the Hugging Face hub on loopback."""

import itertools
import logging
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from huggingface_hub.errors import HfHubHTTPError
from published_models import use_stand_in
from support import in_new_process, result_of
from transformers import AutoTokenizer

from sentilab.config import TokenizerConfig
from sentilab.data import hub as hub_files
from sentilab.data import tokenizer_files
from sentilab.data.demo import load_demo
from sentilab.data.tokenizer_choice import choose_tokenizer
from sentilab.data.tokenizer_files import load_pretrained
from sentilab.data.vocabulary import build_tokenizer
from sentilab.errors import UserError
from sentilab.launch.compose import plan
from sentilab.readers import named_splits

QUICK = ["model.d_model=8", "model.num_heads=1", "trainer.epochs=1", "trainer.threads=1"]


@pytest.mark.slow
def test_imdb_and_the_tokenizer_download_once_and_then_work_offline(hub, tiny_run):
    shutil.copy(tiny_run / "model" / "tokenizer.json", hub.folder)
    (hub.folder / "tokenizer_config.json").write_text(
        '{"tokenizer_class": "PreTrainedTokenizerFast"}'
    )
    in_new_process("train", *QUICK, "hydra.run.dir=online", env=hub.env).ok()
    assert any("datasets/stanfordnlp/imdb" in path for path in hub.requests)
    assert any("bert-base-uncased" in path for path in hub.requests)

    hub.refusal, hub.requests = 503, []
    in_new_process("train", *QUICK, "hydra.run.dir=offline", env=hub.env).ok()
    assert hub.requests == []
    online, offline = result_of("online"), result_of("offline")
    assert (online["n_train"] + online["n_val"], online["n_test"]) == (80, 40)
    assert online["fingerprints"] == offline["fingerprints"]
    assert len(online["sentences"]) == 3


@pytest.mark.parametrize("trouble, cause", [(403, "403"), (503, "503"), ("unreachable", "refused")])
def test_a_failing_hub_gives_one_error_message(
    cli, hub, monkeypatch, caplog, tmp_path, trouble, cause
):
    use_stand_in(hub, monkeypatch)
    monkeypatch.setattr(logging.getLogger("huggingface_hub"), "propagate", True)
    hub.refusal = trouble
    if trouble == "unreachable":
        hub.shutdown()
        hub.server_close()
    outcome = cli("train", "experiment=sampled")
    outcome.refused(cause, "IMDB_PATH", "experiment=demo")
    assert len(outcome.err.splitlines()) == 2
    assert not [record for record in caplog.records if record.name.startswith("huggingface_hub")]
    assert not (tmp_path / "outputs").exists()


@pytest.mark.parametrize("failing", [0, 1], ids=["card", "rows"])
def test_a_download_that_fails_without_an_error_is_tried_again(hub, monkeypatch, failing):
    """Imitate huggingface_hub 1.3, which returns a partly filled folder after a failure."""
    use_stand_in(hub, monkeypatch)
    (hub.folder / "README.md").write_text("Reviews.")
    download, calls = named_splits.snapshot_download, itertools.count()

    def unreliable(*arguments, **options):
        return options["local_dir"] if next(calls) == failing else download(*arguments, **options)

    monkeypatch.setattr(named_splits, "snapshot_download", unreliable)
    with pytest.raises(UserError, match="did not arrive"):
        named_splits.local_path("someone/reviews", None)
    assert len([*named_splits.local_path("someone/reviews", None).glob("plain_text/*")]) == 3


def test_a_hub_data_set_is_read_by_its_card_and_then_works_offline(hub):
    (hub.folder / "README.md").write_text(
        "---\nconfigs:\n- config_name: default\n  data_files:\n"
        "  - {split: train, path: plain_text/train-*}\n"
        "  - {split: test, path: plain_text/test-*}\n"
        "  - {split: extra, path: plain_text/unsupervised-*}\n---\n"
    )
    arguments = "inspect", "someone/reviews", "tokenizer=trained", "--json"
    [online] = in_new_process("sentilab", *arguments, env=hub.env).json_lines()
    assert (online["rows"], online["n_test"], online["n_unlabeled"]) == (80, 40, 80)
    hub.refusal = 503
    assert in_new_process("sentilab", *arguments, env=hub.env).json_lines() == [online]


def test_only_the_chosen_subset_is_fetched_and_a_redirect_keeps_the_token(hub):
    (hub.folder / "README.md").write_text(
        "---\nconfigs:\n- {config_name: a, data_files: 'a/**/*.csv'}\n"
        "- {config_name: b, data_files: plain_text/train-*}\n---\n"
    )
    (hub.folder / "a/deep").mkdir(parents=True)
    for name in ("a/top.csv", "a/deep/[1].csv"):
        rows = (f"note {n} of {name},{n % 2}\n" for n in range(10))
        (hub.folder / name).write_text("text,label\n" + "".join(rows))
    hub.token = "synthetic-token"
    arguments = "inspect", "old/reviews", "data.subset=a", "tokenizer=trained", "--json"
    env = hub.env | {"HF_TOKEN": hub.token}
    [found] = in_new_process("sentilab", *arguments, env=env).json_lines()
    assert found["rows"] == 20
    assert not any("parquet" in path for path in hub.requests)


@pytest.mark.parametrize("denial, cause", [("GatedRepo", "gated"), ("RepoNotFound", "not exist")])
def test_a_refusal_gives_the_hubs_reason(hub, denial, cause):
    hub.token, hub.denial = "synthetic-token", denial
    fetch = "from sentilab.readers.named_splits import local_path; local_path('someone/set', None)"
    done = subprocess.run(
        [sys.executable, "-c", fetch], env=hub.env, capture_output=True, text=True
    )
    message = done.stderr.rpartition("UserError:")[2]
    assert all(phrase in message for phrase in (cause, "Ask the owner", "HF_TOKEN")), message


def test_a_tokenizer_can_be_a_folder(tiny_run):
    [job] = plan([f"tokenizer.name='{tiny_run / 'model'}'"]).jobs
    assert build_tokenizer(job.config, []).backend.encode("the").tokens == [
        "[CLS]",
        "▁the",
        "[SEP]",
    ]


def test_a_hubs_tokenizer_comes_through_auto_tokenizer_until_it_is_cached(
    hub, tiny_run, monkeypatch
):
    use_stand_in(hub, monkeypatch)
    hub.folder, names, load = tiny_run / "model", [], AutoTokenizer.from_pretrained

    def recording(name, **options):
        names.append(name)
        return load(name, **options)

    monkeypatch.setattr(AutoTokenizer, "from_pretrained", recording)
    first, second = load_pretrained("a/b"), load_pretrained("a/b")
    assert names == ["a/b"]

    hub.refusal, hub.requests = 503, []
    shutil.rmtree(hub.env["SENTILAB_CACHE"])  # The hub's own cache still has the files.
    third = load_pretrained("a/b")
    assert (names, hub.requests) == (["a/b"] * 2, [])
    expected = load_pretrained(str(hub.folder)).encode("Not good.").ids
    assert [one.encode("Not good.").ids for one in (first, second, third)] == [expected] * 3


def test_a_hub_that_stays_busy_is_an_error_and_not_another_tokenizer(monkeypatch):
    def answer(*_, **__):
        response = SimpleNamespace(status_code=429, headers={}, request=None)
        raise HfHubHTTPError("Too many", response=response)

    monkeypatch.setattr(tokenizer_files, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(tokenizer_files, "get_hf_file_metadata", answer)
    monkeypatch.setattr(hub_files, "hf_hub_download", answer)
    config, rows = TokenizerConfig("some/tokenizer"), load_demo(0).test
    with pytest.raises(UserError, match="Too many"):
        choose_tokenizer(config, rows)


def test_a_data_set_in_the_hubs_cache_is_read_offline(hub):
    fetch = "import huggingface_hub as h; h.snapshot_download('a/b', repo_type='dataset')"
    subprocess.run([sys.executable, "-c", fetch], env=hub.env, check=True)
    words = "inspect", "a/b", "tokenizer=trained", "--json"
    outcome = in_new_process("sentilab", *words, env=hub.env | {"HF_HUB_OFFLINE": "1"})
    assert outcome.json_lines()[0]["rows"] > 0


def test_a_name_that_the_hub_forbids_is_refused(cli):
    cli("train", "experiment=demo", "init_from=o/a--b").refused("o/a--b")
