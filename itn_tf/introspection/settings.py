"""The settings of ITN."""

from dataclasses import replace
from typing import NamedTuple, Self

from itn_tf.runs.settings import seeding
from itn_tf.settings import Settings, setting
from itn_tf.warps.settings import WarpSettings


class Parts(NamedTuple):
    """Which parts of ITN a method uses."""

    warp: bool = True
    range_search: bool = False
    adversary: str = "none"
    negatives: str = ""  # Their source, if there is one.


METHODS = {
    "itn": Parts(range_search=True, adversary="network", negatives="critic"),
    "itn_ng": Parts(range_search=True, adversary="network"),
    "ranges": Parts(range_search=True),
    "augment": Parts(),
    "plain": Parts(warp=False),
    "winn": Parts(negatives="critic"),
    "icn": Parts(negatives="logits"),
    "dcgan": Parts(negatives="gan"),
    "wgan_gp": Parts(negatives="wgan"),
    "ac_gatn": Parts(range_search=True, adversary="network", negatives="ac_gan"),
}
# What `train` uses where no method is named: the parts that lower the error at equal time.
DEFAULT_METHOD = "ranges"
INVERSION_DELAY = 300
_SWITCH = {"auto": None, "on": True, "off": False}


class NegativeSettings(Settings):
    critic_weight: float = setting(0.01, "The weight of L_w beside L_c.")
    gradient_penalty: float = setting(10.0, "λ_d, the weight of the gradient penalty in L_w.")
    score_penalty: float = setting(0.01, "The weight of the critic's squared scores in L_w.")
    negative_weight: float = setting(
        0.01, "The weight of made-up images in L_c. itn and winn keep them out of it."
    )
    # Under fixed BN statistics, nothing else bounds what they can do to the weights.
    negative_clipping: float = setting(5.0, "The largest norm of their gradient; 0 for no limit.")
    negatives_every: int = setting(12, "Advance the chains on every n-th step.", least=1)
    chains: int = setting(
        0, "Made-up images that a replica learns from in each step; 0 gives 16, or 4 photos."
    )
    pool_size: int = setting(0, "How many are kept; 0 gives three times as many.")
    restart_share: float = setting(0.05, "The share of chains that start afresh.", most=1)
    langevin_steps: int = setting(8, "The most Langevin steps in one round.", least=1)
    langevin_step_size: float = setting(0.05, "A pixel's typical move in the first Langevin step.")
    langevin_noise: float = setting(0.005, "The deviation of the noise in that step.")
    update_threshold: float = setting(
        1e-3, "T_u: a chain stops short of its target by 9 times this share of the way from noise."
    )
    generator_rate: float = setting(1e-3, "Adam's rate for the generator of a baseline.")

    def sized(self, are_large: bool) -> Self:
        """With the numbers of images chosen."""
        chains = self.chains or (4 if are_large else 16)
        return replace(self, chains=chains, pool_size=self.pool_size or 3 * chains)


class ITNSettings(Settings):
    method: str = setting("itn", "Which parts of ITN to use.", choices=METHODS)
    seed: int = seeding("Seeds splits, weights, batches and warps.")
    warps: WarpSettings
    range_search: str = setting(
        "auto", "Whether open ranges are learned; auto follows --method.", choices=_SWITCH
    )
    range_margin: float = setting(
        1.25, "With that search, warps go this many times as far as stated.", least=1, most=2
    )
    standard_shift: int = setting(0, "Standard augmentation: shift by up to this many pixels.")
    standard_flip: bool = setting(False, "Standard augmentation: mirror half of the images.")
    inversion_delay: int | None = setting(
        None, "Learned inversion begins at this step: 300, or an eighth of fewer than 2,400."
    )
    clean_share: float = setting(0.25, "The share of images that are left unwarped.", most=1)
    adversary: str = setting(
        "auto",
        "What makes warps hard: the paper's network g, or a gradient step on each image's own.",
        choices=("auto", "none", "network", "gradient"),
    )
    adversary_share: float = setting(0.5, "The share of a batch that it tries.", least=0.1, most=1)
    adversary_every: int = setting(4, "g learns on every n-th step.", least=1)
    adversary_scales_noise: bool = setting(True, "Whether g scales ζ as well as shifting it.")
    adversary_penalty: float = setting(
        0.2, "The weight of g's drift from uniform warps, in units of the mean loss."
    )
    label_smoothing: float = setting(0.1, "The share of a label given to all classes.", most=0.9)
    negatives: NegativeSettings
    sgm_weight: float = setting(0.0, "The weight of the squared gradient magnitude (SGM) loss.")
    l2_weight: float = setting(0.0, "The weight of the features' squared norm.")

    @property
    def parts(self) -> Parts:
        """The method's, with any that are switched by themselves."""
        parts = METHODS[self.method.replace("auto", DEFAULT_METHOD)]
        searches = _SWITCH[self.range_search]
        return parts._replace(
            range_search=parts.warp and (parts.range_search if searches is None else searches),
            adversary=self.adversary.replace("auto", parts.adversary) if parts.warp else "none",
        )

    @property
    def trained_warps(self) -> WarpSettings:
        """With stated ranges widened by the margin, and the others still open."""
        if not self.parts.warp:
            return WarpSettings(warp=("none",))
        return self.warps.widened(self.range_margin if self.parts.range_search else 1)
