"""A run's metrics in words, for the command and for the report."""

from collections.abc import Mapping, Sequence
from typing import Any


def figures(metrics: Mapping[str, Any]) -> list[str]:
    """How good the classifier is, and how far that can be trusted, a sentence each."""
    lines = []
    recalls = {name: own["recall"] for name, own in metrics.get("recall", {}).items()}
    if recalls := recalls or metrics.get("expected_recall", {}):
        name = min(recalls, key=recalls.__getitem__)
        where = "test" if "recall" in metrics else "held-out"
        lines.append(f"Worst recall: {recalls[name]:.0%} of the {where} images of {name}.")
    if (error := metrics.get("expected_error")) is not None:
        low, high = metrics["expected_error_interval"]
        lines.append(f"Expected error: {error:.1%} (95% interval {low:.1%} to {high:.1%}).")
    for split in ("test",) if "candidates" in metrics else ("validation", "test"):
        if f"{split}_error" in metrics:
            error, images = metrics[f"{split}_error"], metrics[f"{split}_images"]
            lines.append(f"{split.capitalize()} error: {error:.2%} on {images:,} images.")
    if own := metrics.get("stability"):
        lines.append(stability_line(own))
    if suspects := metrics.get("suspect_labels"):
        lines.append(f"Most suspect labels: {', '.join(suspects[:3])}.")
    return lines + [f"Warning: {text}" for text in metrics.get("warnings", ())]


def edit_lines(metrics: Mapping[str, Any]) -> list[str]:
    """What `adapt --model` did, and what got better and worse by it."""
    if not (edits := metrics.get("edits")):
        return []
    done = [f"{edits['added']:,} added", f"{len(edits['relabelled']):,} relabelled"]
    lines = [f"Pictures: {', '.join(done)}, {edits['known']:,} already known."] * bool(
        metrics["train_images"]
    )
    renamed = [f"{old} to {new}" for old, new in edits["renamed"].items()]
    for title, names in (
        ("New classes", metrics["new_classes"]),
        ("Removed", edits["removed"]),
        ("Renamed", renamed),
    ):
        lines += [f"{title}: {_first(names)}."] * bool(names)
    if count := (changes := metrics["changes"])["pictures"]:
        better, worse = len(changes["better"]), len(changes["worse"])
        lines.append(
            f"Of {count:,} held-out pictures of the former classes, "
            f"{better} got better and {worse} got worse."
        )
    moves = [
        (new > old, f"{name} {old:.0%} to {new:.0%}")
        for name, (old, new) in changes["recall"].items()
    ]
    for title, own in (
        ("Better", [t for up, t in moves[::-1] if up]),
        ("Worse", [t for up, t in moves if not up]),
    ):
        lines += [f"{title} recall: {_first(own)}."] * bool(own)
    return lines


def _first(texts: Sequence[str]) -> str:
    return ", ".join([*texts[:5], *[f"and {len(texts) - 5} more"] * (len(texts) > 5)])


def stability_line(own: Mapping[str, Any]) -> str:
    return (
        f"Labels that change, of {own['images']}: {own['changed_by_resave']:.0%} when saved "
        f"again as JPEG, {own['changed_by_trim']:.0%} when one pixel is trimmed."
    )


def winner(metrics: Mapping[str, Any]) -> str:
    served = sorted(
        (own for own in metrics["candidates"] if own["weight"]), key=lambda c: -c["weight"]
    )
    return served[0]["name"] + f", combined with {len(served) - 1} more" * (len(served) > 1)


def candidate_table(metrics: Mapping[str, Any]) -> list[list[str]]:
    table = [["Candidate", "Error", "Log loss", "Images", "Seconds", "MB", "Weight"]]
    for own in metrics["candidates"]:
        scores = ["", ""] if own["error"] is None else [f"{own['error']:.1%}", f"{own['loss']:.2f}"]
        weight = "dropped" if own["dropped"] else f"{own['weight']:.2f}"
        costs = f"{own['images']:,}", f"{own['seconds']:.0f}", f"{own['megabytes']:.0f}"
        table.append([own["name"], *scores, *costs, weight])
    return table
