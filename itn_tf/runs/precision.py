"""Reduced precision that leaves weights and stored models in float32."""

from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

_REWRITE = "auto_mixed_precision_onednn_bfloat16"


@contextmanager
def bfloat16_convolutions(enabled: bool) -> Iterator[None]:
    """While this is open, graphs that run on a CPU convolve and multiply matrices in bfloat16."""
    before = tf.config.optimizer.get_experimental_options().get(_REWRITE, False)
    tf.config.optimizer.set_experimental_options({_REWRITE: enabled})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({_REWRITE: before})
