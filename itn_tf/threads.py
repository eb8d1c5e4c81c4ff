"""Work on several threads."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# It searches the loaded libraries, which can deadlock while another thread imports one.
_controller = cache(ThreadpoolController)


def side_by_side(
    function: Callable[[Any], Any], items: Sequence[Any]
) -> Generator[Any, None, None]:
    """Each result in order. One graph leaves cores idle between its operations; two fill them."""
    yield from map(function, items[:1])  # This traces the graphs for the others.
    with ThreadPoolExecutor(2) as pool:
        yield from pool.map(function, items[1:])


def one_blas_thread() -> Any:
    """A context in which each product of NumPy and SciPy stays on its caller's thread."""
    return _controller().limit(limits=1, user_api="blas")
