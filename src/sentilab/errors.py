"""Ways for a command to end early without a traceback."""

import re
import shlex


class UserError(Exception):
    """The user's to fix. The message names the cause and the remedy."""


class NeedsSetting(UserError):
    """A file can be read only once the user says how. `key` is a field of FileOptions."""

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
        super().__init__(self._with(f"data.{key}=", self.example))

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return UserError, (str(self),)  # when it comes back from another process

    def with_flag(self) -> str:
        """The message for commands that take flags instead of config keys."""
        flag = f"--{self.key.replace('_', '-')}{'=' if self.example[0] == '-' else ' '}"
        return self._with(flag, re.sub(r'^"(.)"$', r"\1", self.example))  # the quotes are Hydra's

    def _with(self, setting: str, example: str) -> str:
        verb = "If it is right as it is, try" if self.or_else else "Set"
        return f"{self.problem}\n{verb} {setting}{shlex.quote(example)}{self.remark}."


class NoLabels(UserError):
    """A file has texts but no labels for them, as the test file of a competition does."""


class SeveralLabels(UserError):
    """A row has several labels, where one was expected."""


class Damaged(UserError):
    """A stored file is missing, or is not as it was written."""


class LostProcess(UserError):
    """One of several training processes is gone. The run can be resumed."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM arrived."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_code = 128 + signal_number


class Pruned(Exception):
    """A search has given a trial up."""
