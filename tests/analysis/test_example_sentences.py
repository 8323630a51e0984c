"""These tests cover the tutorial's example sentences in comparisons."""

from sentilab.analysis.example_sentences import sentence_probabilities
from sentilab.runs.result import Result


def test_a_label_is_found_however_a_run_spells_it():
    spellings = {"negative": 0.25, "positive": 0.75}, {"NEGATIVE": 0.5, "POSITIVE": 0.5}
    results = [Result(sentences=[{"text": "Fine", "probabilities": one}]) for one in spellings]
    assert sentence_probabilities(results, "negative") == {"Fine": [0.25, 0.5]}
