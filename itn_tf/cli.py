"""What every command shares: flags, a quiet TensorFlow, and errors without tracebacks."""

import gc
import importlib
import io
import os
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from absl import flags

from itn_tf.errors import DivergenceError, UserError, is_full_disk, printable
from itn_tf.flagfiles import with_flagfiles
from itn_tf.processor import choose_onednn
from itn_tf.settings import REQUIRED, Settings, flag_text

S = TypeVar("S", bound=Settings)
HELP = {"--help", "-h", "--helpfull"}

_DEFINERS: dict[Any, Callable[..., Any]] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
}


def run_command(
    about: str | None,
    kind: type[Settings] | Callable[[Sequence[str]], type[Settings]],
    action: Callable[..., int | None],
    operands: str = "",
    arguments: Sequence[str] | None = None,
    needs_tensorflow: bool | Callable[[Any], bool] = True,
) -> NoReturn:
    """Parses the command line, calls `action(settings, *operands)` and exits with its status.

    Args:
        about: the first lines of `--help`.
        kind: the settings, or a function from the arguments to them.
        operands: what the arguments that are not flags stand for, if the command needs any.
        arguments: in the place of the process's own.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name must not crash a non-UTF-8 pipe.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        given = list(with_flagfiles(sys.argv[1:] if arguments is None else arguments))
        chosen: type[Settings] = kind if isinstance(kind, type) else kind(given)
        if HELP & set(given):
            print(_help(about or "", chosen, "--helpfull" in given))
            sys.exit(0)
        settings, rest = parse_flags(chosen, given)
        if rest and not operands:
            raise UserError(f"Unexpected argument {rest[0]}. Flags are written --name=value.")
        if operands and not rest:
            raise UserError(f"Give one or more {operands}.")
        if needs_tensorflow(settings) if callable(needs_tensorflow) else needs_tensorflow:
            _start_tensorflow()
        sys.exit(action(settings, *rest))
    except UserError as error:
        _fail(str(error), 2)
    except BrokenPipeError:  # The reader has had enough, as `head` does.
        os._exit(0)
    except Exception as error:
        if is_full_disk(error):
            cause = str(error).strip().splitlines()[0]
            _fail(f"The disk is full ({cause}). Free some space; the same command resumes.", 1)
        if not isinstance(error, DivergenceError | OSError):
            raise
        _fail(str(error), 1)
    except KeyboardInterrupt:
        _fail("Interrupted. The same command resumes the work.", 130)


def _start_tensorflow() -> None:
    """Its objects last to the end, and the collector would spend seconds on searching them."""
    is_first = "tensorflow" not in sys.modules
    gc.disable()
    import_tensorflow_quietly().config.experimental.enable_op_determinism()
    if is_first:
        gc.freeze()
    gc.enable()


def parse_flags(kind: type[S], arguments: Sequence[str]) -> tuple[S, list[str]]:
    """The settings, and the arguments that are not flags. A later flag overrides an earlier one."""
    values = flags.FlagValues()
    for field in kind.declared():
        text = flags.DEFINE_multi_string if field.metadata["adds_up"] else flags.DEFINE_string
        _DEFINERS.get(field.type, text)(field.name, None, "", flag_values=values)
    try:
        rest = values(["", *with_flagfiles(arguments)])[1:]
    except flags.Error as error:
        raise UserError(f"{str(error).rstrip('.')}\nSee --helpfull for the flags.") from None
    given = {name: values[name].value for name in values if values[name].present}
    given |= {name: ",".join(own) for name, own in given.items() if isinstance(own, list)}
    return kind.create(**given), rest


def import_tensorflow_quietly() -> Any:
    """Imports TensorFlow without its start-up logs, unless TF_CPP_MIN_LOG_LEVEL asks for them."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # Or the first of several processes, as in a parallel `tune`, would take all of a GPU's memory.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    choose_onednn()
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3":
        return importlib.import_module("tensorflow")
    # Some lines are written while the libraries load, before any log level applies.
    standard_error = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        import tensorflow as tf
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)
    from absl import logging

    tf.get_logger().setLevel("ERROR")
    logging.set_verbosity(logging.ERROR)
    return tf


def print_table(table: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for name, *cells in table:
        print(printable(name).ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")


def print_run(run: str, lines: Iterable[str]) -> None:
    """A summary, and where a finished run's files are."""
    for line in lines:
        print(printable(line))
    print(f"SavedModel: {Path(run, 'export', '1')}")
    print_report(run)


def print_report(folder: str) -> None:
    """Where the report is, and whether sharing it would share pictures."""
    from itn_tf.runs.report import NOTICE  # It would slow --help.

    print(f"Report: {(path := Path(folder, 'report.html'))}")
    if NOTICE in path.expanduser().read_text("utf-8", "replace"):
        print(NOTICE)


def _help(about: str, kind: type[Settings], is_full: bool) -> str:
    # absl's own help sorts the flags by name, and so would not lead with those that matter.
    fields = {field.name: field for field in kind.declared()}
    groups = {title: names.split() for title, names in kind.common_flags.items()}
    others = [name for name in fields if not any(name in own for own in groups.values())]
    lines = [about.strip()]
    if others and (is_full or not groups):
        groups["Other flags" if groups else "Flags"], others = others, []
    for title, names in groups.items():
        lines.append(f"\n{title}:")
        for field in map(fields.__getitem__, names):
            value = "... (required)" if field.default is REQUIRED else flag_text(field.default)
            text = field.metadata["text"]
            if field.metadata["choices"]:
                text += f" Choices: {', '.join(field.metadata['choices'])}."
            lines += [
                f"  --{field.name}={value}",
                textwrap.indent(textwrap.fill(text, 90), " " * 6),
            ]
    more = f" --helpfull lists {len(others)} more." * bool(others)
    return "\n".join(
        [*lines, f"\n--flagfile=FILE reads flags from a file, one on each line.{more}"]
    )


def _fail(message: str, status: int) -> NoReturn:
    print("Error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    sys.exit(status)
