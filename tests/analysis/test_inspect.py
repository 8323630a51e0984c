from pathlib import Path

import pytest


def test_inspect_shows_what_training_sees(cli, tiny_run):
    rows = [f"the film was {'very ' * n}good,{n % 2}" for n in range(18)]
    rows += ["the film was good,1", ",0", "정말 재미없는 영화 " * 9 + ",0"]
    Path("a.csv").write_text("\n".join(["body,stars", *rows]), encoding="utf-8")
    arguments = "inspect", "a.csv", f"tokenizer.name={tiny_run / 'model'}", "data.max_length=20"
    outcome = cli("sentilab", *arguments, "--json")
    [found] = outcome.json_lines()
    assert found["classes"] == {"0": 10, "1": 10}
    assert (found["duplicates"], found["conflicts"], found["tokens"]["shortest"]) == (1, 1, 6)
    assert found["truncated_share"] == pytest.approx(4 / 20)
    assert found["unknown_share"] == pytest.approx(27 / 256)
    assert "tokenizer=trained" in outcome.err
    assert "1 row with no text: line 21" in cli("sentilab", *arguments).ok().out
