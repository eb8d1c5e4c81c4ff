"""Compares candidates on held-out folds, and makes a classifier of the best, or of several."""

import shutil
import time
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np

from itn_tf.backbones.joined import join
from itn_tf.data.sources import Dataset
from itn_tf.evaluation.expected_error import expected_error, too_few
from itn_tf.heads.classifier import Classifier
from itn_tf.heads.layer import Member
from itn_tf.heads.stacking import Stack, choose_stack
from itn_tf.heads.statistics import FOLDS
from itn_tf.runs.folder import Metrics
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.training.candidates import PATCH_DECAYS, POOLED_HEADS, SAMPLE, Patches, Pooled
from itn_tf.training.final_fit import Fitted, with_stand_ins
from itn_tf.training.folds import Folds
from itn_tf.training.networks import pretrained_network
from itn_tf.training.policies import Policies
from itn_tf.training.race import Race
from itn_tf.training.settings import TrainSettings
from itn_tf.training.shift import shift
from itn_tf.training.trained import Trained, trained_candidates
from itn_tf.warps.policy import NO_WARPS, WarpPolicy

_FEWEST_COMPARED = 10


def compare(settings: TrainSettings, data: Dataset, run: Path) -> Fitted:
    """From prepared settings. What it has computed is kept in `run` until the run is finished."""
    train, started = data.train, time.monotonic()
    policies, names = Policies(settings, train), settings.pretrained_names
    policy = policies.for_frozen(names[0]) if names else policies.for_training()
    folds = Folds(train, policy, policies.views, settings.itn.seed, run / "checkpoints")
    with folds.bar, bfloat16_convolutions(settings.bfloat16):
        race = _raced(settings, folds, policies)
        folds.bar.set_postfix_str("the final fit", refresh=False)
        stack = _chosen(race, folds.numbers >= 0)
        frequencies = settings.frequencies(train.class_names, train.counts())
        fitted = _assembled(race, stack, folds, frequencies, settings.source.resize)
        metrics = _measured(race, stack, folds, frequencies)
        folds.bar.total = folds.bar.n = 1
    steps = sum(
        c.settings.steps * len(race.folds_run[c]) for c in race.logits if isinstance(c, Trained)
    )
    metrics |= {"steps": steps, "train_seconds": round(time.monotonic() - started, 1)}
    return fitted._replace(metrics=metrics)


def forget(run: Path) -> None:
    """Removes what only served to resume."""
    shutil.rmtree(run / "checkpoints", ignore_errors=True)


def _raced(settings: TrainSettings, folds: Folds, policies: Policies) -> Race:
    """Cheap candidates go first, so that a dear one is dropped after a fold if it is far behind."""
    names = settings.pretrained_names
    frozen = [pretrained_network(name, i, folds) for i, name in enumerate(names)]
    trained, race = trained_candidates(settings, folds, policies), Race(folds)
    folds.bar.total = sum(network.work() for network in frozen) + sum(c.work() for c in trained)
    if np.sum(folds.numbers >= 0) < _FEWEST_COMPARED and frozen:  # Nothing can be told apart.
        race.run([Pooled("whitened means", frozen)])
        return race
    if len(folds.data) > 2 * SAMPLE and trained:  # Here embedding is the dear part.
        frozen = [n for n in frozen if race.screen(Pooled("whitened means", [n]), trained[0])]
    pooled = [Pooled(kind, [network]) for kind in POOLED_HEADS for network in frozen]
    if len(frozen) > 1:
        pooled.insert(len(frozen), Pooled("whitened means", frozen))
    patches = [Patches(n, decay) for n in frozen[:1] if n.has_tokens for decay in PATCH_DECAYS]
    race.run([*pooled, *patches, *trained])
    return race


def _chosen(race: Race, rows: np.ndarray) -> Stack:
    """The stack that these pictures' held-out logits favour."""
    finished, folds = race.finished(), race.folds
    networks = {network: network.cost for c in finished for network in c.networks}
    return choose_stack(
        {c.name: race.logits[c][rows] for c in finished},
        {c.name: c.scale for c in finished},
        folds.held.subset(rows),
        folds.data.counts(),
        {c.name: c.networks for c in finished},
        sorted(networks, key=lambda network: -networks[network]),
    )


def _assembled(
    race: Race, stack: Stack, folds: Folds, frequencies: np.ndarray, resize: str
) -> Fitted:
    served = [c for c in race.finished() if c.name in stack.scales]
    finals = [(c, c.final()) for c in served]
    members = list(dict.fromkeys(network for c in served for network in c.networks))
    read = (network for _, heads in finals for _, networks in heads for network in networks)
    every = list(dict.fromkeys([*members, *read]))
    heads = [
        Member(head, stack.scales[c.name] / len(own), tuple(map(every.index, networks)))
        for c, own in finals
        for head, networks in own
    ]
    statistics = folds.statistics(np.concatenate([network.views for network in members], 2))
    if any(isinstance(c, Trained) for c in served):  # Its first network has not seen fold 0.
        statistics.rows["is_query"] &= np.resize(folds.numbers == 0, len(statistics.rows))
    backbones = [network.backbone for network in every]
    backbone = join(folds.data.shape, backbones[: len(members)], backbones[len(members) :])
    policy = reduce(WarpPolicy.within, (network.policy for network in members))
    if sum(stack.shares[c.name] * (1 if isinstance(c, Patches) else -1) for c in served) > 0:
        policy = NO_WARPS  # Patch heads, which learn from none, have most of the say.
    statistics = replace(with_stand_ins(statistics, backbone, folds.data), ranges=policy.to_json())
    bias = stack.bias + np.log(frequencies * len(frequencies))
    return Fitted(
        Classifier.of(backbone, statistics, resize, heads, bias=bias), statistics, policy, {}
    )


def _measured(race: Race, stack: Stack, folds: Folds, frequencies: np.ndarray) -> Metrics:
    """Each fold is answered by a stack that was chosen without it, to allow for the choice."""
    scored, labels = folds.numbers >= 0, folds.data.labels
    wrong = np.zeros(len(labels), bool)
    for rows in (folds.numbers == fold for fold in np.unique(folds.numbers[scored])):
        logits = _chosen(race, scored & ~rows).logits(
            {c.name: z[rows] for c, z in race.logits.items()}
        )
        wrong[rows] = np.argmax(logits + np.log(frequencies), 1) != labels[rows]
    held, names = folds.held.subset(scored), folds.data.class_names
    rise, total = _shift(race, stack, folds), sum(stack.shares.values()) or 1
    metrics = expected_error(wrong[scored], held, frequencies, 1 - 1 / FOLDS, rise)
    if scored.any():
        metrics["validation_error"] = float(wrong[scored].mean())
    return metrics | {
        "validation_images": int(scored.sum()),
        "expected_recall": {
            names[c]: float(1 - wrong[labels == c].mean()) for c in np.unique(held.labels)
        },
        "warnings": too_few(held, names),
        "candidates": [
            race.describe(c) | {"weight": stack.shares.get(c.name, 0) / total} for c in race.logits
        ],
    }


def _shift(race: Race, stack: Stack, folds: Folds) -> float:
    """The `shift` on the first frozen network that is served."""
    served = {n for c in race.finished() if c.name in stack.scales for n in c.networks}
    pooled = (c for c in race.finished() if isinstance(c, Pooled) and c.networks[0] in served)
    first = next(pooled, None)
    return shift(folds.data, first.views()[0], folds.numbers) if first else 0.0
