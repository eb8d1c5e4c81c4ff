"""Tables 1 to 8 and Figures 2 to 5 of Zhao et al., with every method given the same steps."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from experiments import Flags, Lab, Probe, Result, errors_on, markdown, spread
from make_affnist import affnist_sources, padded

import itn_tf
from itn_tf.cli import parse_flags
from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import as_pixels, centred
from itn_tf.data.sources import read_source
from itn_tf.evaluation.test_sets import make_test_set
from itn_tf.files import replacing
from itn_tf.introspection.introspector import WassersteinIntrospector
from itn_tf.introspection.langevin import gaussian_starts, langevin, stop_scores
from itn_tf.introspection.model import ITN
from itn_tf.introspection.settings import NegativeSettings
from itn_tf.runs.report import Panel, grid_png, plots_png
from itn_tf.training.settings import TrainSettings

CONFIGS = Path(__file__).parents[2] / "configs"
_METHODS = ("augment", "dcgan", "wgan_gp", "icn", "winn", "itn")
_THRESHOLDS = (1e-3, 5e-3, 1e-2, 5e-2, 1e-1)  # The paper's.
# The paper's errors for those methods, each with data augmentation.
_PAPER = {
    "MNIST → affNIST-style": (40.74, 38.51, 36.29, 35.79, 33.53, 21.31),
    "0.1%": (18.07, 16.17, 15.35, 15.12, 14.64, 11.57),
    "1%": (4.48, 4.13, 3.98, 3.74, 3.66, 2.78),
    "10%": (1.24, 1.21, 1.18, 1.09, 1.00, 0.89),
    "25%": (0.83, 0.81, 0.79, 0.80, 0.77, 0.65),
    "MNIST": (0.57, 0.57, 0.56, 0.56, 0.52, 0.42),
    "affNIST-style": (1.65, 1.63, 1.56, 1.54, 1.48, 1.09),
    "SVHN": (4.03, 3.87, 3.81, 3.76, 3.68, 3.32),
    "CIFAR-10": (7.51, 7.17, 7.05, 6.70, 6.43, 5.82),
    "miniImageNet": (35.25, 33.06, 33.42, 32.87, 32.18, 29.65),
}
_PAPER_3 = {
    "`augment`": (17.75, 55.11, 76.14, 78.01),
    "`wgan_gp`": (17.53, 53.24, 75.93, 77.02),
    "`winn`": (17.20, 52.43, 75.43, 76.92),
    "`itn`, V1": (12.85, 40.60, 53.62, 63.56),
    "`itn`, V2": (9.41, 34.37, 45.26, 56.95),
}
_PAPER_8 = {"itn_ng": (0.49, 1.45, 33.02), "itn": (0.47, 1.42, 31.67)}
# Steps at a scale of 1: for B-CNN on a few labels, on many, and for ResNet-32.
_SMALL, _LARGE, _DEEP = 2500, 5000, 2500


def config(name: str) -> dict[str, Any]:
    """What a flagfile says of the method, without its data and its length."""
    places = ["--data=-", "--out=-"]
    usual = parse_flags(TrainSettings, places)[0].flat(locations=False)
    own = parse_flags(TrainSettings, [*places, f"--flagfile={CONFIGS / name}.flags"])[0].flat()
    return {flag: own[flag] for flag in usual if own[flag] != usual[flag] and flag != "steps"}


class Paper:
    """Each `table_N` gives Markdown. Figures are written into the lab's folder."""

    def __init__(self, lab: Lab, data: Path, scale: float, seeds: int) -> None:
        self.lab, self.data, self.scale, self.seeds = lab, data, scale, range(seeds)
        self.mnist = {"data": str(data / "mnist.npz")}
        self.cifar = {"data": str(data / "cifar10-*.npz")}
        self.svhn = {"data": str(data / "svhn.npz")}

    def _runs(self, flags: Flags, steps: int, probe: Probe | None = None) -> list[Result]:
        own = {"method": "itn", **flags, "steps": max(10, round(self.scale * steps))}
        return [self.lab.train(own | {"seed": seed}, 0, probe) for seed in self.seeds]

    def _column(self, flags: Flags, steps: int) -> dict[str, list[Result]]:
        """As in the paper, the baselines draw uniformly from the ranges that ITN used."""
        baselines = {m: {"method": m, "range_search": "on"} for m in _METHODS[:-1]}
        return {m: self._runs({**flags, **baselines.get(m, {})}, steps) for m in _METHODS}

    def _table(self, title: str, columns: Mapping[str, Flags], steps: int) -> str:
        rows = [["Method"], *([f"`{method}`"] for method in _METHODS)]
        for name, flags in columns.items():
            self._add(rows, name, self._column(flags, steps))
        return markdown(title, rows)

    def _add(self, rows: list[list[str]], name: str, found: Mapping[str, list[Result]]) -> None:
        rows[0] += [name, "Paper"]
        for row, method, theirs in zip(rows[1:], _METHODS, _PAPER[name], strict=True):
            row += [spread(found[method]) if found else "not run", f"{theirs:.2f}"]

    def _affnist(self, warp_training: bool) -> Flags:
        return {"data": affnist_sources(self.mnist["data"], self.lab.folder)[2 * warp_training]}

    def table_1(self) -> str:
        return self._table("Table 1", {"MNIST → affNIST-style": self._affnist(False)}, _LARGE)

    def table_2(self) -> str:
        columns = {"0.1%": self.mnist | config("mnist_50"), "1%": self.mnist | config("mnist_550")}
        return self._table("Table 2: parts of MNIST", columns, _SMALL)

    def table_2_more(self) -> str:
        labels = {"10%": 5500, "25%": 13750}
        columns = {name: self.mnist | config(f"mnist_{count}") for name, count in labels.items()}
        return self._table("Table 2: larger parts of MNIST", columns, _LARGE)

    def table_3(self) -> str:
        placed = {"standard_shift": 7, "max_deformation": 1.2, "max_shift": 0.0}
        placed |= {"max_rotation": 20, "max_shear": 0.2, "max_zoom": 1.2}
        variants = [{"method": m, "warp": "affine"} for m in ("augment", "wgan_gp", "winn")]
        variants += [{"warp": "cpab"}, {"warp": "affine,cpab"}]
        rows = [["Method"], *([name] for name in _PAPER_3)]
        for place, (name, flags) in enumerate(
            {"MNIST": self.mnist, "CIFAR-10": self.cifar}.items()
        ):
            ddt, ddt_st = (self._deformed(name, flags["data"], kind) for kind in ("ddt", "ddt_st"))
            rows[0] += [f"{name}, DDT", "Paper", "DDT + ST", "Paper"]
            for row, variant, theirs in zip(rows[1:], variants, _PAPER_3.values(), strict=True):
                own = {"data": ddt} | placed | variant
                found = self._runs(own, _LARGE, errors_on({"ddt_st": ddt_st}))
                row += [spread(found), f"{theirs[2 * place]:.2f}"]
                row += [spread(found, "ddt_st"), f"{theirs[2 * place + 1]:.2f}"]
        return markdown("Table 3: deformed test sets", rows)

    def _deformed(self, name: str, source: str, kind: str) -> str:
        path = self.lab.folder / f"{name}_{kind}.npz"
        if not path.exists():
            splits = read_source(source, lambda shapes: tuple(shapes[0]))  # type: ignore[arg-type,return-value]
            train, test = splits["train"], splits["test"]
            arrays = {"x_test": make_test_set(kind, test.images[:], np.random.default_rng(0))}
            arrays |= {"y_test": test.labels, "class_names": np.array(test.class_names)}
            if kind == "ddt":
                arrays |= {"x_train": padded(train.images[:], 42), "y_train": train.labels}
            with replacing(path) as draft:
                np.savez(draft, allow_pickle=False, **arrays)
        return str(path)

    def table_4(self) -> str:
        rows = [["Method"], *([f"`{method}`"] for method in _METHODS)]
        self._add(rows, "MNIST", self._column(self.mnist, _LARGE))
        self._add(rows, "affNIST-style", self._column(self._affnist(True), _LARGE))
        return markdown("Table 4", rows)

    def table_5(self) -> str:
        columns = {
            "SVHN": self.svhn | {"backbone": "resnet32"},
            "CIFAR-10": self.cifar | config("cifar10"),
        }
        return self._table("Table 5: ResNet-32", columns, _DEEP)

    def table_6(self) -> str:
        folder, rows = self.data / "mini_imagenet", [["Method"], *([f"`{m}`"] for m in _METHODS)]
        flags = {"data": str(folder)} | config("mini_imagenet")
        self._add(rows, "miniImageNet", self._column(flags, _DEEP) if folder.is_dir() else {})
        return markdown("Table 6: ResNet-32", rows)

    def table_7(self) -> str:
        trials = itn_tf.tune_classifier(
            **self.mnist,
            method="itn",
            out=self.lab.folder / "tuning" / "threshold",
            validation=0.1,
            steps=max(10, round(_SMALL * self.scale)),
            tuner="random",
            max_trials=5,
            search="update_threshold:0.001:0.1",
        )
        trials.sort(key=lambda trial: trial["flags"]["update_threshold"])
        rows = [["`T_u`", *(f"{trial['flags']['update_threshold']:.2g}" for trial in trials)]]
        rows += [["Validation error", *(f"{100 * t['validation_error']:.2f}" for t in trials)]]
        return markdown("Table 7: by `tune`, one seed", rows)

    def table_8(self) -> str:
        columns = {
            "MNIST": self.mnist,
            "affNIST-style": self._affnist(True),
            "MNIST → affNIST-style": self._affnist(False),
        }
        rows = [["Method", *(cell for name in columns for cell in (name, "Paper"))]]
        for method, paper in _PAPER_8.items():
            rows.append([f"`{method}`"])
            for flags, theirs in zip(columns.values(), paper, strict=True):
                found = self._runs({**flags, "method": method}, _LARGE)
                rows[-1] += [spread(found), f"{theirs:.2f}"]
        return markdown("Table 8", rows)

    def figures(self) -> str:
        length = {"method": "itn", "steps": max(10, round(self.scale * _SMALL))}
        itn = self.lab.train(self.mnist | length, 0, _at_thresholds, curve=True)
        gan = self.lab.train(self.mnist | length | {"method": "ac_gatn"}, curve=True)
        others = self._runs(self._affnist(True), _LARGE)[:1]
        others += [self.lab.train(flags | length) for flags in (self.svhn, self.cifar)]
        self._save("figure2", _rows([result["samples"][-1] for result in (itn, *others)]))

        curves = {"itn": itn["curve"], "ac_gatn": gan["curve"]}
        lines = {name: (np.array(points) * [1, 100]).T for name, points in curves.items()}
        labels = {"xlabel": "step", "ylabel": "test error (%)", "yscale": "log"}
        self._save("figure3", plots_png([Panel(lines, labels)]))
        thirds = [
            r["samples"][i * (len(r["samples"]) - 1) // 3] for r in (gan, itn) for i in (1, 2, 3)
        ]
        self._save("figure4", _rows(thirds))
        self._save("figure5", _rows(itn["at_thresholds"]))
        return f"Figures 2 to 5 are in {self.lab.folder}.\n"

    def _save(self, name: str, png: bytes) -> None:
        (self.lab.folder / f"{name}.png").write_bytes(png)


def _at_thresholds(model: ITN, test: Labelled) -> Result:
    """The same fresh chains, with one threshold after another."""
    assert isinstance(model.source, WassersteinIntrospector)
    critic, seed = partial(model.source.scores, model.classifier), tf.constant([0, 0])
    positives = centred(test.images[:64])
    starts, target = gaussian_starts(positives, 10, seed), tf.reduce_mean(critic(positives))
    settings, rows = NegativeSettings(langevin_steps=24), []  # As long as three rounds.
    for threshold in _THRESHOLDS:
        stops = stop_scores(tf.fill([10], target), tf.reduce_mean(critic(starts)), threshold)
        rows.append(as_pixels(langevin(critic, starts, stops, settings, seed)[0]).tolist())
    return {"at_thresholds": rows}


def _rows(rows: Sequence[Any]) -> bytes:
    """Rows of pictures of any sizes, as one PNG."""
    same = [tf.image.resize(np.array(row), (56, 56), "nearest").numpy() for row in rows]
    return grid_png(np.stack([row.repeat(3 // row.shape[3], 3) for row in same]).astype(np.uint8))
