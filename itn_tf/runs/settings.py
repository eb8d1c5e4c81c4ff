"""Settings that several commands share: where they run, and how they search."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from itn_tf.errors import UserError
from itn_tf.settings import Settings, setting, value_type


def strategies() -> Any:
    return setting(
        "single",
        "mirrored takes all GPUs and, with TF_CONFIG, all workers; multi_worker insists on those.",
        choices=("single", "mirrored", "multi_worker"),
    )


def reduced_precision() -> Any:
    return setting(True, "Train faster, in bfloat16, on a CPU that has it.")


def seeding(text: str = "Seeds every random choice.") -> Any:
    return setting(0, text, most=2**31 - 1)


def searching(*default: str) -> Any:
    return setting(default, "NAME:LOW:HIGH for each numeric flag to search, between commas.")


class Range(NamedTuple):
    """The values of one flag to search."""

    name: str
    low: float
    high: float
    kind: type


class SearchSettings(Settings):
    max_trials: int = setting(20, "How many settings to try.", least=1)
    tuner: str = setting(
        "bayesian", "How to choose them.", choices=("random", "hyperband", "bayesian")
    )


def parse_ranges(texts: Sequence[str], base: Settings, fixed: Collection[str]) -> list[Range]:
    """The ranges of `--search`, which may name any of `base`'s numbers but the `fixed` ones."""
    kinds = {field.name: value_type(field) for field in base.declared() if field.name not in fixed}
    ranges: dict[str, Range] = {}
    for text in texts:
        name, *ends = text.split(":")
        kind = kinds.get(name)
        if (kind is not int and kind is not float) or name in ranges:
            raise UserError(f"--search={text}: name a numeric flag of the method, once.")
        try:
            low, high = map(kind, ends)
        except ValueError:
            raise UserError(
                f"--search={text}: give {name}:LOW:HIGH, as {kind.__name__}s."
            ) from None
        if not low < high:
            raise UserError(f"--search={text}: LOW must be below HIGH.")
        for end in (low, high):
            base.having(**{name: end})
        ranges[name] = Range(name, low, high, kind)
    return list(ranges.values())
