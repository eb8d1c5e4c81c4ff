"""What learned ranges give, and what each part of ITN adds at equal wall time."""

from pathlib import Path
from typing import Any

import numpy as np
from experiments import Flags, Lab, Result, errors_on, errors_under, markdown, spread, unseen_aurocs
from make_affnist import affnist_sources

import itn_tf
from itn_tf.files import replacing

_SEEDS, _STEPS, _SECONDS = (0, 1, 2), 1500, 30
_TRIALS, _FACTORS, _TUNING = 14, (0.1, 0.25, 0.5), {"validation": 0.1}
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
# What is measured, and its decimals.
_KINDS = {"error": 2, "average_warp_error": 2, "worst_warp_error": 1}
_KINDS |= {"softmax_auroc": 1, "critic_auroc": 1}


class Claims:
    """Each public method gives a table in Markdown."""

    def __init__(self, lab: Lab, data: Path) -> None:
        self.lab, self.data = lab, data
        self.mnist = {"data": str(data / "mnist.npz")}
        self.cifar = {"data": str(data / "cifar10-*.npz"), "per_class": 250, "steps": _STEPS}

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

    def tuned(self) -> str:
        """Against tuned augmentation, which is told to mirror."""
        found = {"Learned ranges": self._seeds(self.cifar)}
        flags = self.cifar | {"method": "augment", "mirror_share": 0.5}

        def search() -> Result:
            trials = itn_tf.tune_classifier(
                **flags | _TUNING | {"steps": 2 * _STEPS // 3},
                out=self.lab.folder / "tuning",
                max_trials=_TRIALS,
                search=_SEARCH,
            )
            return trials[0]

        best = self.lab.kept(search, "tuned", flags)["flags"]
        seconds = round(_mean(found["Learned ranges"], "seconds"))
        return _errors(found | {"Tuned `augment`": self._seeds(flags | best, seconds)})

    def randaugment(self) -> str:
        flags, peer, found = self.cifar, self.lab.peer, self._seeds(self.cifar)
        seconds = round(_mean(found, "seconds"))
        factor = min(_FACTORS, key=lambda f: peer(flags | _TUNING, f, seconds / 2)["error"])
        theirs = [peer(flags | {"seed": seed}, factor, seconds) for seed in _SEEDS]
        return _errors({"Learned ranges": found, f"RandAugment at {factor}": theirs})

    def ablation(self, name: str = "mnist", each: int = 55) -> str:
        """On eight classes; the other two are the unseen ones."""
        rows = [["Parts", "Clean", "Average warp", "Worst warp", "AUROC", "Critic's", "Cost"]]
        known, unseen = self._without_two_classes(name)
        warps, aurocs = errors_under(_TESTED), unseen_aurocs(unseen)
        for parts, flags in _ABLATED.items():
            own = {"data": known, "per_class": each, **flags}
            found = self._seeds(own, _SECONDS, lambda *a: warps(*a) | aurocs(*a))
            rows.append([parts, *(spread(found, *kind) for kind in _KINDS.items()), _cost(found)])
        return markdown(f"Each part at equal time, on {8 * each} labels of {name} (%)", rows)

    def ablation_svhn(self) -> str:
        return self.ablation("svhn", 100)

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


def _errors(found: dict[str, list[Result]]) -> str:
    rows = [[name, spread(own), _cost(own)] for name, own in found.items()]
    return markdown("CIFAR-10 from 2,500 labels (%)", [["Method", "Error", "Cost"], *rows])


def _mean(results: list[Result], name: str) -> float:
    return float(np.mean([result[name] for result in results]))


def _cost(results: list[Result]) -> str:
    return f"{_mean(results, 'steps'):,.0f} steps in {_mean(results, 'seconds'):.0f} s"
