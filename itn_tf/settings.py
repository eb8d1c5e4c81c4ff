"""Frozen settings, each declared once with its default, help text and valid values."""

import dataclasses
import difflib
import math
import numbers
import os
import typing
from collections.abc import Collection, Iterator, Mapping
from typing import Any, ClassVar, Self

from itn_tf.errors import UserError
from itn_tf.flagfiles import flag_line

REQUIRED: Any = dataclasses.MISSING


def setting(
    default: Any,
    text: str,
    *,
    choices: Collection[str] = (),
    least: float = 0,
    most: float = math.inf,
    location: bool = False,
    adds_up: bool = False,
) -> Any:
    """Declares a field of `Settings`.

    Args:
        default: the value when none is given; `REQUIRED`; or `None`, which is typed `auto`.
        text: what `--help` says.
        choices: the only values that a string, or each item of a tuple, may take.
        least: the smallest valid number.
        most: the largest valid number.
        location: whether this only says where files are, and so does not define a result.
        adds_up: whether a tuple keeps items that repeat, and those of a flag that is repeated.
    """
    rules = {"text": text, "choices": choices, "range": (least, most), "location": location}
    return dataclasses.field(default=default, metadata=rules | {"adds_up": adds_up})


@typing.dataclass_transform(kw_only_default=True, frozen_default=True)
@dataclasses.dataclass(frozen=True)
class Settings:
    """A frozen, checked dataclass. A field that is `Settings` is a group; names form one set."""

    # What `--help` shows: under each heading, the flags that most people need. With none, all.
    common_flags: ClassVar[Mapping[str, str]] = {}

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, frozen=True, kw_only=True)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if not _group(field):
                object.__setattr__(self, field.name, _checked(field, getattr(self, field.name)))
        self.check()

    def check(self) -> None:
        """Refuses values that are wrong in ways that `setting` cannot state."""

    @classmethod
    def declared(cls) -> Iterator[dataclasses.Field[Any]]:
        """Every setting, those of groups included."""
        for field in dataclasses.fields(cls):
            group = _group(field)
            yield from group.declared() if group else [field]

    @classmethod
    def create(cls, **values: Any) -> Self:
        """Builds the settings and their groups from flat names."""
        known = [field.name for field in cls.declared()]
        for name in values.keys() - known:
            hints = "".join(
                f" Did you mean {n}?" for n in difflib.get_close_matches(name, known, 1)
            )
            raise UserError(f"There is no setting {name}.{hints}")
        arguments = {}
        for field in dataclasses.fields(cls):
            if group := _group(field):
                own = {f.name: values[f.name] for f in group.declared() if f.name in values}
                arguments[field.name] = group.create(**own)
            elif field.default is REQUIRED and values.get(field.name) in (None, ""):
                raise UserError(f"--{field.name} is required. {field.metadata['text']}")
            elif field.name in values:
                arguments[field.name] = values[field.name]
        return cls(**arguments)

    def flat(self, *, locations: bool = True) -> dict[str, Any]:
        """The inverse of `create`; without `locations`, only what defines the result."""
        values: dict[str, Any] = {}
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if _group(field):
                values |= value.flat(locations=locations)
            elif locations or not field.metadata["location"]:
                values[field.name] = value
        return values

    def having(self, **changes: Any) -> Self:
        """With other values for some flat names."""
        return self.create(**self.flat() | changes)

    def flagfile(self) -> str:
        """The text of a flagfile that gives these settings."""
        return "".join(
            flag_line(name, flag_text(value)) + "\n" for name, value in self.flat().items()
        )


def flag_text(value: Any) -> str:
    """A setting's value as it is typed on a command line."""
    if value is None:
        return "auto"
    if isinstance(value, tuple | list):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def value_type(field: dataclasses.Field[Any]) -> Any:
    """A setting's type when it is not `auto`."""
    return typing.get_args(field.type)[0] if field.default is None else field.type


def _group(field: dataclasses.Field[Any]) -> type[Settings] | None:
    kind = field.type
    return kind if isinstance(kind, type) and issubclass(kind, Settings) else None


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    if field.default is None and isinstance(value, str | None):
        try:
            value = None if value in (None, "auto") else value_type(field)(value)
        except ValueError:
            raise UserError(f"--{field.name}={value}: give a number, or auto.") from None
        if value is None:
            return None
    if not isinstance(field.default, tuple):
        return _checked_item(field, value_type(field), value)
    kind = type(field.default[0])
    items = value if isinstance(value, tuple | list) else str(value).split(",")
    try:
        items = [kind(item.strip()) if isinstance(item, str) else item for item in items]
    except ValueError:
        raise UserError(f"--{field.name}={value}: give whole numbers between commas.") from None
    if not items:
        raise UserError(f"--{field.name} is empty. Give one or more values.")
    found = [_checked_item(field, kind, item) for item in items]
    return tuple(found if field.metadata["adds_up"] else dict.fromkeys(found))


def _checked_item(field: dataclasses.Field[Any], kind: Any, value: Any) -> Any:
    given = f"--{field.name}={value}"
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, {int: numbers.Integral, float: numbers.Real}.get(kind, kind)):
        raise UserError(f"{given}: expected {kind.__name__}, not {type(value).__name__}.")
    value = kind(value)
    choices, (least, most) = field.metadata["choices"], field.metadata["range"]
    if choices and value not in choices:
        raise UserError(f"{given}: choose from {', '.join(choices)}.")
    if kind in (int, float) and not (math.isfinite(value) and least <= value <= most):
        valid = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise UserError(f"{given}: give a number {valid}.")
    return value
