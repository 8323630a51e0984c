"""The `predict` command. Texts never pass through Hydra's parser."""

import argparse
import gc
import json
import logging
import sys
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from typing import TYPE_CHECKING

from sentilab.cli.console import printable, run_command
from sentilab.cli.file_flags import add_file_flags, file_options, user_path
from sentilab.errors import UserError
from sentilab.runs.folder import newest_classifier

if TYPE_CHECKING:
    from sentilab import Prediction

log = logging.getLogger(__name__)
LINES_AT_A_TIME = 1024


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
        help="a run, its model folder or a checkpoint file; default: the newest run in outputs/",
    )
    parser.add_argument("--json", action="store_true", help="print a JSON line for each text")
    parser.add_argument("--device", default="cpu", choices=["auto", "cpu", "cuda", "mps"])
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
    if (args.input is None) != (args.output is None) or (args.input and (args.texts or args.json)):
        raise UserError("--input and --output go together, and without texts or --json.")
    if not args.texts and not args.input and sys.stdin.isatty():
        raise UserError('Give a text, as in `predict "A fine film."`, or pipe in one a line.')
    path = args.checkpoint
    if path is None:
        run = newest_classifier()
        path = run.path

    gc.disable()  # importing torch makes a million objects, and none of them is garbage
    from sentilab import Predictor

    gc.freeze()
    gc.enable()
    predictor = Predictor.load(path, args.device)
    if args.checkpoint is None:
        log.info("Using %s, trained on %s.", run, predictor.spec.trained_on)
    if args.input:
        from sentilab.inference.score_file import score_file

        score_file(predictor, args.input, args.output, file_options(args), not args.no_escape)
        return
    for texts in [args.texts] if args.texts else stdin_lines():
        for prediction in predictor.predict(texts):
            print(json.dumps(asdict(prediction)) if args.json else as_line(prediction))


def stdin_lines() -> Iterator[list[str]]:
    with open(sys.stdin.fileno(), encoding="utf-8-sig", closefd=False) as stdin:
        try:
            while lines := list(islice(stdin, LINES_AT_A_TIME)):
                yield [line.removesuffix("\n") for line in lines]
        except UnicodeDecodeError:
            raise UserError("The text on stdin is not UTF-8.") from None


def as_line(prediction: "Prediction") -> str:
    if prediction.label is None:
        return "(no label: the text is empty)"
    return f"{prediction.label}  {prediction.confidence:.2%}  {printable(prediction.text)}"


def main(arguments: list[str] | None = None) -> int:
    return run_command(lambda: predict(parse(arguments)), flags=True)


if __name__ == "__main__":
    sys.exit(main())
