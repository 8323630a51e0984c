import random
import sys
from pathlib import Path

import numpy as np
import pytest
from support import result_of

from sentilab import Predictor, UserError
from sentilab.data.splits import load_splits
from sentilab.inference.attention_maps import attention_maps
from sentilab.inference.explain import highlight_pieces, unread_span
from sentilab.runs.folder import RunFolder


def odds(predictor, text, label):
    probability = predictor.predict(text)[0].probabilities[label]
    return np.log(probability / (1 - probability))


def without(text, words):
    for word in sorted(words, key=lambda word: -word.start):
        text = f"{text[: word.start]} {text[word.end :]}"
    return text


def test_a_score_is_the_fall_in_log_odds_when_the_whole_word_is_masked(cli, demo_run):
    text = "The Unforgettable plot was not good"
    [answer] = cli("predict", "--explain", "--json", "--checkpoint", demo_run, text).json_lines()
    predictor = Predictor.load(demo_run)
    assert len(predictor.spec.tokenizer.backend.encode("Unforgettable").ids) > 3
    assert [word["word"] for word in answer["words"]] == text.split()
    assert max(answer["words"], key=lambda word: word["score"])["word"] == "not"
    for word in answer["words"]:
        tokens = predictor.spec.tokenizer.backend.encode(word["word"], add_special_tokens=False)
        masked = text.replace(word["word"], "[MASK] " * len(tokens))
        fall = odds(predictor, text, "negative") - odds(predictor, masked, "negative")
        assert word["score"] == pytest.approx(fall, abs=1e-3)


def test_of_several_labels_one_that_applies_is_explained_and_named(cli):
    run, text = Path(__file__).parents[1] / "samples/v5/multilabel", "superb handle broke"
    predictor = Predictor.load(run)
    probabilities = predictor.predict(text)[0].probabilities
    first, second, *_ = sorted(probabilities, key=probabilities.get, reverse=True)
    arguments = "predict", "--checkpoint", run, "--explain", text
    assert cli(*arguments, "--json").json_lines()[0]["explained_label"] == first
    assert f"label:   {first}" in cli(*arguments).ok().out

    predictor.task.thresholds = [0.0 if name == second else 1.0 for name in predictor.labels]
    for label, words in (
        (second, predictor.explain(text)),
        (first, predictor.explain(text, first)),
    ):
        tokens = predictor.spec.tokenizer.backend.encode("broke", add_special_tokens=False)
        masked = text.replace("broke", "[MASK] " * len(tokens))
        fall = odds(predictor, text, label) - odds(predictor, masked, label)
        assert words[-1].score == pytest.approx(fall, abs=1e-3)
    with pytest.raises(UserError, match=first):
        predictor.explain(text, "no such label")


def test_the_strongest_words_are_listed_once_and_without_punctuation(cli, demo_run):
    out = cli("predict", "--explain", "--checkpoint", demo_run, "Dull, dull, dull.").ok().out
    [listed] = out.splitlines()[1:]
    assert listed.lower().split()[1:-1] == ["dull"]


def test_colours_appear_on_a_terminal_alone(cli, demo_run, monkeypatch):
    arguments = "predict", "--explain", "--checkpoint", demo_run, "It was not good \x1b[2J"
    assert "\x1b" not in cli(*arguments).ok().out
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = cli(*arguments).ok().out
    assert "mnot\x1b[0m" in shown
    assert "\x1b[2J" not in shown


def test_words_that_were_cut_get_no_score_and_the_text_stays_whole(tiny_run):
    predictor = Predictor.load(tiny_run)
    predictor.spec.tokenizer.max_length = 8
    text = "good 🎬 bad<br />dull the plot was not so very great "
    words = predictor.explain(text)
    assert [word.word for word in words] == ["good", "was", "not", "so", "very", "great"]
    pieces = list(highlight_pieces(text, words, unread_span(text, predictor.spec.tokenizer)))
    assert "".join(piece for piece, _ in pieces) == text
    assert [piece for piece, strength in pieces if strength is None] == [
        "🎬 bad<br />dull the plot"
    ]


