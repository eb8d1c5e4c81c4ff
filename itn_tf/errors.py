"""The errors that commands report without a traceback."""


class UserError(ValueError):
    """A mistake in a flag or a file. The message names it and gives the remedy."""


class BrokenPicturesError(UserError):
    """Names the pictures that could not be read."""


class DivergenceError(ArithmeticError):
    """Training produced a loss or a weight that is not finite."""


def printable(text: str) -> str:
    """A user's text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(
        c if c.isprintable() or (c.isspace() and c > "\x9f") else ascii(c)[1:-1] for c in text
    )
