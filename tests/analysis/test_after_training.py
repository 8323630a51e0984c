"""These tests compare, monitor and report on models that were trained on synthetic tickets."""

import html
import random
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from labelled_rows import FILLER, SMALL, read_csv, write_csv
from support import TINY, in_browser, result_of, same_weights

from sentilab import Predictor
from sentilab.analysis.report.learning_curves import learning_curves
from sentilab.cli import train
from sentilab.data.splits import load_splits
from sentilab.runs.folder import RunFolder

TOPICS = ["card_payment_wrong_exchange_rate", "refund", "top_up", "transfer"]
LINEAR = "recipe=linear", *SMALL


def word(number):
    return "".join(random.Random(number).choices("bcdfghklmnprstaeiou", k=6))


def tickets(count, seed, topics=range(4)):
    """Return synthetic (text, topic) rows. Topics numbered 4 or higher are out of scope."""
    rng, rows = random.Random(seed), []
    for topic in rng.choices(topics, k=count):
        about = [topic if rng.random() < 0.8 or topic > 3 else rng.randrange(4) for _ in range(3)]
        words = [word(100 * one + rng.randrange(25)) for one in about] + rng.sample(FILLER, 4)
        rows.append((" ".join(rng.sample(words, 7)), TOPICS[topic] if topic < 4 else "other"))
    return rows


@pytest.fixture(scope="module")
def runs(tmp_path_factory, private_cache):
    """Return a folder with a "good" run, and a "poor" run that saw few refund tickets."""
    folder = tmp_path_factory.mktemp("tickets")
    rows = {"good": tickets(1500, 0), "poor": tickets(400, 1, [0, 2, 3] * 20 + [1])}
    for name, own in rows.items():
        file = write_csv(folder / f"{name}.csv", "text,topic", own)
        assert train.main([f"data.path={file}", *LINEAR, f"hydra.run.dir={folder / name}"]) == 0
    return folder


def answer_to(cli, *words):
    cli("sentilab", *words, "--overwrite" if words[0] == "evaluate" else "--format=markdown").ok()
    more = ["--overwrite"] if words[0] == "evaluate" else []
    return cli("sentilab", *words, *more, "--json").json_lines()[0]


def test_a_worse_model_is_named_with_its_class_and_fails_a_pipeline(cli, runs):
    write_csv("new.csv", "text,topic", tickets(400, 2))
    good, poor, flags = runs / "good", runs / "poor", ["--data=new.csv", "--fail-if-worse"]
    found = answer_to(cli, "compare", good, poor, flags[0])
    assert found["verdict"] == "worse" and found["interval"][1] < 0
    assert (found["new"] - found["old"]) * found["rows"] == pytest.approx(
        found["fixed"] - found["broken"]
    )
    assert [one["label"] for one in found["worse_classes"] if one["clear"]] == ["refund"]
    example = found["examples"][0]
    assert example["label"] == example["old"] != example["new"]
    assert Predictor.load(poor).predict(example["text"])[0].label == example["new"]
    pairs = (good, poor), (poor, good), (good, good)
    assert [cli("sentilab", "compare", *pair, *flags).code for pair in pairs] == [3, 0, 0]


def test_compare_leaves_out_rows_that_only_the_new_model_trained_on(cli, runs):
    found = answer_to(cli, "compare", runs / "good", runs / "poor", "--data", runs / "poor.csv")
    assert found["left_out"] >= 300 and found["verdict"] != "better"
    write_csv("texts.csv", "text", [row[:1] for row in tickets(20, 3)])
    cli("sentilab", "compare", runs / "good", runs / "poor", "--data=texts.csv").refused(
        "no labels"
    )


def drift_of(cli, run, rows):
    write_csv("new.csv", "text,channel", [(text, "ab"[n % 2]) for n, (text, _) in enumerate(rows)])
    return cli("sentilab", "evaluate", run, "new.csv", "--json").json_lines()[0]


