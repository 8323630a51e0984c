"""Putting a negation into an English sentence, by rules that name only function words."""

import random

import numpy as np

from sentilab.recipes.gate.sentences import Sentences

Negated = tuple[list[np.ndarray], int]  # its parts, and where in the sentence the scope begins

# "t" is what is left of n't.
NEGATING = "not t no never nothing nobody none nor neither hardly barely without cannot dont didnt"
COPULAS = "is was are were am"
MODALS = "would should could will can"
SUBJECTS = "i we you it this movie film"
NEGATORS = [*["not"] * 8, "never", "never", "hardly", "not really", "not at all", "not even"]
AFTER_A_COPULA = ["not very", "not that", "far from", "by no means", "nowhere near"]
IRREGULAR = {"will": "won't", "can": "can't", "am": "am not"}
DOUBTS = ["I don't think", "I can't say", "I do not believe", "I didn't feel", "I'm not sure"]
OPPOSITES = {
    "everyone": ["nobody", "no one"],
    "anyone": ["nobody", "no one"],
    "everything": ["nothing"],
    "something": ["nothing"],
    "some": ["no"],
    "many": ["no", "few"],
    "with": ["without", "with no"],
}
CONTRACTED, UNPUNCTUATED, DOUBTED = 0.4, 0.15, 0.1  # shares


class Negator:
    def __init__(self, sentences: Sentences, rng: random.Random) -> None:
        self.sentences, self.random = sentences, rng

    def __call__(self, ids: np.ndarray) -> Negated | None:
        """At the first word that takes a negation, if there is one."""
        spellings = (self.sentences.spellings[token].lower() for token in ids)
        words = [text[1:] if text.startswith(" ") else "" for text in spellings]
        for at, word in enumerate(words):
            if word in OPPOSITES:
                replacement = self.random.choice(OPPOSITES[word])
            elif word in f"{COPULAS} {MODALS}".split():
                replacement = self._auxiliary(word)
            elif at and words[at - 1] in SUBJECTS.split():
                if main_verb := self._main_verb(words[at - 1], word):
                    return [ids[:at], self._typed(main_verb), ids[at + 1 :]], at
                continue
            else:
                continue
            if word in COPULAS.split() and self.random.random() < DOUBTED:
                return [self._typed(self.random.choice(DOUBTS)), ids], at + 1
            return [ids[:at], self._typed(replacement), ids[at + 1 :]], at + 1
        return None

    def _auxiliary(self, verb: str) -> str:
        if self.random.random() < CONTRACTED:
            return IRREGULAR.get(verb, f"{verb}n't")
        negators = NEGATORS + AFTER_A_COPULA if verb in COPULAS.split() else NEGATORS
        return f"{verb} {self.random.choice(negators)}"

    def _main_verb(self, subject: str, word: str) -> str | None:
        """ "liked" -> "did not like", "works" -> "does not work", and after "I" the present too."""
        forms = [(word[:-1], "does")] if word.endswith("s") else []
        forms += [(word[:-1], "did"), (word[:-2], "did")] if word.endswith("ed") else []
        forms = [form for form in forms if len(form[0]) > 2 and self.sentences.is_word(form[0])]
        if not (forms or (subject == "i" and word.isalpha())):
            return None
        stem, auxiliary = forms[0] if forms else (word, "do")
        denials = [f"{auxiliary}n't {stem}"] * 3 + [f"{auxiliary} not {stem}"] * 2
        return self.random.choice([*denials, f"never {word}"])

    def _typed(self, text: str) -> np.ndarray:
        """Some people leave out the apostrophe."""
        careless = self.random.random() < UNPUNCTUATED
        return self.sentences.phrase(text.replace("'", "") if careless else text)
