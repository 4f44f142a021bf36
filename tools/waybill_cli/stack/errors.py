"""The one error of the local stack."""


class StackError(Exception):
    """The stack cannot start. The message is for a person, and says what to do."""
