"""Work on two threads."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def side_by_side(
    function: Callable[[Any], Any], items: Sequence[Any]
) -> Generator[Any, None, None]:
    """Each result in order. One graph leaves cores idle between its operations; two fill them."""
    yield from map(function, items[:1])  # This traces the graphs for the others.
    with ThreadPoolExecutor(2) as pool:
        yield from pool.map(function, items[1:])
