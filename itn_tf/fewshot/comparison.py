"""The jobs of `episodes` and `tune --bank`: few-shot methods on the same episodes."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from itn_tf.data.labelled import concatenate
from itn_tf.data.settings import DataSettings
from itn_tf.data.sources import load_dataset
from itn_tf.errors import UserError
from itn_tf.fewshot.bank import Bank
from itn_tf.fewshot.episodes import EpisodeSampler, Outcome, run_episodes
from itn_tf.fewshot.learner import Learner
from itn_tf.fewshot.methods import RATES, Method, parse_method
from itn_tf.fewshot.reports import comparison_report
from itn_tf.fewshot.results import Result, summarise
from itn_tf.fewshot.settings import BankTuneSettings, EpisodeSettings, LearnSettings, for_bank
from itn_tf.fewshot.support import Pictures
from itn_tf.fewshot.templates import run_backbone
from itn_tf.files import read_json, write_json
from itn_tf.heads.calibration import calibration_error
from itn_tf.runs.folder import FolderFormat, Metrics, Output
from itn_tf.runs.progress import progress_bar
from itn_tf.runs.rates import best_rate, search_rate
from itn_tf.runs.report import Report
from itn_tf.runs.search import TUNING, search

EPISODES = FolderFormat("episodes", version=1)
# A head alone is cheap enough to tune on this many times the episodes.
_FAST_TUNING = 10


def compare_methods(**flags: Any) -> list[dict[str, Any]]:
    """Does what `python -m itn_tf.episodes` does; returns a row for each method and shots."""
    settings = EpisodeSettings.create(**flags)
    output = Output(EPISODES, settings.out, sources=[settings.data])
    settings = for_bank(settings, (bank := Bank(settings.bank)).step)
    comparison = Comparison(settings, bank, output)

    def work() -> tuple[Metrics, Report]:
        methods, classes = map(parse_method, settings.methods), comparison.classes
        results = [comparison.result(method, n) for method in methods for n in settings.shots]
        metrics = {"classes": classes, "results": (rows := summarise(results))}
        return metrics, comparison_report(settings, classes, results, rows)

    return output.produce(settings, comparison.identity, work)["results"]


def tune_adaptation(**flags: Any) -> list[dict[str, Any]]:
    """Does what `python -m itn_tf.tune --bank` does, and returns the trials, best first."""
    settings = BankTuneSettings.create(**flags)
    output = Output(TUNING, settings.out, sources=[settings.data])
    settings = for_bank(settings, (bank := Bank(settings.bank)).step)
    method = parse_method(settings.method)
    shared = {field.name for field in EpisodeSettings.declared()}
    own = {name: value for name, value in settings.flat().items() if name in shared}
    own["measure_on"] = split = "validation" if settings.validation_classes else "test"
    comparison = Comparison(EpisodeSettings.create(**own), bank, output)

    def trial(chosen: dict[str, Any], budget: float, _: Path) -> float:
        count, learning = max(1, round(budget * settings.episodes)), settings.learning
        return 1 - comparison.accuracy(
            method, settings.shots, count, learning.having(**chosen), split
        )

    def flagfile(chosen: dict[str, Any]) -> str:
        path, learning = bank.folder.absolute(), settings.learning
        return f"--bank={path}\n--method={method.name}\n{learning.having(**chosen).flagfile()}"

    identity = comparison.identity | settings.flat(locations=False)
    return search(settings, settings.ranges(), trial, flagfile, output, identity)


class Comparison:
    """The classes, pictures and episodes that all methods share."""

    def __init__(self, settings: EpisodeSettings, bank: Bank, output: Output) -> None:
        self.settings, self.folder = settings, output.path
        seed = settings.learning.seed
        source = DataSettings(data=settings.data, validation=0, resize=bank.resize)
        data = load_dataset(
            source,
            seed,
            lambda _: bank.template.image_shape,
            version=output.data_version,
            levels=bank.levels,
        )
        names, tested = data.train.class_names, data.test.counts()
        order = np.random.default_rng(seed).permutation(len(names))
        new = [int(c) for c in order if names[c] not in bank.names and tested[c]]
        groups = {
            "validation": new[: settings.validation_classes],
            "test": new[settings.validation_classes :],
        }
        both = concatenate([data.train, data.test])
        is_test, needed = np.arange(len(both)) >= len(data.train), max(2, settings.ways)
        self.classes, self.samplers = {"bank": list(bank.names)}, {}
        for name, classes in groups.items():
            is_used = name == settings.measure_on or (name == "validation" and classes)
            if is_used and len(classes) < needed:
                raise UserError(
                    f"Episodes need {needed} {name} classes that the bank lacks, but "
                    f"{settings.data} leaves {len(classes)}. "
                    "Give other --data, or change --ways or --validation_classes."
                )
            self.classes[name] = [names[c] for c in classes]
            self.samplers[name] = EpisodeSampler(both.labels, is_test, classes, settings.ways, seed)
        if (fewest := data.train.counts()[new].min()) < max(settings.shots):
            raise UserError(f"A class has only {fewest} training pictures. Give fewer --shots.")
        self.learners = {"": Learner(pictures := Pictures(bank, both.images))}
        for family in ("sgm", "l2"):
            if run := getattr(settings, f"{family}_template"):
                if (template := run_backbone(run)).image_shape != both.shape:
                    raise UserError(f"--{family}_template must take the bank's image size.")
                self.learners[family] = Learner(pictures, template)
        self.identity = {"bank": bank.digest(), "images": both.digest()}
        self.identity |= settings.flat(locations=False)
        del self.identity["methods"], self.identity["shots"]

    def result(self, method: Method, shots: int) -> Result:
        """Runs a method on the episodes, unless the folder has its result."""
        path, settings = self._path("results", method, shots), self.settings
        if not path.exists():
            tried = {} if method.is_frozen else self._rates(parse_method(method.family), shots)
            started = time.monotonic()
            learning = settings.learning.having(
                **{"learning_rate": best_rate(tried)} if tried else {}
            )
            # With several ways, each episode has its own classes for Max to learn.
            slow = method.is_slow or (method.family == "max" and settings.ways > 1)
            count = min(settings.episodes, settings.slow_episodes) if slow else settings.episodes
            found = self.outcomes(method, shots, count, learning, settings.measure_on)
            done = [np.stack(outcome[:2]) for outcome in found if outcome]
            result = Result(
                method=method.name,
                shots=shots,
                accuracies=[float(o.correct.mean()) if o else None for o in found],
                components=[o.components if o else [] for o in found],
                calibration_error=calibration_error(*np.hstack(done)) if done else None,
                validation=tried,
                seconds=round(time.monotonic() - started, 1),
            )
            write_json(path, result._asdict())
        return Result(**read_json(path))

    def outcomes(
        self, method: Method, shots: int, count: int, learning: LearnSettings, split: str
    ) -> list[Outcome | None]:
        episodes = [
            self.samplers[split].episode(i, shots, self.settings.queries) for i in range(count)
        ]
        found = run_episodes(self._learner(method), method, episodes, learning)
        return list(progress_bar(f"{method.name}, {shots}-shot", count, 0, "episode", found))

    def accuracy(self, *arguments: Any) -> float:
        return float(np.mean([o.correct.mean() for o in self.outcomes(*arguments) if o]))

    def _rates(self, family: Method, shots: int) -> dict[str, float]:
        """Validation accuracies. One rate serves a family, such as ComBN with every selection."""
        settings, path = self.settings, self._path("tuning", family, shots)
        if settings.learning.learning_rate or not (
            family.has_tuned_rate and settings.validation_classes
        ):
            return {}
        count = settings.tuning_episodes * (1 if family.is_slow else _FAST_TUNING)

        def accuracy(rate: float) -> float:
            learning = settings.learning.having(learning_rate=rate)
            return self.accuracy(family, shots, count, learning, "validation")

        if not path.exists():
            write_json(path, search_rate(accuracy, RATES[family.name]))
        return read_json(path)

    def _learner(self, method: Method) -> Learner:
        return self.learners.get(method.family, self.learners[""])

    def _path(self, kind: str, method: Method, shots: int) -> Path:
        name, template = method.name.replace(":", "-"), self._learner(method).embed.backbone
        return self.folder / kind / f"{name}_{shots}-shot_{template.digest()[:8]}.json"
