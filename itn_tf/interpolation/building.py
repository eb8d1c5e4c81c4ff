"""Builds a bank, or adds classes to one."""

import io
import json
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import Shape, choose_shape, resize_mode
from itn_tf.data.settings import parse_size
from itn_tf.data.sources import read_source, training_split
from itn_tf.data.splits import at_most
from itn_tf.errors import DivergenceError, UserError
from itn_tf.files import read_arrays, replacing, write_arrays
from itn_tf.interpolation import store
from itn_tf.interpolation.components import Component, train_component
from itn_tf.interpolation.fitting import FineTuner
from itn_tf.interpolation.network import Network
from itn_tf.interpolation.settings import BankSettings
from itn_tf.interpolation.store import BANK, Bank
from itn_tf.interpolation.templates import load_template, template_resize, weights_digest
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.runs.progress import progress_bar
from itn_tf.runs.team import Team, make_strategy

T = TypeVar("T")


def build_bank(**flags: Any) -> Bank | None:
    """Does what `python -m itn_tf.bank` does, with its flags as keywords, and returns the bank.

    Workers other than the chief get `None`.

    Example:
        >>> build_bank(template="timm/resnet18.a1_in1k", data="photos/", out="banks/shop").names
    """
    settings = BankSettings.create(**flags)
    folder, size = Path(settings.out).expanduser(), parse_size(settings.image_size)
    BANK.refuse_foreign(folder)
    team = Team(make_strategy(settings.strategy))
    resize = settings.resize
    if resize == "auto":
        exists = BANK.manifest(folder).exists()
        resize = BANK.identity(folder)["resize"] if exists else template_resize(settings.template)
    read = partial(_read_classes, settings, resize)
    if settings.template:
        template, data = load_template(settings.template, size, read, settings.seed)
    elif (folder / store.TEMPLATE).exists():
        template = store.read_template(folder)
        data = read(template.input_shape[1:])
    else:
        raise UserError("A new bank needs --template: a run folder, or timm/resnet18.a1_in1k.")
    if len(data.class_names) < 2 and not (folder / store.SUMMARY).exists():
        raise UserError(f"A new bank needs two or more classes, but {settings.data} gives one.")

    identity = {"template": weights_digest(template), "resize": resize_mode(resize, data.shape)}
    with team.claim(BANK, folder, identity):
        if team.is_chief and not (folder / store.TEMPLATE).exists():
            with replacing(folder / store.TEMPLATE) as draft:
                template.save(draft)
        _add_classes(folder, Network(template), data, settings, team)
    return Bank(folder) if team.is_chief else None


def _read_classes(settings: BankSettings, resize: str, shape: Shape | None) -> Labelled:
    own = partial(choose_shape, size=parse_size(settings.image_size))
    data = training_split(
        read_source(settings.data, own if shape is None else lambda _: shape, resize), settings.data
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


def _add_classes(
    folder: Path, network: Network, data: Labelled, settings: BankSettings, team: Team
) -> None:
    has_classes = team.is_chief and (folder / store.SUMMARY).exists()
    known: dict[str, str] = team.chiefs(Bank(folder).image_digests if has_classes else {})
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
    only_known = [name for name in known if name not in digests and team.is_chief]
    earlier = {str(i): store.read_component(folder, n).exemplars for i, n in enumerate(only_known)}
    images = np.concatenate([data.images[:], *_gathered(team, earlier)[0].values()])
    labels = np.pad(data.labels, (0, len(images) - len(data)), constant_values=-1)
    flags = settings.flat(locations=False) | {"strategy": None}
    recipe = json.dumps([data.digest(), list(known), flags])
    if team.chiefs(recipe) != recipe:
        raise UserError("The workers differ in flags or images. Give all the same.")
    missing = team.chiefs([n for n in new if not store.has_component(folder, n, recipe)])
    tuner = FineTuner(network)

    def learn(name: str) -> dict[str, np.ndarray]:
        label = data.class_names.index(name)
        random = np.random.default_rng([settings.seed, label])
        positives = random.permutation(np.flatnonzero(labels == label))
        negatives = np.resize(random.permutation(np.flatnonzero(labels != label)), len(positives))
        return train_component(tuner, images[positives], images[negatives], settings)._asdict()

    def keep(name: str, parts: dict[str, np.ndarray]) -> None:
        if not all(np.isfinite(part).all() for part in parts.values()):
            raise DivergenceError(f"The component of {name} is not finite. Lower --learning_rate.")
        if team.is_chief:
            store.write_component(folder, name, Component(**parts), recipe)

    with (
        progress_bar("Components", len(new), len(new) - len(missing), "component") as bar,
        bfloat16_convolutions(settings.bfloat16),
        closing(_side_by_side(learn, missing[team.index :: team.size])) as learned,
    ):
        # In each round, each worker hands in one component.
        for start in range(0, len(missing), team.size):
            names = missing[start : start + team.size]
            for name, parts in zip(names, _gathered(team, next(learned, {})), strict=False):
                keep(name, parts)
                bar.update()
    if team.is_chief:
        store.write_summary(folder, known | digests, settings.seed)


def _side_by_side(learn: Callable[[str], T], names: list[str]) -> Generator[T, None, None]:
    """Each result in order. One descent leaves cores idle between its operations; two fill them."""
    yield from map(learn, names[:1])  # This traces the graphs for the others.
    with ThreadPoolExecutor(2) as pool:
        yield from pool.map(learn, names[1:])


def _gathered(team: Team, arrays: dict[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
    write_arrays(file := io.BytesIO(), arrays)
    return [read_arrays(io.BytesIO(message)) for message in team.gather(file.getvalue())]
