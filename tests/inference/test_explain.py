import random
import sys
from pathlib import Path

import numpy as np
import pytest
from support import result_of

from sentilab import Predictor
from sentilab.data.splits import load_splits
from sentilab.inference.attention_maps import attention_maps
from sentilab.inference.explain import shaded
from sentilab.runs.folder import RunFolder


def odds(predictor, text, label):
    probability = predictor.predict(text)[0].probabilities[label]
    return np.log(probability / (1 - probability))


def without(text, words):
    for word in sorted(words, key=lambda word: -word.start):
        text = f"{text[: word.start]} {text[word.end :]}"
    return text


def test_a_score_is_the_fall_in_log_odds_without_the_whole_word(cli, demo_run):
    text = "The Unforgettable plot was not good"
    [answer] = cli("predict", "--explain", "--json", "--checkpoint", demo_run, text).json_lines()
    predictor = Predictor.load(demo_run)
    assert len(predictor.spec.tokenizer.backend.encode("Unforgettable").ids) > 3
    assert [word["word"] for word in answer["words"]] == text.split()
    assert max(answer["words"], key=lambda word: word["score"])["word"] == "not"
    for word in answer["words"]:
        shorter = text.replace(word["word"], "")
        fall = odds(predictor, text, "negative") - odds(predictor, shorter, "negative")
        assert word["score"] == pytest.approx(fall, abs=1e-3)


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
    assert "".join(piece for piece, _ in shaded(text, words)) == text


@pytest.mark.slow
def test_real_reviews_are_learned(imdb_run):
    result = result_of(imdb_run)
    assert (result["n_train"] + result["n_val"], result["n_unlabeled"]) == (2000, 3000)
    assert result["test_accuracy"] > 0.8


@pytest.mark.slow
def test_top_words_move_real_predictions_far_more_than_random_ones(imdb_run):
    predictor, rng = Predictor.load(imdb_run), random.Random(0)
    reviews = load_splits(RunFolder(imdb_run).read_result().config.data).val.texts
    falls = []
    for prediction in predictor.predict([text for text in reviews if len(text) < 800][::2][:20]):
        text, label, words = prediction.text, prediction.label, predictor.words_behind(prediction)
        choices = sorted(words, key=lambda word: -word.score)[:5], rng.sample(words, 5)
        after = [odds(predictor, without(text, chosen), label) for chosen in choices]
        falls.append(odds(predictor, text, label) - np.array(after))
    top, by_chance = np.array(falls).T
    assert top.mean() > 4 * abs(by_chance).mean()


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
