"""Times each feature beside its peers, and prints the tables of docs/speed.md. It needs Linux.

make benchmark DATA=FOLDER

Run it on an idle machine. Each contender has a process of its own, and they take turns.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from rows import ROWS, Case, Contender

from itn_tf.cli import run_command
from itn_tf.files import write_text
from itn_tf.settings import REQUIRED, Settings, setting

HERE = Path(__file__).parent
_MOST_ROUNDS, _ENOUGH_SECONDS = 7, 5
# By default glibc returns large blocks to the system, which can halve PyTorch's speed.
_KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**34)}


class BenchmarkSettings(Settings):
    data: str = setting(REQUIRED, "A folder with the files that docs/results.md lists.")
    out: str = setting(REQUIRED, "The folder for the tables, and for 3 GB of inputs.")
    rows: tuple[str, ...] = setting((*ROWS, "race"), "What to time.", choices=(*ROWS, "race"))
    only: str = setting("", "Time only the cases whose name has this text.")
    threads: int = setting(0, "The cores that every contender gets; 0 takes all.")
    addons: str = setting("build/runtimes/tf2.15/bin/python", "The Python of `make addons`.")
    torch: str = setting("build/runtimes/torch/bin/python", "The Python of `make suite`.")
    rounds: int = setting(3, "The fewest rounds.", least=1)
    profile: bool = setting(False, "Also list the operations that take most of each one's time.")


class Runner:
    """A contender's `stopwatch`."""

    def __init__(self, contender: Contender, settings: BenchmarkSettings) -> None:
        others = {"in_addons": settings.addons, "in_best_torch": settings.torch}
        python = os.path.abspath(others.get(contender.function.split(".")[0], sys.executable))  # noqa: PTH100
        command = [python, str(HERE / "stopwatch.py"), contender.function]
        self.contender, self.log = contender, tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process: Any = subprocess.Popen(
            [*command, json.dumps(contender.arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
            env=os.environ | (_KEEP_MEMORY if "torch" in contender.function else {}),
        )
        self.times: list[float] = []
        self.megabytes = 0.0

    def answer(self, request: str = "") -> dict[str, Any]:
        if request:
            print(request, file=self.process.stdin, flush=True)
        if line := self.process.stdout.readline():
            return dict(json.loads(line))
        self.log.seek(0)
        sys.exit(f"{self.contender.function} failed:\n{self.log.read()[-3000:]}")

    def time_round(self) -> None:
        time.sleep(0.05)  # The last contender's threads spin for a moment.
        answer = self.answer("time")
        self.times.append(answer["seconds"])
        self.megabytes = answer["megabytes"]

    def cell(self) -> str:
        """The median, half the range, and the peak memory."""
        median = statistics.median(self.times)
        spread = (max(self.times) - min(self.times)) / 2 / median
        return f"{duration(median)} ± {spread:.0%}, {self.megabytes:,.0f} MB"


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def compare(case: Case, settings: BenchmarkSettings) -> list[str]:
    """A row of a table."""
    runners = [Runner(contender, settings) for contender in case.contenders]
    for runner in runners:
        runner.answer()
    started = time.monotonic()
    for number in range(_MOST_ROUNDS):
        if number < settings.rounds or time.monotonic() - started < _ENOUGH_SECONDS:
            for runner in runners:
                runner.time_round()
    cells = [case.name, runners[0].cell()]
    for peer in runners[1:]:
        ratio = statistics.median(peer.times) / statistics.median(runners[0].times)
        cells += [peer.cell(), f"**{ratio:.{2 if ratio < 10 else 0}f}**"]
    for runner in runners:
        if settings.profile and runner.contender.function.startswith(("in_tensorflow", "in_torch")):
            largest = Counter(runner.answer("profile")["profile"]).most_common(12)
            parts = (f"{name} {duration(seconds)}" for name, seconds in largest)
            print(f"{case.name}, {runner.contender.name}:", ", ".join(parts), file=sys.stderr)
        runner.process.communicate()
    return cells


def table(row: str, settings: BenchmarkSettings) -> str:
    cases = [case for case in ROWS[row]() if settings.only in case.name]
    if not cases:
        return ""
    first, *peers = (contender.name for contender in cases[0].contenders)
    header = ["", first, *(cell for peer in peers for cell in (peer, "Ratio"))]
    lines = [header, ["---"] * len(header), *(compare(case, settings) for case in cases)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main(settings: BenchmarkSettings) -> None:
    cores = sorted(os.sched_getaffinity(0))[: settings.threads or None]
    os.sched_setaffinity(0, cores)
    os.environ["OMP_NUM_THREADS"] = str(len(cores))
    os.environ["BENCHMARK_DATA"] = str(Path(settings.data).absolute())
    os.environ["BENCHMARK_OUT"] = str(Path(settings.out).absolute())
    subprocess.run([sys.executable, HERE / "making.py", *settings.rows], check=True)
    for row in settings.rows:
        if row in ROWS:
            text = table(row, settings)
        else:
            text = subprocess.check_output([sys.executable, HERE / "race.py"], text=True)
        print(f"## {row}\n\n{text}", flush=True)
        write_text(Path(settings.out, f"{row}.md"), text)


if __name__ == "__main__":
    # A child's peak memory starts at its parent's, so this process stays without TensorFlow.
    run_command(__doc__, BenchmarkSettings, main, needs_tensorflow=False)
