"""Several backbones side by side, as one."""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

from itn_tf.backbones.backbone import Backbone
from itn_tf.backbones.resizing import Resizing
from itn_tf.data.shapes import Shape


@keras.saving.register_keras_serializable("itn_tf")
class Joined(Backbone):
    def readouts(self) -> dict[str, KerasTensor]:
        """The members' features and embeddings joined, and each one's own as `0.features` etc."""
        found, embeddings = {"features": self.output}, []
        for member in (layer for layer in self.layers if isinstance(layer, Backbone)):
            role, number = member.name.split("_")
            own = member.body(list(member.readouts()))(self.get_layer(f"input_{number}").output)
            found |= {f"{number}.{name}": values for name, values in own.items()}
            embeddings += [(int(number), own["embeddings"])] * (role == "member")
        parts = [part for _, part in sorted(embeddings, key=lambda pair: pair[0])]
        return found | {"embeddings": layers.Concatenate()(parts)}

    def source_of(self, readout: str) -> Backbone:
        members = (layer for layer in self.layers if isinstance(layer, Backbone))
        return next(own for own in members if readout.startswith(own.name.split("_")[1] + "."))

    def spans(self) -> dict[int, range]:
        readouts, count = self.readouts(), sum(x.name.startswith("member_") for x in self.layers)
        sizes = [readouts[f"{number}.embeddings"].shape[1] for number in range(count)]
        return {i: range(sum(sizes[:i]), sum(sizes[: i + 1])) for i in range(count)}


def join(
    image_shape: Shape, members: Sequence[Backbone], voters: Sequence[Backbone] = ()
) -> Joined:
    """Each gets the pictures at its own size. They are renamed, and numbered in this order.

    Args:
        voters: further members, which heads may read but the joint embeddings leave out.
    """
    images, features = keras.Input(image_shape), []
    for number, member in enumerate([*members, *voters]):
        member.name = f"{'member' if number < len(members) else 'voter'}_{number}"
        x, (height, width, channels) = images, member.image_shape
        if (height, width) != image_shape[:2]:
            grows = height * width > image_shape[0] * image_shape[1]
            x = Resizing((height, width), "bicubic" if grows else "bilinear")(x)
        x = layers.Concatenate(name=f"input_{number}")([x] * (channels // image_shape[2]))
        features.append(member(x))
    return Joined(images, layers.Concatenate(name="features")(features), name="joined")
