"""The size and the channels that a network takes its pictures at."""

from collections.abc import Callable, Sequence

import numpy as np

from itn_tf.data.reading import DATA_VERSION
from itn_tf.data.settings import MAX_SIDE

Shape = tuple[int, int, int]
# From the `(H, W, C)` of a source's pictures to the shape that all of them are given.
ShapeRule = Callable[[Sequence[Sequence[int]]], Shape]
Conform = Callable[[np.ndarray], np.ndarray]  # Gives one decoded picture a shape.

_LARGEST_KEPT = 96
_SHRUNK_SIDE = 64
PRETRAINED_SIDE = 224
LUMA = (0.299, 0.587, 0.114)


def is_large(shape: Sequence[float] | np.ndarray) -> bool:
    """Whether pictures of this size are taken for photographs."""
    return bool(shape[0] * shape[1] > _LARGEST_KEPT**2)


def resize_mode(resize: str, shape: Shape, version: int = DATA_VERSION) -> str:
    """What `auto` means: no part of a picture is lost. Version 1 cropped photographs."""
    return resize if resize != "auto" else "crop" if version == 1 and is_large(shape) else "stretch"


def choose_shape(
    shapes: Sequence[Sequence[int]], size: tuple[int, int] | None, pretrained: bool = False
) -> Shape:
    """The input shape for pictures of these `(H, W, C)`: colour if any is, and of the given `size`.

    With no `size`, it is their median; above 96×96 pixels, that shrinks to the area of 64×64.
    A `pretrained` network is in colour, and takes an area from 96×96 to 224×224.
    """
    table = np.array(shapes)
    if size is None:
        sides = np.median(table[:, :2], 0)
        side = np.sqrt(sides.prod())
        if pretrained:
            sides *= np.clip(side, _LARGEST_KEPT, PRETRAINED_SIDE) / side
        elif is_large(sides):
            sides *= _SHRUNK_SIDE / side
        size = tuple(np.clip(sides.round(), 1, MAX_SIDE))
    return int(size[0]), int(size[1]), 3 if pretrained or table[:, 2].max() >= 3 else 1
