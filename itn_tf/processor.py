"""What the CPU can do, known before TensorFlow loads."""

from functools import cache
from pathlib import Path


@cache
def instructions() -> frozenset[str]:
    """Such as `avx2`. Only Linux lists them."""
    listing = Path("/proc/cpuinfo")
    return frozenset(listing.read_text().split() if listing.exists() else ())
