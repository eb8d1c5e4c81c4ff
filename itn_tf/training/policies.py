"""The warps that a run's networks learn from."""

import math
from functools import partial

from itn_tf.backbones.catalog import FROM_SCRATCH
from itn_tf.data.labelled import Labelled
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.training.frozen_proxy import FrozenProxy
from itn_tf.training.settings import EFFORTS, TrainSettings
from itn_tf.warps.policy import NO_WARPS, WarpPolicy
from itn_tf.warps.search import RangeSearch


class Policies:
    """One search serves both kinds of network."""

    def __init__(self, settings: TrainSettings, train: Labelled) -> None:
        self.settings, self.train, itn = settings, train, settings.itn
        self.views = EFFORTS[settings.effort].views_of(len(train))  # For a frozen network.
        is_colourless = train.shape[2] == 1 and itn.warps.max_colour is None
        warps = itn.trained_warps.having(**{"max_colour": 0} if is_colourless else {})
        self._stated = WarpPolicy(warps)
        self._search = itn.parts.range_search and RangeSearch(
            train.images, train.labels, warps, itn.seed, train.class_names
        )

    def for_training(self, steps: float = math.inf) -> WarpPolicy:
        """For a network that descends for so many steps."""
        return self._search.for_training(steps) if self._search else self._stated

    def for_frozen(self, network: str) -> WarpPolicy:
        """For the views that the named network embeds, if there is time for any."""
        if self.views == 1:
            return NO_WARPS
        if not self._search or network in FROM_SCRATCH:
            return self.for_training()
        proxy = partial(FrozenProxy, network, self.train, self.settings.itn.seed)
        with bfloat16_convolutions(self.settings.bfloat16):
            return self._search.for_frozen(proxy)
