"""This module defines an error that asks for a setting, in words to paste into a shell."""

import re

from sentilab.errors import UserError
from sentilab.utils.text import shell_word


class NeedsSetting(UserError):
    """A file cannot be read until the user gives a setting, such as `data.separator`.

    The message states the `problem`, and suggests the value `example` for `key`, which is a field
    of DataConfig. A `remark` follows in brackets. With `or_else`, `problem` has already suggested
    mending the file, and the setting is offered as the alternative.
    """

    def __init__(
        self,
        problem: str,
        key: str,
        example: str,
        remark: str = "",
        or_else: bool = False,
    ) -> None:
        self.problem, self.key, self.example = problem, key, example
        self.remark, self.or_else = f" ({remark})" if remark else "", or_else
        super().__init__(self._message(f"data.{key}=", self.example))

    def __reduce__(self) -> tuple[type, tuple[str]]:
        # Pickling sends this error to another process as a plain UserError.
        return UserError, (str(self),)

    def message_with_flag(self) -> str:
        """Return the message with a flag, such as --text-column, in place of the config key."""
        flag = f"--{self.key.replace('_', '-')}{'=' if self.example[0] == '-' else ' '}"
        # Only Hydra needs double quotes around a single character.
        return self._message(flag, re.sub(r'^"(.)"$', r"\1", self.example))

    def _message(self, setting: str, example: str) -> str:
        verb = "If the file is correct, try" if self.or_else else "Set"
        return f"{self.problem}\n{verb} {setting}{shell_word(example)}{self.remark}."
