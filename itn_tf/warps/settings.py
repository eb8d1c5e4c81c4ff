"""How far images may be warped."""

from dataclasses import dataclass

from itn_tf.settings import Settings, setting

# An ordered set, which `register_warp` adds to.
WARP_NAMES = dict.fromkeys(("affine", "cpab"))


@dataclass(frozen=True, kw_only=True)
class WarpSettings(Settings):
    warp: tuple[str, ...] = setting(
        ("affine",), "Families of warps, between commas.", choices=WARP_NAMES
    )
    max_rotation: float = setting(15.0, "The largest rotation either way, in degrees.", most=180)
    max_shear: float = setting(0.15, "The largest shear factor either way.", most=1)
    max_zoom: float = setting(1.15, "Each axis grows or shrinks by up to this.", least=1, most=4)
    max_shift: float = setting(0.1, "The largest shift, as a share of the image's side.", most=0.5)
    max_deformation: float = setting(0.6, "CPAB: the largest size of each basis field.", most=5)
    cpab_cells: int = setting(2, "CPAB: cells along each side.", least=1, most=6)
    cpab_border: str = setting(
        "closed", "CPAB: whether pixels may cross the edge.", choices=("closed", "open")
    )
