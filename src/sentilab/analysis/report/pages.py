"""This module renders the report on one or more runs as one self-contained HTML page."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from sentilab import metrics
from sentilab.analysis.ladder import read_ladders
from sentilab.analysis.report import plots
from sentilab.analysis.report.ladder_page import ladder_page
from sentilab.analysis.report.run_page import run_page
from sentilab.analysis.report.sweep_page import sweep_page
from sentilab.runs.folder import RunFolder
from sentilab.runs.portable_paths import without_private_folders


def _hide_private_folders(value: Any) -> Any:
    """Shorten the paths in a string that a template prints, so that they hide the user's name.

    Jinja calls this on every value that it prints. Anything but a plain string is left unchanged.
    """
    return without_private_folders(value) if type(value) is str else value


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("sentilab.analysis.report"),
    autoescape=True,
    finalize=_hide_private_folders,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {"percent": "{:.1%}".format, "count": "{:,}".format}
TEMPLATES.filters |= {"formatted": metrics.formatted, "rounded": metrics.rounded}
TEMPLATES.filters["probability"] = lambda p: f"{p:.2%}" if p < 0.9999 else "over 99.99%"
# A long name may break after its own punctuation, and otherwise stays whole.
TEMPLATES.filters["breakable"] = lambda cell: Markup("<wbr>").join(
    re.split(r"(?<=[_=/])|(?<=[a-z]\.)", without_private_folders(str(cell)))
)


def report_with_plots(
    build_page: Callable[[], tuple[str, dict[str, Any]]], kind: str | None = None
) -> tuple[str, dict[str, bytes]]:
    """Return the report's HTML, and the contents of its plot files by file name.

    `build_page` returns a template's name and its values, as `page_for` does. `kind` is a file
    format such as "pdf". It asks for every plot as a file, and for a sweep's table in LaTeX. A
    ladder's plot is always returned as SVG and PNG, for use on a slide.
    """
    with plots.report_style():
        template, page = build_page()
        kinds = ["svg", "png"] if template == "ladder" else []
        if kind:
            kinds.append(kind)
        files = {
            f"{name}.{suffix}": image.to_bytes(suffix)
            for name, image in _images(page)
            for suffix in kinds
        }
        if kind and page.get("study"):
            files["table.tex"] = f"{page['study']['latex']}\n".encode()
        return TEMPLATES.get_template(f"{template}.html").render(page), files


def _images(page: dict[str, Any]) -> Iterator[tuple[str, plots.Image]]:
    """Yield each plot in a page's nested values, with a name that suits a file."""
    for name, value in page.items():
        if isinstance(value, plots.Image):
            yield re.sub(r"[^\w.]+", "-", name).lower(), value
        elif isinstance(value, dict):
            yield from _images(value)


def page_for(paths: list[Path], sentence: str | None) -> tuple[str, dict[str, Any]]:
    """Return the name of the template that suits these folders, and the values that fill it.

    `sentence` is the text for the attention maps, or the prompt for a language model.
    """
    run, *others = map(RunFolder, paths)
    if ladders := read_ladders([run, *others]):
        return "ladder", ladder_page(ladders)
    if others or not run.result.exists():
        return "sweep", sweep_page(*paths)
    return "run" if run.read_finished().labels else "language", run_page(run, sentence)
