"""Omniglot's minimal task: 20-way one-shot within alphabets that the template has not seen.

python tools/accuracy/omniglot.py --data=FOLDER --out=runs/omniglot [FLAGS OF train]

It trains on the five alphabets of `small1`, and tests on the three that only `small2` has. With
--validate, it trains on four and tests on the fifth, to choose the flags. It resumes.
"""

import argparse
import zipfile
from pathlib import Path

import numpy as np

import itn_tf
from itn_tf.cli import parse_flags
from itn_tf.training.settings import TrainSettings

_CONFIG = Path(__file__).parents[2] / "configs" / "omniglot_template.flags"
_TEMPLATES = {"resnet32": (), "bcnn": ("--backbone=bcnn", "--steps=5000")}
_VALIDATION, _METHODS = "Korean", ("default", "plda")


def drawings(archive: Path) -> dict[str, dict[str, bytes]]:
    """By alphabet, each file under the name `ALPHABET-CHARACTER/FILE`."""
    found: dict[str, dict[str, bytes]] = {}
    with zipfile.ZipFile(archive) as files:
        for name in sorted(files.namelist()):
            if name.endswith(".png") and "__MACOSX" not in name:
                alphabet, character, file = name.split("/")[-3:]
                found.setdefault(alphabet, {})[f"{alphabet}-{character}/{file}"] = files.read(name)
    return found


def write(folder: Path, files: dict[str, bytes], training_drawers: int) -> Path:
    for name, contents in files.items():
        path = folder / ("train" if int(name[-6:-4]) <= training_drawers else "test") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--validate", action="store_true")
    given, flags = parser.parse_known_args()
    known, others = (
        drawings(given.data / f"omniglot/images_background_small{n}.zip") for n in (1, 2)
    )
    tested = {name: own for name, own in others.items() if name not in known}
    if given.validate:
        tested = {_VALIDATION: known.pop(_VALIDATION)}
    files = {name: contents for own in known.values() for name, contents in own.items()}
    source, bank = write(given.out / "known", files, 19), given.out / "bank"
    for name, own_flags in _TEMPLATES.items():
        places = f"--flagfile={_CONFIG}", f"--data={source}", f"--out={given.out / name}"
        itn_tf.train_classifier(
            **parse_flags(TrainSettings, [*places, *own_flags, *flags])[0].flat()
        )
    templates = ",".join(str(given.out / name) for name in _TEMPLATES)
    print(
        "The bank's step:",
        itn_tf.build_bank(template=templates, data=source, out=bank, steps=1).step,
    )
    errors = []
    for name, own in tested.items():
        ways = min(20, len(own) // 20)  # Tagalog has 17 characters.
        task = {"data": write(given.out / name, own, 10), "ways": ways, "shots": 1, "queries": 2}
        rows = itn_tf.compare_methods(
            bank=bank, out=given.out / f"episodes-{name}", methods=_METHODS, episodes=200, **task
        )
        errors.append([100 - 100 * row["accuracy"] for row in rows])
        print(
            name,
            *(
                f"{x['method']} {e:.1f} ± {100 * x['interval']:.1f}"
                for x, e in zip(rows, errors[-1], strict=True)
            ),
        )
    print("Mean error (%):", dict(zip(_METHODS, np.mean(errors, 0).round(1).tolist(), strict=True)))


if __name__ == "__main__":
    main()
