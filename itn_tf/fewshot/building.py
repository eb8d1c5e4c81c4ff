"""Builds a bank, or adds classes to one."""

import json
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from itn_tf.backbones.backbone import Backbone
from itn_tf.backbones.embedder import Embedder
from itn_tf.data.groups import with_groups
from itn_tf.data.inspection import announce
from itn_tf.data.labelled import Labelled
from itn_tf.data.levels import FULL_RANGE, Levels
from itn_tf.data.reading import DATA_VERSION, Reading
from itn_tf.data.screening import screened
from itn_tf.data.settings import parse_size
from itn_tf.data.shapes import Shape, choose_shape, resize_mode
from itn_tf.data.sources import read_source, training_split
from itn_tf.data.splits import at_most
from itn_tf.errors import DivergenceError, UserError
from itn_tf.fewshot import bank as store
from itn_tf.fewshot.bank import BANK, Bank
from itn_tf.fewshot.bank_validation import PICTURES, choose_step, moved_affine
from itn_tf.fewshot.settings import BankSettings
from itn_tf.fewshot.templates import load_template
from itn_tf.files import replacing, write_json
from itn_tf.interpolation.components import Component, binarised, train_component
from itn_tf.interpolation.finetuning import FineTuner
from itn_tf.runs.folder import METRICS, Output
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.runs.progress import progress_bar
from itn_tf.runs.run import RUN, load_classifier
from itn_tf.threads import side_by_side


def build_bank(**flags: Any) -> Bank | None:
    """Does what `python -m itn_tf.bank` does, with its flags as keywords, and returns the bank.

    Workers other than the chief get `None`.
    """
    settings = BankSettings.create(**flags)
    output, resize = Output(BANK, settings.out, settings.strategy, [settings.data]), settings.resize
    folder, is_chief, earlier = output.path, output.cluster.is_chief, output.stored
    run = next(filter(RUN.holds, (settings.template, settings.template.split(",")[0])), "")
    if not earlier and run:
        earlier = RUN.manifest(Path(run).expanduser())[1]
    resize = earlier.get("resize", resize) if resize == "auto" else resize
    is_unfinished = not (folder / store.SUMMARY).exists()
    reading = Reading(output.data_version if is_unfinished else DATA_VERSION, _levels(run, output))
    reading.needs_classes = is_unfinished
    read, size = partial(_read_classes, settings, resize, reading), parse_size(settings.image_size)
    if settings.template:
        template, data = load_template(settings.template, size, read, settings.seed)
    elif (folder / store.TEMPLATE).exists():
        data = read((template := store.read_template(folder)).image_shape)
    else:
        raise UserError("A new bank needs --template: a run folder, or timm/resnet18.a1_in1k.")
    if len(data.class_names) < 2 and is_unfinished:
        raise UserError(f"A new bank needs two or more classes, but {settings.data} gives one.")

    inspection = announce({"train": with_groups(data)}, reading)
    identity = {"resize": resize_mode(resize, data.shape), "levels": reading.levels}
    with output.claim({"template": template.digest(), **identity}):
        if is_chief and not (folder / store.TEMPLATE).exists():
            BANK.mark(folder, BANK.manifest(folder)[1])  # An older release may have begun it.
            with replacing(folder / store.TEMPLATE) as draft:
                template.save(draft)
        _add_classes(output, template, data, settings)
        if is_chief:
            write_json(folder / METRICS, {"data": inspection})
    return Bank(folder) if is_chief else None


def _levels(run: str, output: Output) -> Levels | None:
    """The bank's own scale of 16-bit pictures, or any that its template learned under."""
    if output.stored:
        return tuple(output.stored.get("levels", FULL_RANGE))
    levels = load_classifier(run).levels if run else FULL_RANGE
    return None if levels == FULL_RANGE else levels


