"""The settings of `predict` and `export`."""

from pathlib import Path
from typing import ClassVar

from itn_tf.errors import UserError
from itn_tf.settings import REQUIRED, Settings, setting

# The formats that are one file. Each is a module of this package, and an extra of the project.
SUFFIXES = {"litert": ".tflite", "onnx": ".onnx"}


def format_of(model: str | Path) -> str:
    path = Path(model).expanduser()
    names = [name for name, suffix in SUFFIXES.items() if path.suffix.lower() == suffix]
    return names[0] if names and not path.is_dir() else "saved_model"


class PredictSettings(Settings):
    common_flags: ClassVar = {
        "Answers": "model top csv json",
        "For a person to look at": "reject queue explain",
    }
    model: str = setting(
        REQUIRED, "A run folder, a SavedModel or their base path, or a .tflite or .onnx file."
    )
    top: int = setting(1, "List this many of the likeliest classes.", least=1)
    reject: float = setting(
        0.0,
        "Leave the least sure pictures for a person: about this share of ordinary ones.",
        most=1,
    )
    queue: int = setting(0, "List only this many pictures: those most worth labelling next.")
    explain: str = setting(
        "", "A folder to draw each picture's evidence and nearest training pictures in."
    )
    json: bool = setting(False, "Print JSON Lines.")
    csv: bool = setting(
        False, "Print a table that --data and --support read, once it is corrected."
    )

    def check(self) -> None:
        if self.json and self.csv:
            raise UserError("Give --json or --csv, but not both.")


class ExportSettings(Settings):
    model: str = setting(REQUIRED, "A finished run folder, or a folder of styles.")
    out: str = setting(
        REQUIRED, "A TF Serving base path, which gets the next numbered version; or else the file."
    )
    format: str = setting(
        "auto", "By default, the suffix of --out says.", choices=("auto", "saved_model", *SUFFIXES)
    )
    precision: str = setting(
        "auto",
        "Of litert: auto is int8 if that keeps the answers.",
        choices=("auto", "int8", "float32"),
    )
    data: str = setting("", "Labelled pictures to check the export on; by default, the run's own.")

    def check(self) -> None:
        if self.kind != format_of(self.out):
            wanted = SUFFIXES.get(self.kind, "")
            raise UserError(
                f"--out={self.out} does not suit --format={self.format}. Give "
                + (f"a file whose name ends in {wanted}." if wanted else "a folder.")
            )
        if self.precision == "int8" and self.kind != "litert":
            raise UserError("--precision=int8 is for --format=litert.")

    @property
    def kind(self) -> str:
        return format_of(self.out) if self.format == "auto" else self.format