def test_drift_is_seldom_reported_for_similar_texts_but_is_for_a_fifth_of_foreign_ones(cli, runs):
    fresh = [drift_of(cli, runs / "good", tickets(300, seed)) for seed in range(10, 22)]
    assert sum(one["drifted"] for one in fresh) <= 1
    estimate = np.mean([one["estimated_accuracy"] for one in fresh])
    assert estimate == pytest.approx(result_of(runs / "good")["test_accuracy"], abs=0.05)
    for seed in range(3):
        found = drift_of(cli, runs / "good", tickets(240, seed + 5) + tickets(60, seed, [4]))
        assert found["drifted"] and found["signals"]["unfamiliar_words"]["changed"]
        assert found["estimated_accuracy"] < estimate - 0.05
        assert found["new_words"][0] in {word(400 + n) for n in range(25)}
    slanted = drift_of(cli, runs / "good", tickets(300, 9, [0, 1, 1, 1, 2, 3]))
    assert slanted["signals"]["mix_of_classes"]["changed"]


def test_a_scheduled_job_fails_only_if_the_texts_have_drifted(cli, runs):
    for rows, code in ((tickets(300, 10), 0), (tickets(300, 1, [4]), 3)):
        drift_of(cli, runs / "good", rows)
        assert (
            cli("sentilab", "evaluate", runs / "good", "new.csv", "--fail-if-drifted").code == code
        )
    write_csv("rows.csv", "text,topic", tickets(60, 3))
    cli("sentilab", "evaluate", runs / "good", "rows.csv", "--fail-if-drifted").refused(
        "--unlabeled"
    )


def test_drift_is_still_measured_when_the_runs_data_is_gone(cli):
    write_csv("rows.csv", "text,topic", tickets(600, 0))
    cli("train", "data.path=rows.csv", *LINEAR, "hydra.run.dir=run").ok()
    Path("rows.csv").unlink()
    found = drift_of(cli, "run", tickets(200, 1, [4]))
    assert found["drifted"] and "unfamiliar_words" not in found["signals"]
    assert "differ" in cli("sentilab", "evaluate", "run", "new.csv").ok().out


def test_the_rows_to_label_are_the_closest_calls_once_each_and_train_when_filled_in(cli, runs):
    truth = dict(tickets(200, 4))
    trained = load_splits(RunFolder(runs / "good").read_result().config.data).train.texts
    pool = [*truth, *(f"{text.upper()}!!" for text in truth), *trained[:200]]
    write_csv("pool.csv", "id,text", enumerate(pool))
    words = "evaluate", runs / "good", "pool.csv", "--to-label=todo.csv", "--rows=30"
    assert answer_to(cli, *words)["to_label"]["rows"] == 30
    chosen = read_csv("todo.csv")
    texts = {row["text"].lower().rstrip("!") for row in chosen}
    assert len(texts) == 30 and texts <= truth.keys() and list(chosen[0]) == ["id", "text", "label"]
    answers = Predictor.load(runs / "good").predict(truth)
    margins = {a.text: np.diff(sorted(a.probabilities.values()))[-1] for a in answers}
    assert max(map(margins.get, texts)) < np.median([*margins.values()])
    filled = [(r["id"], r["text"], truth[r["text"].lower().rstrip("!")]) for r in chosen]
    write_csv("todo.csv", "id,text,label", filled)
    cli("train", f"data.path=[{runs / 'good.csv'},todo.csv]", *LINEAR, "hydra.run.dir=run").ok()
    assert sum(result_of("run")[f"n_{part}"] for part in ("train", "val", "test")) == 1530


def test_a_file_with_out_of_scope_rows_chooses_its_own_threshold(cli, runs):
    rows = tickets(300, 5) + tickets(100, 6, [4])
    write_csv("mixed.csv", "text,topic", rows)
    words = "evaluate", runs / "good", "--target-accuracy=0.9"
    write_csv("usual.csv", "text,topic", rows[:300])
    target, usual = (answer_to(cli, *words, file)["target"] for file in ("mixed.csv", "usual.csv"))
    assert target["min_confidence"] > usual["min_confidence"]
    answers = Predictor.load(runs / "good").predict(
        [text for text, _ in rows], min_confidence=target["min_confidence"]
    )
    accepted = np.array([answer.label is not None for answer in answers])
    assert target["test"]["accuracy"] >= 0.9
    assert target["test"]["out_of_scope_accepted"] == pytest.approx(accepted[300:].mean())
    assert target["test"]["in_scope_refused"] == pytest.approx(1 - accepted[:300].mean())


