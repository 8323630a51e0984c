import csv
from pathlib import Path

import pytest
from support import result_of

REVIEWS = ["the film was great", "the plot was awful", "the cast was dull", "=the music was good"]


def write(labels):
    rows = zip(REVIEWS, labels, strict=True)
    Path("data.csv").write_text("text,label\n" + "".join(f"{a},{b}\n" for a, b in rows))
    return "data.csv"


def test_evaluate_without_a_file_repeats_the_runs_test(cli, tiny_run):
    [figures] = cli("sentilab", "evaluate", tiny_run, "--json", "--errors", "e.csv").json_lines()
    assert (figures["accuracy"], figures["rows"]) == (result_of(tiny_run)["test_accuracy"], 40)
    with open("e.csv") as file:
        mistakes = list(csv.DictReader(file))
    confidences = [float(row["confidence"]) for row in mistakes]
    assert len(mistakes) == round(40 * (1 - figures["accuracy"])) > 1
    assert confidences == sorted(confidences, reverse=True)
    [again] = cli("predict", "--json", "--checkpoint", tiny_run, mistakes[0]["text"]).json_lines()
    assert again["label"] == mistakes[0]["predicted_label"] != mistakes[0]["label"]
    assert again["confidence"] == pytest.approx(confidences[0], abs=1e-5)


@pytest.mark.parametrize("no, yes", [(0, 1), ("neg", "POS"), (-1, "+1"), ("0.0", "1.0")])
def test_common_sentiment_labels_are_mapped_to_the_models_classes(cli, demo_run, no, yes):
    outcome = cli("sentilab", "evaluate", demo_run, write([yes, no, yes, yes]), "--json")
    [figures] = outcome.json_lines()
    assert "as negative" in outcome.err
    assert figures["confusion_matrix"] == [[1, 0], [1, 2]]
    assert figures["classes"]["negative"] == {"precision": 0.5, "recall": 1, "f1": 2 / 3, "rows": 1}


def test_unrecognised_labels_need_the_map_flag(cli, demo_run):
    for labels in ([2, 1, 1, 2], [1, -1, 0, 1]):
        cli("sentilab", "evaluate", demo_run, write(labels)).refused("--map")
    renames = "--map", "1=negative", "--map", "2=positive"
    assert (
        "100.00%" in cli("sentilab", "evaluate", demo_run, write([2, 1, 1, 2]), *renames).ok().out
    )


def test_an_unknown_label_is_named_and_counts_as_wrong(cli, demo_run):
    outcome = cli(
        "sentilab", "evaluate", demo_run, write(["positive", "negative", "meh", "positive"])
    )
    assert "'meh'" in outcome.ok().err
    assert "75.00%" in outcome.out


def test_the_list_of_mistakes_never_replaces_the_data(cli, demo_run):
    cli("sentilab", "evaluate", demo_run, write("1001"), "--errors", "data.csv").refused(
        "is the input"
    )


def test_an_imdb_folder_means_its_test_split(cli, demo_run, small_imdb):
    [figures] = cli("sentilab", "evaluate", demo_run, small_imdb, "--json").json_lines()
    assert figures["rows"] == 40


def test_a_column_of_mapped_labels_is_found_whatever_its_name(cli, demo_run):
    rows = zip(REVIEWS * 2, ["up", "down", "down", "up"] * 2, strict=True)
    Path("data.csv").write_text("text,thumb\n" + "".join(f"{a},{b}\n" for a, b in rows))
    flags = "--map", "up=positive", "--map", "down=negative", "--json"
    [figures] = cli("sentilab", "evaluate", demo_run, "data.csv", *flags).json_lines()
    assert figures["accuracy"] == 1


def test_the_quoting_flag_reads_single_quoted_texts(cli, demo_run):
    Path("data.csv").write_text("text,label\n'so, so dull',negative\n'great, really',positive\n")
    words = "evaluate", demo_run, "data.csv", "--quoting", "single", "--json"
    assert cli("sentilab", *words).json_lines()[0]["rows"] == 2
