"""One HTML page about a run, several runs or a search, with everything inside it."""

import logging
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from sentilab import metrics
from sentilab.analysis import plots
from sentilab.analysis.coverage import coverage_curve
from sentilab.analysis.evaluation import Scored, score_stored_test, worst_classes_first
from sentilab.analysis.learning_curves import learning_curves
from sentilab.analysis.probing import probe
from sentilab.analysis.sweep_page import search_page, sweep_page
from sentilab.config import Sampling
from sentilab.data import imdb
from sentilab.errors import UserError
from sentilab.inference.attention_maps import attention_maps
from sentilab.inference.explain import shaded, unread_span
from sentilab.inference.generate import TextGenerator
from sentilab.inference.predictor import Predictor
from sentilab.runs.folder import RunFolder
from sentilab.tasks import get_task
from sentilab.tasks.imbalance import are_uneven
from sentilab.tasks.language import CausalLM

log = logging.getLogger(__name__)
MISTAKES, LENGTH_GROUPS, SAMPLES = 6, 6, 3
MAP_TOKENS, MAP_HEADS = 24, 16
SHOWN_CHARACTERS = 20_000
COVERAGES = tuple(step / 20 for step in range(20, 1, -1))
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("sentilab.analysis"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {"percent": "{:.1%}".format, "count": "{:,}".format}
TEMPLATES.filters["formatted"] = metrics.formatted


def report_with_plots(
    paths: list[Path], sentence: str | None = None, kind: str | None = None
) -> tuple[str, dict[str, bytes]]:
    """The page and, if `kind` is a format such as pdf, each of its plots by file name."""
    with plots.styled():
        template, page = _page(paths, sentence)
        images = dict(_images(page)) if kind else {}
        files = {f"{name}.{kind}": image.saved_as(str(kind)) for name, image in images.items()}
        return TEMPLATES.get_template(f"{template}.html").render(page), files


def _page(paths: list[Path], sentence: str | None) -> tuple[str, dict[str, Any]]:
    run, *others = map(RunFolder, paths)
    if run.search_record.exists() and not others:
        return "search", search_page(run)
    if others or not run.result.exists():
        return "sweep", sweep_page(*paths)
    result = run.read_finished()
    name, part = ("run", _run_page) if result.labels else ("language", _language_page)
    lines = {measure: learning_curves(run, result, measure) for measure in ("loss", "accuracy")}
    return name, part(run, sentence) | {
        "name": run.path.resolve().name,
        "result": result,
        "curves": {measure: plots.curves(part, measure) for measure, part in lines.items() if part},
        "settings": result.settings,
    }


def _images(page: dict[str, Any]) -> Iterator[tuple[str, plots.Image]]:
    for name, value in page.items():
        if isinstance(value, plots.Image):
            yield re.sub(r"[^\w.]+", "-", name).lower(), value
        elif isinstance(value, dict):
            yield from _images(value)


def _language_page(run: RunFolder, prompt: str | None) -> dict[str, Any]:
    if not isinstance(get_task(run.read_finished().task), CausalLM):
        return {"samples": []}
    writer = TextGenerator.load(run.path)
    return {"samples": [writer.generate(prompt or "", Sampling(seed=s)) for s in range(SAMPLES)]}


def _run_page(run: RunFolder, sentence: str | None) -> dict[str, Any]:
    result, predictor = run.read_finished(), Predictor.load(run.path)
    scored = _stored_test(run) if result.n_test else None
    if sentence is None:
        texts = filter(None, scored.texts if scored else [])
        typical = min(texts, key=lambda text: abs(len(text) - 50), default=None)
        film = imdb.TUTORIAL_SENTENCES[2] if result.suits_film_reviews else ""
        sentence = film if result.data == imdb.NAME else typical or result.example or film
    page = {
        "probes": probe(predictor) if result.suits_film_reviews else [],
        "sentence": sentence,
        "maps": _attention(predictor, sentence),
    }
    return page | (_test_sections(predictor, scored) if scored else {"scores": None})


def _stored_test(run: RunFolder) -> Scored:
    try:
        return score_stored_test(run, with_texts=not run.mistakes.exists())
    except UserError as error:
        log.warning("Leaving out the parts that need the test texts. %s", error)
        return score_stored_test(run, with_texts=False)


def _test_sections(predictor: Predictor, scored: Scored) -> dict[str, Any]:
    scores, answers = scored.metrics(), scored.answers
    return {
        "scores": scores,
        "uneven": are_uneven(np.bincount(answers.targets)),
        "classes": worst_classes_first(scores),
        "map_classes": plots.MAP_CLASSES,
        "confusion": plots.confusion(np.array(scores["confusion_matrix"]), scored.labels),
        "reliability": plots.reliability(
            metrics.reliability(answers.probabilities, answers.targets)
        ),
        "coverage": plots.coverage(coverage_curve(answers, COVERAGES)),
        "by_length": _accuracy_by_length(scored) if scored.texts else None,
        "mistakes": _worst_mistakes(predictor, scored) if scored.texts else None,
    }


def _accuracy_by_length(scored: Scored) -> str:
    words = np.array(scored.words or [len(text.split()) for text in scored.texts])
    right = scored.answers.are_right()
    groups = np.digitize(words, np.quantile(words, np.arange(1, LENGTH_GROUPS) / LENGTH_GROUPS))
    names, points = [], []
    for members in (groups == group for group in np.unique(groups)):
        share = float(right[members].mean())
        names.append(f"{words[members].min()}-{words[members].max()}")
        points.append((share, *metrics.wilson_interval(share, int(members.sum()))))
    return plots.by_category("Words in the text", names, {"test": points})


def _worst_mistakes(predictor: Predictor, scored: Scored) -> list[dict[str, Any]]:
    mistakes = []
    for _, right, wrong, confidence, text in islice(scored.mistakes(), MISTAKES):
        words, unread = predictor.explain(text), unread_span(text, predictor.spec.tokenizer)
        # Only stretches that the model did not read can be this long.
        pieces = [
            (piece if len(piece) < SHOWN_CHARACTERS else " […] ", strength)
            for piece, strength in shaded(text, words, unread)
        ]
        mistakes.append(
            {"right": right, "wrong": wrong, "confidence": confidence, "pieces": pieces}
        )
    return mistakes


def _attention(predictor: Predictor, sentence: str) -> dict[str, str]:
    tokenizer = predictor.spec.tokenizer
    row = tokenizer.encode([sentence])[0][:MAP_TOKENS]
    if len(row) == 0:
        return {}
    tokens = [tokenizer.backend.decode([token], skip_special_tokens=False) for token in row]
    maps = attention_maps(predictor.model, row)
    heads = {f"Layer {i + 1}, head {j}": one for i in maps for j, one in enumerate(maps[i], 1)}
    return {name: plots.attention(heads[name], tokens, name) for name in islice(heads, MAP_HEADS)}
