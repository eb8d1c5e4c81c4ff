"""The table of backbones. It names their builders, so that flags are checked without TensorFlow."""

import pkgutil
from typing import TYPE_CHECKING, NamedTuple

from itn_tf.data.settings import MAX_SIDE
from itn_tf.errors import UserError
from itn_tf.files import reading

if TYPE_CHECKING:
    from itn_tf.backbones.backbone import Backbone


class Architecture(NamedTuple):
    builder: str  # MODULE:FUNCTION in this package, from an input shape and any weights
    marker: str = ""  # A tensor that its pretrained weights have, and those of later rows lack.
    least_side: int = 0  # Pretrained, it takes pictures enlarged to a square's area of this side.
    patch: int = 1  # It divides each side.

    def fitted(self, shape: tuple[int, int, int]) -> tuple[int, int, int]:
        """A shape of these proportions that suits its pretrained weights."""
        scale = max(1, self.least_side / (shape[0] * shape[1]) ** 0.5)
        sides = (
            min(max(side * scale, self.patch), MAX_SIDE - self.patch // 2) for side in shape[:2]
        )
        height, width = (round(side / self.patch) * self.patch for side in sides)
        return height, width, 3

    def check(self, shape: tuple[int, int, int]) -> None:
        if shape[0] % self.patch or shape[1] % self.patch:
            raise UserError(f"Give this network an --image_size of multiples of {self.patch}.")

    def build(self, *arguments: object) -> "Backbone":
        return pkgutil.resolve_name(f"{__package__}.{self.builder}")(*arguments)


ARCHITECTURES = {
    "bcnn": Architecture("bcnn:bcnn"),
    "resnet32": Architecture("resnet:resnet32"),
    "resnet50": Architecture("resnet50:resnet50", "layer1.0.conv3.weight"),
    "resnet34": Architecture("resnet:resnet34", "layer1.2.conv1.weight"),
    "resnet18": Architecture("resnet:resnet18", "conv1.weight"),
    "dinov2": Architecture("vit:dinov2", "embeddings.cls_token", least_side=224, patch=14),
}
FROM_SCRATCH = [name for name, row in ARCHITECTURES.items() if not row.marker]
_REMEDY = "Give the safetensors weights of a plain ResNet-18, -34 or -50, or of DINOv2."


def register_layers() -> None:
    """Stored models name the layers of any backbone, so Keras must know them all."""
    for builder in ("joined:join", *(row.builder for row in ARCHITECTURES.values())):
        pkgutil.resolve_name(f"{__package__}.{builder}")


def architecture_of(name: str) -> Architecture:
    """The row for a name in the table, a hub name or a file. It downloads the weights."""
    from safetensors import safe_open

    from itn_tf.backbones.hub import find_weights

    if name in ARCHITECTURES:
        return ARCHITECTURES[name]
    with reading(path := find_weights(name), _REMEDY), safe_open(path, "np") as file:
        tensors = set(file.keys())
    if found := [row for row in ARCHITECTURES.values() if row.marker in tensors]:
        return found[0]
    raise UserError(f"{name} is of no known architecture. {_REMEDY}")


def make_backbone(name: str, image_shape: tuple[int, int, int]) -> "Backbone":
    """From random weights for a name in the table, and otherwise from the weights that it names."""
    from itn_tf.backbones.hub import find_weights, read_weights

    (row := architecture_of(name)).check(image_shape)
    if name in ARCHITECTURES:
        return row.build(image_shape)
    with reading(path := find_weights(name), _REMEDY):
        backbone = row.build(image_shape, weights := read_weights(path))
    if extra := [key for key in weights if not (key.startswith("fc.") or "num_batches" in key)]:
        raise UserError(f"{name} has layers that are not known, such as {extra[0]}. {_REMEDY}")
    return backbone
