"""This module lists the usual names of columns, and has simple tests of names and values."""

import re
import unicodedata

TEXT_NAMES = frozenset({
    "text", "texts", "review", "reviews", "review text", "reviewtext", "review body", "sentence",
    "sentences", "document", "comment", "comments", "comment text", "content", "body", "message",
    "tweet", "phrase", "description", "feedback", "리뷰", "문장", "내용",
})  # fmt: skip
LABEL_NAMES = frozenset({
    "label", "labels", "sentiment", "class", "target", "category", "polarity", "intent", "y",
    "라벨", "레이블", "감정",
})  # fmt: skip
# These columns are labels too, unless another column has one of LABEL_NAMES.
RATING_NAMES = frozenset({"rating", "stars", "score", "overall", "topic", "tag", "평점"})
# These columns are labels if they hold lists.
LIST_NAMES = frozenset({"tags", "topics", "categories", "classes", "genres", "emotions", "intents"})
# These words mark a label column within a longer name, such as "sentiment_label". Annotation tools
# write "choices" and "cats".
LABEL_WORDS = frozenset({"label", "labels", "sentiment", "polarity", "choices", "cats"})
# These words mark a column as a model's prediction or a remark on the label, and not as the label.
SIDE_WORDS = frozenset({
    "pred", "predicted", "prediction", "predictions", "confidence", "probability", "drafts",
})  # fmt: skip
FLAGS = {"": 0, "0": 0, "0.0": 0, "false": 0, "1": 1, "1.0": 1, "true": 1}
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "eval"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}
ID_NAMES = frozenset({"id", "idx", "index", "unnamed: 0"})
KNOWN_NAMES = TEXT_NAMES | LABEL_NAMES | RATING_NAMES | ID_NAMES


def name_key(name: str) -> str:
    """Return a key that is equal for names that differ only in case, spacing or underscores."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def words_in(name: str) -> set[str]:
    """Return the lowercase words in a name like sentiment_label, SentimentLabel or data.label."""
    return set(re.findall(r"\w+", name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def is_timestamp(text: str) -> bool:
    """Return whether a text looks like a date or a time, in any usual spelling.

    The text may have only about as many letters as a weekday, a month and a time zone need.
    """
    has_one = re.search(r"\d:\d\d|\d{1,4}([-/.])\s?\w{1,3}\1\s?\d{1,4}", text[:60]) is not None
    return has_one and len(text) <= 40 and sum(map(str.isalpha, text)) <= 10


def is_categorical(values: list[str]) -> bool:
    """Return whether a column's values are short and repeat, as the names of classes do."""
    filled = [value for value in values if value.strip()]
    short = all(len(value) <= 80 for value in filled)
    return short and 0 < len(set(map(name_key, filled))) <= 0.7 * len(filled)
