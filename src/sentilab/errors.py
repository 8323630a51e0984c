"""These exceptions end a command early, without a traceback."""


class UserError(Exception):
    """The user can fix this error. Its message names the cause and the remedy."""


class NoLabels(UserError):
    """A file has texts but no labels, like the test file of a competition."""


class SeveralLabels(UserError):
    """A row has several labels, but the task expects one."""


class DamagedFile(UserError):
    """A stored file is missing, or has changed since it was written."""


class LostProcess(UserError):
    """One of several training processes has died. The run can be resumed."""


class Interrupted(KeyboardInterrupt):
    """The process received Ctrl-C or SIGTERM. `exit_code` follows the shell's convention."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_code = 128 + signal_number
