"""The last steps of `train` and `adapt`: the test, the stored run, and its report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from itn_tf.data.labelled import Labelled
from itn_tf.evaluation.heat_maps import HeatMaps, overlaid
from itn_tf.evaluation.held_out import Answers, Fitted
from itn_tf.evaluation.learning_curve import learning_curve
from itn_tf.evaluation.recall import MOST_NAMES, assess, confusion, recall_section
from itn_tf.evaluation.trust import cards, rejection_curve
from itn_tf.heads.classifier import Classifier
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.runs.folder import Metrics
from itn_tf.runs.pictures import RunPictures
from itn_tf.runs.report import Panel, Report, Section, plots_png, thumbnails_png
from itn_tf.runs.run import save_run

_SHOWN = 8


def finish_run(
    run: Path,
    fitted: Fitted,
    test: Labelled,
    learned: np.ndarray,
    report: Report,
) -> tuple[Metrics, Report]:
    """Stores the run. The report's own sections follow those that every run has.

    Args:
        fitted: its metrics have the inspection as `data`.
        learned: as `save_run` takes it.
    """
    classifier, statistics, answers, metrics = fitted
    save_run(run, classifier, answers.noted_in(statistics), learned)
    metrics = metrics | {"learning_curve": learning_curve(classifier, statistics)}
    tested, sections = None, []
    if len(test):
        probabilities = classifier.probabilities(test.images)
        metrics |= assess(test, probabilities)[0]
        numbers = np.arange(len(test))[None]
        pictures = ClassStatistics().with_pictures(test, 0 * numbers[..., None], number=numbers)
        tested = Answers(np.log(probabilities.clip(1e-37)), pictures.naming(test))
    if len((shown := tested or answers).labels):
        matrix = confusion(classifier.class_names, shown.labels, shown.logits.argmax(1))
        text = f"Of the {'test' if tested else 'held-out'} pictures. {matrix.text}"
        curves = _curves(answers, tested, metrics["learning_curve"], statistics)
        sections += [matrix._replace(text=text), curves]
    if tested:
        mistakes = tested.suspects()
        images = [*test.images[mistakes.pictures.columns["number"][:_SHOWN]]]
        text = "The test pictures that were wrong, the worst first."
        sections.append(_gallery("Mistakes", text, mistakes, images, classifier))
    if len(answers.labels):
        suspects = answers.suspects()
        first = suspects.pictures.subset(np.arange(len(suspects.labels))[:_SHOWN])
        text = "Training pictures that looked more like another class when they were held out. "
        text += "The first are the likeliest to be mislabelled."
        stored = RunPictures(run, classifier).images(first)
        sections.append(
            _gallery("Suspect labels", text, suspects, stored, None if tested else classifier)
        )
    sections += [recall_section(metrics)] if tested else []
    sizes = statistics.moments()[0][: len(statistics.class_names)]
    first_screen = cards(metrics, answers, tested, sizes)
    return metrics, report._replace(sections=[*sections, *report.sections], cards=first_screen)


def _curves(
    answers: Answers,
    tested: Answers | None,
    curve: Sequence[dict[str, Any]],
    statistics: ClassStatistics,
) -> Section:
    each = {"test": tested, "held out": answers}
    lines = {
        name: 100 * np.array(rejection_curve(own))
        for name, own in each.items()
        if own and len(own.labels)
    }
    labels = {"xlabel": "share left for a person (%)", "ylabel": "error on the rest (%)"}
    panels = [
        Panel(lines, labels | {"title": "Error against the share rejected", "ylim": (0, None)})
    ]
    text = "predict --reject leaves the least sure pictures for a person."
    if len(curve) > 1:
        counts, errors, spreads = np.array([[*own.values()] for own in curve]).T
        labels = {
            "title": "Would more pictures help?",
            "xlabel": "training pictures",
            "ylabel": "held-out error (%)",
        }
        panels.append(
            Panel({"": (counts, 100 * errors, 100 * spreads)}, labels | {"ylim": (0, None)})
        )
        text += (
            " The second plot is of one head, fitted on fewer pictures, with its standard error."
        )
        if not statistics.pictures().rows["is_query"].all():
            text += " The network was trained on all of them each time, "
            text += "so more would help more than it shows."
    return Section("Rejecting pictures, and adding them", text, plots_png(panels, width=4.2))


def _gallery(
    title: str,
    text: str,
    wrong: Answers,
    images: Sequence[np.ndarray | None],
    explained: Classifier | None,
) -> Section:
    """The first pictures are shown, if they are at hand, and the others named."""
    if not len(wrong.labels):
        return Section(title, "None.")
    at_hand, classes = (
        {i: own for i, own in enumerate(images) if own is not None},
        wrong.pictures.class_names,
    )
    heat = {}
    if explained and at_hand:
        heat = dict(zip(at_hand, HeatMaps(explained)(np.stack([*at_hand.values()])), strict=True))
    text += " Yellow is the evidence for the final model's answer." * bool(heat)
    rows: list[list[Any]] = [["Picture", "", "Label", "Likelier class", "Probability"]]
    for i, name in enumerate(wrong.pictures.column("name")[:MOST_NAMES].tolist()):
        views = [at_hand[i]] if i in at_hand else []
        views += [overlaid(at_hand[i], heat[i])] if i in heat else []
        odds = np.exp(wrong.logits[i] - wrong.logits[i].max())
        answer = classes[odds.argmax()], f"{1 / odds.sum():.0%}"
        rows.append(
            [name, thumbnails_png(views) if views else "", classes[wrong.labels[i]], *answer]
        )
    return Section(f"{title} ({len(wrong.labels):,})", text, table=rows, shown=len(images))
