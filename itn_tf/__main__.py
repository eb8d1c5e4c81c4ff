"""Lists the commands."""

import importlib
import sys

from itn_tf import __version__
from itn_tf.cli import HELP

COMMANDS = {
    "From pictures to a served model": ("train", "predict", "adapt", "evaluate", "export"),
    "Searches, few-shot banks and styles": ("tune", "bank", "episodes", "style"),
}

if __name__ == "__main__":
    if given := set(sys.argv[1:2]) - HELP - {"--version"}:
        name = given.pop()
        is_known = any(name in names for names in COMMANDS.values())
        remedy = (
            f"Write python -m itn_tf.{name}, with a dot." if is_known else "See python -m itn_tf."
        )
        print(f"Error: there is no argument {name!r}. {remedy}", file=sys.stderr)
        sys.exit(2)
    print(f"itn_tf {__version__}. Run a command as python -m itn_tf.NAME; each has a --help.")
    for title, names in COMMANDS.items():
        print(f"\n{title}:")
        for name in names:
            about = str(importlib.import_module(f"itn_tf.{name}").__doc__).partition("\n")[0]
            print(f"  {name:10}{about}")
