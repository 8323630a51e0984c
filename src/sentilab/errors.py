"""Ways for a command to end early without a traceback."""


class UserError(Exception):
    """The user's to fix. The message names the cause and the remedy."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM arrived."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_code = 128 + signal_number
