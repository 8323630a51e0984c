"""These benchmarks change one setting at a time, to measure what each contributes."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

import numpy as np
from datafiles import find_sets
from imdb import pass_rates
from measuring import TimedRun, Words, measure, train
from reporting import mean_and_sd, print_rows

SUITE_VARIANTS = {
    "`fast`": [],
    "with an adversary": ["trainer.adversarial=null"],
    "`linear`: without the Transformer": ["recipe=linear"],
    "`linear` without pairs": ["recipe=linear", "model.pair_window=0"],
    "`linear` without the final fit": ["recipe=linear", "steps.refit=false"],
}
NO_PRETRAINING = "steps.pretrain.token_budget=0"
IMDB_VARIANTS = {
    "`best`": ["recipe=best"],
    "without pretraining": ["recipe=best", NO_PRETRAINING],
    "and without the student": ["recipe=best", NO_PRETRAINING, "model.student=false"],
    "`fast`": [],
    "without single sentences": ["steps.sentences=0"],
    "without synthetic rows": ["steps.synthetic=0"],
    "`linear`: without the gate": ["recipe=linear"],
    "`linear` without self-training": ["recipe=linear", "steps.topics.rounds=0"],
    "`linear` without LSA": ["recipe=linear", "steps.topics.width=0"],
}
DESIGNS = {
    "attention": "model.mixer=attention",
    "`moe`": "model.ffn=moe",
    "`ssm`": "model.mixer=ssm",
    "`hybrid`": "model.mixer=hybrid",
}
ALONE = "recipe=finetune tokenizer=trained model.window=0 trainer.batch_size=32 trainer.lr=3e-3"
IMDB_EPOCHS, SUITE_EPOCHS = 1.2, 6  # The attention model trains for these numbers of epochs.
CORES = os.cpu_count() or 1


def train_variants(
    name: str, variants: dict[str, list[str]], common: Words, seeds: int, jobs: int
) -> dict[str, list[TimedRun]]:
    """Train every variant with each seed, and return the runs by the variant's title.

    `variants` maps a title to overrides, and `common` holds the overrides that all runs share.
    Nothing here is timed, so `jobs` runs share the machine, with one thread each.
    """

    def run(words: Words, seed: int) -> TimedRun:
        return train(f"{name}-ablation", "trainer.threads=1", *common, *words, f"seed={seed}")

    with ThreadPoolExecutor(jobs) as pool:
        try:
            started = {
                title: [pool.submit(run, words, seed) for seed in range(seeds)]
                for title, words in variants.items()
            }
            return {title: [job.result() for job in own] for title, own in started.items()}
        finally:
            # Otherwise a failure would wait for all the other runs.
            pool.shutdown(cancel_futures=True)


def suite_ablations(
    folder: Path,
    sets: Words = ("banking77", "emotion", "trec6", "waimai"),
    seeds: int = 3,
    jobs: int = CORES,
    overrides: Words = (),
) -> None:
    """Measure what each part of `fast` contributes, on a held-out quarter of each training file.

    No test file is read. A cell is the mean ± SD over the seeds, which all use the same rows.
    """
    runs = {}
    for data in find_sets(folder, sets):
        common = f"data.path={data.train}", "data.test_size=0.25", *overrides
        runs[data.name] = train_variants(data.name, SUITE_VARIANTS, common, seeds, jobs)
    rows = {}
    for title in SUITE_VARIANTS:
        results = {name: [run.result for run in runs[name][title]] for name in runs}
        columns = {name: [result.test_accuracy for result in results[name]] for name in runs}
        columns["Mean"] = np.mean(list(columns.values()), axis=0).tolist()
        macro_f1 = fmean(result.test_macro_f1 for name in runs for result in results[name])
        rows[title] = {name: mean_and_sd(shares, digits=2) for name, shares in columns.items()}
        rows[title]["Macro-F1"] = f"{macro_f1:.3f}"
    print_rows("Variant", rows)


def imdb_ablations(
    sentences: Path | None = None, seeds: int = 1, jobs: int = CORES, overrides: Words = ()
) -> None:
    """Measure what each stage of `fast` and `best` contributes, on IMDB and on the probes.

    The accuracy is that on validation reviews.
    """
    common = "data.val_size=7500", "data.test_size=0", "steps.refit=false", *overrides
    rows = {}
    for title, runs in train_variants("imdb", IMDB_VARIANTS, common, seeds, jobs).items():
        rows[title] = {"Reviews": mean_and_sd([run.result.val_accuracy for run in runs], digits=2)}
        for probe, shares in pass_rates(runs, sentences).items():
            rows[title][probe] = mean_and_sd(shares)
    print_rows("Variant", rows)


def compare_at_equal_time(name: str, words: Words, epochs: float, seeds: int) -> dict[str, str]:
    """Train each design for the same time, and return a table cell for each.

    The attention model trains for `epochs`. A short trial measures each design's speed, which gives
    the number of epochs that fit into the same time.
    """
    brief = f"trainer.epochs={epochs / 6:.2f}", "trainer.log_every=10", "data.test_size=10"
    pace = {
        design: train(f"{name}-pace", *words, word, *brief).training_seconds()
        for design, word in DESIGNS.items()
    }
    cells, folders = {}, []
    for design, word in DESIGNS.items():
        passes = epochs * pace["attention"] / pace[design]
        own = *words, word, f"trainer.epochs={passes:.2f}"
        runs = [train(f"{name}-design", *own, f"seed={seed}") for seed in range(seeds)]
        accuracy = mean_and_sd([run.result.test_accuracy for run in runs])
        seconds = fmean(run.training_seconds() for run in runs)
        cells[design] = f"{accuracy}, {passes:.1f} passes in {seconds:.0f} s"
        folders += [run.path for run in runs]
    print(measure("sentilab", "compare", *folders).stdout, end="\n\n")
    return cells


def designs(
    folder: Path, sets: Words = ("sst2", "banking77"), seeds: int = 3, overrides: Words = ()
) -> None:
    """Compare attention, experts, state-space layers and the hybrid at equal training time."""
    found, alone = find_sets(folder, sets), ALONE.split()
    cut_short = *alone, "data.max_length=128", "data.test_size=5000", *overrides
    rows = {"IMDB": compare_at_equal_time("imdb", cut_short, IMDB_EPOCHS, seeds)}
    for data in found:
        words = *alone, *data.words, *overrides
        rows[data.name] = compare_at_equal_time(data.name, words, SUITE_EPOCHS, seeds)
    print_rows("Test accuracy ± SD", rows)
