"""What the CPU can do, known before TensorFlow loads."""

import os
import platform
from functools import cache
from pathlib import Path

_ONEDNN = "TF_ENABLE_ONEDNN_OPTS"


@cache
def instructions() -> frozenset[str]:
    """Such as `avx2`. Only Linux lists them."""
    listing = Path("/proc/cpuinfo")
    return frozenset(listing.read_text().split() if listing.exists() else ())


def choose_onednn() -> None:
    """Sets TensorFlow's switch, unless the user has.

    With AVX-512, oneDNN trains twice as fast, but TensorFlow leaves it off on the first such CPUs.
    Without, it convolves a batch of one in reference code, a hundred times slower.
    """
    if platform.machine() in ("x86_64", "AMD64"):
        os.environ.setdefault(_ONEDNN, "1" if "avx512f" in instructions() else "0")


def uses_onednn() -> bool:
    """As the switch says or, without it, as TensorFlow decides on Linux."""
    by_default = {"avx512_vnni", "avx512_bf16", "avx_vnni"} & instructions()
    return os.environ.get(_ONEDNN, "1" if by_default else "0") == "1"
