"""This module matches the labels in a file to the labels of a model."""

from collections.abc import Iterable, Mapping

from sentilab.data.labels import class_names, is_number, label_key
from sentilab.errors import UserError
from sentilab.utils.text import shell_word

MAX_SUGGESTED = 20
POLARITY = {"0": 0, "-1": 0, "neg": 0, "negative": 0, "1": 1, "pos": 1, "positive": 1}


def match_labels(
    found: Iterable[str], known: list[str], given: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Return a dictionary that translates the labels `found` in a file to a model's `known` labels.

    The dictionary's keys come from `label_key`, so the case of a label does not matter. A label
    that the model lacks keeps its own name. `given` holds the user's --map pairs. Without such
    pairs, sentiment labels are matched by polarity, so that "1" or "pos" matches "positive".

    This raises UserError if no label matches. It also does so if the file seems to name the same
    classes differently, as with 0 and 4 against 0 and 1.
    """
    names = class_names(found)
    ours = {label_key(label): label for label in known}
    for source, target in (given or {}).items():
        if label_key(target) not in ours:
            raise UserError(f"--map {source}={target}: the model's labels are {', '.join(known)}.")
    chosen = {label_key(a): ours[label_key(b)] for a, b in (given or {}).items()}
    if not chosen and not names.keys() <= ours.keys() and _is_polar(names) and _is_polar(ours):
        by_polarity = {POLARITY[key]: label for key, label in ours.items()}
        chosen = {key: by_polarity[POLARITY[key]] for key in names}
    matched = {key: chosen.get(key) or ours.get(key) or name for key, name in names.items()}
    unknown = set(matched.values()) - set(known)
    # Numbers that only partly match, such as 0 and 4 against 0 and 1, recode the same classes.
    recoded = (given or all(map(is_number, names))) and len(names) == len(known)
    if unknown and (recoded or unknown == set(matched.values())):
        raise UserError(
            f"The data's labels ({', '.join(list(names.values())[:10])}) are not the model's "
            f"({', '.join(known[:10])}).\nSay which is which{_map_hint([*names.values()], known)}"
        )
    return matched


def _map_hint(found: list[str], known: list[str]) -> str:
    """Return the end of an error message, with --map flags that pair the labels in their order."""
    if len(found) > MAX_SUGGESTED:
        return ", with --map THEIRS=OURS for each label."
    last = max(1, len(found) - 1)
    pairs = (f"{a}={known[round(i * (len(known) - 1) / last)]}" for i, a in enumerate(found))
    flags = " ".join(f"--map{'=' if pair[0] == '-' else ' '}{shell_word(pair)}" for pair in pairs)
    return f". If they are in the same order, that is: {flags}"


def is_sentiment(labels: list[str]) -> bool:
    """Return whether the labels are names for negative and positive, such as "neg" or "1"."""
    return _is_polar({label_key(label): label for label in labels})


def _is_polar(keys: Mapping[str, str]) -> bool:
    """Return whether every key means negative or positive, and no two keys mean the same.

    The second condition rules out the labels -1, 0 and 1, among which 0 is not negative.
    """
    return keys.keys() <= POLARITY.keys() and len({POLARITY[key] for key in keys}) == len(keys)
