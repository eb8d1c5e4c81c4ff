"""Text in the cells of a table, which a spreadsheet must not take for a formula."""

import re

# Where numbers have a decimal comma, a spreadsheet also starts a cell after each semicolon.
_START, _FORMULA = r"(^|;)", r"(?='*\s*[=+\-@＝＋－＠])"


def escaped(text: str) -> str:
    """Control characters, which could steer a terminal, are spelled out."""
    text = re.sub(r"[\0-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)
    return re.sub(_START + _FORMULA, r"\1'", text)


def unescaped(cell: str) -> str:
    return re.sub(f"{_START}'{_FORMULA}", r"\1", cell)
