"""Labels pictures: a line of path, label, probability and familiarity for each.

python -m itn_tf.predict --model=runs/digits PICTURE_OR_FOLDER...
"""

import sys
from contextlib import suppress
from pathlib import Path

import itn_tf
from itn_tf.cli import run_command
from itn_tf.errors import BrokenPicturesError, printable
from itn_tf.serving.settings import PredictSettings, format_of


def main(settings: PredictSettings, *paths: str) -> None:
    from itn_tf.serving.listing import print_predictions  # These would slow --help.
    from itn_tf.serving.prediction import files_at

    files, broken = files_at(paths), None
    if settings.queue:
        every, files = files, list[Path]()
        try:
            files.extend(itn_tf.queue_images(settings.model, every, settings.queue))
        except BrokenPicturesError as error:
            broken = error
        if not (files or broken):
            print("The run has learned from all of these pictures.", file=sys.stderr)
    if settings.explain:
        with suppress(BrokenPicturesError):  # The predictions name them.
            itn_tf.explain_images(settings.model, paths, settings.explain, files)
        print(f"Explanations: {printable(settings.explain)}", file=sys.stderr)
    found = itn_tf.predict_images(settings.model, files, settings.top, settings.reject)
    print_predictions(found, settings, files)
    if broken:
        raise broken


def needs_tensorflow(settings: PredictSettings) -> bool:
    return format_of(settings.model) == "saved_model"


if __name__ == "__main__":
    run_command(__doc__, PredictSettings, main, "pictures or folders", None, needs_tensorflow)
