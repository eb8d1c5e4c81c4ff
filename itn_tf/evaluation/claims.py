"""Checks what a run says it withstands, by its error against the strength of each warp."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from itn_tf.data.labelled import Labelled
from itn_tf.evaluation.measures import Probabilities
from itn_tf.runs.report import Panel, Section, plots_png
from itn_tf.warps.claims import NOUNS, claims
from itn_tf.warps.policy import WarpPolicy
from itn_tf.warps.ranges import standard_error
from itn_tf.warps.settings import EXTENTS, SWITCHES

_STRENGTHS = (0.0, 0.5, 1.0, 1.5, 2.0)  # In units of the range.
# A claim holds if this share of the accuracy on unwarped images is left at the range's ends.
_KEPT = 0.9


def check_claims(
    model: Probabilities, data: Labelled, policy: WarpPolicy, seed: int
) -> dict[str, dict[str, Any]]:
    """Each image goes a random way, as far as its class's limit times each strength."""
    images, random, found = data.images[:], np.random.default_rng(seed), {}
    unwarped = model(images).argmax(1) != data.labels
    policy = policy.with_classes(data.class_names) if policy.classes else policy
    for name, claim in claims(policy).items():
        width = policy.ranges.range(name)
        alone = WarpPolicy(policy.ranges.alone(name, width), policy.classes)
        ways = alone.draw(data.labels, random)
        if EXTENTS[name].parameters:  # All of a deformation's many ends are never drawn at once.
            signs = 1 if name in SWITCHES else random.choice([-1, 1], ways.shape)
            ways = signs * alone.factors(data.labels)
        most = 1 if name in SWITCHES else 180 / width if name == "max_rotation" else np.inf
        strengths = [s for s in _STRENGTHS if s <= most and (s % 1 == 0 or name not in SWITCHES)]
        warped = (alone.warp.pixels(images, s * ways) for s in strengths[1:])
        wrong = [unwarped, *(model(own).argmax(1) != data.labels for own in warped)]
        errors, lost = np.mean(wrong, 1), wrong[strengths.index(1)] - (1 - _KEPT * ~unwarped)
        holds = bool(lost.mean() <= standard_error(lost))
        found[name] = {"claim": claim, "holds": holds, "strengths": strengths}
        found[name]["errors"] = errors.tolist()
    return found


def verdict(checked: Mapping[str, Mapping[str, Any]]) -> str:
    failed = [NOUNS[name] for name, own in checked.items() if not own["holds"]]
    text = f"{len(checked) - len(failed)} of the run's {len(checked)} claims hold"
    return text + (f"; not those of {', '.join(failed)}." if failed else ".")


def claims_section(checked: Mapping[str, Mapping[str, Any]]) -> Section:
    table, panels = [["Claim", "Error unwarped", "At its ends", "Holds"]], []
    top = max(1, 105 * max(max(own["errors"]) for own in checked.values()))
    for name, own in checked.items():
        errors = (f"{own['errors'][own['strengths'].index(s)]:.1%}" for s in (0, 1))
        table.append([own["claim"], *errors, "yes" if own["holds"] else "no"])
        labels = {"title": NOUNS[name], "xlabel": "times the range", "ylabel": "error (%)"}
        line = own["strengths"], 100 * np.array(own["errors"])
        panels.append(Panel({"": line}, labels | {"ylim": (0, top)}, ([0, 1], 0, top)))
    text = (
        f"{verdict(checked)} One holds if, within a standard error, {_KEPT:.0%} of the accuracy is "
        "left at the ends of its range. The band is that range."
    )
    return Section("What it withstands", text, plots_png(panels), table)
