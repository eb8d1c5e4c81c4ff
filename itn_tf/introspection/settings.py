"""The settings of ITN."""

from dataclasses import replace
from typing import NamedTuple, Self

from itn_tf.runs.settings import seeding
from itn_tf.settings import Settings, setting
from itn_tf.warps.settings import WarpSettings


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


class ITNSettings(Settings):
    method: str = setting("itn", "Which parts of ITN to use.", choices=METHODS)
    seed: int = seeding("Seeds splits, weights, batches and warps.")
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
