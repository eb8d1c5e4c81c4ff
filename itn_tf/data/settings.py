"""Which images to read, and how to split them."""

import re
from typing import Any

from itn_tf.errors import UserError
from itn_tf.settings import REQUIRED, Settings, setting

MAX_SIDE = 512
MAX_PIXELS = 80_000_000
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SOURCES = (
    "a folder with a subfolder for each class, a .csv table of path and label, .npz or .mat files, "
    "tfds:NAME, or sample"
)


def resizing() -> Any:
    return setting(
        "auto",
        "How a picture of other proportions is fitted; auto stretches it, and so keeps all of it.",
        choices=("auto", "crop", "pad", "stretch"),
    )


def showing_pictures() -> Any:
    return setting(True, "Show some of your pictures in report.html; false leaves them out.")


class DataSettings(Settings):
    data: str = setting(REQUIRED, f"The labelled images: {SOURCES}.", location=True)
    test_data: str = setting(
        "", "Test on this source's test split, or on all of it if it has none.", location=True
    )
    validation: float | None = setting(
        None, "The share of images to validate and calibrate on; auto is up to a tenth.", most=0.9
    )
    per_class: int = setting(0, "Train on at most this many images of each class; 0 takes all.")
    image_size: str = setting("", "HxW to resize to. By default, small images keep their size.")
    resize: str = resizing()
    report_pictures: bool = showing_pictures()

    def check(self) -> None:
        parse_size(self.image_size)


def parse_size(text: str) -> tuple[int, int] | None:
    """`(height, width)` from `HxW` or from one side; `None` from an empty text."""
    if not text:
        return None
    if match := re.fullmatch(r"(\d+)(?:[xX×](\d+))?", text):
        size = int(match[1]), int(match[2] or match[1])
        if min(size) > 0 and max(size) <= MAX_SIDE:
            return size
    raise UserError(f"--image_size={text}: give HxW, such as 48x64, with sides up to {MAX_SIDE}.")
