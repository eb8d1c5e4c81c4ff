"""Regenerates the ITN results, and the paper's tables and figures, as Markdown and pictures.

python tools/accuracy/itn_tables.py --data=FOLDER --out=runs/itn

It resumes. Processes on cores of their own may share one --out, if each has other --parts.
"""

from pathlib import Path

from itn_tf.cli import run_command
from itn_tf.files import write_text
from itn_tf.settings import REQUIRED, Settings, setting

PARTS = ("clean", "worst", *(f"table_{number}" for number in range(1, 9)), "figures")
_MINUTES = 180


class TableSettings(Settings):
    data: str = setting(REQUIRED, "A folder with the files that docs/results.md lists.")
    out: str = setting(REQUIRED, "The folder for results, tables and figures.")
    minutes: float = setting(_MINUTES, "About how long all parts take on one core.")
    seeds: int = setting(1, "Seeds for the paper's tables; its dearer columns take half.", least=1)
    parts: tuple[str, ...] = setting(PARTS, "What to make.", choices=PARTS)


def main(settings: TableSettings) -> None:
    from experiments import Lab
    from itn_claims import Claims
    from itn_paper import Paper

    lab, data = Lab(Path(settings.out).absolute()), Path(settings.data).absolute()
    scale = settings.minutes / _MINUTES
    claims, paper = Claims(lab, data, scale), Paper(lab, data, scale, settings.seeds)
    for part in settings.parts:
        text = getattr(claims if hasattr(claims, part) else paper, part)()
        write_text(lab.folder / f"{part}.md", text)
        print(text, flush=True)


if __name__ == "__main__":
    run_command(__doc__, TableSettings, main)
