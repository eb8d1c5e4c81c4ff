"""The settings of ITN and of a training run."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from itn_tf.data.settings import DataSettings
from itn_tf.errors import UserError
from itn_tf.runs.settings import (
    Range,
    SearchSettings,
    parse_ranges,
    reduced_precision,
    searching,
    strategies,
)
from itn_tf.settings import REQUIRED, Settings, setting
from itn_tf.warps.settings import WarpSettings

PHOTOGRAPH_BACKBONE = "timm/resnet18.a1_in1k"
_FROM_SCRATCH = ("bcnn", "resnet32")


class Parts(NamedTuple):
    """Which parts of ITN a method uses."""

    warp: bool
    adversary: bool
    negatives: str = ""  # Their source, if there is one.


METHODS = {
    "itn": Parts(warp=True, adversary=True, negatives="critic"),
    "itn_ng": Parts(warp=True, adversary=True),
    "augment": Parts(warp=True, adversary=False),
    "plain": Parts(warp=False, adversary=False),
    "winn": Parts(warp=True, adversary=False, negatives="critic"),
    "icn": Parts(warp=True, adversary=False, negatives="logits"),
    "dcgan": Parts(warp=True, adversary=False, negatives="gan"),
    "wgan_gp": Parts(warp=True, adversary=False, negatives="wgan"),
    "ac_gatn": Parts(warp=True, adversary=True, negatives="ac_gan"),
}


@dataclass(frozen=True, kw_only=True)
class NegativeSettings(Settings):
    critic_weight: float = setting(0.01, "The weight of L_w beside L_c, averaged over steps.")
    gradient_penalty: float = setting(10.0, "λ_d, the weight of the gradient penalty in L_w.")
    score_penalty: float = setting(0.01, "The weight of the critic's squared scores in L_w.")
    negative_weight: float = setting(
        0.01, "The weight of made-up images in L_c. itn and winn keep them out of it."
    )
    negatives_every: int = setting(12, "Make pseudo-negatives on every n-th step.", least=1)
    chains: int = setting(0, "Pseudo-negatives a replica makes at once; 0 gives 16, or 4 photos.")
    pool_size: int = setting(0, "How many are kept; 0 gives three times as many.")
    restart_share: float = setting(0.05, "The share of chains that start afresh.", most=1)
    langevin_steps: int = setting(8, "The most Langevin steps in one round.", least=1)
    langevin_step_size: float = setting(0.05, "A pixel's typical move in the first Langevin step.")
    langevin_noise: float = setting(0.005, "The deviation of the noise in that step.")
    update_threshold: float = setting(1e-3, "T_u: a chain stops this far below its target score.")
    generator_rate: float = setting(1e-3, "Adam's rate for the generator of a baseline.")

    def sized(self, are_large: bool) -> Self:
        """With the numbers of images chosen."""
        chains = self.chains or (4 if are_large else 16)
        return replace(self, chains=chains, pool_size=self.pool_size or 3 * chains)


@dataclass(frozen=True, kw_only=True)
class ITNSettings(Settings):
    method: str = setting("itn", "Which parts of ITN to use.", choices=METHODS)
    seed: int = setting(0, "Seeds splits, weights, batches and warps.", most=2**31 - 1)
    warps: WarpSettings
    range_margin: float = setting(
        1.25, "The adversary may go this many times as far as a stated range.", least=1, most=2
    )
    standard_shift: int = setting(0, "Standard augmentation: shift by up to this many pixels.")
    standard_flip: bool = setting(False, "Standard augmentation: mirror half of the images.")
    clean_share: float = setting(0.25, "The share of images that are left unwarped.", most=1)
    adversary_every: int = setting(4, "The adversary learns on every n-th step.", least=1)
    adversary_penalty: float = setting(
        0.2, "The weight of g's drift from uniform warps, in units of the mean loss."
    )
    label_smoothing: float = setting(0.1, "The share of a label given to all classes.", most=0.9)
    negatives: NegativeSettings
    sgm_weight: float = setting(0.0, "The weight of the squared gradient magnitude (SGM) loss.")
    l2_weight: float = setting(0.0, "The weight of the features' squared norm.")


@dataclass(frozen=True, kw_only=True)
class TrainSettings(Settings):
    source: DataSettings
    out: str = setting(REQUIRED, "The run folder: new, empty, or this run's own.", location=True)
    backbone: str = setting(
        "auto",
        "bcnn, resnet32, a hub name, or a .safetensors file of ResNet-18 or -34. auto takes "
        f"{PHOTOGRAPH_BACKBONE} for pictures over 96×96, and bcnn for smaller ones.",
    )
    train_layers: str = setting(
        "auto",
        "What learns beside the head; auto is bn for a pretrained backbone.",
        choices=("auto", "bn", "all"),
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
    bfloat16: bool = reduced_precision()
    strategy: str = strategies()
    itn: ITNSettings

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.is_pretrained and "/" not in self.backbone and not Path(self.backbone).is_file():
            raise UserError(
                f"--backbone={self.backbone}: choose from auto, {', '.join(_FROM_SCRATCH)}, "
                f"a hub name such as {PHOTOGRAPH_BACKBONE}, or a .safetensors file."
            )
        if self.batch_size == 1:
            raise UserError("--batch_size=1: batch normalisation needs at least 2.")

    @property
    def is_pretrained(self) -> bool:
        return self.backbone not in ("auto", *_FROM_SCRATCH)

    def filled(self, images: int, are_large: bool) -> dict[str, Any]:
        """The flags, with those that depend on the backbone and the images chosen."""
        layers = self.train_layers.replace("auto", "bn" if self.is_pretrained else "all")
        batch_size = self.batch_size or (32 if are_large else 64)
        epochs, least, most = (6, 60, 2000) if self.is_pretrained else (20, 1500, 10000)
        rate = {"bn": 0.01, "all": 3e-4}[layers] if self.is_pretrained else 4e-3
        return self.flat() | {
            "train_layers": layers,
            "batch_size": batch_size,
            "steps": self.steps or min(max(epochs * images // batch_size, least), most),
            "learning_rate": rate if self.learning_rate is None else self.learning_rate,
        }


@dataclass(frozen=True, kw_only=True)
class TuneSettings(SearchSettings):
    search: tuple[str, ...] = searching(
        "update_threshold:0.001:0.1", "adversary_penalty:0.05:2", "learning_rate:0.001:0.01"
    )
    train: TrainSettings

    def __post_init__(self) -> None:
        super().__post_init__()
        self.ranges()
        if self.train.strategy != "single" and "TF_CONFIG" in os.environ:
            raise UserError("`tune` shares trials, not batches. Use KERASTUNER_*, not TF_CONFIG.")

    def ranges(self) -> list[Range]:
        # These change the validation set, or only the luck of a trial.
        fixed = {"seed", *(field.name for field in DataSettings.declared())}
        return parse_ranges(self.search, self.train, fixed)
