"""Compares candidates on held-out folds, and makes a classifier of the best, or of several."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from itn_tf.backbones.backbone import Backbone
from itn_tf.backbones.joined import join
from itn_tf.data.sources import Dataset
from itn_tf.evaluation.held_out import Answers, Fitted, measure
from itn_tf.evaluation.shift import shift
from itn_tf.heads.classifier import Classifier
from itn_tf.heads.frequencies import class_frequencies
from itn_tf.heads.layer import Member
from itn_tf.heads.patch import Patch
from itn_tf.heads.stacking import Stack, choose_stack, cross_validated
from itn_tf.heads.statistics import FOLDS, ClassStatistics
from itn_tf.heads.whitened_means import WhitenedMeans
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.training.candidates import SAMPLE, Candidate, Frozen, frozen_candidates, pooled
from itn_tf.training.final_fit import with_stand_ins
from itn_tf.training.folds import Folds
from itn_tf.training.networks import pretrained_network
from itn_tf.training.policies import Policies
from itn_tf.training.race import Race
from itn_tf.training.settings import TrainSettings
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
        fitted = _final(race, settings)
        folds.bar.total = folds.bar.n = 1
    steps = sum(
        c.settings.steps * len(race.folds_run[c]) for c in race.logits if isinstance(c, Trained)
    )
    fitted.metrics.update(steps=steps, train_seconds=round(time.monotonic() - started, 1))
    return fitted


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
        race.run([pooled(frozen)])
        return race
    if len(folds.data) > 2 * SAMPLE and trained:  # Here embedding is the dear part.
        frozen = [n for n in frozen if race.screen(pooled([n]), trained[0])]
    race.run([*frozen_candidates(frozen), *trained])
    return race


def _final(race: Race, settings: TrainSettings) -> Fitted:
    finished, folds, train = race.finished(), race.folds, race.folds.data
    scored, counts = np.flatnonzero(folds.numbers >= 0), train.counts()
    logits, held = {c.name: race.logits[c][scored] for c in finished}, folds.held.subset(scored)
    costs = {network: network.cost for c in finished for network in c.networks}

    def choose(rows: np.ndarray) -> Stack:
        return choose_stack(
            {name: own[rows] for name, own in logits.items()},
            {c.name: c.scale for c in finished},
            held.subset(rows),
            counts,
            {c.name: c.networks for c in finished},
            sorted(costs, key=lambda network: -costs[network]),
        )

    stack = choose(np.arange(len(scored)))
    served = [c for c in finished if c.name in stack.scales]
    backbone, heads, statistics, policy = _assembled(served, stack, folds)
    frequencies = class_frequencies(settings.class_frequencies, train.class_names, counts)
    prior = np.log(frequencies)
    answers = cross_validated(choose, logits, folds.numbers[scored]) + prior
    if trained := [c.name for c in served if isinstance(c, Trained) and c.settings.has_own_head]:
        votes = sum(stack.scales[name] * logits[name] for name in trained) + stack.bias
        # Beside another trained network, only the fold that it has not seen can be used again.
        is_alone = sum(isinstance(c, Trained) for c in served) == 1
        usable = is_alone | (folds.numbers[scored] == 0)
        statistics = statistics.noting(
            train.marks()[scored][usable], votes=votes[usable].astype("f")
        )
    statistics = statistics.naming(train).noting(train.marks(), fold=folds.numbers + 1)
    statistics = replace(statistics, ranges=policy.to_json(), frequencies=frequencies)
    answered = Answers(answers, statistics.subset(scored))
    statistics = with_stand_ins(statistics, backbone, train)
    # The classifier has whitened means of its own, so it need not store them twice.
    is_plain = [type(member.head) for member in heads] == [WhitenedMeans]
    own: dict[str, Any] = {"scale": heads[0].scale} if is_plain else {"heads": heads}
    resize, bias = settings.source.resize, stack.bias + prior
    classifier = Classifier.of(backbone, statistics, resize, bias=bias, **own)

    metrics = measure(answered, 1 - 1 / FOLDS, _shift(served, folds))
    if len(scored):
        metrics["validation_error"] = float(answered.wrong.mean())
    total, metrics["validation_images"] = sum(stack.shares.values()) or 1, len(scored)
    metrics["candidates"] = [
        race.describe(c) | {"weight": stack.shares.get(c.name, 0) / total} for c in race.logits
    ]
    return Fitted(classifier, statistics, answered, metrics)


def _assembled(
    served: Sequence[Candidate], stack: Stack, folds: Folds
) -> tuple[Backbone, list[Member], ClassStatistics, WarpPolicy]:
    """The networks as one, the final heads on it, and what it makes of the pictures."""
    finals = [(c, c.final()) for c in served]
    members = list(dict.fromkeys(network for c in served for network in c.networks))
    read = (network for _, heads in finals for _, networks in heads for network in networks)
    every = list(dict.fromkeys([*members, *read]))
    heads = [
        Member(head, stack.scales[c.name] / len(own), tuple(map(every.index, networks)))
        for c, own in finals
        for head, networks in own
    ]
    patches = [member.sources[0] for member in heads if member.head.reads == "tokens"]
    tokens = {"tokens": every[patches[0]].views["0.tokens"]} if patches else {}
    views = np.concatenate([network.views["embeddings"] for network in members], 2)
    statistics = folds.statistics(views, **tokens)
    if any(isinstance(c, Trained) for c in served):  # Its first network has not seen fold 0.
        statistics.rows["is_query"] &= np.resize(folds.numbers == 0, len(statistics.rows))
    backbones = [network.backbone for network in every]
    backbone = join(folds.data.shape, backbones[: len(members)], backbones[len(members) :])
    unwarped = (c for c, ((own, _), *_) in finals if isinstance(own, Patch) and not own.recipe[1])
    if sum(stack.shares[c.name] for c in unwarped) > sum(stack.shares.values()) / 2:
        return backbone, heads, statistics, NO_WARPS  # Heads that learn from none have most say.
    return backbone, heads, statistics, reduce(WarpPolicy.within, (n.policy for n in members))


def _shift(served: Sequence[Candidate], folds: Folds) -> float:
    """The `shift` on the first frozen network that is served."""
    views = [c.networks[0].views["embeddings"] for c in served if isinstance(c, Frozen)]
    if not views:
        return 0.0
    return shift(folds.statistics(views[0][:1]).noting(folds.data.marks(), fold=folds.numbers + 1))
