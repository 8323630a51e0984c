"""This module negates an English sentence, by rules that name only function words."""

import random

import numpy as np

from sentilab.recipes.gate.sentences import Sentences

# A negated sentence is a list of pieces of token ids, with the position in the original sentence at
# which the negation's scope begins.
Negated = tuple[list[np.ndarray], int]

# The "t" is the last token of "n't".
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
# These are the probabilities of a contraction ("isn't"), of a missing apostrophe ("isnt"), and of
# an opening such as "I don't think" in place of a negated copula.
CONTRACTED, UNPUNCTUATED, DOUBTED = 0.4, 0.15, 0.1


class Negator:
    """A Negator inserts a negation into a tokenized sentence, with randomly chosen wording."""

    def __init__(self, sentences: Sentences, rng: random.Random) -> None:
        self.sentences, self.random = sentences, rng

    def __call__(self, ids: np.ndarray) -> Negated | None:
        """Return the sentence negated at its first word that allows it, or None if no word does."""
        spellings = (self.sentences.spellings[token].lower() for token in ids)
        words = [text[1:] if text.startswith(" ") else "" for text in spellings]
        for at, word in enumerate(words):
            if word in OPPOSITES:
                replacement = self.random.choice(OPPOSITES[word])
            elif word in f"{COPULAS} {MODALS}".split():
                replacement = self._negate_auxiliary(word)
            elif at and words[at - 1] in SUBJECTS.split():
                if main_verb := self._negate_main_verb(words[at - 1], word):
                    return [ids[:at], self._encode_as_typed(main_verb), ids[at + 1 :]], at
                continue
            else:
                continue
            if word in COPULAS.split() and self.random.random() < DOUBTED:
                return [self._encode_as_typed(self.random.choice(DOUBTS)), ids], at + 1
            return [ids[:at], self._encode_as_typed(replacement), ids[at + 1 :]], at + 1
        return None

    def _negate_auxiliary(self, verb: str) -> str:
        """Return a negated form of a copula or a modal verb, such as "isn't" or "is far from"."""
        if self.random.random() < CONTRACTED:
            return IRREGULAR.get(verb, f"{verb}n't")
        negators = NEGATORS + AFTER_A_COPULA if verb in COPULAS.split() else NEGATORS
        return f"{verb} {self.random.choice(negators)}"

    def _negate_main_verb(self, subject: str, word: str) -> str | None:
        """Return a negated form of the word after a subject, or None if it seems not to be a verb.

        For example, "liked" becomes "did not like" and "works" becomes "does not work". After "I",
        any other word is taken for a verb in the present tense.
        """
        forms = [(word[:-1], "does")] if word.endswith("s") else []
        forms += [(word[:-1], "did"), (word[:-2], "did")] if word.endswith("ed") else []
        forms = [form for form in forms if len(form[0]) > 2 and self.sentences.is_word(form[0])]
        if not (forms or (subject == "i" and word.isalpha())):
            return None
        stem, auxiliary = forms[0] if forms else (word, "do")
        denials = [f"{auxiliary}n't {stem}"] * 3 + [f"{auxiliary} not {stem}"] * 2
        return self.random.choice([*denials, f"never {word}"])

    def _encode_as_typed(self, text: str) -> np.ndarray:
        """Return the token ids of a phrase, sometimes without its apostrophe, as people type it."""
        careless = self.random.random() < UNPUNCTUATED
        return self.sentences.phrase(text.replace("'", "") if careless else text)
