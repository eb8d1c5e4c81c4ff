"""Regenerates the ITN results, and the paper's tables and figures, as Markdown and pictures.

python tools/accuracy/itn_tables.py --data=FOLDER --out=runs/itn

It resumes. Processes on cores of their own may share one --out, and then share the runs.
"""

from pathlib import Path

from itn_tf.cli import run_command
from itn_tf.files import write_text
from itn_tf.settings import REQUIRED, Settings, setting

REPORTED: tuple[str, ...] = ("poses", "few_labels", "tuned", "ablation", "figures")
REPORTED += ("table_1", "table_2", "table_8")
PARTS = (*REPORTED, "randaugment", "ablation_svhn", "table_2_more")
PARTS += tuple(f"table_{number}" for number in range(3, 8))


class TableSettings(Settings):
    data: str = setting(REQUIRED, "A folder with the files that docs/results.md lists.")
    out: str = setting(REQUIRED, "The folder for results, tables and figures.")
    length: float = setting(1.0, "Multiplies the steps of the paper's tables.")
    seeds: int = setting(3, "Seeds for the paper's tables.", least=1)
    parts: tuple[str, ...] = setting(REPORTED, "What to make.", choices=PARTS)


def main(settings: TableSettings) -> None:
    from experiments import Lab
    from itn_claims import Claims
    from itn_paper import Paper

    lab, data = Lab(Path(settings.out).absolute()), Path(settings.data).absolute()
    claims, paper = Claims(lab, data), Paper(lab, data, settings.length, settings.seeds)
    for part in settings.parts:
        text = getattr(claims if hasattr(claims, part) else paper, part)()
        text += f"\nMade by commit {', '.join(sorted(lab.commits))}.\n"
        write_text(lab.folder / f"{part}.md", text)
        print(text, flush=True)


if __name__ == "__main__":
    run_command(__doc__, TableSettings, main)
