"""This module puts the outcome of a comparison into words, for `compare` and for a sweep's page.

The outcome has two parts. Validation rows choose a setting. Test rows then check that choice, but
never change it.
"""

from dataclasses import dataclass

from sentilab.analysis.verdicts import Difference
from sentilab.metrics import METRICS, formatted, merit

UNDECIDED = "tie", "needs more seeds"
NAMED_RIVALS = 3  # A sentence names at most this many settings, and counts the rest.
# Each key is the verdict on another setting, compared with the chosen setting. Its phrase states
# the same fact from the side of the chosen setting.
PHRASES = {
    "better": "It is worse than",
    "better model": "Its one model is worse than that of",
    "tie": "It ties with",
    "needs more seeds": "It needs more seeds to be told from",
    "worse model": "Its one model is better than that of",
    "worse": "It is better than",
}
HOW_TO_SETTLE = (
    "Take the faster or simpler setting, or gather more evidence. For that, run more seeds "
    "(seed=0,1,2,3,4) and validate on more rows (data.folds=5, or a larger data.val_size). "
    "Choosing by the test rows would flatter the test score."
)


@dataclass
class Choice:
    """A Choice is the setting with the best validation score, and the evidence on that setting."""

    setting: str
    metric: str
    val_score: float
    test_score: float | None
    # Each difference is another setting's score minus the chosen setting's score.
    on_validation: list[Difference]
    on_test: list[Difference]

    def findings(self) -> dict[str, str]:
        """Return the comparison's conclusions, as a dictionary from headings to paragraphs.

        One paragraph names the setting that the validation rows choose. Another says whether the
        test rows agree. If the choice is undecided, a third says how to settle it.
        """
        name, score = METRICS[self.metric].name, formatted(self.metric, self.val_score)
        chosen = f"{self.setting}, with a validation {name} of {score}."
        findings = {
            "The validation rows choose": " ".join([chosen, *_describe(self.on_validation)]),
            "The test rows say": self._test_finding(),
        }
        if any(one.verdict in UNDECIDED for one in self.on_validation):
            findings["To settle the tie"] = HOW_TO_SETTLE
        return findings

    def _test_finding(self) -> str:
        """Return sentences on how the chosen setting compares with the others on the test rows."""
        if self.test_score is None:
            return "Nothing, because the chosen setting has no test rows."
        name, score = METRICS[self.metric].name, formatted(self.metric, self.test_score)
        sentences = _describe(self.on_test) or ["No other setting has the same test rows."]
        return " ".join([f"That choice has a test {name} of {score}.", *sentences])


def _describe(differences: list[Difference]) -> list[str]:
    """Return a sentence for each verdict, which names the settings that got that verdict."""
    strongest_first = sorted(differences, key=lambda one: -merit(one.metric, one.estimate))
    sentences = []
    for verdict, phrase in PHRASES.items():
        rivals = [one.settings[0] for one in strongest_first if one.verdict == verdict]
        if rest := len(rivals[NAMED_RIVALS:]):
            rivals[NAMED_RIVALS:] = [f"{rest} more"]
        if rivals:
            listed = " and ".join(filter(None, [", ".join(rivals[:-1]), rivals[-1]]))
            sentences.append(f"{phrase} {listed}.")
    return sentences
