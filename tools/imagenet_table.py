"""Table 1 of Data et al.: binary CIFAR-10 tasks from an ImageNet ResNet-34, and from a random one.

python tools/imagenet_table.py --data='cifar10-*.npz'

The defaults suit two cores. The paper's size is --image_size=224 --per_class=1000 --steps=1900.
"""

from dataclasses import dataclass

import numpy as np

from itn_tf.cli import run_command
from itn_tf.data.labelled import Labelled
from itn_tf.data.settings import DataSettings
from itn_tf.data.sources import load_dataset
from itn_tf.interpolation.components import binarised
from itn_tf.interpolation.fitting import FineTuner, Scope, Task
from itn_tf.interpolation.heads import dense
from itn_tf.interpolation.network import Network
from itn_tf.interpolation.spaces import composite_space, principal_space
from itn_tf.interpolation.templates import load_template
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.settings import REQUIRED, Settings, setting


@dataclass(frozen=True, kw_only=True)
class TableSettings(Settings):
    data: str = setting(REQUIRED, "CIFAR-10.")
    template: str = setting("timm/resnet34.tv_in1k", "The pretrained template.")
    image_size: int = setting(64, "The side that images are enlarged to.", least=32)
    per_class: int = setting(400, "Training positives for each task, and as many negatives.")
    held_out: int = setting(200, "Validation or test positives, and as many negatives.")
    steps: int = setting(25, "Steps of 32 images.", least=1)
    bfloat16: bool = setting(True, "Convolve in bfloat16; faster on recent CPUs.")
    seed: int = setting(0, "Seeds the images drawn and the random template.")


# The candidates for each method's rate. The first class's validation images choose among them.
RATES = {
    "Last": (0.03, 0.1, 0.3),
    "Full": (1e-5, 3e-5, 1e-4),
    "BN": (0.001, 0.003, 0.01),
    "ComBN": (0.001, 0.003, 0.01),
    "PCBN": (0.003, 0.01, 0.03),
}


def columns(
    tuner: FineTuner, methods: list[str], tasks: list[list[Task]], steps: int
) -> dict[str, list[float]]:
    """Test accuracies by method and class. `tasks` has each class's three splits."""

    network, results = tuner.network, {}
    components: list[np.ndarray] = []
    rules = {"ComBN": composite_space, "PCBN": principal_space}
    scopes: dict[str, Scope] = {
        "Last": "head",
        "Full": "all",
        "BN": "bn",
        "ComBN": "space",
        "PCBN": "space",
    }

    def trial(method: str, label: int, rate: float, split: int) -> tuple[float, np.ndarray]:
        task, held = tasks[label][0], tasks[label][split]
        if method in rules:
            tables = network.by_layer(np.delete(np.stack(components), label, 0))
            task = task._replace(
                spaces=list(map(rules[method], tables, network.by_layer(network.affine)))
            )
        (tuned,) = tuner([task], scopes[method], rate, steps, 0)
        logits = dense(network.run(held.images, tuned.affine, tuned.kernels).features, tuned.head)
        return float(np.mean(logits.argmax(1) == held.labels)), tuned.affine

    for method in methods:
        validation = {rate: trial(method, 0, rate, 1)[0] for rate in RATES[method]}
        rate = max(validation, key=validation.__getitem__)
        accuracies, affines = zip(
            *(trial(method, c, rate, 2) for c in range(len(tasks))), strict=True
        )
        print(
            f"<!-- {method}: validation {validation}, test {np.mean(accuracies):.3f} -->",
            flush=True,
        )
        results[method] = list(accuracies)
        if method == "BN":
            components += affines
    return results


def main(settings: TableSettings) -> None:

    source = DataSettings(data=settings.data, validation=0.2, image_size=str(settings.image_size))
    data, random = load_dataset(source, settings.seed), np.random.default_rng(settings.seed)

    def task(split: Labelled, label: int, count: int) -> Task:
        sides = (split.labels == label, split.labels != label)
        positives, negatives = (random.permutation(np.flatnonzero(side))[:count] for side in sides)
        return binarised(split.images[positives], split.images[negatives], 512)

    names, sizes = (
        data.train.class_names,
        (settings.per_class, settings.held_out, settings.held_out),
    )
    tasks = [
        [task(s, c, n) for s, n in zip(data[:3], sizes, strict=True)] for c in range(len(names))
    ]
    table: dict[str, list[float]] = {}
    for template, mark, methods in (
        (settings.template, "", list(RATES)),
        ("random:resnet34", "*", ["BN", "ComBN", "PCBN"]),
    ):
        backbone, _ = load_template(
            template, data.train.shape[:2], lambda _: data.train, settings.seed
        )
        with bfloat16_convolutions(settings.bfloat16):
            found = columns(FineTuner(Network(backbone)), methods, tasks, settings.steps)
        table |= {
            name + mark: [*values, sum(values) / len(values)] for name, values in found.items()
        }
    print("| Class |", " | ".join(table), "|\n|" + " --- |" * (len(table) + 1))
    for row, name in enumerate([*names, "Mean"]):
        print(f"| {name} |", " | ".join(f"{100 * v[row]:.1f}" for v in table.values()), "|")


if __name__ == "__main__":
    run_command(__doc__, TableSettings, main)
