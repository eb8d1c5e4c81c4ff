"""Painting styles. Each subcommand has its own --help.

python -m itn_tf.style apply photo.jpg --style=van_gogh-bedroom_in_arles --out=painted/
python -m itn_tf.style learn painting.jpg --out=styles/mine
python -m itn_tf.style bank --styles=paintings/ --content=photos/ --out=banks/paintings
python -m itn_tf.style export --bank=banks/paintings --out=models/paintings
"""

import sys
from collections.abc import Callable

import itn_tf
from itn_tf.cli import HELP, print_report, run_command
from itn_tf.errors import UserError, printable
from itn_tf.settings import Settings
from itn_tf.stylization import settings as kinds


def bank(settings: kinds.StyleBankSettings) -> None:
    print(f"Bank of {len(itn_tf.train_styles(**settings.flat())['styles'])} styles: {settings.out}")
    print_report(settings.out)


def learn(settings: kinds.StyleLearnSettings, *paintings: str) -> None:
    if len(paintings) > 1:
        raise UserError("Give one painting. Each style has a folder of its own.")
    itn_tf.learn_style(*paintings, **settings.flat())
    print(f"Style: {settings.out}")
    print_report(settings.out)


def apply(settings: kinds.StyleApplySettings, *paths: str) -> None:
    for path in itn_tf.apply_style(paths, **settings.flat()):
        print(printable(str(path)))


def export(settings: kinds.StyleExportSettings) -> None:
    print(f"SavedModel: {itn_tf.export_styles(**settings.flat())}")


def unknown(_: object) -> type[Settings]:
    if not HELP & set(sys.argv):
        raise UserError(f"Begin with one of {', '.join(COMMANDS)}. See --help.")
    return Settings


COMMANDS: dict[str, tuple[type[Settings], Callable[..., None], str]] = {
    "bank": (kinds.StyleBankSettings, bank, ""),
    "learn": (kinds.StyleLearnSettings, learn, "paintings"),
    "apply": (kinds.StyleApplySettings, apply, "pictures or folders"),
    "export": (kinds.StyleExportSettings, export, ""),
}

if __name__ == "__main__":
    if command := COMMANDS.get("".join(sys.argv[1:2])):
        run_command(__doc__, *command, arguments=sys.argv[2:])
    run_command(__doc__, unknown, print)
