"""One HTML page about a run, several runs or a search, with everything inside it."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from sentilab import metrics
from sentilab.analysis import plots
from sentilab.analysis.coverage import target_on_validation
from sentilab.analysis.evaluation import Scored, score_stored_test
from sentilab.analysis.ladder import ladder_in
from sentilab.analysis.learning_curves import learning_curves
from sentilab.analysis.overfitting import fit_section
from sentilab.analysis.probing import probe
from sentilab.analysis.sweep_page import ladder_page, search_page, sweep_page
from sentilab.config import Sampling, with_values
from sentilab.config.schema import SCORES
from sentilab.data import imdb
from sentilab.errors import UserError
from sentilab.inference.explain import shaded, unread_span
from sentilab.inference.generate import TextGenerator
from sentilab.inference.predictor import Predictor
from sentilab.recipes import unused_with_data
from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result
from sentilab.tasks import get_task, labelled_task
from sentilab.tasks.class_measures import answered, coverage_curve, worst_classes_first
from sentilab.tasks.imbalance import are_uneven
from sentilab.tasks.language import CausalLM
from sentilab.utils.text import count_words, shell_word

log = logging.getLogger(__name__)
MISTAKES, LENGTH_GROUPS, SAMPLES = 6, 6, 3
MAP_TOKENS, MAP_LAYERS, MAP_HEADS = 24, 6, 8
SHOWN_CHARACTERS = 20_000
TARGETS = 0.8, 0.9, 0.95, 0.98, 0.99
COVERAGES = tuple(step / 20 for step in range(20, 1, -1))
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("sentilab.analysis"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {"percent": "{:.1%}".format, "count": "{:,}".format}
TEMPLATES.filters |= {"formatted": metrics.formatted, "rounded": metrics.rounded}
TEMPLATES.filters["probability"] = lambda p: f"{p:.2%}" if p < 0.9999 else "over 99.99%"
# A long name may break after its own punctuation, and otherwise stays whole.
TEMPLATES.filters["breakable"] = lambda cell: Markup("<wbr>").join(
    re.split(r"(?<=[_=/])|(?<=[a-z]\.)", str(cell))
)


def report_with_plots(
    paths: list[Path], sentence: str | None = None, kind: str | None = None
) -> tuple[str, dict[str, bytes]]:
    """The page, and its plots by file name: in the format `kind`, and a ladder's for a slide."""
    with plots.styled():
        template, page = _page(paths, sentence)
        kinds = ["svg", "png"] if template == "ladder" else []
        if kind:
            kinds.append(kind)
        files = {
            f"{name}.{suffix}": image.saved_as(suffix)
            for name, image in _images(page)
            for suffix in kinds
        }
        return TEMPLATES.get_template(f"{template}.html").render(page), files


def _page(paths: list[Path], sentence: str | None) -> tuple[str, dict[str, Any]]:
    run, *others = map(RunFolder, paths)
    if run.search_record.exists() and not others:
        return "search", search_page(run)
    if not others and (ladder := ladder_in(run)):
        return "ladder", ladder_page(run, ladder)
    if others or not run.result.exists():
        return "sweep", sweep_page(*paths)
    result = run.read_finished()
    name, part = ("run", _run_page) if result.labels else ("language", _language_page)
    measures = "loss", labelled_task(result.task).metrics[0] if result.labels else "accuracy"
    lines = {measure: learning_curves(run, result, measure) for measure in measures}
    return name, part(run, sentence) | {
        "name": run.path.resolve().name,
        "result": result,
        "curves": {measure: plots.curves(part, measure) for measure, part in lines.items() if part},
        "settings": result.settings,
        "unread": _unread_settings(result),
    }


def _unread_settings(result: Result) -> dict[str, str]:
    gate = result.resolved.get("model.gate", result.config.model.gate)
    config = with_values(result.config, {"model.gate": gate})
    return unused_with_data(config, result.data, result.n_unlabeled > 0)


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
        "fit": fit_section(run, predictor),
        "sentence": sentence,
        "maps": _attention(predictor, sentence),
    }
    return page | (_test_sections(run, predictor, scored) if scored else {"scores": None})


