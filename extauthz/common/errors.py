"""The base of the errors that end a command with a message and no traceback."""


class PlainError(Exception):
    """The message is all that an operator needs, and holds no credential."""
