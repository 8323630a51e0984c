"""This module writes the summary that is printed at the end of a run or a sweep."""

from tqdm import tqdm

from sentilab.analysis.comparison import compare, stored_warnings
from sentilab.analysis.ladder import read_ladder
from sentilab.runs.folder import RunFolder
from sentilab.runs.remarks import NO_BETTER_THAN_BASELINE, remarks_on
from sentilab.runs.result import Result
from sentilab.tasks import get_task
from sentilab.utils.text import format_full_table, format_table, make_printable, shell_word

FILM_REVIEW = "The plot was dull, but the acting was wonderful."


def summary(result: Result, run: RunFolder) -> str:
    """Return a run's summary: its data, model, test scores, warnings and commands to try next."""
    processes = f" in {result.processes} processes" if result.processes > 1 else ""
    without = ""
    if result.embedding_parameters and result.parameters:
        without = f" ({result.parameters - result.embedding_parameters:,} without embeddings)"
    lines = [
        f"Run            {run}",
        f"Data           {result.data}: {result.n_train:,} train, {result.n_val:,} validation, "
        f"{result.n_test:,} test, {result.n_unlabeled:,} unlabeled",
        f"Model          {result.parameters:,} parameters{without}, "
        f"{tqdm.format_interval(result.seconds)} on {result.device}{processes}",
    ]
    if result.beats_constant is False:
        lines.append(f"Verdict        {NO_BETTER_THAN_BASELINE}")
    if result.n_test:
        lines += get_task(result.task).summary(result.figures)
    else:
        lines.append("Test           none: there are no test rows")
    lines += [f"{topic:<15}{remark}" for topic, remark in remarks_on(result).items()]
    for answer in result.sentences:
        lines.append(f"  {answer['label']:<9}{answer['confidence']:>7.2%}  {answer['text']}")
    for warning in result.warnings:
        lines.append(f"Warning        {make_printable(warning, 1000)}")
    return "\n".join(lines + _next_commands(result, run))


def _next_commands(result: Result, run: RunFolder) -> list[str]:
    """Return a line for each command that the user may want to try on the finished run."""
    # A summary is often pasted into a shared log, so it quotes none of the user's texts.
    example = FILM_REVIEW if result.suits_film_reviews else "Your text"
    lines = []
    for purpose, words in get_task(result.task).suggested_commands(str(run), example).items():
        if result.config.model.custom_blocks:
            words.insert(2 if words[0] == "sentilab" else 1, "--allow-code")
        lines.append(f"{purpose:<15}{' '.join(map(shell_word, words))}")
    return lines


def leaderboard(sweep: RunFolder, runs: list[RunFolder]) -> str:
    """Return the table and the warnings for a sweep, with its settings ranked or as a ladder."""
    if ladder := read_ladder(sweep):
        # The last column lists each rung's changes, and is too wide for a terminal.
        table = format_table([row[:-1] for row in ladder.table()])
        report = f"For the figure and each rung's command: sentilab report {shell_word(str(sweep))}"
        warnings = ladder.warnings() + stored_warnings({run: run.read_result() for run in runs})
        return "\n".join([table, ladder.verdict(), *warnings, report])
    comparison = compare(runs, rank=True)
    tables = filter(None, [comparison.table(), comparison.resolved_table()])
    findings = comparison.choice.findings() if comparison.choice else {}
    lines = [make_printable(f"{heading}: {finding}", 1000) for heading, finding in findings.items()]
    return "\n".join(["\n\n".join(map(format_full_table, tables)), *comparison.warnings, *lines])
