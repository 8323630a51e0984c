"""This module is the `predict` command, which labels texts with a trained model.

It does not use Hydra, so a text needs no quoting beyond the shell's.
"""

import argparse
import gc
import json
import logging
import os
import re
import sys
import unicodedata
from typing import TYPE_CHECKING

from sentilab.cli.console import add_trust_flags, run_command
from sentilab.cli.flags import add_file_flags, add_shared, file_options, user_path
from sentilab.cli.stdin import stdin_lines
from sentilab.errors import UserError
from sentilab.utils.files import short_path
from sentilab.utils.text import make_printable

if TYPE_CHECKING:
    from sentilab.inference.explain import Word
    from sentilab.inference.predictor import Predictor
    from sentilab.tasks.prediction import Prediction

log = logging.getLogger(__name__)
# These shades come from a terminal's 256 colours, and go from pale to strong.
BLUES, ORANGES = (153, 117, 75), (223, 215, 208)
SHOWN_CLASSES = 3  # A terminal shows this many of the likeliest classes, if there are over two.


def parse(arguments: list[str] | None) -> argparse.Namespace:
    """Parse the arguments of `predict`, or those in sys.argv if `arguments` is None."""
    parser = argparse.ArgumentParser(
        "predict",
        description="Label texts with a trained classifier.",
        epilog='Put -- before a text that starts with a dash: predict -- "-_-"',
    )
    parser.add_argument("texts", nargs="*", metavar="TEXT", help="default: each line of stdin")
    parser.add_argument(
        "--checkpoint",
        metavar="PATH",
        help="a run, sweep, model folder, export, checkpoint or hub id; default: the newest",
    )
    parser.add_argument("--json", action="store_true", help="print a JSON line for each text")
    parser.add_argument("--explain", action="store_true", help="show which words drove the label")
    add_shared(parser, "--top-k", "--min-confidence", "--threshold", "--device")
    add_trust_flags(parser)
    files = parser.add_argument_group("a whole file")
    files.add_argument("--input", type=user_path, metavar="FILE", help="a file of texts to label")
    files.add_argument(
        "--output", type=user_path, metavar="FILE", help="where to write the labelled rows"
    )
    files.add_argument(
        "--no-escape", action="store_true", help="in CSV, leave cells that start with = + - @ alone"
    )
    add_shared(parser, "--overwrite")
    add_file_flags(parser, labelled=False)
    words = sys.argv[1:] if arguments is None else arguments
    # `parse_intermixed_args` mishandles "--", so the texts after it are added separately.
    end = words.index("--") if "--" in words else len(words)
    args = parser.parse_intermixed_args(words[:end])
    # Someone who has just used `train` may write the checkpoint as an override.
    for word in [text for text in args.texts if re.match(r"\+{0,2}checkpoint=", text)]:
        if args.checkpoint is not None:
            parser.error(f"{word} names a second checkpoint. If it is a text, put -- before it.")
        args.checkpoint = word.partition("=")[2]
        args.texts.remove(word)
    args.texts += words[end + 1 :]
    return args


