"""One contender's process. It times a round of its work whenever a line arrives.

python tools/speed/stopwatch.py MODULE.FUNCTION ARGUMENTS_AS_JSON

It needs only the standard library, so that a peer can run in an environment of its own.
"""

import importlib
import json
import math
import os
import resource
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

_SHORTEST_ROUND = 0.15


class Work(NamedTuple):
    """What a contender's function returns, once it is set up."""

    run: Callable[[], Any]
    steps: int = 1  # A run's time is divided by this.
    is_warm: bool = False  # A long run is not repeated just to warm it up.


def seconds(work: Work, repeats: int = 1) -> float:
    started = time.perf_counter()
    for _ in range(repeats):
        work.run()
    return (time.perf_counter() - started) / repeats


def main(name: str, arguments: str) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Libraries print, too.
    module, function = name.split(".")
    contenders = importlib.import_module(module)
    work, repeats = getattr(contenders, function)(**json.loads(arguments)), 1
    if not work.is_warm:
        work.run()
    if not work.is_warm and work.steps == 1:
        repeats = math.ceil(_SHORTEST_ROUND / seconds(work))
    print("{}", file=answers)
    for line in sys.stdin:
        if line.strip() == "profile":
            answer = {"profile": contenders.profile(work)}
        else:
            answer = {"seconds": seconds(work, repeats) / work.steps}
        whose = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
        answer["megabytes"] = max(resource.getrusage(who).ru_maxrss for who in whose) / 1024
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
