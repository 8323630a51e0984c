"""This module puts the outcome of a comparison into words, for `compare` and for a sweep's page.

The outcome has two parts. Validation rows choose a setting. Test rows then check that choice, but
never change it.
"""

from dataclasses import dataclass

from sentilab.analysis.verdicts import Difference
from sentilab.metrics import METRICS, formatted, merit

UNDECIDED = "tie", "needs more seeds"
NAMED_RIVALS = 3  # A sentence names at most this many settings, and counts the rest.
# Each verdict is a rival's against the choice, and each phrase describes the choice.
PHRASES = {
    "better": "It is worse than",
    "better model": "Its one model is worse than that of",
    "tie": "It ties with",
    "needs more seeds": "It needs more seeds to be told from",
    "worse model": "Its one model is better than that of",
    "worse": "It is better than",
}
REMEDIES = {
    "seeds": "run more seeds, such as seed=0,1,2,3,4",
    "rows": "validate on more rows, with a larger data.val_size or with data.folds=5",
}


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
        """Return what the validation and the test rows say and how to settle a tie, by heading."""
        name, score = METRICS[self.metric].name, formatted(self.metric, self.val_score)
        chosen = f"{self.setting}, with a validation {name} of {score}."
        findings = {
            "The validation rows choose": " ".join([chosen, *_describe(self.on_validation)]),
            "The test rows say": self._test_finding(),
        }
        if ties := [one for one in self.on_validation if one.verdict in UNDECIDED]:
            findings["To settle the tie"] = (
                f"Take the faster or simpler setting, or {REMEDIES[ties[0].limited_by]}. "
                "Choosing by the test rows would make the test score too hopeful."
            )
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
