"""The settings of `style`."""

from typing import Any

from itn_tf.data.settings import showing_pictures
from itn_tf.runs.settings import reduced_precision, seeding, strategies
from itn_tf.settings import REQUIRED, Settings, setting

_BANK = "A folder that `style bank` made; by default, the bank that comes with itn_tf."


def _loss_network() -> Any:
    text = "VGG-16 for the loss: a hub name or a file."
    return setting("timm/vgg16.tv_in1k", text, location=True)


class Recipe(Settings):
    """What a bank's styles mean. A new style is learned under the same."""

    width: int = setting(32, "Channels of the first layer.", least=1, most=64)
    crop: int = setting(128, "The side of the photographs' crops.", least=16, most=512)
    style_size: int = setting(
        288,
        "Paintings are scaled to the area of this square; more gives larger strokes.",
        least=16,
        most=1024,
    )
    canvas: int = setting(
        256, "Pictures are painted at the area of this square; 0 is at their own size.", most=1024
    )
    grain: float = setting(8.0, "Noise on the network's input, in levels of 255.", most=64)
    style_weight: float = setting(4.0, "The weight of the style loss beside the content loss.")


class Descent(Settings):
    steps: int = setting(50, "Training steps.", least=1)
    batch_size: int = setting(2, "Crops in a step.", least=1)
    vgg: str = _loss_network()
    seed: int = seeding()
    bfloat16: bool = reduced_precision()
    report_pictures: bool = showing_pictures()


class StyleBankSettings(Descent):
    styles: str = setting(REQUIRED, "A folder of paintings, one for each style.", location=True)
    content: str = setting(REQUIRED, "A folder of photographs.", location=True)
    out: str = setting(REQUIRED, "The bank's folder: new, empty, or its own.", location=True)
    leave_out: tuple[str, ...] = setting(("",), "Names of paintings to skip, between commas.")
    held_out: int = setting(0, "Leave out this many photographs, the last by name.")
    recipe: Recipe
    steps: int = setting(16000, "Training steps.", least=1)
    batch_size: int = setting(2, "Crops in a step, over all replicas.", least=1)
    learning_rate: float = setting(0.01, "The peak rate, between a warm-up and a cosine decay.")
    strategy: str = strategies()


class StyleLearnSettings(Descent):
    out: str = setting(REQUIRED, "The new style's folder.", location=True)
    bank: str = setting("", _BANK, location=True)
    method: str = setting(
        "default",
        "original learns γ and β from 1 and 0, and default from the closest mixture of the bank's. "
        "comin and pcin learn mixtures.",
        choices=("default", "comin", "pcin", "original"),
    )
    content: str = setting(
        "", "Photographs to learn on; by default, the bank's paintings.", location=True
    )
    learning_rate: float | None = setting(None, "Adam's peak rate; each method has its own.")


class Look(Settings):
    """How a style is put on a picture."""

    strength: float = setting(1.0, "From 0, the photograph, to 1, the whole style.", most=1)
    keep_colours: bool = setting(False, "Take only the strokes, in the photograph's own colours.")
    stroke_size: float = setting(
        1.0, "Under 1 gives finer strokes, and over 1 bolder ones.", least=0.1, most=4
    )


class StyleApplySettings(Settings):
    style: str = setting(
        REQUIRED, "A folder of `style learn`, a name in the bank, or a blend: ONE:0.7,OTHER:0.3."
    )
    out: str = setting(REQUIRED, "The folder for the pictures. No file in it is replaced.")
    bank: str = setting("", _BANK)
    look: Look
    refine: int = setting(0, "Steps of optimising each picture towards the painting, such as 40.")
    vgg: str = _loss_network()


class StyleExportSettings(Settings):
    out: str = setting(REQUIRED, "A TF Serving base path, which gets the next numbered version.")
    bank: str = setting("", _BANK)
    style: str = setting(
        "", "Folders of `style learn` and names in the bank; by default, all its own."
    )
    look: Look
