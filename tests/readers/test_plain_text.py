import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from support import result_of

from sentilab.config import Config, DataConfig, TokenizerConfig
from sentilab.data.demo import load_demo
from sentilab.data.splits import load_splits
from sentilab.data.vocabulary import build_tokenizer
from sentilab.readers.loading import load_text_corpus

TEXTS = [*load_demo(5).train.texts[:58], '"Well," she said, "no."', "정말 재미있어요 🎬"]
LINES = "\n".join(TEXTS) + "\n"
QUOTED = "".join('{},"{}"\n'.format(n, text.replace('"', '""')) for n, text in enumerate(TEXTS))
SAVED = {
    "lines.txt": LINES.encode(),
    "windows.txt": LINES.replace("\n", "\r\n").encode("utf-8-sig"),
    "notepad.txt": LINES.encode("utf-16"),
    "double spaced.md": LINES.replace("\n", " \n\n").encode(),
    "strays.txt": ("\n" + LINES + "\n\n").encode(),
    "lines.txt.gz": gzip.compress(LINES.encode()),
    "no ending": LINES.encode(),
    "table.csv": f"id,text\n{QUOTED}".encode(),
    "rows.jsonl": "\n".join(json.dumps({"text": text}) for text in TEXTS).encode(),
}


def texts_in(path):
    return load_text_corpus(DataConfig(path=str(path))).train.texts


@pytest.mark.parametrize("name", SAVED)
def test_text_reads_the_same_however_it_was_saved(name):
    Path(name).write_bytes(SAVED[name])
    assert texts_in(name) == TEXTS


def test_a_book_is_read_by_paragraph_and_a_folder_by_file():
    paragraphs = ["\n".join(TEXTS[start : start + 3]) for start in range(0, 60, 3)]
    Path("book.txt").write_text("\n\n".join(paragraphs), encoding="utf-8")
    assert texts_in("book.txt") == paragraphs
    Path("notes").mkdir()
    for number, paragraph in enumerate(paragraphs):
        Path("notes", f"{number:02}.txt").write_text(paragraph, encoding="utf-8")
    assert texts_in("notes") == paragraphs


def test_a_labelled_file_splits_as_for_a_classifier_and_loses_no_row():
    rows = [{"text": text, "label": n % 2 if n < 50 else None} for n, text in enumerate(TEXTS)]
    Path("some labels.json").write_text(json.dumps(rows))
    config = DataConfig(path=str(Path("some labels.json").absolute()), unlabeled=True)
    splits = load_splits(config, need_labels=False)
    assert splits.test.texts == load_splits(config).test.texts
    assert sorted(splits.train.texts + splits.test.texts + splits.unlabeled) == sorted(TEXTS)


def test_a_language_model_trains_on_a_text_file(cli):
    Path("mine.txt").write_bytes(SAVED["lines.txt"])
    small = "trainer.epochs=1", "model.d_model=16", "hydra.run.dir=run"
    assert "60 lines" in cli("train", "recipe=gpt", "data.path=mine.txt", *small).ok().err
    assert [result_of("run")[f"n_{split}"] for split in ("train", "val", "test")] == [49, 5, 6]
    assert "49 train, 5 validation" in cli("sentilab", "inspect", "mine.txt", "recipe=gpt").ok().out


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"One long line. " * 500, "too few texts"),
        (b"", "no text"),
        (LINES.encode("cp949", "ignore"), "data.encoding"),
    ],
    ids=["one line", "empty", "cp949"],
)
def test_unusable_text_is_refused_with_its_cause(cli, content, cause):
    Path("mine.txt").write_bytes(content)
    cli("train", "recipe=gpt", "data.path=mine.txt").refused(cause)
    assert not Path("outputs").exists()


@pytest.mark.parametrize("longest", [4, 5, 16])
def test_pieces_make_each_token_a_target_once_and_byte_tokens_encode_any_text(longest):
    tokenizer = TokenizerConfig("trained", 300, lowercase=False, byte_level=True)
    tokenizer = build_tokenizer(
        Config(data=DataConfig(max_length=longest), tokenizer=tokenizer), ["a"]
    )
    for text, ids in zip(TEXTS, tokenizer.tokenize(TEXTS), strict=True):
        pieces = tokenizer.pieces(ids)
        assert max(map(len, pieces)) <= longest
        assert np.array_equal(np.concatenate([piece[1:] for piece in pieces]), ids[1:])
        assert tokenizer.backend.decode(ids.tolist()) == f" {text}"
