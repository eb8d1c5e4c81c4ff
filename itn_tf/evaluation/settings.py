"""The settings of `evaluate`."""

from typing import ClassVar

from itn_tf.data.settings import SOURCES, showing_pictures
from itn_tf.runs.settings import seeding
from itn_tf.settings import REQUIRED, Settings, setting
from itn_tf.warps.settings import WarpSettings, families


class TestedWarps(WarpSettings):
    warp: tuple[str, ...] = families("affine")


class EvaluateSettings(Settings):
    common_flags: ClassVar = {
        "What is measured": "model data baseline out",
        "Under which warps": "draws warp max_rotation max_zoom max_shift",
    }
    model: str = setting(REQUIRED, "A run folder or a SavedModel.", location=True)
    baseline: str = setting("", "An older model to compare with.", location=True)
    data: str = setting(
        REQUIRED, f"Its test split, or all if it has none: {SOURCES}.", location=True
    )
    out: str = setting(REQUIRED, "The folder for the metrics and the report.", location=True)
    test_set: str = setting(
        "none",
        "First make one of the paper's test sets of the images.",
        choices=("none", "affnist", "ddt", "ddt_st"),
    )
    warps: TestedWarps
    draws: int = setting(
        24,
        "How many random warps, and how many corners of their ranges. With 0, pictures are tried "
        "only as they are, which is far quicker.",
    )
    warped_images: int = setting(
        0, "How many images are tried under them; 0 gives 1,000, or 60 photos."
    )
    seed: int = seeding("Seeds the warps and that choice of images.")
    report_pictures: bool = showing_pictures()
