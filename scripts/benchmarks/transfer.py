"""These benchmarks start from a published model, an earlier run or a language model."""

import shutil
from pathlib import Path
from statistics import fmean

import torch
from datafiles import find_sets, read_shuffled_rows, write_rows
from measuring import TimedRun, Words, train
from peers import Row, labels_of
from reporting import duration, mean_and_sd, print_rows, print_table

from sentilab import Sampling, TextGenerator
from sentilab.data.batches import pad
from sentilab.runs.loading import load_any_model

FAMILIES = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "google-bert/bert-base-uncased",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "openai-community/gpt2",
    "answerdotai/ModernBERT-base",
)
TEXTS = ["Good.", "The plot was dull, but the café scene isn't bad 😀", "정말 좋은 영화. 很好吃!"]
PROMPT, GREEDY_TOKENS = "The film was", 50
NEW_CLASSES = 5
TRIAL_TOKENS_PER_MINUTE = 125_000  # A trial of this size finds a language model's speed.
# These settings suited random initial weights best on validation rows.
FROM_RANDOM = "init_weights=false", "trainer.epochs=4", "trainer.lr=1e-3"


@torch.no_grad()
def compare_with_transformers(name: str) -> dict[str, str]:
    """Return table cells that compare a hub model's outputs in sentilab and in transformers."""
    from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

    spec, ours = load_any_model(Path(name))
    tokenizer = AutoTokenizer.from_pretrained(name)
    rows = spec.tokenizer.encode(TEXTS)
    ids, lengths = pad(rows)
    real = torch.arange(ids.shape[1]) < lengths[:, None]
    expected = AutoModel.from_pretrained(name)(ids, attention_mask=real.long()).last_hidden_state
    difference = (ours.encoder(ids, lengths) - expected)[real].abs().max()
    same_text = ""
    if spec.config.causal:
        rows = [row[:-1] for row in rows]  # Only sentilab appends the end-of-text token.
        prompt = tokenizer(PROMPT, return_tensors="pt")
        writer = AutoModelForCausalLM.from_pretrained(name)
        [written] = writer.generate(**prompt, max_new_tokens=GREEDY_TOKENS)
        text = TextGenerator.load(name).generate(PROMPT, Sampling(GREEDY_TOKENS, temperature=0))
        same_text = str(text == tokenizer.decode(written, skip_special_tokens=True))
    return {
        "Same ids": str([row.tolist() for row in rows] == tokenizer(TEXTS).input_ids),
        "Largest difference in hidden states": f"{difference:.0e}",
        "Same greedy text": same_text,
    }


def published_models(models: Words = FAMILIES) -> None:
    """Check a real model of each family against transformers. This downloads 3 GB."""
    print_rows("Model", {name: compare_with_transformers(name) for name in models})


def update_accuracy(
    folder: Path,
    source: str = "banking77",
    models: Words = ("fast", "linear"),
    rows: int = 2000,
    overrides: Words = (),
) -> None:
    """Compare updating a model by `init_from` with training afresh.

    Most of the new rows belong to a few of the classes.
    """
    [data] = find_sets(folder, [source])
    every = read_shuffled_rows(data.train, 0)
    old, rest, classes = every[:rows], every[rows:], sorted(set(labels_of(every)))
    favoured, late_classes = classes[::7], classes[:NEW_CLASSES]
    new = [row for row in rest if row[1] in favoured][: 3 * rows // 20]
    new += [row for row in rest if row[1] not in favoured][: rows // 20]
    early = [row for row in old if row[1] not in late_classes]
    late = [row for row in old if row[1] in late_classes]

    def run(training: list[Row], *start: str) -> TimedRun:
        files = f"data.path={write_rows(source, training)}", f"data.test_path={data.test}"
        return train(f"{source}-update", *start, *files, "trainer.threads=1", *overrides)

    def column(recipe: str) -> dict[str, TimedRun]:
        afresh = f"recipe={recipe}"
        on_old, on_early = run(old, afresh), run(early, afresh)
        alone = on_old.path.with_name(f"{on_old.path.name}-model")
        shutil.copytree(on_old.path / "model", alone, dirs_exist_ok=True)
        return {
            f"{len(old):,} old rows": on_old,
            f"going on with {len(new):,} new rows": run(new, f"init_from={on_old.path}"),
            "the same, with the old rows not at hand": run(new, f"init_from={alone}"),
            "the same, with `init_rows=false`": run(new, f"init_from={alone}", "init_rows=false"),
            "afresh on both": run(old + new, afresh),
            f"The old rows without {NEW_CLASSES} of the classes": on_early,
            "going on with those, and the new rows": run(late + new, f"init_from={on_early.path}"),
        }

    columns = [column(recipe) for recipe in models]
    table = [
        [title, *(f"{runs[title].result.test_accuracy:.1%}" for runs in columns)]
        for title in columns[0]
    ]
    print_table(["Trained on", *(f"`{recipe}`" for recipe in models)], table)


def token_budget_for(minutes: float, words: Words) -> int:
    """Return the token budget that trains for about `minutes`, from the speed of a short trial."""
    tokens = round(TRIAL_TOKENS_PER_MINUTE * minutes)
    brief = f"trainer.token_budget={tokens}", "trainer.log_every=10", "data.test_size=10"
    return round(tokens * 60 * minutes / train("pace", *words, *brief).training_seconds())


def pretraining_gain(
    models: Words = ("mlm", "gpt", "denoise"),
    minutes: float | None = None,
    seeds: int = 3,
    overrides: Words = (),
) -> None:
    """Measure what each language model adds to a classifier with 2,000 of IMDB's labels."""

    def fine_tuned_accuracies(parent: TimedRun, *start: str) -> list[float]:
        words = "experiment=sampled", "data.test_size=5000", f"init_from={parent.path}", *start
        runs = [train("fine-tuned", *words, *overrides, f"seed={seed}") for seed in range(seeds)]
        return [run.result.test_accuracy for run in runs]

    rows = {}
    for recipe in models:
        words = [f"recipe={recipe}", *overrides]
        if minutes:
            words.append(f"trainer.token_budget={token_budget_for(minutes, words)}")
        parent = train(recipe, *words)
        from_random, pretrained = (
            fine_tuned_accuracies(parent, *FROM_RANDOM),
            fine_tuned_accuracies(parent),
        )
        rows[f"`{recipe}`"] = {
            "Tokens": f"{parent.setting('trainer.token_budget') / 1e6:.0f}M",
            "Training": duration(parent.training_seconds()),
            "Test loss": f"{parent.result.test_loss:.2f}",
            "From random weights": mean_and_sd(from_random),
            "Pretrained": mean_and_sd(pretrained),
            "Gain": f"{100 * (fmean(pretrained) - fmean(from_random)):+.1f}",
        }
    print_rows("Recipe", rows)
