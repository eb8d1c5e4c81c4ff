"""The job of `adapt`: a run with edited classes and pictures, or a new one from a bank."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from itn_tf.backbones.embedder import Embedder
from itn_tf.data.inspection import announce
from itn_tf.data.labelled import Labelled
from itn_tf.data.learned import are_learned, records, renamed
from itn_tf.data.levels import FULL_RANGE
from itn_tf.data.pixels import conform_array
from itn_tf.data.reading import Reading
from itn_tf.data.screening import leave_out_copies
from itn_tf.data.sources import read_support, with_absolute_paths
from itn_tf.errors import DivergenceError, UserError
from itn_tf.evaluation.held_out import Answers, Fitted, changes, measure
from itn_tf.evaluation.run_report import finish_run
from itn_tf.fewshot.bank import Bank
from itn_tf.fewshot.class_edits import class_names_after, fates_of
from itn_tf.fewshot.editing import Editor
from itn_tf.fewshot.learner import Learner
from itn_tf.fewshot.methods import parse_method
from itn_tf.fewshot.reports import adaptation_report
from itn_tf.fewshot.settings import AdaptSettings, for_bank
from itn_tf.fewshot.support import Pictures, Support
from itn_tf.heads.classifier import Classifier
from itn_tf.heads.familiarity import lead
from itn_tf.heads.layer import Member
from itn_tf.heads.plda import PLDA
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.runs.folder import Metrics, Output
from itn_tf.runs.report import Report
from itn_tf.runs.run import RUN, load_learned, load_run, run_digest
from itn_tf.warps.policy import WarpPolicy

REST = "other"
_FEWEST_NEGATIVES, _FEWEST_SCORES = 16, 50
_BACKGROUND_CLASSES, _BACKGROUND_PICTURES = 50, 3000


def adapt_classifier(**flags: Any) -> Metrics:
    """Does what `python -m itn_tf.adapt` does, with its flags as keywords; returns the metrics."""
    settings = with_absolute_paths(AdaptSettings.create(**flags))
    output = Output(RUN, settings.out, sources=(settings.support, settings.test_data))
    bank = Bank(settings.bank) if settings.bank else None
    settings = for_bank(settings, bank.step if bank else None)
    old, statistics = load_run(settings.model) if settings.model else (None, ClassStatistics())
    if old and len(statistics.class_names) != len(old.class_names):
        raise UserError(
            f"{settings.model} tells one class from the rest, so it cannot be edited. "
            "Run `adapt --bank` on all the classes together."
        )
    fates = fates_of(statistics.class_names, settings.remove, settings.rename)
    start: Any = old or bank
    shape = (old.backbone if old else start.template).image_shape
    # Classes that owe nothing to a bank's 16-bit scale may set their own.
    is_free = not old and start.levels == FULL_RANGE and output.data_version > 1
    reading = Reading(output.data_version, None if is_free else start.levels)
    support, test = read_support(settings.support, settings.test_data, shape, start.resize, reading)
    names = class_names_after(fates, support.class_names) if old else _own_names(support, settings)
    test = _as_named(test, names, fates, statistics.class_names, settings)
    support = support.renumbered(names, settings.support) if old else support
    known = renamed(load_learned(settings.model), fates) if old else records([])
    if old and len(test) and reading.version > 1:
        seen = are_learned(test, known, statistics.learned)
        copies = list(map(test.name, np.flatnonzero(seen)))
        leave_out_copies(copies, len(test), "test pictures", reading)
        test = test[~seen]
    inspection = announce({"support": support, "test": test}, reading)

    def work() -> tuple[Metrics, Report]:
        started = time.monotonic()
        if old:
            fitted = _edited(Editor(old, statistics), fates, support, bank, settings.learning.seed)
        else:
            fitted = _from_bank(start, support, names, settings)
        fitted.classifier.levels = reading.levels or FULL_RANGE
        fitted.metrics.update(train_images=len(support), test_images=len(test), data=inspection)
        fitted.metrics["train_seconds"] = round(time.monotonic() - started, 2)
        page = adaptation_report(settings, bank, support, fitted)
        learned = np.concatenate([known, records([support])])
        return finish_run(output.path, fitted, test, learned, page)

    identity = {"command": "adapt", "bank": bank and bank.digest(), "support": support.digest()}
    identity |= {"model": old and run_digest(settings.model, old), "test images": test.digest()}
    return output.produce(settings, identity | settings.flat(locations=False), work)


def _own_names(support: Labelled, settings: AdaptSettings) -> tuple[str, ...]:
    if support.class_names == (REST,):
        raise UserError(f'A class alone is told from "{REST}". Rename it in {settings.support}.')
    return (*support.class_names, REST) if len(support.class_names) == 1 else support.class_names


def _as_named(
    test: Labelled,
    names: tuple[str, ...],
    fates: dict[str, str],
    before: tuple[str, ...],
    settings: AdaptSettings,
) -> Labelled:
    """Test pictures have the classes' new names; or the former ones, if one of those is gone."""
    own = [*test.class_names]
    if not before and names[1:] == (REST,):
        own = [name if name in names else REST for name in own]
    elif any(name in before and name not in names for name in own):
        own = [fates.get(name, "") if name in before else name for name in own]
    test = replace(test, class_names=tuple(own))[np.array(own, str)[test.labels] != ""]
    return test.renumbered(names, settings.test_data or settings.support)


