"""Stylises picture files into a folder."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from itn_tf.data.pictures import PictureReader, decode, is_picture_name, pictures_at, save_picture
from itn_tf.errors import UserError
from itn_tf.files import replacing
from itn_tf.runs.progress import progress_bar
from itn_tf.stylization.settings import StyleApplySettings
from itn_tf.stylization.store import choose_styles
from itn_tf.stylization.strips import stylise_picture


def apply_style(paths: str | Path | Iterable[str | Path], **flags: Any) -> list[Path]:
    """Does what `python -m itn_tf.style apply` does, and returns the new files.

    Raises:
        UserError: after the last picture, naming every one that could not be read.
    """
    settings = StyleApplySettings.create(**flags)
    styles, weights = choose_styles(settings.style, settings.bank)
    given = [paths] if isinstance(paths, str | Path) else paths
    targets = _targets([Path(path).expanduser() for path in given], Path(settings.out).expanduser())
    reader = PictureReader()
    with progress_bar("Stylising", len(targets), unit="picture") as bar:
        for source, target in targets.items():
            for _, picture in reader.each(decode, [source]):
                with replacing(target) as draft:
                    save_picture(stylise_picture(picture, styles, weights), draft, target.suffix)
            bar.update()
    reader.report_broken()
    return list(targets.values())


def _targets(paths: list[Path], out: Path) -> dict[Path, Path]:
    """Where each picture goes: under its own name, and its place in a folder that was given."""
    if out.is_file():
        raise UserError(f"--out={out} is a file. Give a folder.")
    targets: dict[Path, Path] = {}
    sources: dict[str, Path] = {}
    for path in paths:
        for source in pictures_at(path):
            target = out / (source.relative_to(path) if path.is_dir() else source.name)
            if not is_picture_name(target):
                target = target.with_name(f"{target.name}.png")
            other = sources.setdefault(str(target).casefold(), source)
            if other.resolve() != source.resolve():
                raise UserError(f"{other} and {source} would both become {target}. Rename one.")
            if target.exists():
                raise UserError(f"{target} already exists. Move it, or give another --out.")
            targets[source] = target
    return targets
