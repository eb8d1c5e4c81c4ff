"""The settings of ITN and of a training run."""

from dataclasses import dataclass
from typing import NamedTuple

from itn_tf.data.settings import DataSettings
from itn_tf.errors import UserError
from itn_tf.settings import REQUIRED, Settings, setting
from itn_tf.warps.settings import WarpSettings


class Parts(NamedTuple):
    """Which parts of ITN a method uses."""

    warp: bool
    adversary: bool
    negatives: bool


METHODS = {
    "itn": Parts(warp=True, adversary=True, negatives=True),
    "itn_ng": Parts(warp=True, adversary=True, negatives=False),
    "augment": Parts(warp=True, adversary=False, negatives=False),
    "plain": Parts(warp=False, adversary=False, negatives=False),
}


@dataclass(frozen=True, kw_only=True)
class NegativeSettings(Settings):
    critic_weight: float = setting(0.01, "The weight of L_w beside L_c, averaged over steps.")
    gradient_penalty: float = setting(10.0, "λ_d, the weight of the gradient penalty in L_w.")
    score_penalty: float = setting(0.01, "The weight of the critic's squared scores in L_w.")
    rejection_weight: float = setting(
        0.0, "The weight of pushing down a pseudo-negative's top logit, as ICN does."
    )
    negatives_every: int = setting(4, "Make pseudo-negatives on every n-th step.", least=1)
    chains: int = setting(32, "How many pseudo-negatives each replica makes at once.", least=1)
    pool_size: int = setting(256, "How many pseudo-negatives are kept.", least=1)
    restart_share: float = setting(0.05, "The share of chains that start afresh.", most=1)
    langevin_steps: int = setting(10, "The most Langevin steps in one round.", least=1)
    langevin_step_size: float = setting(0.05, "A pixel's typical move in the first Langevin step.")
    langevin_noise: float = setting(0.005, "The deviation of the noise in that step.")
    update_threshold: float = setting(1e-3, "T_u: a chain stops this far below its target score.")


@dataclass(frozen=True, kw_only=True)
class ITNSettings(Settings):
    method: str = setting("itn", "Which parts of ITN to use.", choices=METHODS)
    seed: int = setting(0, "Seeds splits, weights, batches and warps.", most=2**31 - 1)
    warps: WarpSettings
    standard_shift: int = setting(0, "Standard augmentation: shift by up to this many pixels.")
    standard_flip: bool = setting(False, "Standard augmentation: mirror half of the images.")
    clean_share: float = setting(0.25, "The share of images that are left unwarped.", most=1)
    adversary_penalty: float = setting(
        1.0, "The weight of ‖g(x)‖²/2, which keeps warps varied, in units of the mean loss."
    )
    negatives: NegativeSettings
    sgm_weight: float = setting(0.0, "The weight of the squared gradient magnitude (SGM) loss.")
    l2_weight: float = setting(0.0, "The weight of the features' squared norm.")


@dataclass(frozen=True, kw_only=True)
class TrainSettings(Settings):
    source: DataSettings
    out: str = setting(REQUIRED, "The run folder: new, empty, or this run's own.", location=True)
    backbone: str = setting("bcnn", "The network.", choices=("bcnn", "resnet32"))
    steps: int = setting(0, "Training steps; 0 gives 20 epochs, within 1,500 to 10,000 steps.")
    batch_size: int = setting(64, "Images in a step, over all replicas.", least=2)
    learning_rate: float = setting(4e-3, "AdamW's peak rate, between a warm-up and a cosine decay.")
    weight_decay: float = setting(0.05, "AdamW's decoupled weight decay.")
    bfloat16: bool = setting(False, "Train faster, in bfloat16, on a CPU that has it.")
    strategy: str = setting("single", "One device, or all GPUs.", choices=("single", "mirrored"))
    itn: ITNSettings


class Range(NamedTuple):
    """The values of one flag to search."""

    name: str
    low: float
    high: float
    kind: type


@dataclass(frozen=True, kw_only=True)
class TuneSettings(Settings):
    max_trials: int = setting(20, "How many settings to try.", least=1)
    tuner: str = setting(
        "bayesian", "How to choose them.", choices=("random", "hyperband", "bayesian")
    )
    search: tuple[str, ...] = setting(
        ("update_threshold:0.001:0.1", "adversary_penalty:0.3:3", "learning_rate:0.001:0.01"),
        "NAME:LOW:HIGH for each numeric flag of training to search, between commas.",
    )
    train: TrainSettings

    def __post_init__(self) -> None:
        super().__post_init__()
        self.ranges()

    def ranges(self) -> list[Range]:
        # These change the validation set, or only the luck of a trial.
        fixed = {"seed", *(field.name for field in DataSettings.declared())}
        kinds = {
            field.name: field.type for field in TrainSettings.declared() if field.name not in fixed
        }
        ranges: dict[str, Range] = {}
        for text in self.search:
            name, *ends = text.split(":")
            kind = kinds.get(name)
            if (kind is not int and kind is not float) or name in ranges:
                raise UserError(f"--search={text}: name a numeric flag of training, once.")
            try:
                low, high = map(kind, ends)
            except ValueError:
                raise UserError(
                    f"--search={text}: give {name}:LOW:HIGH, as {kind.__name__}s."
                ) from None
            if not low < high:
                raise UserError(f"--search={text}: LOW must be below HIGH.")
            for end in (low, high):
                TrainSettings.create(**self.train.flat() | {name: end})
            ranges[name] = Range(name, low, high, kind)
        return list(ranges.values())
