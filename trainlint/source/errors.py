"""Failures that reach the user as a message."""


class UsageError(Exception):
    """The command line, the configuration or the environment is wrong. Exit status 2."""


class Unreadable(Exception):
    """A file cannot be read, decoded or parsed. The row counts in the analysed text."""

    def __init__(self, message: str, row: int = 1, column: int = 1) -> None:
        super().__init__(message)
        self.row = row
        self.column = column
