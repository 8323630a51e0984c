"""This module gathers what the report shows of one run."""

import logging
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from sentilab import metrics
from sentilab.analysis.coverage import threshold_for, validation_answers
from sentilab.analysis.evaluation import ScoredRows, score_stored_test
from sentilab.analysis.probing import probe
from sentilab.analysis.report import plots
from sentilab.analysis.report.learning_curves import learning_curves
from sentilab.analysis.report.overfitting import overfitting_section
from sentilab.config import Sampling
from sentilab.config.schema import SCORES
from sentilab.data import imdb
from sentilab.data.quick_tokenizer import BREAK
from sentilab.errors import UserError
from sentilab.inference.explain import highlight_pieces, unread_span
from sentilab.inference.generate import TextGenerator
from sentilab.inference.predictor import Predictor
from sentilab.recipes.unused_settings import unused_in_result
from sentilab.runs.folder import RunFolder
from sentilab.runs.portable_paths import PATH_KEYS, convert_paths, stored_path
from sentilab.runs.remarks import remarks_on
from sentilab.runs.result import Result
from sentilab.runs.row_files import SHORT_TEXT_LENGTH
from sentilab.tasks import get_task
from sentilab.tasks.class_measures import (
    coverage_curve,
    sort_classes_by_f1,
    threshold_cells,
    threshold_metrics,
)
from sentilab.tasks.imbalance import are_imbalanced
from sentilab.tasks.language import CausalLM
from sentilab.tasks.task import TableCells
from sentilab.utils.text import count_words, shell_word

log = logging.getLogger(__name__)
MISTAKES, LENGTH_GROUPS, SAMPLES = 6, 6, 3
MAP_TOKENS, MAP_LAYERS, MAP_HEADS = 24, 6, 8
SHOWN_CHARACTERS = 20_000
# A word gets the full colour if hiding it moves the answer this far, as on the served page.
STRONG_LOG_ODDS, STRONG_SHARE_OF_INTERVAL = 1.0, 0.25
TARGETS = 0.8, 0.9, 0.95, 0.98, 0.99
COVERAGES = tuple(count / 20 for count in range(20, 1, -1))


def run_page(run: RunFolder, sentence: str | None) -> dict[str, Any]:
    """Return the values that fill run.html, or language.html if the run is a language model."""
    result = run.read_finished()
    sections = _classifier_sections if result.labels else _language_model_sections
    return sections(run, result, sentence) | {
        "name": run.path.resolve().name,
        "result": result,
        "settings": _with_relative_paths(result.settings, run),
        "stored_command": _stored_command(run),
        "unread": unused_in_result(result),
    }


def _with_relative_paths(settings: dict[str, Any], run: RunFolder) -> dict[str, Any]:
    """Return the settings with their paths relative to the run, as result.json has them."""
    names = {key: settings[key] for key in PATH_KEYS if settings[key]}
    return settings | {
        key: convert_paths(partial(stored_path, run.path), names[key]) for key in names
    }


def _stored_command(run: RunFolder) -> str | None:
    """Return the command that repeats a run from its stored config, if it has one."""
    if not run.stored_config.exists():
        return None
    return f"train --config-path {shell_word(str(run.stored_config.parent))} --config-name config"


def _language_model_sections(run: RunFolder, result: Result, prompt: str | None) -> dict[str, Any]:
    """Return the page's learning curves, and sample texts if the model is causal."""
    lines = {measure: learning_curves(run, result, measure) for measure in ("loss", "accuracy")}
    curves = {measure: plots.curves(part, measure) for measure, part in lines.items() if part}
    if not isinstance(get_task(result.task), CausalLM):
        return {"curves": curves, "samples": []}
    writer = TextGenerator.load(run.path)
    samples = [writer.generate(prompt or "", Sampling(seed=seed)) for seed in range(SAMPLES)]
    return {"curves": curves, "samples": samples}


def _classifier_sections(run: RunFolder, result: Result, sentence: str | None) -> dict[str, Any]:
    """Return the page's sections for a model that predicts labels or scores.

    `sentence` is the text for the attention maps. If it is None, a typical text is chosen.
    """
    predictor = Predictor.load(run.path)
    scored = _stored_test(run) if result.n_test else None
    if sentence is None:
        texts = filter(None, scored.texts if scored else [])
        typical = min(texts, key=lambda text: abs(len(text) - SHORT_TEXT_LENGTH), default=None)
        film = imdb.TUTORIAL_SENTENCES[2] if result.suits_film_reviews else ""
        sentence = film if result.sentences else typical or film or "Your text"
    page = {
        "probes": probe(predictor) if result.suits_film_reviews else [],
        "remarks": remarks_on(result),
        "fit": overfitting_section(run, result, predictor),
        "sentence": sentence,
        "maps": _attention(predictor, sentence),
    }
    return page | (_test_sections(run, predictor, scored) if scored else {"scores": None})


def _stored_test(run: RunFolder) -> ScoredRows:
    """Return the run's stored test answers, with whichever test texts can still be read."""
    try:
        scored = score_stored_test(run, with_texts=not run.mistakes.exists())
    except UserError as error:
        log.warning("Leaving out the parts that need the test texts. %s", error)
        scored = score_stored_test(run, with_texts=False)
    return replace(scored, texts=[re.sub(f"({BREAK})+", "\n", text) for text in scored.texts])