def test_the_command_says_which_part_of_a_long_text_was_not_read(cli, tiny_run):
    arguments = "predict", "--explain", "--checkpoint", tiny_run, "good " * 1200
    assert "unread:  characters" in cli(*arguments).ok().out
    [answer] = cli(*arguments, "--json").json_lines()
    start, end = answer["unread"]
    assert not any(start <= word["start"] < end for word in answer["words"])
    assert len(answer["words"]) + len(answer["text"][start:end].split()) == 1200


def test_chinese_is_explained_by_words_and_not_by_clauses(cli):
    rng, verdicts = random.Random(0), {"good": "好吃", "bad": "难闻"}
    filler = "今天我们在这里点了米饭面条饺子"

    def clause():
        return "".join(rng.choices(filler, k=4))

    rows = [f"{clause()}{verdicts[label]}{clause()},{label}" for label in ["good", "bad"] * 60]
    Path("a.csv").write_text("\n".join(["text,label", *rows]), encoding="utf-8")
    cli("train", "data.path=a.csv", "recipe=linear", "hydra.run.dir=run").ok()
    words = Predictor.load("run").explain("今天面条好吃我们在这里")
    assert "好吃" in max(words, key=lambda word: word.score).word
    assert max(len(word.word) for word in words) <= 4


@pytest.mark.slow
def test_a_short_fast_run_learns_real_reviews(imdb_run):
    result = result_of(imdb_run)
    assert (result["n_train"] + result["n_val"], result["n_unlabeled"]) == (2000, 3000)
    assert result["test_accuracy"] > 0.8


@pytest.mark.slow
def test_top_words_move_real_predictions_far_more_than_random_ones(imdb_run):
    predictor, rng = Predictor.load(imdb_run), random.Random(0)
    reviews = load_splits(RunFolder(imdb_run).read_result().config.data).val.texts
    falls = []
    for prediction in predictor.predict([text for text in reviews if len(text) < 800][::2][:20]):
        text, label, words = (
            prediction.text,
            prediction.label,
            predictor.explain_prediction(prediction),
        )
        choices = sorted(words, key=lambda word: -word.score)[:5], rng.sample(words, 5)
        after = [odds(predictor, without(text, chosen), label) for chosen in choices]
        falls.append(odds(predictor, text, label) - np.array(after))
    top, by_chance = np.array(falls).T
    assert top.mean() > 4 * abs(by_chance).mean()


@pytest.mark.slow
def test_a_neutral_first_word_barely_changes_the_word_scores(imdb_run):
    predictor = Predictor.load(imdb_run)
    reviews = load_splits(RunFolder(imdb_run).read_result().config.data).val.texts
    for text in [text for text in reviews if 400 < len(text) < 900][:20]:
        plain, shifted = predictor.explain(text), predictor.explain(f"Well {text}")[1:]
        scores = [[word.score for word in words] for words in (plain, shifted)]
        # An uncertain text may change its label, which flips the signs.
        assert abs(np.corrcoef(scores)[0, 1]) > 0.9


def test_attention_maps_are_distributions_within_windows(plain_run):
    maps = np.stack([*attention_maps(Predictor.load(plain_run).model, np.arange(40)).values()])
    assert maps.shape == (2, 2, 40, 40)
    np.testing.assert_allclose(maps.sum(axis=-1), 1, atol=1e-5)
    assert maps[0, :, 31, 32].max() == 0 < maps[1, :, 31, 32].min()


def test_a_byte_level_model_explains_words_without_their_spaces(cli):
    tuned = Path(__file__).parents[1] / "samples/v2/tuned"
    [answer] = cli(
        "predict", "--checkpoint", tuned, "--explain", "--json", "a fine film"
    ).json_lines()
    assert [word["word"] for word in answer["words"]] == ["a", "fine", "film"]
