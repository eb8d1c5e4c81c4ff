"""Single training runs for `itn_tables.py`. Each keeps its result, so it is run once."""

import json
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock
import keras
import numpy as np
from randaugment_peer import train_peer
from sklearn.metrics import roc_auc_score

import itn_tf
from itn_tf.backbones.catalog import make_backbone
from itn_tf.data.batches import in_batches
from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import as_pixels, centred
from itn_tf.data.sources import Dataset, read_source, test_split
from itn_tf.errors import DivergenceError
from itn_tf.evaluation.measures import error_rate, warp_errors
from itn_tf.files import digest, read_json, write_json
from itn_tf.introspection.introspector import WassersteinIntrospector
from itn_tf.introspection.model import ITN
from itn_tf.runs.cluster import Cluster
from itn_tf.runs.loop import compiled_step
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.training.descent import build_model, descend
from itn_tf.training.preparation import prepare
from itn_tf.training.settings import TrainSettings
from itn_tf.warps.families import Warp
from itn_tf.warps.settings import WarpSettings

Flags = Mapping[str, Any]
Result = dict[str, Any]
# Further figures of a trained model, given its test images.
Probe = Callable[[ITN, Labelled], Result]
_PROBED = 1000
_PACKAGE = Path(itn_tf.__file__).parent
_SOURCE = digest(*(path.read_text("utf-8") for path in sorted(_PACKAGE.rglob("*.py"))))
_COMMIT = subprocess.check_output(
    ["git", "describe", "--always", "--dirty"], cwd=_PACKAGE, text=True
).strip()


