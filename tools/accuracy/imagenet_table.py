"""Table 1 of Data et al.: binary CIFAR-10 tasks from an ImageNet ResNet-34, and from a random one.

python tools/accuracy/imagenet_table.py --data='cifar10-*.npz'

The defaults suit two cores. The paper's size is --image_size=224 --per_class=1000 --steps=1900.
"""

from typing import Any

import numpy as np

from itn_tf.backbones.backbone import Backbone
from itn_tf.backbones.embedder import Embedder
from itn_tf.cli import run_command
from itn_tf.data.labelled import Labelled
from itn_tf.data.settings import DataSettings
from itn_tf.data.sources import load_dataset
from itn_tf.fewshot.templates import load_template
from itn_tf.interpolation.components import binarised
from itn_tf.interpolation.finetuning import FineTuner, Task
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.runs.rates import best_rate, search_rate
from itn_tf.settings import REQUIRED, Settings, setting


class TableSettings(Settings):
    data: str = setting(REQUIRED, "CIFAR-10.")
    template: str = setting("timm/resnet34.tv_in1k", "The pretrained template.")
    image_size: int = setting(64, "The side that images are enlarged to.", least=32)
    per_class: int = setting(400, "Training positives for each task, and as many negatives.")
    held_out: int = setting(200, "Validation or test positives, and as many negatives.")
    steps: int = setting(25, "Steps of 32 images.", least=1)
    bfloat16: bool = setting(True, "Convolve in bfloat16; faster on recent CPUs.")
    seed: int = setting(0, "Seeds the images drawn and the random template.")


# Where the search for each method's rate starts. The first class's validation images decide.
RATES = {"Last": 0.1, "Full": 3e-5, "BN": 0.003, "ComBN": 0.003, "PCBN": 0.01}


def columns(
    template: Backbone, methods: list[str], tasks: list[list[Task]], steps: int
) -> dict[str, list[float]]:
    """Test accuracies by method and class. `tasks` has each class's three splits."""
    tuner, embed, results = FineTuner(template), Embedder(template), {}
    components: list[Any] = []

    def trial(method: str, label: int, split: int, rate: float) -> tuple[float, Any]:
        task, held = tasks[label][0], tasks[label][split]
        if method in ("ComBN", "PCBN"):
            task = task._replace(components=np.delete(np.stack(components), label, 0))
        head, affine, kernels = tuner(task, method.lower(), rate, steps)
        logits = head.logits(embed(held.images, affine, kernels)["features"])
        return float(np.mean(logits.argmax(1) == held.labels)), affine

    def validated(method: str) -> float:
        return best_rate(search_rate(lambda rate: trial(method, 0, 1, rate)[0], RATES[method]))

    for method in methods:
        rate = validated(method)
        accuracies, affines = zip(
            *(trial(method, c, 2, rate) for c in range(len(tasks))), strict=True
        )
        print(f"<!-- {method}: rate {rate:.2g}, test {np.mean(accuracies):.3f} -->", flush=True)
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
        return binarised(split.images[positives], split.images[negatives])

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
            found = columns(backbone, methods, tasks, settings.steps)
        table |= {
            name + mark: [*values, sum(values) / len(values)] for name, values in found.items()
        }
    print("| Class |", " | ".join(table), "|\n|" + " --- |" * (len(table) + 1))
    for row, name in enumerate([*names, "Mean"]):
        print(f"| {name} |", " | ".join(f"{100 * v[row]:.1f}" for v in table.values()), "|")


if __name__ == "__main__":
    run_command(__doc__, TableSettings, main)
