"""The errors that commands report without a traceback."""


class UserError(ValueError):
    """A mistake in a flag or a file. The message names it and gives the remedy."""


class DivergenceError(ArithmeticError):
    """Training produced a loss or a weight that is not finite."""
