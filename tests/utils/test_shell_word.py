import shlex
import subprocess
import sys

import pytest

from sentilab.utils.text import shell_word

FOR_CMD = {
    r"outputs\run_1": r"outputs\run_1",
    "Your text": '"Your text"',
    "it's": '"it\'s"',
    "": '""',
    "a|b&c>d^": '"a|b&c>d^"',
    "C:\\my runs\\": '"C:\\my runs\\\\"',
    'a "b & c"': '"a ""b & c"""',
    'a\\"b': '"a\\\\""b"',
    "%PATH%": "^%PATH^%",
    "%d/%m %Y": '^%d/^%"m "^%Y',
}


@pytest.mark.parametrize("text", FOR_CMD)
def test_a_word_is_quoted_for_each_system(monkeypatch, text):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "linux")
        assert shlex.split(shell_word(text)) == [text]
        patch.setattr(sys, "platform", "win32")
        assert shell_word(text) == FOR_CMD[text]


def test_this_systems_shell_passes_each_word_on_unchanged():
    words = [sys.executable, "-S", "-c", "import sys; print(sys.argv[1:])", *FOR_CMD]
    printed = subprocess.check_output(" ".join(map(shell_word, words)), shell=True, text=True)
    assert printed.strip() == str(list(FOR_CMD))
