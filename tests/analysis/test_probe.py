import re
from pathlib import Path

from sentilab import Prediction
from sentilab.analysis import probe_cases
from sentilab.analysis.probing import probe
from sentilab.data.demo import load_demo
from sentilab.tasks.classification import Classification


class Lexicon:
    """A Lexicon classifies a text by its last opinion word, and can take negation into account."""

    labels, task = ("0", "1"), Classification()

    def __init__(self, negates):
        self.labels, self.negates = list(self.labels), negates

    def predict(self, texts):
        opinions = "|".join(probe_cases.PRAISE + probe_cases.BLAME)
        for text in texts:
            positive = ["", *re.findall(opinions, text)][-1] in probe_cases.PRAISE
            flipped = self.negates and bool(re.search(r"\bnot\b|n't|never", text))
            yield Prediction(text, str(int(positive != flipped)), 1.0, {})


def test_the_probes_tell_a_model_that_handles_negation_from_one_that_does_not():
    careful, careless = ({r.suite: r for r in probe(Lexicon(negates))} for negates in (True, False))
    assert [careful[name].rate for name in ("but", "negation", "late verdict", "names")] == [1] * 4
    assert (careless["negation"].rate, len(careless["negation"].failures)) == (0, 400)
    low, high = careful["typos"].interval
    assert 0.7 < low < careful["typos"].rate < high < 1


def test_pairs_are_minimal_and_share_no_content_word_with_the_demo():
    suites = probe_cases.built_in_suites()
    for case in suites["but"]:
        assert sorted(re.findall(r"\w+", case.texts[0])) == sorted(
            re.findall(r"\w+", case.texts[1])
        )
    for original, typo in (case.texts for case in suites["typos"]):
        assert sum(a != b for a, b in zip(original, typo, strict=True)) == 2
    demo = set(re.findall(r"\w+", " ".join(load_demo(42).train.texts).lower()))
    assert not demo & {*probe_cases.PRAISE, *probe_cases.BLAME, *probe_cases.ASPECTS}


def test_own_cases_join_the_built_in_ones(cli, demo_run):
    Path("mine.csv").write_text("text,label\nThe plot was great.,pos\nThe cast was dull.,pos\n")
    [found] = cli("sentilab", "probe", demo_run, "--cases", "mine.csv", "--json").json_lines()
    *built_in, mine = found["suites"]
    assert [suite["cases"] for suite in built_in] == [400] * 5
    assert (mine["passed"], mine["failures"][0][0]["text"]) == (1, "The cast was dull.")
    assert (
        "wrong    negative  The cast"
        in cli("sentilab", "probe", demo_run / "model", "--cases", "mine.csv").ok().out
    )
