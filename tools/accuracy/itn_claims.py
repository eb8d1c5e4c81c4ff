"""What learned ranges give, and what each part of ITN adds at equal wall time."""

from pathlib import Path
from typing import Any

import numpy as np
from experiments import Flags, Lab, Result, errors_on, errors_under, markdown, spread, unseen_aurocs
from make_affnist import affnist_sources

import itn_tf
from itn_tf.files import replacing

_SEEDS, _STEPS, _SECONDS = (0, 1, 2), 1500, 30
_TRIALS, _FACTORS = 14, (0.1, 0.25, 0.5)
_SEARCH = (
    "max_rotation:0:30,max_shear:0:0.35,max_zoom:1:1.35,max_shift:0:0.18,max_deformation:0:1,"
    "max_brightness:0:0.25,max_contrast:1:1.8"
)
# affNIST's ranges, and a shift that keeps digits in the frame.
_TESTED = dict(warp="affine", max_rotation=20, max_shear=0.2, max_zoom=1.2, max_shift=0.1)  # noqa: C408
_ABLATED: dict[str, Flags] = {
    "None": {"method": "augment"},
    "Ranges": {"method": "ranges"},
    "Ranges, adversary g": {"method": "itn_ng"},
    "Ranges, gradient adversary": {"method": "ranges", "adversary": "gradient"},
    "Ranges, negatives for a critic": {"method": "winn", "range_search": "on"},
    "Ranges, negatives for the logits": {"method": "icn", "range_search": "on"},
    "All of ITN": {"method": "itn"},
}
_UNDER_WARPS = {"error": 2, "average_warp_error": 2, "worst_warp_error": 1}


class Claims:
    """Each public method gives a table in Markdown."""

    def __init__(self, lab: Lab, data: Path) -> None:
        self.lab, self.data = lab, data
        self.mnist = {"data": str(data / "mnist.npz")}

    def poses(self) -> str:
        """The default method on upright digits, with no range stated."""
        warped, upright = affnist_sources(self.mnist["data"], self.lab.folder)[:2]
        probe, rows = (
            errors_on({"upright": upright}),
            [["Digits", "Upright", "affNIST-style", "Cost"]],
        )
        few = [{"per_class": 1000, "steps": _STEPS, "seed": seed} for seed in _SEEDS]
        for name, runs in {"10,000": few, "55,000": [{"seed": 0}]}.items():
            found = [self.lab.train({"data": warped} | own, 0, probe) for own in runs]
            rows.append([name, spread(found, "upright"), spread(found), _cost(found)])
        return markdown("Error in poses that training lacks (%)", rows)

    def few_labels(self) -> str:
        rows = [["Labels", "Error", "Cost"]]
        for each in (5, 55):
            found = self._seeds(self.mnist | {"per_class": each})
            rows.append([f"MNIST, {10 * each}", spread(found), _cost(found)])
        return markdown("The default method (%)", rows)

    def peers(self) -> str:
        """Against tuned augmentation, which is told to mirror, and against RandAugment."""
        flags: dict[str, Any] = {"data": str(self.data / "cifar10-*.npz"), "per_class": 250}
        found = {"Learned ranges": self._seeds(flags)}
        seconds = round(_mean(found["Learned ranges"], "seconds"))
        tuned, tuning = flags | {"method": "augment", "mirror_share": 0.5}, {"validation": 0.1}

        def search() -> Result:
            trials = itn_tf.tune_classifier(
                **tuned | tuning,
                out=self.lab.folder / "tuning",
                steps=2 * _STEPS // 3,
                max_trials=_TRIALS,
                search=_SEARCH,
            )
            return trials[0]

        best = self.lab.kept(search, "tuned", tuned)["flags"]
        found["Tuned `augment`"] = self._seeds(tuned | best, seconds)
        factor = min(_FACTORS, key=lambda f: self.lab.peer(flags | tuning, f, seconds / 2)["error"])
        found["RandAugment"] = [self.lab.peer(flags | {"seed": s}, factor, seconds) for s in _SEEDS]
        rows = [[name, spread(own), _cost(own)] for name, own in found.items()]
        return markdown("CIFAR-10 from 2,500 labels (%)", [["Method", "Error", "Cost"], *rows])

    def ablation(self) -> str:
        """On eight classes; the other two are the unseen ones."""
        rows = [["Labels", "Parts", "Clean", "Average warp", "Worst warp", "AUROC", "Critic's"]]
        rows[0].append("Cost")
        for name, each in {"mnist": 55, "svhn": 100}.items():
            known, unseen = self._without_two_classes(name)
            warps, aurocs = errors_under(_TESTED), unseen_aurocs(unseen)
            for parts, flags in _ABLATED.items():
                own = {"data": known, "per_class": each, **flags}
                found = self._seeds(own, _SECONDS, lambda *a: warps(*a) | aurocs(*a))  # noqa: B023
                kinds = _UNDER_WARPS | {"softmax_auroc": 1, "critic_auroc": 1}
                cells = [spread(found, *kind) for kind in kinds.items()]
                rows.append([f"{name.upper()}, {8 * each}", parts, *cells, _cost(found)])
        return markdown("Each part, at equal time (%)", rows)

    def adversaries(self) -> str:
        """In the ranges that are tested, and no wider."""
        rows = [["Adversary", "Clean", "Average warp", "Worst warp", "Cost"]]
        flags = self.mnist | _TESTED | {"per_class": 55, "method": "augment"}
        for adversary in ("none", "network", "gradient"):
            found = self._seeds(flags | {"adversary": adversary}, _SECONDS, errors_under(_TESTED))
            cells = [spread(found, *kind) for kind in _UNDER_WARPS.items()]
            rows.append([f"`{adversary}`", *cells, _cost(found)])
        return markdown("Adversaries in stated ranges (%)", rows)

    def _seeds(self, flags: Flags, seconds: float = 0, probe: Any = None) -> list[Result]:
        return [self.lab.train({**flags, "seed": seed}, seconds, probe) for seed in _SEEDS]

    def _without_two_classes(self, name: str) -> tuple[str, str]:
        arrays, paths = np.load(self.data / f"{name}.npz"), []
        unseen = np.random.default_rng(0).permutation(10)[:2]
        for is_unseen in (False, True):
            paths.append(self.lab.folder / f"{name}_{'unseen' if is_unseen else 'known'}.npz")
            kept: dict[str, np.ndarray] = {}
            for split in ("test",) if is_unseen else ("train", "test"):
                rows = np.isin(arrays[f"y_{split}"].ravel(), unseen) == is_unseen
                kept |= {f"{part}_{split}": arrays[f"{part}_{split}"][rows] for part in "xy"}
            with replacing(paths[-1]) as draft:
                np.savez(draft, allow_pickle=False, **kept)
        return str(paths[0]), str(paths[1])


def _mean(results: list[Result], name: str) -> float:
    return float(np.mean([result[name] for result in results]))


def _cost(results: list[Result]) -> str:
    return f"{_mean(results, 'steps'):,.0f} steps in {_mean(results, 'seconds'):.0f} s"
