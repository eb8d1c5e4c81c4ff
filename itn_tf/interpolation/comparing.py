"""Compares few-shot methods on the same episodes."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from itn_tf.data.labelled import concatenate
from itn_tf.data.settings import DataSettings
from itn_tf.data.sources import load_dataset
from itn_tf.errors import UserError
from itn_tf.files import read_json, write_json, write_text
from itn_tf.interpolation.learning import Learner
from itn_tf.interpolation.methods import Method, parse_method
from itn_tf.interpolation.network import Network
from itn_tf.interpolation.pictures import Pictures
from itn_tf.interpolation.reports import comparison_report
from itn_tf.interpolation.results import Result, summarise
from itn_tf.interpolation.sampling import EpisodeSampler
from itn_tf.interpolation.settings import EpisodeSettings, LearnSettings
from itn_tf.interpolation.store import Bank
from itn_tf.interpolation.templates import run_backbone, weights_digest
from itn_tf.interpolation.trials import Outcome, run_trials, tune
from itn_tf.knowledge.calibration import calibration_error
from itn_tf.runs.folder import METRICS, REPORT, FolderFormat
from itn_tf.runs.progress import progress_bar

EPISODES = FolderFormat("episodes", version=1)
# A head alone is cheap enough to tune on this many times the episodes.
_FAST_TUNING = 10


def compare_methods(**flags: Any) -> list[dict[str, Any]]:
    """Does what `python -m itn_tf.episodes` does, with its flags as keywords.

    Returns:
        A row for each method and number of shots, as in `OUT/metrics.json`.
    """
    settings = EpisodeSettings.create(**flags)
    folder = Path(settings.out).expanduser()
    EPISODES.refuse_foreign(folder)
    comparison = Comparison(settings, folder)
    with EPISODES.claim(folder, comparison.identity):
        methods = list(map(parse_method, settings.methods))
        results = [
            comparison.result(method, shots) for method in methods for shots in settings.shots
        ]
        rows = summarise(results)
        write_text(folder / "config.flags", settings.flagfile())
        write_text(folder / REPORT, comparison_report(settings, comparison.classes, results, rows))
        write_json(folder / METRICS, {"classes": comparison.classes, "results": rows})
    return rows


class Comparison:
    """The classes, pictures and episodes that all methods share."""

    def __init__(self, settings: EpisodeSettings, folder: Path) -> None:
        self.settings, self.folder = settings, folder
        bank, seed = Bank(settings.bank), settings.learning.seed
        data = load_dataset(
            DataSettings(data=settings.data, validation=0, resize=bank.resize),
            seed,
            lambda _: bank.network.image_shape,
        )
        names, tested = data.train.class_names, data.test.counts()
        order = np.random.default_rng(seed).permutation(len(names))
        new = [int(c) for c in order if names[c] not in bank.names and tested[c]]
        groups = {
            "validation": new[: settings.validation_classes],
            "test": new[settings.validation_classes :],
        }
        self._check(groups, int(data.train.counts()[new].min(initial=max(settings.shots))))
        self.classes = {"bank": list(bank.names)} | {
            k: [names[c] for c in v] for k, v in groups.items()
        }

        both = concatenate([data.train, data.test])
        is_test = np.arange(len(both)) >= len(data.train)
        self.samplers = {
            k: EpisodeSampler(both.labels, is_test, v, settings.ways, seed)
            for k, v in groups.items()
        }
        pictures = Pictures(bank, both.images)
        self.learners = {"": Learner(pictures)}
        for family in ("sgm", "l2"):
            if run := getattr(settings, f"{family}_template"):
                network = Network(run_backbone(Path(run).expanduser()))
                if network.image_shape != bank.network.image_shape:
                    raise UserError(
                        f"--{family}_template must take the same image size as the bank."
                    )
                self.learners[family] = Learner(pictures, network)
        self.identity = {"bank": bank.digest(), "images": both.digest()} | settings.flat(
            locations=False
        )
        del self.identity["methods"], self.identity["shots"]

    def _check(self, groups: dict[str, list[int]], fewest_pictures: int) -> None:
        settings, needed = self.settings, max(2, self.settings.ways)
        for name, classes in groups.items():
            if len(classes) < needed and (
                name == settings.measure_on or (name == "validation" and classes)
            ):
                raise UserError(
                    f"Episodes need {needed} {name} classes that the bank lacks, but "
                    f"{settings.data} leaves {len(classes)}. "
                    "Give other --data, or change --ways or --validation_classes."
                )
        if fewest_pictures < max(settings.shots):
            raise UserError(
                f"A class has only {fewest_pictures} training pictures. Give fewer --shots."
            )

    def result(self, method: Method, shots: int) -> Result:
        """Runs a method on the episodes, unless the folder has its result."""
        path, settings = self._path("results", method.name, method, shots), self.settings
        if path.exists():
            return Result(**read_json(path))
        learning, tried = self._tuned(method, shots)
        # With several ways, each episode has its own classes for Max to learn.
        slow = method.is_slow or (method.family == "max" and settings.ways > 1)
        count = min(settings.episodes, settings.slow_episodes) if slow else settings.episodes
        started, found = time.monotonic(), self.outcomes(method, shots, count, learning)
        done = [outcome for outcome in found if outcome]
        result = Result(
            method=method.name,
            shots=shots,
            accuracies=[float(o.correct.mean()) if o else None for o in found],
            components=[o.components if o else [] for o in found],
            calibration_error=calibration_error(
                np.concatenate([o.confidence for o in done]),
                np.concatenate([o.correct for o in done]),
            )
            if done
            else None,
            validation=tried,
            seconds=round(time.monotonic() - started, 1),
        )
        write_json(path, result._asdict())
        return result

    def outcomes(
        self, method: Method, shots: int, count: int, learning: LearnSettings
    ) -> list[Outcome | None]:
        sampler, found = self.samplers[self.settings.measure_on], []
        episodes = [sampler.episode(i, shots, self.settings.queries) for i in range(count)]
        with progress_bar(f"{method.name}, {shots}-shot", count, unit="episode") as bar:
            for outcome in run_trials(self._learner(method), method, episodes, learning):
                found.append(outcome)
                bar.update()
        return found

    def _tuned(self, method: Method, shots: int) -> tuple[LearnSettings, dict[str, float]]:
        """One choice serves a whole family, such as ComBN with every selection."""
        settings, family = self.settings, parse_method(method.family)
        tunable = method.has_tuned_rate and not settings.learning.learning_rate
        if not (tunable and settings.validation_classes):
            return settings.learning, {}
        path = self._path("tuning", family.name, method, shots)
        if not path.exists():
            count = settings.tuning_episodes * (1 if method.is_slow else _FAST_TUNING)
            episodes = [
                self.samplers["validation"].episode(i, shots, settings.queries)
                for i in range(count)
            ]
            write_json(path, tune(self._learner(method), family, episodes, settings.learning))
        tried = read_json(path)
        best = float(max(tried, key=tried.__getitem__))
        return replace(settings.learning, learning_rate=best), tried

    def _learner(self, method: Method) -> Learner:
        return self.learners.get(method.family, self.learners[""])

    def _path(self, kind: str, name: str, method: Method, shots: int) -> Path:
        template = weights_digest(self._learner(method).network.backbone)[:8]
        return self.folder / kind / f"{name.replace(':', '-')}_{shots}-shot_{template}.json"
