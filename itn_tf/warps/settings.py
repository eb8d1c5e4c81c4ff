"""How far images may be warped."""

import math
from typing import Any, NamedTuple, Self

from itn_tf.settings import Settings, setting

# An ordered set, which `register_warp` adds to.
WARP_NAMES = dict.fromkeys(("affine", "cpab", "mirror", "lighting", "none"))


class Extent(NamedTuple):
    """What is known of one range before any data is seen."""

    family: str
    usual: float
    parameters: tuple[str, ...]  # Of a `Warp`; none stands for all of the family's.
    rest: float = 0.0  # The range that changes nothing.

    def scaled(self, width: Any, factor: Any) -> Any:
        """The range that goes `factor` times as far."""
        return width**factor if self.rest else width * factor

    def share(self, width: float, whole: float) -> float:
        """The inverse of `scaled`."""
        return math.log(width, whole) if self.rest else width / whole


EXTENTS = {
    "max_rotation": Extent("affine", 15.0, ("rotation",)),
    "max_shear": Extent("affine", 0.15, ("shear",)),
    "max_zoom": Extent("affine", 1.15, ("zoom x", "zoom y"), rest=1.0),
    "max_shift": Extent("affine", 0.1, ("shift x", "shift y")),
    "max_deformation": Extent("cpab", 0.6, ()),
    "mirror_share": Extent("mirror", 0.0, ("mirror",)),
    "max_brightness": Extent("lighting", 0.1, ("brightness",)),
    "max_contrast": Extent("lighting", 1.3, ("contrast",), rest=1.0),
    "max_colour": Extent("lighting", 0.25, ("saturation", "warmth", "tint")),
    "inversion_share": Extent("lighting", 0.0, ("inversion",)),
}
# The ranges of warps that are all or nothing, and their parameters.
SWITCHES = {"mirror_share": "mirror", "inversion_share": "inversion"}


def families(*default: str) -> Any:
    return setting(default, "Families of warps, between commas.", choices=WARP_NAMES)


class WarpSettings(Settings):
    """A range of `None` is open: it is learned, or takes its usual value."""

    warp: tuple[str, ...] = families("affine", "cpab", "mirror", "lighting")
    max_rotation: float | None = setting(None, "The largest rotation, in degrees.", most=180)
    max_shear: float | None = setting(None, "The largest shear factor.", most=1)
    max_zoom: float | None = setting(
        None, "Each axis grows or shrinks by up to this factor.", least=1, most=4
    )
    max_shift: float | None = setting(None, "The largest shift, as a share of the side.", most=0.5)
    max_deformation: float | None = setting(None, "CPAB: the size of each basis field.", most=5)
    cpab_cells: int = setting(2, "CPAB: cells along each side.", least=1, most=6)
    cpab_border: str = setting(
        "closed", "CPAB: whether pixels may cross the edge.", choices=("closed", "open")
    )
    mirror_share: float | None = setting(None, "The share of images to mirror.", most=0.5)
    max_brightness: float | None = setting(
        None, "The largest change of brightness, as a share of black to white.", most=1
    )
    max_contrast: float | None = setting(
        None, "Contrast grows or shrinks by up to this factor.", least=1, most=4
    )
    max_colour: float | None = setting(
        None, "The largest change of saturation, as a share; tints grow with it.", most=1
    )
    inversion_share: float | None = setting(
        None, "The share of images to turn into their negatives.", most=0.5
    )

    def range(self, name: str) -> float:
        """The stated range, or the usual one."""
        stated: float | None = getattr(self, name)
        return EXTENTS[name].usual if stated is None else stated

    def ranges(self) -> dict[str, float]:
        """Every range of the families in use."""
        return {name: self.range(name) for name, e in EXTENTS.items() if e.family in self.warp}

    def open_ranges(self) -> list[str]:
        return [name for name in self.ranges() if getattr(self, name) is None]

    def alone(self, name: str, value: float) -> Self:
        """With this range and its family only, and every other range at rest."""
        still = {other: extent.rest for other, extent in EXTENTS.items()}
        return self.having(warp=(EXTENTS[name].family,), **still | {name: value})

    def widened(self, factor: float) -> Self:
        """With each stated `max_` range that many times as wide, as far as it may go."""
        limits = {field.name: field.metadata["range"][1] for field in self.declared()}
        wider = {
            name: min(limits[name], EXTENTS[name].scaled(value, factor))
            for name, value in self.ranges().items()
            if name.startswith("max_") and getattr(self, name) is not None
        }
        return self.having(**wider)
