"""The search for a learning rate."""

from collections.abc import Callable
from typing import Any

_STEP, _MOST_TRIALS = 3, 6


def search_rate(score: Callable[[float], float], usual: float) -> dict[float, float]:
    """Scores rates by threes around the usual one, until the highest score lies between others."""
    tried = {rate: score(rate) for rate in (usual, usual / _STEP, usual * _STEP)}
    while len(tried) < _MOST_TRIALS and (best := best_rate(tried)) in (min(tried), max(tried)):
        rate = best / _STEP if best == min(tried) else best * _STEP
        tried[rate] = score(rate)
    return tried


def best_rate(tried: dict[Any, float]) -> float:
    return float(max(tried, key=tried.__getitem__))
