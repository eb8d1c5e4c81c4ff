"""Whole commands, from the start of Python to its exit."""

import subprocess
import sys
import tempfile

from stopwatch import Work


def python(arguments: list[str], is_warm: bool = False) -> Work:
    """Each run has an empty working directory."""

    def run() -> None:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([sys.executable, *arguments], cwd=folder, check=True)

    return Work(run, is_warm=is_warm)
