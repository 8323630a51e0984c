"""The `sentilab generate` command continues a text, or fills its blanks, with a language model."""

import argparse
import json
from dataclasses import asdict

from sentilab.cli.console import show
from sentilab.cli.flags import add_shared, user_path
from sentilab.config import Sampling

HELP = "continue a text with recipe=gpt or a published GPT-2, or fill each ___ with recipe=denoise"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `sentilab generate` to its parser."""
    parser.add_argument("run", metavar="RUN", type=user_path, help="a run, a model or a hub id")
    prompt = parser.add_argument("prompt", metavar="PROMPT", default="", help="may be left out")
    prompt.required = False  # With nargs="?", argparse would miss a prompt that follows a flag.
    for name, remark in (
        ("max_tokens", "stop after N tokens"),
        ("temperature", "lower is safer, and 0 always takes the likeliest token"),
        ("top_k", "choose among the N likeliest tokens; 0 allows all"),
        ("seed", "another seed gives another text"),
    ):
        default = getattr(Sampling, name)
        flag, remark = f"--{name.replace('_', '-')}", f"{remark} (default: {default})"
        parser.add_argument(flag, type=type(default), default=default, metavar="N", help=remark)
    add_shared(parser, "--json", "--device")


def run(args: argparse.Namespace) -> None:
    """Generate a text from the prompt, and print it."""
    sampling = Sampling(args.max_tokens, args.temperature, args.top_k, args.seed)

    from sentilab.inference.generate import TextGenerator

    text = TextGenerator.load(args.run, args.device).generate(args.prompt, sampling)
    if args.json:
        show(json.dumps({"prompt": args.prompt, "text": text, **asdict(sampling)}))
    else:
        show(text)
