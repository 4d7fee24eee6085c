"""Errors that users can act on."""


class InputError(Exception):
    """Bad input. The message is one line that names the place, the cause and the remedy."""
