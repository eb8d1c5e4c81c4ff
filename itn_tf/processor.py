"""What the CPU can do, known before TensorFlow loads."""

from functools import cache
from pathlib import Path


@cache
def instructions() -> frozenset[str]:
    """Such as `avx2`. Only Linux lists them."""
    listing = Path("/proc/cpuinfo")
    return frozenset(listing.read_text().split() if listing.exists() else ())


def suits_onednn() -> bool:
    """Without AVX-512, oneDNN convolves a batch of one in reference code, 100 times slower."""
    return "avx512f" in instructions()
