"""The errors that commands report without a traceback."""

import errno
import os


class UserError(ValueError):
    """A mistake in a flag or a file. The message names it and gives the remedy."""


class BrokenPicturesError(UserError):
    """Names the pictures that could not be read."""


class DivergenceError(ArithmeticError):
    """Training produced a loss or a weight that is not finite."""


def is_full_disk(error: Exception) -> bool:
    """Libraries report it each with an error of its own, but all in the system's words."""
    return any(os.strerror(number) in str(error) for number in (errno.ENOSPC, errno.EDQUOT))


def printable(text: str) -> str:
    """A user's text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(
        c if c.isprintable() or (c.isspace() and c > "\x9f") else ascii(c)[1:-1] for c in text
    )
