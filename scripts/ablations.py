"""What each ingredient buys, when one thing changes at a time."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

import numpy as np
from datafiles import find_sets
from imdb import pass_rates
from measuring import Trained, Words, measure, train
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
IMDB_EPOCHS, SUITE_EPOCHS = 1.2, 6  # of attention
CORES = os.cpu_count() or 1


def train_variants(
    name: str, variants: dict[str, list[str]], common: Words, seeds: int, jobs: int
) -> dict[str, list[Trained]]:
    """Nothing here is timed, so the runs may share the machine, with a thread each."""

    def run(words: Words, seed: int) -> Trained:
        return train(f"{name}-ablation", "trainer.threads=1", *common, *words, f"seed={seed}")

    with ThreadPoolExecutor(jobs) as pool:
        try:
            started = {
                title: [pool.submit(run, words, seed) for seed in range(seeds)]
                for title, words in variants.items()
            }
            return {title: [job.result() for job in own] for title, own in started.items()}
        finally:
            pool.shutdown(cancel_futures=True)  # or a failure would wait for all the other runs


def on_the_suite(
    folder: Path,
    sets: Words = ("banking77", "emotion", "trec6", "waimai"),
    seeds: int = 3,
    jobs: int = CORES,
    overrides: Words = (),
) -> None:
    """What each ingredient of `fast` buys, on a quarter of each training file.

    No test file is read. Cells are the mean ± SD over the seeds, which share their rows.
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


def on_imdb(
    sentences: Path | None = None, seeds: int = 1, jobs: int = CORES, overrides: Words = ()
) -> None:
    """What each step of `fast` and `best` buys, on validation reviews and the probes."""
    common = "data.val_size=7500", "data.test_size=0", "steps.refit=false", *overrides
    rows = {}
    for title, runs in train_variants("imdb", IMDB_VARIANTS, common, seeds, jobs).items():
        rows[title] = {"Reviews": mean_and_sd([run.result.val_accuracy for run in runs], digits=2)}
        for probe, shares in pass_rates(runs, sentences).items():
            rows[title][probe] = mean_and_sd(shares)
    print_rows("Variant", rows)


def at_equal_time(name: str, words: Words, epochs: float, seeds: int) -> dict[str, str]:
    """Attention makes so many passes, and each other design as many as take the same time."""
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
    """Attention, experts, state-space layers and the hybrid, at equal training time."""
    found, alone = find_sets(folder, sets), ALONE.split()
    cut_short = *alone, "data.max_length=128", "data.test_size=5000", *overrides
    rows = {"IMDB": at_equal_time("imdb", cut_short, IMDB_EPOCHS, seeds)}
    for data in found:
        words = *alone, *data.words, *overrides
        rows[data.name] = at_equal_time(data.name, words, SUITE_EPOCHS, seeds)
    print_rows("Test accuracy ± SD", rows)
