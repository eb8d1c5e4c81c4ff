"""Stylises picture files into a folder."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from itn_tf.data.pictures import PictureReader, decode, is_picture_name, pictures_at, save_picture
from itn_tf.errors import UserError
from itn_tf.files import digest, reading, replacing
from itn_tf.runs.progress import progress_bar
from itn_tf.stylization.canvas import painted
from itn_tf.stylization.perceptual import Perception
from itn_tf.stylization.refining import Refine, blend_grams, refiner
from itn_tf.stylization.settings import Look, StyleApplySettings
from itn_tf.stylization.store import Styles, choose_styles

# A digest of each result with its source and style, by which the same command knows its own work.
JOURNAL = ".stylised"
_LARGEST_REFINED = 1024  # The side of a canvas. Memory grows with its area.


def apply_style(paths: str | Path | Iterable[str | Path], **flags: Any) -> list[Path]:
    """Does what `python -m itn_tf.style apply` does, and returns the stylised files.

    Raises:
        UserError: after the last picture, naming every one that could not be read.
    """
    settings = StyleApplySettings.create(**flags)
    styles, weights = choose_styles(settings.style, settings.bank)
    given = [paths] if isinstance(paths, str | Path) else paths
    out, reader = Path(settings.out).expanduser(), PictureReader()
    targets = _targets([Path(path).expanduser() for path in given], out)
    changes = "" if settings.look == Look() else settings.look.flagfile()
    changes += f"--refine={settings.refine}" if settings.refine else ""
    style, journal = digest(styles.table, weights, *styles.kernels, changes), out / JOURNAL

    def entry(source: Path, result: Path) -> str:
        with reading(source, ""):
            return digest(style, source.read_bytes(), result.read_bytes())

    made = set(journal.read_text("ascii", "replace").split()) if journal.is_file() else set()
    missing = {source: target for source, target in targets.items() if not target.exists()}
    for source, target in targets.items():
        if source not in missing and not (target.is_file() and entry(source, target) in made):
            raise UserError(f"{target} already exists. Move it, or give another --out.")
    refine = _refinement(settings, styles, weights) if settings.refine and missing else None
    with progress_bar("Stylising", len(targets), len(targets) - len(missing), "picture") as bar:
        for source, target in missing.items():
            for _, picture in reader.each(decode, [source]):
                pastiche = painted(picture, styles, weights, settings.look, refine)
                with replacing(target) as draft:
                    save_picture(pastiche, draft, target.suffix)
                    with journal.open("a", encoding="ascii") as file:
                        file.write(f"\n{entry(source, draft)}")
            bar.update()
    reader.report_broken()
    return list(targets.values())


def _refinement(settings: StyleApplySettings, styles: Styles, weights: np.ndarray) -> Refine:
    if not styles.recipe.canvas:
        raise UserError("--refine needs a style with a canvas. Learn it again on the shipped bank.")
    if settings.look.stroke_size < (least := styles.recipe.canvas / _LARGEST_REFINED):
        raise UserError(f"--refine needs a --stroke_size of {least:g} or more.")
    perception = Perception(settings.vgg, bfloat16=True)
    grams = blend_grams(perception, styles, weights)
    return refiner(perception, grams, styles.recipe.style_weight, settings.refine)


def _targets(paths: list[Path], out: Path) -> dict[Path, Path]:
    """Where each picture goes: under its own name, and its place in a folder that was given."""
    if out.is_file():
        raise UserError(f"--out={out} is a file. Give a folder.")
    targets: dict[Path, Path] = {}
    sources: dict[str, Path] = {}
    for path in paths:
        holds_out = path.resolve() in out.resolve().parents
        for source in pictures_at(path):
            if holds_out and source.resolve().is_relative_to(out.resolve()):
                continue
            target = out / (source.relative_to(path) if path.is_dir() else source.name)
            if not is_picture_name(target):
                target = target.with_name(f"{target.name}.png")
            other = sources.setdefault(str(target).casefold(), source)
            if other.resolve() != source.resolve():
                raise UserError(f"{other} and {source} would both become {target}. Rename one.")
            targets[source] = target
    return targets