def test_confusions_count_both_directions(cli, runs):
    found = answer_to(cli, "evaluate", runs / "good")
    both = np.array(found["confusion_matrix"]) + np.array(found["confusion_matrix"]).T
    assert found["confused_pairs"][0]["rows"] == np.triu(both, 1).max()


def page_of(cli, folder):
    cli("sentilab", "report", folder, "-o", "page.html", "--overwrite").ok()
    return in_browser("page.html")


def test_a_runs_page_gives_a_threshold_that_works_and_says_whether_it_overfits(cli, runs):
    view, result = page_of(cli, runs / "good"), result_of(runs / "good")
    assert view["hidden_tables"] == 0 and f"{runs.name}/good.csv" in view["text"]
    assert "trainer.lr" not in view["text"] and "steps.linear_cost" in view["text"]
    threshold, kept = re.search(r"\n95%\t(\S+)\t(\S+)%", view["text"]).groups()
    command = shlex.split(re.search(r"predict --checkpoint.*", view["text"])[0])
    assert threshold in command
    cli(*command).ok()
    confidence = RunFolder(runs / "good").read_predictions().confidence()
    assert 100 * (confidence >= float(threshold)).mean() == pytest.approx(float(kept), abs=0.05)
    trained, _, tested = re.search(r"This model\t(\S+)%\t(\S+)%\t(\S+)%", view["text"]).groups()
    assert float(trained) > float(tested) == pytest.approx(100 * result["test_accuracy"], abs=0.01)
    assert "has memorised some" in view["text"] and "Baseline" in view["text"]


def test_a_report_flags_a_model_of_noise_counts_chinese_words_and_hides_line_breaks(cli):
    rng, letters = random.Random(0), [chr(0x4E00 + n) for n in range(300)]
    texts = [
        "<br />".join("".join(rng.choices(letters, k=n % 20 + 2)) for _ in "ab") for n in range(200)
    ]
    write_csv("rows.csv", "text,label", [(text, rng.choice("ab")) for text in texts])
    cli("train", "data.path=rows.csv", *LINEAR, "steps.linear_cost=9", "hydra.run.dir=run").ok()
    text = page_of(cli, "run")["text"]
    assert "not clearly better than the baseline" in text and "<br" not in text
    cli("sentilab", "report", "run", "--plots=svg").ok()
    assert len(re.findall(r">\d+-\d+<", Path("run/report_plots/by_length.svg").read_text())) >= 5


def test_a_gates_curve_ends_at_the_share_of_an_epoch_that_it_trained(cli):
    words = "model.gate=true", "trainer.epochs=0.25", "hydra.run.dir=run"
    cli("train", *TINY, *words).ok()
    lines = learning_curves(run := RunFolder(Path("run")), run.read_result(), "loss")
    assert "training" not in lines and lines["validation"][-1][0] == 0.25


def test_a_sweeps_page_leads_with_one_verdict_and_a_command_that_repeats_the_winner(cli):
    words = [word for word in TINY if "threads" not in word]
    axes = "recipe=transformer", "trainer.lr=1e-5,1e-2,1e-3", "seed=0,1", "hydra.sweep.dir=sweep"
    cli("train", "-m", *words, "data.val_size=30", *axes).ok()
    shutil.rmtree("sweep/5")
    Path("sweep/4/result.json").write_text(
        Path("sweep/4/result.json").read_text().replace('"finished"', '"failed"')
    )
    view = page_of(cli, "sweep")
    assert view["hidden_tables"] == 0 and "The test rows say" in view["text"]
    assert "95% interval" in view["text"].partition("Leaderboard")[0]
    assert "status failed" in view["text"] and "status missing" in view["text"]
    command = html.unescape(re.search("<pre>(.*)</pre>", Path("page.html").read_text())[1])
    cli(*shlex.split(command), "hydra.run.dir=again").ok()
    assert same_weights(Predictor.load("sweep").path, "again")