def _edited(
    editor: Editor, fates: dict[str, str], support: Labelled, bank: Bank | None, seed: int
) -> Fitted:
    old, names = editor.old, support.class_names
    editor.rename(fates, names)
    if bank and bank.digest() not in editor.statistics.banks:
        embed, policy = Embedder(old.backbone), WarpPolicy.from_json(editor.statistics.ranges)
        kept = (component.exemplars for component in bank.some_components(_BACKGROUND_CLASSES))
        pictures = (conform_array(images, old.image_shape, old.resize) for images in kept)
        unknown = (Labelled(images, np.full(len(images), -1), ()) for images in pictures)
        seen = (embed.views(some, policy, 2, seed)["embeddings"] for some in unknown)
        editor.statistics = editor.statistics.with_background(seen, bank.digest())
    edits = editor.add(support, seed)
    edits["removed"] = [name for name in old.class_names if name not in fates]
    edits["renamed"] = {name: new for name, new in fates.items() if new != name}
    fitted, new = editor.fit(), [name for name in names if name not in fates.values()]
    fitted.metrics.update(steps=0, new_classes=new, edits=edits, changes=changes(fitted.answers))
    return fitted


def _from_bank(
    bank: Bank, support: Labelled, names: tuple[str, ...], settings: AdaptSettings
) -> Fitted:
    method, images = parse_method(settings.method), support.images[:]
    is_alone = len(support.class_names) == 1
    if is_alone:
        negatives = bank.exemplars(max(_FEWEST_NEGATIVES, len(images)), support.class_names)
        images = np.concatenate([images, negatives])
    labels = np.pad(support.labels, (0, len(images) - len(support)), constant_values=1)
    task = Support(np.arange(len(labels)), labels, is_alone)
    learner = Learner(Pictures(bank, images))
    chosen = learner.choose(method, task, settings.learning)
    learned = learner.learn(method, task, settings.learning, chosen)
    if not np.isfinite(learner.logits(learned, task.rows)).all():
        raise DivergenceError("The result is not finite. Lower --learning_rate, with a new --out.")
    metrics: Metrics = {"steps": settings.learning.steps_of(method)}
    metrics["components"] = {bank.names[j]: float(weight) for j, weight in learned.components}
    expected = (bank.unmoved if learned.affine is None else bank.moved).calibration.at(
        support.counts()
    )
    error = expected.rest_error if is_alone else expected.ways_error
    if isinstance(learned.head, PLDA) and np.isfinite(error):
        metrics["bank_calibration_error"] = float(error)
    seen = bank.embed(support.images, learned.affine, learned.kernels)["embeddings"]
    statistics = _bank_statistics(bank, support, seen)
    backbone = bank.template.copy(learned.affine, learned.kernels)
    heads = [Member(learned.head, learned.scale)]
    classifier = Classifier.of(backbone, statistics, bank.resize, heads, names)
    # A head that descended has seen every picture, and "the rest" has none to hold out.
    answers = Answers(np.zeros((0, len(names))), statistics.subset(np.zeros(0, int)))
    if isinstance(head := learned.head, PLDA) and not is_alone:
        logits = statistics.held_out(lambda known, asked: head.of(known).logits(asked.points))
        answers = Answers(learned.scale * logits, statistics.queries)
    return Fitted(classifier, statistics, answers, metrics | measure(answers))


def _bank_statistics(bank: Bank, support: Labelled, seen: np.ndarray) -> ClassStatistics:
    """The bank's classes show how pictures vary, and how near a class's next picture lies."""
    # The learned network is not quite the template, so its embeddings are shifted.
    shift = (seen - bank.embed(support.images)["embeddings"]).mean(0)
    every = [own.embeddings + shift for own in bank.some_components(_BACKGROUND_CLASSES)]
    held = [own[: min(2 * _FEWEST_SCORES // len(every), len(own) // 2)] for own in every]
    most = _BACKGROUND_PICTURES // len(every)
    classes = [own[len(first) :][:most] for own, first in zip(every, held, strict=True)]
    statistics = ClassStatistics().with_pictures(support, seen[None]).naming(support)
    statistics = statistics.with_background((own[None] for own in classes), bank.digest())
    # Each bank class, from as many shots, takes the first class's place among its rivals.
    shots, count = round(np.median(support.counts())), len(support.class_names)
    head = statistics.whitened_means(np.stack([own[:shots].mean(0) for own in classes]))
    cosines = [head.logits(own)[:, [count + j, *range(1, count)]] for j, own in enumerate(held)]
    # The support's own pictures take the place of borrowed ones as they grow.
    wanted = max(0, _FEWEST_SCORES - np.sum(support.counts()[support.labels] > 1))
    shares = (np.arange(wanted) + 0.5) / max(1, wanted)
    return replace(statistics, borrowed=np.quantile(lead(np.vstack(cosines)), shares))
