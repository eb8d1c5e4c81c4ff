"""Reduced precision that leaves weights and stored models in float32."""

from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

from itn_tf.processor import instructions

_REWRITE = "auto_mixed_precision_onednn_bfloat16"


def uses_bfloat16(wanted: bool) -> bool:
    """Only where Linux lists the instructions, because emulating them is far slower."""
    return wanted and "avx512_bf16" in instructions()


@contextmanager
def bfloat16_convolutions(enabled: bool) -> Iterator[None]:
    """While this is open, graphs that run on a CPU convolve and multiply matrices in bfloat16.

    TensorFlow has no option for one graph, so the process's is set and then put back.
    """
    before = tf.config.optimizer.get_experimental_options().get(_REWRITE)
    tf.config.optimizer.set_experimental_options({_REWRITE: uses_bfloat16(enabled)})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({_REWRITE: before})
