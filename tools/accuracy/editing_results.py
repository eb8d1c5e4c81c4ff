"""What editing a run, suspect labels, the queue and heat maps give on real photographs.

make editing DATA=FOLDER

It resumes, and prints Markdown.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from experiments import Lab, Result, markdown, spread
from PIL import Image, ImageDraw
from scipy.special import softmax

import itn_tf
from itn_tf.backbones.embedder import Embedder
from itn_tf.cli import run_command
from itn_tf.data.sources import read_source
from itn_tf.data.splits import turns
from itn_tf.evaluation.opened_run import directions
from itn_tf.evaluation.queueing import covering, doubts
from itn_tf.files import write_text
from itn_tf.heads.calibration import calibrate
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.heads.whitened_means import USUAL_SCALE
from itn_tf.runs.run import load_run
from itn_tf.settings import REQUIRED, Settings, setting
from itn_tf.training.settings import DINOV2, RESNET

PARTS = ("grown", "new_classes", "suspects", "rejected", "queue", "marks")
_SETS = {"grocery": "grocery", "waste": "suite/waste"}
_FROZEN = {"backbone": DINOV2, "train_layers": "none"}
_MARK = 0.16  # of a picture's side


class EditingSettings(Settings):
    data: str = setting(REQUIRED, "A folder with grocery/ and suite/.")
    out: str = setting(REQUIRED, "The folder for runs and results.")
    parts: tuple[str, ...] = setting(PARTS, "What to make.", choices=PARTS)


class Shop:
    """One set of photographs, and frozen DINOv2 trained on all of it at once."""

    def __init__(self, source: Path, folder: Path) -> None:
        self.source, self.folder = source, folder
        self.files = np.array(sorted(source.glob("train/*/*")))
        self.labels = np.array([path.parent.name for path in self.files])

    @cached_property
    def whole(self) -> Path:
        itn_tf.train_classifier(data=self.source, out=self.folder / "whole", **_FROZEN)
        return self.folder / "whole"

    @cached_property
    def test(self) -> tuple[np.ndarray, np.ndarray]:
        """Embeddings and class names. Every run here has the same backbone."""
        backbone = itn_tf.load_classifier(self.whole).backbone
        test = read_source(str(self.source), lambda _: backbone.image_shape)["test"]
        found = Embedder(backbone, ["embeddings"])(test.images)["embeddings"]
        return found, np.array(test.class_names)[test.labels]

    def are_right(self, run: Path) -> np.ndarray:
        classifier, (embeddings, truth) = itn_tf.load_classifier(run), self.test
        logits = classifier.head({"embeddings": embeddings})[0]
        return np.asarray(np.array(classifier.class_names)[np.argmax(logits, 1)] == truth)

    def table(self, name: str, rows: Any, labels: np.ndarray | None = None) -> Path:
        pairs = zip(self.files[rows], self.labels[rows] if labels is None else labels, strict=True)
        text = "path,label\n" + "".join(f'"{path}","{label}"\n' for path, label in pairs)
        write_text(path := self.folder / f"{name}.csv", text)
        return path

    def adapted(self, name: str, model: Path, **flags: Any) -> tuple[Path, Result]:
        return self.folder / name, itn_tf.adapt_classifier(
            model=model, out=self.folder / name, **flags
        )

    def grown(self) -> Result:
        order = np.random.default_rng(0).permutation(len(self.files))
        first, *others = np.array_split(
            order[np.argsort(turns(self.labels[order]), kind="stable")], 10
        )
        size = "{}x{}".format(*itn_tf.load_classifier(self.whole).image_shape)
        flags = {"data": self.table("step0", first), "image_size": size, **_FROZEN}
        one_test = self.folder / "one.csv"  # Or `train` would hold some pictures out to test on.
        path = next(self.source.glob("test/*/*"))
        write_text(one_test, f'path,label\n"{path}","{path.parent.name}"\n')
        itn_tf.train_classifier(out=(run := self.folder / "step0"), test_data=one_test, **flags)
        errors = {"first": 1 - self.are_right(run).mean()}
        for step, rows in enumerate(others, 1):
            run, _ = self.adapted(f"step{step}", run, support=self.table(f"step{step}", rows))
        return errors | {
            "error": 1 - self.are_right(run).mean(),
            "whole": 1 - self.are_right(self.whole).mean(),
        }

    def new_classes(self, seed: int) -> Result:
        random = np.random.default_rng(seed)
        new = random.permutation(np.unique(self.labels))[:6].tolist()
        fewer, _ = self.adapted(f"fewer{seed}", self.whole, remove=new)
        rows = np.hstack([random.permutation(np.flatnonzero(self.labels == c))[:5] for c in new])
        more, _ = self.adapted(f"more{seed}", fewer, support=self.table(f"more{seed}", rows))
        is_new, before, after = (
            np.isin(self.test[1], new),
            self.are_right(fewer),
            self.are_right(more),
        )
        return {
            "new": after[is_new].mean(),
            "error": before[~is_new].mean() - after[~is_new].mean(),
        }

    def suspects(self, seed: int) -> Result:
        random, names = np.random.default_rng(seed), np.unique(self.labels)
        rows = random.permutation(len(self.files))[: len(self.files) // 20]
        wrong = np.array([random.choice(names[names != own]) for own in self.labels[rows]])
        table = self.table(f"swapped{seed}", rows, wrong)
        found = self.adapted(f"swapped{seed}", self.whole, support=table)[1]["suspect_labels"]
        return {"error": np.isin(self.files[rows].astype(str), found[: len(rows) * 3 // 2]).mean()}

    def rejected(self) -> Result:
        found = list(itn_tf.predict_images(self.whole, self.source / "test", reject=0.1))
        kept = [own.label != Path(own.path).parent.name for own in found if own.label]
        return {"share": 1 - len(kept) / len(found), "error": np.mean(kept)}

    def queue(self, seed: int) -> Result:
        """From two pictures of each class, five rounds that each add one picture for each class."""
        every, (embeddings, truth) = load_run(self.whole)[1], self.test
        pool, random = every.pictures(), np.random.default_rng(seed)
        order, found = random.permutation(len(pool.rows)), Result()

        def known(rows: Sequence[int]) -> ClassStatistics:
            return every.subset(every.places(pool.rows["digest"][list(rows)]) >= 0)

        for kind in ("error", "random"):
            rows, errors = [*order[turns(pool.rows["label"][order]) < 2]], []
            for _ in range(5):
                own, left = known(rows), order[~np.isin(order, rows)]
                picks = [*range(len(every.class_names))]
                if kind == "error":
                    scale = calibrate(own.held_out_cosines, own.queries.rows["label"], USUAL_SCALE)
                    unsure = doubts(softmax(scale * own.means.logits(pool.points[left]), 1))
                    points, labelled = (directions(own, pool.points[x]) for x in (left, rows))
                    picks = covering(points, unsure, labelled, len(picks))
                rows += [*left[picks]]
                answers = known(rows).means.logits(embeddings).argmax(1)
                errors.append(np.mean(np.array(every.class_names)[answers] != truth))
            found |= {kind: np.mean(errors), f"last {kind}": errors[-1]}
        return found

    def marks(self, name: str, flags: dict[str, Any]) -> Result:
        """Half of the photographs get a mark somewhere. How often is the peak on it?"""
        random, folder, centres = np.random.default_rng(1), self.folder / "marked", {}
        for number, path in enumerate(random.permutation(self.files)):
            picture, centre = Image.open(path).resize((224, 224)), random.uniform(0.1, 0.9, 2)
            box = [*224 * (centre - _MARK / 2), *224 * (centre + _MARK / 2)]
            if number % 2:
                ImageDraw.Draw(picture).rectangle(box, "magenta", "green", 6)
            file = folder / ("test" if number >= 80 else "train") / ("plain", "marked")[number % 2]
            file.mkdir(parents=True, exist_ok=True)
            picture.save(file / f"{number}.png")
            centres[str(file / f"{number}.png")] = centre
        run = self.folder / f"marks-{name}"
        error = itn_tf.train_classifier(data=folder, out=run, **flags)["test_error"]
        found = itn_tf.explain_images(run, folder / "test/marked", f"{run}-why")
        right = [own for own in found if own["label"] == "marked"]
        hits = [np.abs(own["peak"] - centres[own["path"]]).max() <= _MARK / 2 for own in right]
        return {"error": error, "hits": int(np.sum(hits)), "right": len(right)}


def main(settings: EditingSettings) -> None:
    lab, data = Lab(Path(settings.out).absolute()), Path(settings.data).absolute()
    shops = {name: Shop(data / path, lab.folder / name) for name, path in _SETS.items()}
    rows = [["Part", "Of", "Percent"]]

    def report(part: str, name: str, *arguments: Sequence[Any]) -> None:
        work = getattr(shops[name], part)
        found = [lab.kept(partial(work, *own), part, name, own) for own in arguments or [()]]
        for key in found[0].keys() - {"key", "commit"} if part != "marks" else ():
            rows.append([part, f"{name}: {key}", spread(found, key, 1)])
        for own in found if part == "marks" else ():
            text = f"{own['hits']} of {own['right']} peaks; error {own['error']:.1%}"
            rows.append([part, own["key"][2][0], text])

    networks = {
        "DINOv2, whitened means": _FROZEN | {"warp": "none"},
        "ResNet-18, whitened means": _FROZEN | {"backbone": RESNET, "warp": "none"},
        "Frozen candidates": {"train_layers": "none", "warp": "none"},
        "B-CNN": {"backbone": "bcnn", "steps": 400, "method": "augment"},
    }
    for part in settings.parts:
        if part == "marks":
            report(part, "waste", *networks.items())
        elif part in ("new_classes", "suspects"):
            report(part, "grocery", *([seed] for seed in range(3)))
        else:
            for name in shops:
                report(part, name, *([seed] for seed in range(10 * (part == "queue"))))
    print(markdown("Editing", rows))


if __name__ == "__main__":
    run_command(__doc__, EditingSettings, main)
