"""Flagfiles, read as people type them: with quotes, comments, and spaces in place of `=`."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from itn_tf.errors import UserError
from itn_tf.files import read_text

# Word processors turn -- into a dash, and straight quotes into curly ones.
_NAME = re.compile(r"(?:--?|[–—]-?)([A-Za-z]\w*)(\s*=\s*|\s+|$)")
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’"}
# What may follow a value: a comment, another flag, or a shell's sign that the line goes on.
_END = re.compile(r"(?:^|\s+)(?:#(?!\d)|//\s|[\\^`]$|(?=--[A-Za-z]))|\s*$")


def with_flagfiles(arguments: Sequence[str], parents: tuple[str, ...] = ()) -> Iterator[str]:
    """The arguments, with the flags of each `--flagfile` in its place."""
    remaining = iter(arguments)
    for argument in remaining:
        name, has_value, value = argument.partition("=")
        if name != "--flagfile":
            yield argument
            continue
        path = Path(os.path.expanduser(value if has_value else next(remaining, "")))  # noqa: PTH111
        flags, real = read_flagfile(path), os.path.realpath(path)
        if real in parents:
            raise UserError(f"The flagfile {path} includes itself. Remove that --flagfile line.")
        yield from with_flagfiles(flags, (*parents, real))


def read_flagfile(path: Path) -> list[str]:
    """Each flag as `--name=value` or `--name`, and any other line as it is."""
    flags: list[str] = []
    for number, line in enumerate(re.split(r"\r\n?|\n", read_text(path)), 1):
        try:
            flags += _arguments(line.strip())
        except ValueError as error:
            raise UserError(f"{path}, line {number}: {error}") from None
    return flags


def flag_line(name: str, value: str) -> str:
    """A line that `read_flagfile` reads as this value."""
    if value[:1] not in _QUOTES and value == value.strip() and _split(value)[0] == value:
        return f"--{name}={value}"
    opening = next((q for q, closing in _QUOTES.items() if closing not in value), '"')
    return f"--{name}={opening}{value}{_QUOTES[opening]}"


def _arguments(line: str) -> Iterator[str]:
    if line[:1] in _QUOTES and line[-1] == _QUOTES[line[0]]:
        line = line[1:-1]
    rest = line
    while rest and not rest.startswith(("#", "//")):
        if not (flag := _NAME.match(rest)):
            yield _operand(line)
            return
        rest = rest[flag.end() :]
        if rest[:1] in _QUOTES and not os.path.lexists(rest):
            value, closed, after = rest[1:].partition(_QUOTES[rest[0]])
            left, rest = _split(after)
            if not closed or (left and not left.lstrip().startswith("#")):
                whole = (value + after).strip("".join(_QUOTES))
                raise ValueError(
                    f'its quotes do not enclose the value. Write --{flag[1]}="{whole}"'
                )
        elif os.path.lexists(rest) or (flag[2].endswith("=") and rest.startswith("#")):
            value, rest = rest, ""
        else:
            value, rest = _split(rest)
        yield f"--{flag[1]}={value}" if value or "=" in flag[2] else f"--{flag[1]}"


def _split(text: str) -> tuple[str, str]:
    """A value without quotes, and any flags after it."""
    end = _END.search(text)
    assert end
    return text[: end.start()], "" if end[0].strip() else text[end.end() :]


def _operand(line: str) -> str:
    """A line with no flag names a picture, or is the value of the flag above it."""
    if not os.path.lexists(line):
        if meant := re.fullmatch(r"[-–—\s]*([A-Za-z]\w*)\s*(?:=|:\s)\s*(.*)", line):
            raise ValueError(f"{line} is not a flag. Write --{meant[1]}={meant[2]}")
        if flags := re.search(r"\s(--[A-Za-z].*)", line):
            raise ValueError(f"a flagfile holds only flags. Write {flags[1]}")
    return line
