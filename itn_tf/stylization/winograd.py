"""3×3 convolutions with a quarter of the products: Winograd's F(4×4, 3×3) (Lavin and Gray)."""

import numpy as np
import tensorflow as tf

_TILE, _WINDOW = 4, 6
# Toom-Cook: polynomials are multiplied by their values at these points and at infinity.
_POINTS = (0.0, 1.0, -1.0, 2.0, -0.5)


def _values(terms: int) -> np.ndarray:
    """`[6, terms]`, from a polynomial's coefficients to its values."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_OF_KERNEL, _OF_WINDOW, _TO_TILE = (
    np.kron(matrix, matrix).astype(np.float32)
    for matrix in (_values(3), np.linalg.inv(_values(_WINDOW)).T, _values(_TILE).T)
)


class FixedConvolution:
    """`tf.nn.conv2d(x, kernel, 1, "SAME")`, and its gradient for `x`. It needs full precision."""

    def __init__(self, kernel: np.ndarray) -> None:
        self._forward, self._backward = (
            tf.constant(np.tensordot(_OF_KERNEL, own.reshape(9, *own.shape[2:]), 1))
            for own in (kernel, kernel[::-1, ::-1].swapaxes(2, 3))
        )

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        @tf.custom_gradient
        def convolve(x: tf.Tensor) -> tuple[tf.Tensor, object]:
            return _convolved(x, self._forward), lambda y: _convolved(y, self._backward)

        return convolve(x)


def _convolved(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    count, height, width = tf.unstack(tf.shape(x)[:3], 3)
    rows, columns = -(-height // _TILE), -(-width // _TILE)
    padded = tf.pad(x, [[0, 0], [1, 1 + -height % _TILE], [1, 1 + -width % _TILE], [0, 0]])
    stride, offsets = _TILE * columns + 2, tf.range(_WINDOW)
    tops = (_TILE * rows + 2) * tf.range(count)[:, None] + _TILE * tf.range(rows)
    corners = tf.reshape(stride * tops[..., None] + _TILE * tf.range(columns), [-1])
    places = tf.reshape(stride * offsets[:, None] + offsets, [-1, 1]) + corners
    size, inputs, outputs = kernel.shape
    windows = tf.reshape(tf.gather(tf.reshape(padded, [-1, inputs]), places), [size, -1])
    products = tf.reshape(tf.matmul(_OF_WINDOW, windows), [size, -1, inputs]) @ kernel
    tiles = tf.reshape(tf.matmul(_TO_TILE, tf.reshape(products, [size, -1])), [-1, outputs])
    order = tf.reshape(tf.range(tf.shape(tiles)[0]), [_TILE, _TILE, count, rows, columns])
    order = tf.reshape(tf.transpose(order, [2, 3, 0, 4, 1]), [count, _TILE * rows, _TILE * columns])
    return tf.ensure_shape(tf.gather(tiles, order[:, :height, :width]), [*x.shape[:3], outputs])
