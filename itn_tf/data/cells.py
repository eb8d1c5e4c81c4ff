"""Text in the cells of a table, which a spreadsheet must not take for a formula."""

import re

_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]")


def escaped(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unescaped(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