def _read_classes(
    settings: BankSettings, resize: str, reading: Reading, shape: Shape | None
) -> Labelled:
    own = partial(choose_shape, size=parse_size(settings.image_size))
    splits = read_source(settings.data, own if shape is None else lambda _: shape, resize, reading)
    data = training_split(splits, settings.data)
    if settings.classes > len(data.class_names):
        raise UserError(f"--classes={settings.classes}, but there are {len(data.class_names)}.")
    if settings.classes:
        order = np.random.default_rng(settings.seed).permutation(len(data.class_names))
        data = data[np.isin(data.labels, order[: settings.classes])].without_empty_classes()
    data = at_most(data, settings.per_class, settings.seed)
    if reading.version > 1:
        data = screened({"train": data}, settings.data, reading)["train"]
    if lone := [name for name, n in zip(data.class_names, data.counts(), strict=True) if n < 2]:
        raise UserError(
            f"A bank needs two or more pictures of each class. Add some to {', '.join(lone)}."
        )
    return data


def _add_classes(
    output: Output, template: Backbone, data: Labelled, settings: BankSettings
) -> None:
    folder, cluster = output.path, output.cluster
    has_classes = cluster.is_chief and (folder / store.SUMMARY).exists()
    known: dict[str, str] = cluster.chiefs(Bank(folder).image_digests if has_classes else {})
    digests = {
        name: data[data.labels == label].without_empty_classes().digest()
        for label, name in enumerate(data.class_names)
    }
    if changed := [name for name in digests if known.get(name, digests[name]) != digests[name]]:
        raise UserError(
            f"{folder} already has other pictures of {', '.join(changed[:5])}. "
            "Rename those classes, leave them out, or build a new bank."
        )
    new = [name for name in digests if name not in known]
    if not new:
        return
    # Negatives come from the source's other classes, and from classes that only the bank has.
    only_known = [name for name in known if name not in digests and cluster.is_chief]
    earlier = {str(i): store.read_component(folder, n).exemplars for i, n in enumerate(only_known)}
    images = np.concatenate([data.images[:], *cluster.gather_arrays(earlier)[0].values()])
    labels = np.pad(data.labels, (0, len(images) - len(data)), constant_values=-1)
    flags = settings.flat(locations=False) | {"strategy": None}
    recipe = json.dumps([data.digest(), list(known), flags])
    missing = cluster.chiefs([n for n in new if not store.has_component(folder, n, recipe)])
    tuner, embed = FineTuner(template), Embedder(template)

    def learn(name: str) -> dict[str, np.ndarray]:
        label = data.class_names.index(name)
        random = np.random.default_rng([settings.seed, label])
        positives = random.permutation(np.flatnonzero(labels == label))
        negatives = np.resize(random.permutation(np.flatnonzero(labels != label)), len(positives))
        task = binarised(images[positives], images[negatives])
        descent = settings.learning_rate, settings.steps, settings.seed
        return train_component(tuner, embed, task, *descent)._asdict()

    with (
        cluster.together(recipe),
        progress_bar("Components", len(new), len(new) - len(missing), "component") as bar,
        bfloat16_convolutions(settings.bfloat16),
        closing(side_by_side(learn, missing[cluster.index :: cluster.size])) as learned,
    ):
        # In each round, each worker hands in one component.
        for start in range(0, len(missing), cluster.size):
            names = missing[start : start + cluster.size]
            for name, parts in zip(names, cluster.gather_arrays(next(learned, {})), strict=False):
                if not all(np.isfinite(part).all() for part in parts.values()):
                    raise DivergenceError(
                        f"The component of {name} diverged. Lower --learning_rate."
                    )
                if cluster.is_chief:
                    store.write_component(folder, name, Component(**parts), recipe)
                bar.update()
    if cluster.is_chief:
        each = [data.images[data.labels == data.class_names.index(name)] for name in new]
        with bfloat16_convolutions(settings.bfloat16):
            move = (
                store.read_move(folder)
                if known
                else _chosen_move(folder, embed, new, each, settings.seed)
            )
            if move and move.step:
                moved = (embed(own, move.affine)["embeddings"] for own in each)
                move.classes.extend(own.astype(np.float16) for own in moved)
        store.write_summary(folder, known | digests, move, settings.seed)


def _chosen_move(
    folder: Path, embed: Embedder, names: list[str], classes: list[np.ndarray], seed: int
) -> store.Move:
    """Classes that come later keep it, since the bank holds too few of the earlier pictures."""
    affines = np.stack([store.read_component(folder, name).affine for name in names])
    step = choose_step(embed, affines, [own[:: -(-len(own) // PICTURES)] for own in classes], seed)
    return store.Move(step, moved_affine(embed.backbone.affine(), affines, step), [])
