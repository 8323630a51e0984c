"""What people call their columns."""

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
# Labels too, unless a column has one of the names above.
RATING_NAMES = frozenset({"rating", "stars", "score", "topic", "tag", "평점"})
ID_NAMES = frozenset({"id", "idx", "index", "unnamed: 0"})
KNOWN_NAMES = TEXT_NAMES | LABEL_NAMES | RATING_NAMES | ID_NAMES


def name_key(name: str) -> str:
    """The same for names that differ only in case, spacing or underscores."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def is_number(text: str) -> bool:
    return re.fullmatch(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?", text.strip()) is not None


def is_categorical(values: list[str]) -> bool:
    """Short values that repeat."""
    filled = [value for value in values if value.strip()]
    short = all(len(value) <= 80 for value in filled)
    return short and 0 < len(set(map(name_key, filled))) <= 0.7 * len(filled)
