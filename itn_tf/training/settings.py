"""The settings of `train` and `tune`."""

import os
from pathlib import Path
from typing import Self

from itn_tf.backbones.catalog import FROM_SCRATCH
from itn_tf.data.settings import DataSettings
from itn_tf.errors import UserError
from itn_tf.introspection.settings import ITNSettings
from itn_tf.runs import settings as shared
from itn_tf.settings import REQUIRED, Settings, setting

RESNET = "timm/resnet18.a1_in1k"


class TrainSettings(Settings):
    source: DataSettings
    out: str = setting(REQUIRED, "The run folder: new, empty, or this run's own.", location=True)
    backbone: str = setting(
        "auto",
        "bcnn, resnet32, a hub name, or a .safetensors file of a ResNet or DINOv2. auto takes "
        f"{RESNET} for pictures over 96×96, and bcnn for smaller ones.",
    )
    train_layers: str = setting(
        "auto",
        "What learns beside the head: bn is the normalisation layers, and auto for a pretrained "
        "backbone. With none there is no descent.",
        choices=("auto", "none", "bn", "all"),
    )
    steps: int = setting(
        0, "0 gives 20 epochs in 1,500 to 10,000 steps; pretrained, 6 epochs in 60 to 2,000."
    )
    batch_size: int = setting(0, "Images in a step, over all replicas; 0 gives 64, or 32 photos.")
    learning_rate: float | None = setting(
        None, "AdamW's peak rate: 0.004; pretrained, 0.01 for bn and 0.0003 for all."
    )
    momentum: float = setting(0.9, "AdamW's β₁.", most=0.999)
    second_momentum: float = setting(0.999, "AdamW's β₂.", most=0.9999)
    weight_decay: float = setting(0.2, "AdamW's decoupled weight decay.")
    bfloat16: bool = shared.reduced_precision()
    strategy: str = shared.strategies()
    itn: ITNSettings

    def check(self) -> None:
        if self.is_pretrained and "/" not in self.backbone and not Path(self.backbone).is_file():
            raise UserError(
                f"--backbone={self.backbone}: choose from auto, {', '.join(FROM_SCRATCH)}, "
                f"a hub name such as {RESNET}, or a .safetensors file."
            )
        if self.batch_size == 1:
            raise UserError("--batch_size=1: batch normalisation needs at least 2.")

    @property
    def is_pretrained(self) -> bool:
        return self.backbone not in ("auto", *FROM_SCRATCH)

    @property
    def has_own_head(self) -> bool:
        """Whether the head that trains with the network is served, and not whitened means."""
        return not self.is_pretrained and self.train_layers != "none"

    def filled(self, images: int, are_large: bool) -> Self:
        """With the settings that depend on the backbone and the images chosen."""
        layers = self.train_layers.replace("auto", "bn" if self.is_pretrained else "all")
        batch_size = self.batch_size or (32 if are_large else 64)
        epochs, least, most = (6, 60, 2000) if self.is_pretrained else (20, 1500, 10000)
        rate = {"all": 3e-4}.get(layers, 0.01) if self.is_pretrained else 4e-3
        return self.having(
            train_layers=layers,
            batch_size=batch_size,
            steps=self.steps or min(max(epochs * images // batch_size, least), most),
            learning_rate=rate if self.learning_rate is None else self.learning_rate,
        )


class TuneSettings(shared.SearchSettings):
    search: tuple[str, ...] = shared.searching(
        "update_threshold:0.001:0.1", "adversary_penalty:0.05:2", "learning_rate:0.001:0.01"
    )
    train: TrainSettings

    def check(self) -> None:
        self.ranges()
        if self.train.strategy != "single" and "TF_CONFIG" in os.environ:
            raise UserError("`tune` shares trials, not batches. Use KERASTUNER_*, not TF_CONFIG.")

    def ranges(self) -> list[shared.Range]:
        # These change the validation set, or only the luck of a trial.
        fixed = {"seed", *(field.name for field in DataSettings.declared())}
        return shared.parse_ranges(self.search, self.train, fixed)
