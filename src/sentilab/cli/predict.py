"""The `predict` command. Texts never pass through Hydra's parser."""

import argparse
import gc
import json
import logging
import os
import sys
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sentilab.cli.console import run_command
from sentilab.cli.file_flags import add_file_flags, file_options, user_path
from sentilab.config import DEVICES
from sentilab.data.tables.table import MAX_TEXT_BYTES
from sentilab.errors import UserError
from sentilab.runs.folder import newest_classifier
from sentilab.utils.text import printable

if TYPE_CHECKING:
    from sentilab.inference.explain import Word
    from sentilab.inference.predictor import Prediction

log = logging.getLogger(__name__)
LINES_AT_A_TIME, CHARACTERS_AT_A_TIME = 1024, 1_000_000
FOR, AGAINST = (153, 117, 75), (223, 215, 208)  # of a terminal's 256 colours, pale to strong


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "predict",
        description="Label texts with a trained classifier.",
        epilog='Put -- before a text that starts with a dash: predict -- "-_-"',
    )
    parser.add_argument("texts", nargs="*", metavar="TEXT", help="default: each line of stdin")
    parser.add_argument(
        "--checkpoint",
        metavar="PATH",
        help="a run, a model folder, a checkpoint or a hub id; default: the newest run in outputs/",
    )
    parser.add_argument("--json", action="store_true", help="print a JSON line for each text")
    parser.add_argument("--explain", action="store_true", help="show which words drove it")
    parser.add_argument("--device", default="cpu", choices=DEVICES)
    files = parser.add_argument_group("a whole file")
    files.add_argument("--input", type=user_path, metavar="FILE", help="the texts")
    files.add_argument("--output", type=user_path, metavar="FILE", help="its rows, with labels")
    files.add_argument(
        "--no-escape", action="store_true", help="in CSV, leave cells that start with = + - @ alone"
    )
    add_file_flags(parser, labelled=False)
    words = sys.argv[1:] if arguments is None else arguments
    end = words.index("--") if "--" in words else len(words)  # intermixed parsing mislays it
    args = parser.parse_intermixed_args(words[:end])
    args.texts += words[end + 1 :]
    return args


def predict(args: argparse.Namespace) -> None:
    extras = args.texts or args.json or args.explain
    if (args.input is None) != (args.output is None) or (args.input and extras):
        raise UserError("--input and --output go together, and without texts, --json or --explain.")
    if not args.texts and not args.input and sys.stdin.isatty():
        raise UserError('Give a text, as in `predict "A fine film."`, or pipe in one a line.')
    path = args.checkpoint
    if path is None:
        run = newest_classifier()
        path = run.path

    gc.disable()  # importing torch makes a million objects, and none of them is garbage
    from sentilab.inference.explain import explain
    from sentilab.inference.predictor import Predictor

    gc.freeze()
    gc.enable()
    predictor = Predictor.load(path, args.device)
    if args.checkpoint is None:
        log.info("Using %s, trained on %s.", run, predictor.spec.trained_on)
    if args.input:
        from sentilab.analysis.as_trained import with_trained_columns
        from sentilab.inference.score_file import score_file

        options = with_trained_columns(file_options(args), args.input, Path(path))
        score_file(predictor, args.input, args.output, options, not args.no_escape, Path(path))
        return
    for texts in [args.texts] if args.texts else stdin_lines():
        for prediction in predictor.predict(texts):
            words = explain(predictor, prediction) if args.explain else None
            if args.json:
                extra = {} if words is None else {"words": [asdict(word) for word in words]}
                print(json.dumps(asdict(prediction) | extra))
            else:
                print(as_explained(prediction, words) if words else as_line(prediction))


def stdin_lines() -> Iterator[list[str]]:
    """In batches. A line is never held whole before its length is known to be within the limit."""
    batch: list[str] = []
    size = 0
    with open(sys.stdin.fileno(), encoding="utf-8-sig", closefd=False) as stdin:
        try:
            for number, line in enumerate(iter(partial(stdin.readline, MAX_TEXT_BYTES + 1), ""), 1):
                text = line.removesuffix("\n")
                if len(text.encode()) > MAX_TEXT_BYTES:
                    yield batch
                    raise UserError(
                        f"Line {number} on stdin is above the limit of {MAX_TEXT_BYTES:,} bytes "
                        "for one text. Put each text on a line of its own."
                    )
                batch.append(text)
                size += len(text)
                if len(batch) == LINES_AT_A_TIME or size >= CHARACTERS_AT_A_TIME:
                    yield batch
                    batch, size = [], 0
        except UnicodeDecodeError:
            raise UserError("The text on stdin is not UTF-8.") from None
    yield batch


def as_line(prediction: "Prediction") -> str:
    if prediction.label is None:
        return "(no label: the text is empty)"
    return f"{_verdict(prediction)}  {printable(prediction.text)}"


def _verdict(prediction: "Prediction") -> str:
    return f"{printable(str(prediction.label))}  {prediction.confidence:.2%}"


def as_explained(prediction: "Prediction", words: list["Word"]) -> str:
    """Blue words speak for the label and orange ones against it."""
    from sentilab.inference.explain import shaded

    lines = [as_line(prediction)]
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        pieces = (_coloured(printable(t, len(t)), s) for t, s in shaded(prediction.text, words))
        lines = [f"{_verdict(prediction)}  {''.join(pieces)}"]
    ranked = sorted(words, key=lambda word: -abs(word.score))
    for side, sign in (("for", 1), ("against", -1)):
        top = [f"{printable(w.word, 40)} {w.score:+.2f}" for w in ranked if sign * w.score > 0][:5]
        lines += [f"  {side + ':':<9}{', '.join(top)}"] * bool(top)
    return "\n".join(lines)


def _coloured(text: str, strength: float) -> str:
    if abs(strength) < 0.1:
        return text
    background = (FOR if strength > 0 else AGAINST)[min(2, int(3 * abs(strength)))]
    return f"\x1b[38;5;16;48;5;{background}m{text}\x1b[0m"


def main(arguments: list[str] | None = None) -> int:
    return run_command(lambda: predict(parse(arguments)), flags=True)


if __name__ == "__main__":
    sys.exit(main())
