"""What an export of any format says of itself."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self

from itn_tf.data.levels import FULL_RANGE, Levels
from itn_tf.errors import UserError
from itn_tf.files import check_version

EXPORT_VERSION = 1
METADATA = "itn_tf"  # Its name among the metadata of a LiteRT or an ONNX file.

# A loaded export: from uint8 `[N, H, W, C]` at its size to its outputs by name.
Runtime = Callable[[Any], dict[str, Any]]


class Manifest(NamedTuple):
    image_shape: tuple[int, int, int]
    resize: str
    levels: Levels = FULL_RANGE
    classes: tuple[str, ...] = ()
    # The percentiles, from 0 to 100, of the `log_odds` of held-out pictures, if there were any.
    sureness: tuple[float, ...] = ()

    def to_json(self) -> str:
        return json.dumps({"version": EXPORT_VERSION} | self._asdict())

    @classmethod
    def from_json(cls, text: str | bytes, model: Path) -> Self:
        stored: dict[str, Any] = json.loads(text)
        check_version(model, stored["version"], EXPORT_VERSION)
        if "image_shape" not in stored:
            raise UserError(f"{model} is not a classifier. Give a run of train or adapt.")
        known: dict[str, Any] = {name: own for name, own in stored.items() if name in cls._fields}
        known |= {name: tuple(own) for name, own in known.items() if isinstance(own, list)}
        return cls(**known)
