"""What was understood of a command's pictures, said before any long work and stored with it."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from itn_tf.data.labelled import Labelled
from itn_tf.data.levels import FULL_RANGE
from itn_tf.data.reading import Reading, some
from itn_tf.errors import printable

_MOST_STORED, _MOST_PRINTED, _CLASSES_PRINTED = 1000, 10, 30


def announce(splits: Mapping[str, Labelled], reading: Reading | None = None) -> dict[str, Any]:
    """Prints the splits, the sizes and what was skipped, and returns them for `metrics.json`."""
    reading, first = reading or Reading(), next(iter(splits.values()))
    sides = np.array(reading.sizes or [first.shape])[:, :2]
    by_area = sides[np.argsort(sides.prod(1), kind="stable")].tolist()
    inspection = {
        "splits": {name: _split(part) for name, part in splits.items() if len(part)},
        "sizes": {
            "smallest": by_area[0],
            "median": by_area[len(sides) // 2],
            "largest": by_area[-1],
        },
        "input_shape": list(first.shape),
        "levels": list(reading.levels or FULL_RANGE),
        "skipped": _listed(reading.skipped),
        "notes": _listed(reading.notes | _shared_groups(splits)),
    }
    if inspection["splits"]:
        print(describe(inspection), file=sys.stderr)
    return inspection


def describe(inspection: Mapping[str, Any]) -> str:
    """An inspection in a few lines."""
    splits, lines = inspection["splits"], []
    for name, split in splits.items():
        line = f"{name.capitalize()}: {split['pictures']:,} pictures"
        if split["groups"] < split["pictures"]:
            line += f" in {split['groups']:,} groups of up to {split['largest_group']:,}"
        lines.append(line)
    names = list(dict.fromkeys(name for split in splits.values() for name in split["classes"]))
    counts = {name: [split["classes"].get(name, 0) for split in splits.values()] for name in names}
    if is_long := len(names) > _CLASSES_PRINTED:
        names.sort(key=lambda name: counts[name])
    each = [f"{name} {'/'.join(map(str, counts[name]))}" for name in names]
    heading = f"Classes ({len(names):,}; {'/'.join(splits)}{'; rarest first' * is_long})"
    lines.append(f"{heading}: {some(each, _CLASSES_PRINTED)}")
    least, median, most = ("{}×{}".format(*size) for size in inspection["sizes"].values())
    height, width, channels = inspection["input_shape"]
    lines.append(
        f"Height×width: {median if least == most else f'{least} to {most}, median {median}'}; "
        f"read as {height}×{width} in {'grey' if channels == 1 else 'colour'}"
    )
    if tuple(inspection["levels"]) != FULL_RANGE:
        lines.append("16-bit values: {} is black and {} is white".format(*inspection["levels"]))
    for title, key in (("Skipped", "skipped"), ("Note", "notes")):
        for entry in inspection[key]:
            lines.append(f"{title}: {entry['reason']} ({entry['count']:,})")
            lines += [f"  {name}" for name in entry["names"][:_MOST_PRINTED]]
            lines += [f"  and {entry['count'] - _MOST_PRINTED:,} more"] * (
                entry["count"] > _MOST_PRINTED
            )
    return "\n".join(map(printable, lines))


def _split(part: Labelled) -> dict[str, Any]:
    sizes = np.unique(part.groups(), return_counts=True)[1]
    counts = zip(part.class_names, part.counts().tolist(), strict=True)
    return {
        "pictures": len(part),
        "groups": len(sizes),
        "largest_group": int(sizes.max()),
        "classes": {name: count for name, count in counts if count},
    }


def _shared_groups(splits: Mapping[str, Labelled]) -> dict[str, list[str]]:
    """The user's own split is obeyed, even where it cuts through the user's own groups."""
    train, test = next(iter(splits.values())), splits.get("test")
    if test is None or test is train:
        return {}
    names = list(map(test.name, np.flatnonzero(np.isin(test.groups(), train.groups()))))
    caveat = "test pictures whose group is also in training, which flatters the test error"
    return {caveat: names} if names else {}


def _listed(names: Mapping[str, list[str]]) -> list[dict[str, Any]]:
    return [{"reason": k, "count": len(v), "names": v[:_MOST_STORED]} for k, v in names.items()]