def predict(args: argparse.Namespace) -> None:
    """Label the texts from the arguments, stdin or --input, and print or write the answers."""
    extras = args.texts or args.json or args.explain
    if (args.input is None) != (args.output is None) or (args.input and extras):
        raise UserError(
            "--input and --output need each other, "
            "and cannot be used with texts, --json or --explain."
        )
    if not args.texts and not args.input and sys.stdin.isatty():
        raise UserError(
            'Give a text, as in `predict "A fine film."`, or pipe in one text per line.'
        )
    if args.output:
        from sentilab.runs.outputs import check_output

        check_output(args.output, args.overwrite, args.input)
    gc.disable()  # Importing torch makes a million objects, and none of them is garbage.
    try:
        from sentilab.inference.predictor import Predictor
        from sentilab.tasks.prediction import Decision

        decision = Decision(args.top_k, args.min_confidence, args.threshold)
        predictor = Predictor.load(args.checkpoint, args.device)
        gc.freeze()
    finally:
        gc.enable()
    predictor.example_prediction(decision)  # This refuses an option that does not suit the task.
    if args.checkpoint is None:
        log.info("Using %s, trained on %s.", short_path(predictor.path), predictor.spec.trained_on)
    if args.input:
        from sentilab.analysis.as_trained import with_trained_columns
        from sentilab.inference.score_file import score_file

        options = with_trained_columns(file_options(args), args.input, predictor.path)
        score_file(predictor, args.input, args.output, options, not args.no_escape, decision)
        return
    many = sys.stdout.isatty() and len(predictor.labels) > 2
    top = args.top_k or (SHOWN_CLASSES if many else 1)
    for texts in [args.texts] if args.texts else stdin_lines():
        for prediction in predictor.predict(texts, **vars(decision)):
            if args.explain:
                print(_explanation(predictor, prediction, args.json, top))
            else:
                print(json.dumps(prediction.as_json()) if args.json else as_line(prediction, top))
        sys.stdout.flush()  # The next program in a pipeline may be waiting.


def as_line(prediction: "Prediction", classes: int = 1) -> str:
    """Return one line with the answer and the text. It lists the `classes` likeliest classes."""
    if prediction.is_empty:
        return "(no label: the text is empty)"
    return f"{prediction.verdict(classes)}  {make_printable(prediction.text)}"


def _explanation(
    predictor: "Predictor", prediction: "Prediction", as_json: bool, classes: int
) -> str:
    """Return a prediction together with the words that count most for and against its label.

    On a terminal, blue words support the label and orange words oppose it. Faint words were not
    read, because the text was too long.
    """
    from sentilab.inference.explain import explanation_fields, highlight_pieces, unread_span

    text, words = prediction.text, predictor.explain_prediction(prediction)
    unread = unread_span(text, predictor.spec.tokenizer)
    label = prediction.label_to_explain
    if as_json:
        return json.dumps(prediction.as_json(words) | explanation_fields(unread, label))
    lines = [as_line(prediction, classes)]
    if words and sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        pieces = (
            _colour_text(make_printable(t, len(t)), s)
            for t, s in highlight_pieces(text, words, unread)
        )
        lines = [f"{prediction.verdict(classes)}  {''.join(pieces)}"]
    if label is not None:
        lines.append(f"  label:   {make_printable(label)}")
    ranked = _strongest_words(words)
    for side, sign in (("for", 1), ("against", -1)):
        top = [
            f"{make_printable(w.word, 40)} {w.score:+.2f}" for w in ranked if sign * w.score > 0
        ][:5]
        if top:
            lines.append(f"  {side + ':':<9}{', '.join(top)}")
    if unread:
        start, end = unread
        lines.append(
            f"  unread:  characters {start + 1:,} to {end:,} of {len(text):,}, as the text is too "
            f"long for the model: {make_printable(text[start:end], 40)}"
        )
    return "\n".join(lines)


def _strongest_words(words: list["Word"]) -> list["Word"]:
    """Return the words from strongest to weakest, without repeats and without punctuation."""
    distinct: dict[str, Word] = {}
    for word in sorted(words, key=lambda word: -abs(word.score)):
        if not all(unicodedata.category(c).startswith("P") or c.isspace() for c in word.word):
            distinct.setdefault(word.word.lower(), word)
    return list(distinct.values())


def _colour_text(text: str, strength: float | None) -> str:
    """Return the text with ANSI colours for a strength from -1 to 1. None marks unread text."""
    if strength is None:
        return f"\x1b[2;9m{text}\x1b[0m"  # This is faint and struck through.
    if abs(strength) < 0.1:
        return text
    background = (BLUES if strength > 0 else ORANGES)[min(2, int(3 * abs(strength)))]
    return f"\x1b[38;5;16;48;5;{background}m{text}\x1b[0m"


def main(arguments: list[str] | None = None) -> int:
    """Run `predict` with these arguments, and return its exit code."""
    args = parse(arguments)
    return run_command(lambda: predict(args), args, flags=True)


if __name__ == "__main__":
    sys.exit(main())
