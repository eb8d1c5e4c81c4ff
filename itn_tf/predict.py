"""Labels pictures: a line of path, label, probability and familiarity for each.

python -m itn_tf.predict --model=runs/digits PICTURE_OR_FOLDER...
"""

import json

import itn_tf
from itn_tf.cli import run_command
from itn_tf.errors import printable
from itn_tf.serving.settings import PredictSettings


def main(settings: PredictSettings, *paths: str) -> None:
    for found in itn_tf.predict_images(settings.model, paths):
        if settings.json:
            print(json.dumps(found._asdict()))
        else:
            figures = [f"{value:.4f}" for value in found[2:] if value is not None]
            print(printable(found.path), printable(found.label), *figures, sep="\t")


if __name__ == "__main__":
    run_command(__doc__, PredictSettings, main, operands="pictures or folders")
