"""Builds a bank, or adds classes to one."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import Shape, choose_shape
from itn_tf.data.settings import parse_size
from itn_tf.data.sources import read_source, training_split
from itn_tf.data.splits import at_most
from itn_tf.errors import DivergenceError, UserError
from itn_tf.files import replacing
from itn_tf.interpolation import store
from itn_tf.interpolation.components import train_component
from itn_tf.interpolation.fitting import FineTuner
from itn_tf.interpolation.network import Network
from itn_tf.interpolation.settings import BankSettings
from itn_tf.interpolation.store import BANK, Bank
from itn_tf.interpolation.templates import load_template, weights_digest
from itn_tf.runs.progress import progress_bar


def build_bank(**flags: Any) -> Bank:
    """Does what `python -m itn_tf.bank` does, with its flags as keywords, and returns the bank.

    Example:
        >>> build_bank(template="timm/resnet18.a1_in1k", data="photos/", out="banks/shop").names
    """
    settings = BankSettings.create(**flags)
    folder, size = Path(settings.out).expanduser(), parse_size(settings.image_size)
    BANK.refuse_foreign(folder)
    read = partial(_read_classes, settings)
    if settings.template:
        template, data = load_template(settings.template, size, read, settings.seed)
    elif (folder / store.TEMPLATE).exists():
        template = store.read_template(folder)
        data = read(template.input_shape[1:])
    else:
        raise UserError("A new bank needs --template: a run folder, or timm/resnet18.a1_in1k.")
    if len(data.class_names) < 2 and not (folder / store.SUMMARY).exists():
        raise UserError(f"A new bank needs two or more classes, but {settings.data} gives one.")

    with BANK.claim(folder, {"template": weights_digest(template)}):
        if not (folder / store.TEMPLATE).exists():
            with replacing(folder / store.TEMPLATE) as draft:
                template.save(draft)
        _add_classes(folder, Network(template), data, settings)
    return Bank(folder)


def _read_classes(settings: BankSettings, shape: Shape | None) -> Labelled:
    own = partial(choose_shape, size=parse_size(settings.image_size))
    data = training_split(
        read_source(settings.data, own if shape is None else lambda _: shape), settings.data
    )
    if settings.classes > len(data.class_names):
        raise UserError(f"--classes={settings.classes}, but there are {len(data.class_names)}.")
    if settings.classes:
        order = np.random.default_rng(settings.seed).permutation(len(data.class_names))
        data = data[np.isin(data.labels, order[: settings.classes])].without_empty_classes()
    if lone := [name for name, n in zip(data.class_names, data.counts(), strict=True) if n < 2]:
        raise UserError(
            f"A bank needs two or more pictures of each class. Add some to {', '.join(lone)}."
        )
    return at_most(data, settings.per_class, settings.seed)


def _add_classes(folder: Path, network: Network, data: Labelled, settings: BankSettings) -> None:
    known = Bank(folder).image_digests if (folder / store.SUMMARY).exists() else {}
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
    earlier = [
        store.read_component(folder, name).exemplars for name in known if name not in digests
    ]
    images = np.concatenate([data.images, *earlier])
    labels = np.pad(data.labels, (0, len(images) - len(data)), constant_values=-1)
    recipe = json.dumps([data.digest(), list(known), settings.flat(locations=False)])
    missing = [name for name in new if not store.has_component(folder, name, recipe)]
    tuner = FineTuner(network)
    with progress_bar("Components", len(new), len(new) - len(missing), "component") as bar:
        for name in missing:
            label = data.class_names.index(name)
            random = np.random.default_rng([settings.seed, label])
            positives = random.permutation(np.flatnonzero(labels == label))
            negatives = np.resize(
                random.permutation(np.flatnonzero(labels != label)), len(positives)
            )
            component = train_component(tuner, images[positives], images[negatives], settings)
            if not all(np.isfinite(part).all() for part in component):
                raise DivergenceError(
                    f"The component of {name} is not finite. Lower --learning_rate."
                )
            store.write_component(folder, name, component, recipe)
            bar.update()
    store.write_summary(folder, known | digests, settings.seed)