@dataclass(frozen=True)
class Lab:
    """A folder of results, each named by a digest of the package's source and of its task."""

    folder: Path
    commits: set[str] = field(default_factory=set)  # Those that made the results it gave.

    def kept(self, work: Callable[[], Result], *key: Any, of: Path | None = None) -> Result:
        """If the work is all `of` another program, that one's source counts instead."""
        path = (
            self.folder / "results" / f"{_digest([of.read_text() if of else _SOURCE, *key])}.json"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(path.with_suffix(".lock")):
            if not path.exists():
                write_json(path, work() | {"key": key, "commit": _COMMIT})
                keras.backend.clear_session()
        self.commits.add((result := read_json(path))["commit"])
        return result

    def train(
        self, flags: Flags, seconds: float = 0, probe: Probe | None = None, curve: bool = False
    ) -> Result:
        """Trains for the flags' own steps, or for as many as fit in `seconds`.

        Args:
            curve: whether to follow the test error, and the made-up images, through training.
        """

        def work() -> Result:
            steps = {"steps": self._steps_in(seconds, flags)} if seconds else {}
            settings, data = _prepared({**flags, **steps})
            run, samples, started = self.folder / "running" / _digest(flags), [], time.monotonic()

            def monitor(model: ITN) -> dict[str, float]:
                if not (curve and model.source):
                    return {}
                samples.append(as_pixels(model.source.samples(10)).tolist())
                return {"error": error_rate(model.classifier.probabilities, data.test[:_PROBED])}

            shutil.rmtree(run, ignore_errors=True)  # A resumed run's time would be unknown.
            try:
                model, progress = descend(settings, data, run, Cluster("single"), monitor)
            except DivergenceError:
                return {"error": np.nan, "steps": settings.steps, "seconds": np.nan}
            result: Result = {"seconds": time.monotonic() - started, "steps": settings.steps}
            shutil.rmtree(run)
            result |= {
                "error": error_rate(model.classifier.probabilities, data.test),
                "ranges": model.ranges.ranges(),
            }
            if model.source:
                result["samples"] = [*samples[:-1], as_pixels(model.source.samples(10)).tolist()]
            if curve:
                result["curve"] = [(entry["step"], entry["error"]) for entry in progress.history]
            return result | (probe(model, data.test) if probe else {})

        return self.kept(work, flags, seconds, curve)

    def peer(self, flags: Flags, factor: float, seconds: float) -> Result:
        """The error of plain Keras with RandAugment, on the validation split if there is one."""

        def work() -> Result:
            settings, data = _prepared(flags)
            keras.utils.set_random_seed(settings.itn.seed)
            backbone = make_backbone(settings.backbone, data.train.shape)
            model, steps = train_peer(backbone, data.train, settings, factor, seconds)
            held = data.validation if len(data.validation) else data.test
            error = np.mean(model(held.images).argmax(1) != held.labels)
            return {"error": float(error), "steps": steps, "seconds": seconds}

        return self.kept(work, "peer", flags, factor, seconds)

    def _steps_in(self, seconds: float, flags: Flags) -> int:
        def work() -> Result:
            settings, data = _prepared(flags)
            rows = np.arange(settings.batch_size) % len(data.train)
            batch, times = (data.train.images[rows], data.train.labels[rows]), [time.monotonic()]
            step = compiled_step(build_model(settings, data.train))
            count = 8 * settings.itn.negatives.negatives_every
            with bfloat16_convolutions(settings.bfloat16):
                for _ in range(count + 1):
                    step(batch)
                    times.append(time.monotonic())
            return {"start": times[1] - times[0], "step": (times[-1] - times[1]) / count}

        # The speed hardly depends on these.
        alike = {k: v for k, v in flags.items() if k not in ("seed", "per_class")}
        alike = {k: bool(v) if k.startswith("max_") else v for k, v in alike.items()}
        speed = self.kept(work, "speed", alike)
        return max(10, round((seconds - speed["start"]) / speed["step"]))


def errors_under(ranges: Flags) -> Probe:
    """The average and worst error, as `evaluate` measures them."""
    warp = Warp(WarpSettings.create(**ranges))

    def probe(model: ITN, test: Labelled) -> Result:
        return warp_errors(model.classifier.probabilities, test[:_PROBED], warp, 24, seed=0)[0]

    return probe


def errors_on(sources: Mapping[str, str]) -> Probe:
    """The error on other test sets."""
    return lambda model, test: {
        name: error_rate(
            model.classifier.probabilities, test_split(read_source(source, lambda _: test.shape))
        )
        for name, source in sources.items()
    }


def unseen_aurocs(source: str) -> Probe:
    """How well the top probability, and any critic, tell the images of unseen classes."""

    def probe(model: ITN, test: Labelled) -> Result:
        unseen = test_split(read_source(source, lambda _: test.shape))[:_PROBED]
        images = np.concatenate([test.images[:_PROBED], unseen.images])
        scores = {"softmax_auroc": model.classifier.probabilities(images).max(1)}
        if isinstance(critic := model.source, WassersteinIntrospector):
            scores["critic_auroc"] = in_batches(
                lambda batch: critic.scores(model.classifier, centred(batch)), images
            )
        is_known = np.arange(len(images)) < len(images) - len(unseen)
        return {name: float(roc_auc_score(is_known, values)) for name, values in scores.items()}

    return probe


def spread(results: list[Result], name: str = "error", digits: int = 2) -> str:
    """A percentage's mean and standard deviation over seeds."""
    values = 100 * np.array([result.get(name, np.nan) for result in results])
    if np.isnan(values).any():
        return "diverged" if np.isnan([result["error"] for result in results]).any() else ""
    deviation = f" ± {values.std(ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{values.mean():.{digits}f}{deviation}"


def markdown(title: str, rows: list[list[str]]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _prepared(flags: Flags) -> tuple[TrainSettings, Dataset]:
    """No image is spared for calibration, which changes no answer."""
    return prepare(
        TrainSettings.create(**{"out": "-", "validation": 0, "backbone": "bcnn", **flags})
    )


def _digest(key: Any) -> str:
    return digest(json.dumps(key, sort_keys=True))
