"""A bank of domains: does interpolating their components help on a domain that is left out?

make domains DATA=FOLDER

Each domain's component is the γ and β that its own classes train. It prints Markdown.
"""

from pathlib import Path

import numpy as np
from experiments import markdown

from itn_tf.backbones.catalog import make_backbone
from itn_tf.backbones.embedder import Embedder
from itn_tf.cli import run_command
from itn_tf.data.sources import read_source
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.interpolation.finetuning import FineTuner, Task
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.settings import REQUIRED, Settings, setting
from itn_tf.training.settings import RESNET

_DOMAINS = {"Letters": "suite/hangul", "Digits": "suite/mnist.npz", "SVHN": "suite/svhn.npz"}
_DOMAINS |= {"Tiles": "suite/tiles", "Waste": "suite/waste", "Groceries": "grocery"}
_STEPS, _RATE = 60, 0.01


class DomainSettings(Settings):
    data: str = setting(REQUIRED, "A folder with grocery/ and suite/.")
    template: str = setting(RESNET, "A pretrained network.")
    side: int = setting(112, "Of the pictures.")


def main(settings: DomainSettings) -> None:
    template = make_backbone(settings.template, (settings.side, settings.side, 3))
    embed, tune = Embedder(template, ["embeddings"]), FineTuner(template)
    splits = {
        name: read_source(str(Path(settings.data, path)), lambda _: template.image_shape)
        for name, path in _DOMAINS.items()
    }
    tasks = {
        name: Task(own["train"].images[:], own["train"].labels) for name, own in splits.items()
    }
    rows = [["Left out", "Template", "α frozen", "ComBN", "PCBN", "All γ and β"]]
    with bfloat16_convolutions(True):
        components = {name: tune(task, "bn", _RATE, _STEPS).affine for name, task in tasks.items()}
        for name, (train, test) in ((n, (own["train"], own["test"])) for n, own in splits.items()):
            others = np.stack([np.asarray(own) for key, own in components.items() if key != name])
            task = tasks[name]._replace(components=others)
            mixed = [tune(task, scope, _RATE, _STEPS).affine for scope in ("combn", "pcbn")]
            rows.append([name])
            for affine in (None, others.mean(0), *mixed, components[name]):
                known, asked = (embed(own.images, affine)["embeddings"] for own in (train, test))
                answers = ClassStatistics().with_pictures(train, known[None]).means.logits(asked)
                truth = test.renumbered(train.class_names, name).labels
                rows[-1].append(f"{100 * np.mean(answers.argmax(1) != truth):.1f}")
    print(markdown("Test error of whitened means (%)", rows))


if __name__ == "__main__":
    run_command(__doc__, DomainSettings, main)