def _test_sections(run: RunFolder, predictor: Predictor, scored: ScoredRows) -> dict[str, Any]:
    """Return the page's metrics, plots and worst mistakes on the test rows."""
    scores, answers = scored.metrics(), scored.answers
    width = scores.get("interval_width")
    strong = STRONG_SHARE_OF_INTERVAL * width if width else STRONG_LOG_ODDS
    page = {
        "scores": scores,
        "exclusive": scored.task.is_single_label,
        "doubt": answers.severity_heading,
        "mistakes": _worst_mistakes(predictor, scored, strong) if scored.texts else None,
    }
    if scored.task.is_single_label:
        return page | _class_sections(scored, scores) | _thresholds(run, scored)
    figures = {}
    if scored.task.label_form == SCORES:
        figures["Predicted against true scores"] = plots.scores(answers.targets, answers.predicted)
    tiles, *tables = scored.task.tables(scores)
    if "classes" in scores:
        tables = [_weakest_labels_first(table, scores["classes"]) for table in tables]
    return page | {"tiles": tiles, "tables": tables, "figures": figures}


def _weakest_labels_first(table: TableCells, labels: dict[str, dict[str, Any]]) -> TableCells:
    """Sort a table with a row for each label by F1. A label without test rows comes last."""
    keys = {name: (not own["rows"], own["f1"], -own["rows"]) for name, own in labels.items()}
    return [table[0], *sorted(table[1:], key=lambda row: keys[str(row[0])])]


def _class_sections(scored: ScoredRows, scores: dict[str, Any]) -> dict[str, Any]:
    """Return the tables and plots that apply only when each text has exactly one class."""
    answers = scored.answers
    return {
        "uneven": are_imbalanced(np.bincount(answers.targets)),
        "classes": sort_classes_by_f1(scores),
        "map_classes": plots.MAP_CLASSES,
        "confusion": plots.confusion(np.array(scores["confusion_matrix"]), scores["labels"]),
        "reliability": plots.reliability(
            metrics.reliability(answers.probabilities, answers.targets)
        ),
        "coverage": plots.coverage(coverage_curve(answers, COVERAGES)),
        "by_length": _accuracy_by_length(scored) if scored.texts else None,
    }


def _thresholds(run: RunFolder, scored: ScoredRows) -> dict[str, Any]:
    """Return a table of the threshold for each reachable accuracy, and an example command."""
    rows, chosen = [["To get", "--min-confidence", "Texts kept", "Their accuracy"]], {}
    # The run has no validation rows, or the higher accuracies are out of reach.
    with suppress(UserError):
        held_out = validation_answers(run.path)
        for accuracy in TARGETS:
            point = threshold_metrics(scored.answers, threshold_for(accuracy, held_out))
            if not point["rows"] or point["accuracy_interval"][1] < accuracy:
                # The threshold misses this accuracy on the test rows, so it is not offered.
                break
            chosen[accuracy] = f"{point['min_confidence']:g}"
            rows.append([f"{accuracy:.0%}", chosen[accuracy], *threshold_cells(point)[:2]])
    example = chosen[min(chosen, key=lambda accuracy: abs(accuracy - 0.95))] if chosen else ""
    command = f'predict --checkpoint {shell_word(str(run))} --min-confidence {example} "Your text"'
    return {"thresholds": rows, "threshold_command": command}


def _accuracy_by_length(scored: ScoredRows) -> str:
    """Split the test rows into quantiles of their word counts, and plot each part's accuracy."""
    words = np.array(scored.words or [*map(count_words, scored.texts)])
    groups = np.digitize(words, np.quantile(words, np.arange(1, LENGTH_GROUPS) / LENGTH_GROUPS))
    points = {}
    for members in (groups == group for group in np.unique(groups)):
        answers = scored.answers.take(members)
        name = f"{words[members].min()}-{words[members].max()}"
        points[name] = answers.accuracy(), *answers.accuracy_interval()
    return plots.accuracy_by_length(points)


def _worst_mistakes(
    predictor: Predictor, scored: ScoredRows, strong: float
) -> list[dict[str, Any]]:
    """Return the worst mistakes, with each word shaded by its effect on the prediction.

    A text's most influential word gets the full colour if the size of its score reaches `strong`.
    Otherwise all the shading of that text is paler in proportion.
    """
    mistakes = []
    for _, right, wrong, confidence, text in islice(scored.mistakes(), MISTAKES):
        words, unread = predictor.explain(text), unread_span(text, predictor.spec.tokenizer)
        fading = min(1.0, max((abs(word.score) for word in words), default=0.0) / strong)
        # Only stretches that the model did not read can be this long.
        pieces = [
            (piece if len(piece) < SHOWN_CHARACTERS else " […] ", strength and fading * strength)
            for piece, strength in highlight_pieces(text, words, unread)
        ]
        mistakes.append(
            {"right": right, "wrong": wrong, "confidence": confidence, "pieces": pieces}
        )
    return mistakes


def _attention(predictor: Predictor, sentence: str) -> dict[str, Any]:
    """Return the attention maps for a sentence, or a note that says why there are none."""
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
