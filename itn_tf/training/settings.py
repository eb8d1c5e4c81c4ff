"""The settings of `train` and `tune`."""

import os
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

from itn_tf.backbones.catalog import FROM_SCRATCH
from itn_tf.data.settings import DataSettings
from itn_tf.errors import UserError
from itn_tf.introspection.settings import DEFAULT_METHOD, INVERSION_DELAY, METHODS, ITNSettings
from itn_tf.runs import settings as shared
from itn_tf.settings import REQUIRED, Settings, setting

RESNET, DINOV2 = "timm/resnet18.a1_in1k", "facebook/dinov2-small"


class Effort(NamedTuple):
    pretrained: tuple[str, ...]
    views: int  # The most of one picture,
    all_views: int  # and of all together.
    steps: tuple[int, int]  # The least and the most for each fold's network from random weights.
    trains_norms: bool = False

    def views_of(self, pictures: int) -> int:
        """For each of so many pictures: itself, and at least one warp while the budget lasts."""
        return min(max(self.all_views // pictures, 1 + (pictures < self.all_views)), self.views)


EFFORTS = {
    "quick": Effort((DINOV2,), 1, 0, (300, 1000)),
    "normal": Effort((DINOV2, RESNET), 8, 1200, (900, 3000)),
    "thorough": Effort((DINOV2, RESNET, "facebook/dinov2-base"), 12, 5000, (2000, 10000), True),
}


class MethodSettings(ITNSettings):
    method: str = setting("auto", "Which parts of ITN to use.", choices=("auto", *METHODS))


class TrainSettings(Settings):
    common_flags: ClassVar = {
        "Pictures": "data test_data dry_run class_frequencies",
        "The run": "out effort seed report_pictures",
        "One network, in the place of a comparison": "backbone train_layers method steps",
    }
    source: DataSettings
    out: str = setting(REQUIRED, "The run folder: new, empty, or this run's own.", location=True)
    effort: str = setting(
        "normal",
        "How many candidates are compared, if none of --backbone, --method and --steps is given.",
        choices=EFFORTS,
    )
    pretrained: tuple[str, ...] = setting(
        ("auto",), "Hub names or .safetensors files of the networks to compare, or none."
    )
    class_frequencies: tuple[str, ...] = setting(
        ("equal",),
        "How common the classes are where the model will be used: equal, training, or "
        "NAME:WEIGHT for each class whose weight is not 1.",
    )
    dihedral_classes: bool = setting(
        False, "For a bank's template: each quarter turn and mirror image of a class is another."
    )
    dry_run: bool = setting(False, "Only say what is understood of the pictures.")
    backbone: str = setting(
        "auto",
        "Train this one: bcnn, resnet32, a hub name, or a .safetensors file of a ResNet or DINOv2. "
        f"With --method or --steps, auto is {RESNET} above 96×96 pixels and bcnn otherwise.",
    )
    train_layers: str = setting(
        "auto",
        "What learns beside the head: bn is the normalisation layers, and auto for a pretrained "
        "backbone. With none there is no descent.",
        choices=("auto", "none", "bn", "all"),
    )
    steps: int = setting(
        0,
        "0 gives 20 epochs in 1,500 (for ranges, 2,500) to 10,000 steps; pretrained, 6 epochs in "
        "60 to 2,000.",
    )
    batch_size: int = setting(0, "Images in a step, over all replicas; 0 gives 64, or 32 photos.")
    learning_rate: float | None = setting(
        None, "AdamW's peak rate: 0.004; pretrained, 0.01 for bn and 0.0003 for all."
    )
    schedule: str = setting(
        "cosine", "Of that rate: a warm-up and a decay, or neither.", choices=("cosine", "constant")
    )
    momentum: float = setting(0.9, "AdamW's β₁.", most=0.999)
    second_momentum: float = setting(0.999, "AdamW's β₂.", most=0.9999)
    weight_decay: float = setting(0.2, "AdamW's decoupled weight decay.")
    bfloat16: bool = shared.reduced_precision()
    strategy: str = shared.strategies()
    itn: MethodSettings

    def check(self) -> None:
        if self.is_pretrained and "/" not in self.backbone and not Path(self.backbone).is_file():
            raise UserError(
                f"--backbone={self.backbone}: choose from auto, {', '.join(FROM_SCRATCH)}, "
                f"a hub name such as {RESNET}, or a .safetensors file."
            )
        if self.batch_size == 1:
            raise UserError("--batch_size=1: batch normalisation needs at least 2.")

    @property
    def compares(self) -> bool:
        """Whether nothing asks for one network. Workers share the batches of one."""
        is_open = (self.backbone, self.itn.method, self.steps) == ("auto", "auto", 0)
        return is_open and self.train_layers in ("auto", "none") and self.strategy == "single"

    @property
    def pretrained_names(self) -> tuple[str, ...]:
        names = EFFORTS[self.effort].pretrained if self.pretrained == ("auto",) else self.pretrained
        return tuple(name for name in names if name != "none")

    @property
    def is_pretrained(self) -> bool:
        return self.backbone not in ("auto", *FROM_SCRATCH)

    @property
    def keeps_imbalance(self) -> bool:
        """Whether one network draws its batches from the classes as they are, and not alike."""
        return self.class_frequencies == ("training",)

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
        method = self.itn.method.replace("auto", DEFAULT_METHOD)
        if method == DEFAULT_METHOD and not self.is_pretrained:
            least = 2500  # Its steps are cheap, and wide ranges take more of them.
        steps = self.steps or min(max(epochs * images // batch_size, least), most)
        delay = self.itn.inversion_delay
        return self.having(
            method=method,
            inversion_delay=min(INVERSION_DELAY, steps // 8) if delay is None else delay,
            train_layers=layers,
            batch_size=batch_size,
            steps=steps,
            learning_rate=rate if self.learning_rate is None else self.learning_rate,
        )


class TuneSettings(shared.SearchSettings):
    common_flags: ClassVar = {"Pictures": "data out", "The search": "search max_trials tuner steps"}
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