def _stored_test(run: RunFolder) -> Scored:
    try:
        scored = score_stored_test(run, with_texts=not run.mistakes.exists())
    except UserError as error:
        log.warning("Leaving out the parts that need the test texts. %s", error)
        scored = score_stored_test(run, with_texts=False)
    return replace(scored, texts=[re.sub(r"(<br ?/?>)+", "\n", text) for text in scored.texts])


def _test_sections(run: RunFolder, predictor: Predictor, scored: Scored) -> dict[str, Any]:
    scores, answers = scored.metrics(), scored.answers
    page = {
        "scores": scores,
        "exclusive": scored.task.exclusive,
        "doubt": answers.doubt,
        "mistakes": _worst_mistakes(predictor, scored) if scored.texts else None,
    }
    if scored.task.exclusive:
        return page | _class_sections(scored, scores) | _thresholds(run, scored)
    figures = {}
    if scored.task.label_form == SCORES:
        figures["Predicted against true scores"] = plots.scores(answers.targets, answers.predicted)
    return page | {"tables": scored.task.tables(scores), "figures": figures}


def _class_sections(scored: Scored, scores: dict[str, Any]) -> dict[str, Any]:
    answers = scored.answers
    return {
        "uneven": are_uneven(np.bincount(answers.targets)),
        "classes": worst_classes_first(scores),
        "map_classes": plots.MAP_CLASSES,
        "confusion": plots.confusion(np.array(scores["confusion_matrix"]), scores["labels"]),
        "reliability": plots.reliability(
            metrics.reliability(answers.probabilities, answers.targets)
        ),
        "coverage": plots.coverage(coverage_curve(answers, COVERAGES)),
        "by_length": _accuracy_by_length(scored) if scored.texts else None,
    }


def _thresholds(run: RunFolder, scored: Scored) -> dict[str, Any]:
    """A row for each accuracy that some threshold gives, and a command with one of them."""
    rows, chosen = [["To get", "--min-confidence", "Texts kept", "Their accuracy"]], {}
    for accuracy in TARGETS:
        with suppress(UserError):  # out of reach, or there are no validation rows
            target = target_on_validation(accuracy, scored, run.path)
            chosen[accuracy] = f"{target['min_confidence']:g}"
            rows.append([f"{accuracy:.0%}", chosen[accuracy], *answered(target["test"])[:2]])
    example = chosen[min(chosen, key=lambda accuracy: abs(accuracy - 0.95))] if chosen else ""
    command = f'predict --checkpoint {shell_word(str(run))} --min-confidence {example} "Your text"'
    return {"thresholds": rows, "threshold_command": command}


def _accuracy_by_length(scored: Scored) -> str:
    words = np.array(scored.words or [*map(count_words, scored.texts)])
    right = scored.answers.are_right()
    groups = np.digitize(words, np.quantile(words, np.arange(1, LENGTH_GROUPS) / LENGTH_GROUPS))
    points = {}
    for members in (groups == group for group in np.unique(groups)):
        share = float(right[members].mean())
        name = f"{words[members].min()}-{words[members].max()}"
        points[name] = share, *metrics.wilson_interval(share, int(members.sum()))
    return plots.accuracy_by_length(points)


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


def _attention(predictor: Predictor, sentence: str) -> dict[str, Any]:
    """The figure, or why there is none."""
    try:
        found = predictor.attention(sentence)
    except UserError as error:
        if "mixer" in predictor.spec.config.custom_blocks:
            log.warning("%s", error)
        return {"attention": None, "note": str(error)}
    tokens, layers = found.tokens[:MAP_TOKENS], [*found.weights][:MAP_LAYERS]
    maps = {layer: found.weights[layer][:MAP_HEADS, :MAP_TOKENS, :MAP_TOKENS] for layer in layers}
    counts = {
        "tokens": (len(tokens), len(found.tokens)),
        "layers": (len(layers), len(found.weights)),
        "heads": (len(maps[layers[0]]), len(found.weights[layers[0]])),
    }
    cut = [f"{shown} of {every} {name}" for name, (shown, every) in counts.items() if shown < every]
    note = f"It shows the first {' and '.join(cut)}." if cut else ""
    return {"attention": plots.attention(maps, tokens), "note": note}
