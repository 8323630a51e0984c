"""This module carries out a training run: it loads the rows, then fits, tests and saves a model.

Single runs, sweeps, searches and the Python API all go through `run`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sentilab import outcome
from sentilab.config import Config, with_values
from sentilab.cross_validation import cross_validate
from sentilab.data.corpus import Rows, TrainingData
from sentilab.data.splits import Splits
from sentilab.distillation.teaching import add_teachers_labels, compare_with_teacher
from sentilab.recipes.parent.comparison import add_parents_classes, parents_score
from sentilab.recipes.parent.model import starting_point
from sentilab.recipes.preparation import prepare, warn_about_labels
from sentilab.recipes.recipe import FittedModel, Record
from sentilab.recipes.reference import reference
from sentilab.recipes.reference_run import StoredRunFiles, extensions_needed, wrap_as_ensemble
from sentilab.recipes.registry import recipe_for
from sentilab.recipes.store import Store
from sentilab.runs.folder import RunFolder
from sentilab.runs.job import Job
from sentilab.runs.lineage import load_rows
from sentilab.runs.result import Result
from sentilab.tasks import get_task
from sentilab.tasks.answers import Answers
from sentilab.training.callbacks import Callback


class TestedModel(NamedTuple):
    """A TestedModel holds a fitted model, the rows of its run, and its test results."""

    fitted: FittedModel
    splits: Splits
    test_rows: Rows  # These are empty if the job skips the test.
    answers: Answers | None
    result: Result


def run(job: Job, splits: Splits | None = None, callbacks: Sequence[Callback] = ()) -> Result:
    """Carry out a job, and return its result. Pass `splits` if the data has been read already."""
    config = job.config
    fitted, splits, test_rows, answers, result = fit_and_test(
        job, splits or load_rows(job), callbacks
    )
    result = result.with_figures(parents_score(config, job.run, result.labels, test_rows))
    result = result.with_figures(compare_with_teacher(config, job.run, splits, fitted, answers))
    sentences = outcome.predict_examples(fitted, splits.example_texts) if answers else []
    result = replace(result, sentences=sentences)
    result = outcome.check_test_rows(result, fitted, test_rows, answers)
    outcome.save(job.run, result, fitted, splits, answers)
    return result


def fit_and_test(job: Job, splits: Splits, callbacks: Sequence[Callback] = ()) -> TestedModel:
    """Fit a job's model and score it on the test rows, without saving either."""
    splits = add_teachers_labels(job.config, job.run, splits)
    splits = add_parents_classes(job.config, job.run, splits)
    outcome.announce(job, splits)
    test_rows = Rows.without_labels([]) if job.skips_test else splits.test
    if job.config.trainer.test_every_epoch and test_rows:
        callbacks = [outcome.TestCurve(test_rows), *callbacks]

    data = replace(splits.without_test(), n_test=len(test_rows))
    fitted = fit(job.config, data, job.run, callbacks)
    result, answers = outcome.describe(job, splits).with_figures(fitted.metrics), None
    if test_rows:
        examples = get_task(job.config.task).examples(fitted.spec.tokenizer, test_rows)
        figures, answers = fitted.test(examples)
        if answers:
            task = fitted.spec.labelled_task()
            answers = replace(answers, groups=test_rows.originals())
            figures |= task.test_metrics(answers, splits.labels + splits.unseen_labels)
            figures |= task.against_constant(answers)
        result = result.with_figures(figures)
    return TestedModel(fitted, splits, test_rows, answers, result)


def fit(
    config: Config, data: TrainingData, folder: RunFolder, callbacks: Sequence[Callback] = ()
) -> FittedModel:
    """Train and calibrate a model with the recipe that suits the config, without any test row."""
    if config.data.folds:
        return cross_validate(fit, config, data, folder, callbacks)
    recipe, store = recipe_for(config), Store(folder, config.seed, callbacks)
    refits = config.steps.refit and "steps.refit" in recipe.reads(config)
    seen = outcome.texts_to_be_seen(config, data, store, refits)
    start = starting_point(config, store)
    record = Record(resolved=start.choose_settings(data, config, store))
    config = with_values(config, record.resolved)

    if extensions_needed(config, data):
        tokenized, sized, choices = prepare(recipe, data, config, store, start)
        fitted = recipe.fit(tokenized, sized, store)
        # A choice made for this data, such as using a gate, leaves some keys without effect.
        unused = dict.fromkeys(sorted(recipe.reads(config) - recipe.reads(sized)))
        record |= choices | fitted.record | Record(resolved=unused)
    else:
        warn_about_labels(data, config, start)
        trained = reference(data, config, StoredRunFiles.create(data, config, store))
        fitted = wrap_as_ensemble(trained, data, config, store)
        record |= fitted.record
    return replace(fitted, spec=replace(fitted.spec, seen=seen), record=record)
