"""ITN with its defaults against tuned alternatives, at equal wall time."""

from pathlib import Path
from typing import Any

import numpy as np
from experiments import Flags, Lab, Result, errors_under, foreign_aurocs, markdown, spread

import itn_tf

_SEEDS = (0, 1, 2)
_TRIALS = 14
_FACTORS = (0.1, 0.25, 0.5)
_SEARCH = "max_rotation:0:30,max_shear:0:0.35,max_zoom:1:1.35,max_shift:0:0.18,max_deformation:0:1"
_LIGHTING = ",max_brightness:0:0.25,max_contrast:1:1.8"
# affNIST's ranges, and a shift that keeps digits in the frame.
_STATED = dict(warp="affine", max_rotation=20, max_shear=0.2, max_zoom=1.2, max_shift=0.1)  # noqa: C408


class Claims:
    """`scale` multiplies ITN's default number of steps, which sets everyone's time."""

    def __init__(self, lab: Lab, data: Path, scale: float) -> None:
        self.lab, self.steps = lab, max(10, round(1500 * scale))
        mnist, svhn, cifar = (str(data / f"{name}.npz") for name in ("mnist", "svhn", "cifar10-*"))
        self.sets: dict[str, dict[str, Any]] = {
            "MNIST, 50": {"data": mnist, "per_class": 5},
            "MNIST, 550": {"data": mnist, "per_class": 55},
            "SVHN, 1,000": {"data": svhn, "per_class": 100},
            "CIFAR-10, 2,500": {"data": cifar, "per_class": 250},
        }
        self.foreign = {mnist: svhn, svhn: cifar, cifar: svhn}
        # What someone who knows the data would tell `augment`, which spares its search.
        self.known: dict[str, Flags] = {
            mnist: {"warp": "affine,cpab"},
            svhn: {"inversion_share": 0.5},
            cifar: {"mirror_share": 0.5},
        }

    def _itn(self, flags: Flags) -> list[Result]:
        probe = foreign_aurocs(self.foreign[flags["data"]])
        return [self.lab.train({**flags, "seed": s, "steps": self.steps}, 0, probe) for s in _SEEDS]

    def _tuned_ranges(self, name: str) -> Flags:
        flags = self.sets[name] | dict(self.known[self.sets[name]["data"]]) | {"method": "augment"}
        trials = itn_tf.tune_classifier(
            **flags,
            out=self.lab.folder / "tuning" / name.replace(",", "").replace(" ", "-"),
            validation=0.1,
            steps=2 * self.steps // 3,
            max_trials=_TRIALS,
            search=_SEARCH + _LIGHTING * ("warp" not in flags),
        )
        return flags | {flag: round(value, 3) for flag, value in trials[0]["flags"].items()}

    def clean(self) -> str:
        """Clean error, the ranges behind it, and what the pseudo-negatives add."""
        errors = [["Labels", "`itn`", "`itn_ng`", "Tuned `augment`", "Ratio", "RandAugment"]]
        costs = [["Labels", *errors[0][1:4], "RandAugment", "Its factor"]]
        aurocs = [["Labels", "`itn`'s critic", "`itn`'s softmax", "`itn_ng`'s softmax"]]
        ranges: list[list[str]] = []
        for name, flags in self.sets.items():
            itn = self._itn(flags)
            seconds = round(float(np.mean([result["seconds"] for result in itn])))
            probe, tuned = foreign_aurocs(self.foreign[flags["data"]]), self._tuned_ranges(name)
            itn_ng, augment = (
                [self.lab.train({**own, "seed": seed}, seconds, probe) for seed in _SEEDS]
                for own in (flags | {"method": "itn_ng"}, tuned)
            )
            tuning = flags | {"validation": 0.1}
            factor = min(_FACTORS, key=lambda f: self.lab.peer(tuning, f, seconds / 2)["error"])
            peer = [self.lab.peer(flags | {"seed": seed}, factor, seconds) for seed in _SEEDS]
            ratio = f"{_mean(itn, 'error') / _mean(augment, 'error'):.2f}"
            errors.append([name, *map(spread, (itn, itn_ng, augment)), ratio, spread(peer)])
            costs.append([name, *map(_cost, (itn, itn_ng, augment, peer)), str(factor)])
            columns = (itn, "critic_auroc"), (itn, "softmax_auroc"), (itn_ng, "softmax_auroc")
            aurocs.append([name, *(spread(*column, digits=1) for column in columns)])
            ranges = ranges or [["Labels", "", *itn[0]["ranges"]]]
            for label, used in (("learned", itn[0]["ranges"]), ("tuned", augment[0]["ranges"])):
                values = (f"{used[flag]:.3g}" if flag in used else "" for flag in ranges[0][2:])
                ranges.append([name, label, *values])
        titles = (
            "Clean error (%)",
            "Steps and time",
            "Ranges, seed 0",
            "AUROC on foreign images (%)",
        )
        return "\n".join(map(markdown, titles, (errors, costs, ranges, aurocs)))

    def worst(self) -> str:
        """Errors under warps, when both methods are told their range."""
        rows = [["Labels", "Method", "Clean", "Average warp", "Worst warp", "Ratio", "Cost"]]
        probe = errors_under(_STATED)
        for name, flags in self.sets.items():
            own, seeds = flags | _STATED, _SEEDS if name == "MNIST, 550" else _SEEDS[:1]
            itn = [self.lab.train(own | {"seed": s, "steps": self.steps}, 0, probe) for s in seeds]
            seconds, found = round(_mean(itn, "seconds")), {"`itn`": itn}
            rivals = {"`augment`": own}
            if name == "MNIST, 550":
                rivals["`augment`, as wide as `itn`"] = own | itn[0]["ranges"]
            for label, rival in rivals.items():
                rival = rival | {"method": "augment"}
                found[label] = [self.lab.train(rival | {"seed": s}, seconds, probe) for s in seeds]
            for label, results in found.items():
                ratio = _mean(results, "worst_warp_error")
                ratio /= _mean(found["`augment`"], "worst_warp_error")
                kinds = "error", "average_warp_error", "worst_warp_error"
                cells = [spread(results, kind) for kind in kinds]
                rows.append([name, label, *cells, f"{ratio:.2f}", _cost(results)])
        return markdown("Error under stated warps (%)", rows)


def _mean(results: list[Result], name: str) -> float:
    return float(np.mean([result[name] for result in results]))


def _cost(results: list[Result]) -> str:
    return f"{_mean(results, 'steps'):,.0f} in {_mean(results, 'seconds'):.0f} s"
