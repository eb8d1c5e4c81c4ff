"""How far images may be warped."""

from dataclasses import dataclass

from itn_tf.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class WarpSettings(Settings):
    warp: str = setting("affine", "The family of warps.", choices=("affine",))
    max_rotation: float = setting(15.0, "The largest rotation either way, in degrees.", most=180)
    max_shear: float = setting(0.15, "The largest shear factor either way.", most=1)
    max_zoom: float = setting(1.15, "Each axis grows or shrinks by up to this.", least=1, most=4)
    max_shift: float = setting(0.1, "The largest shift, as a share of the image's side.", most=0.5)
    standard_shift: int = setting(0, "Standard augmentation: shift by up to this many pixels.")
    standard_flip: bool = setting(False, "Standard augmentation: mirror half of the images.")
