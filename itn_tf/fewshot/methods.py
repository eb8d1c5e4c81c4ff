"""The names of few-shot methods, such as `default`, `full` and `combn:accuracy:5`."""

import re
from dataclasses import dataclass, replace

from itn_tf.errors import UserError

# Adam's rate for each family that descends, as chosen on CIFAR-100's validation classes.
RATES = {"last": 0.01, "full": 9e-5, "bn": 0.009, "combn": 0.001, "pcbn": 0.001}
RATES |= {"max": 0.01, "sgm": RATES["full"], "l2": RATES["full"]}
FAMILIES = ("default", "plda", "centroid", "single", *RATES)
FROZEN = ":frozen"


@dataclass(frozen=True)
class Method:
    """A family and, for ComBN and PCBN, how it selects components."""

    name: str
    family: str
    selection: str = "loss"
    count: int = 0  # 0 leaves it to `--components`.
    selection_shots: int = 0  # Selects by this many pictures of each class, not by the support.
    is_frozen: bool = False  # The control: the mixtures stay at their start, and the head learns.

    @property
    def is_oracle(self) -> bool:
        """Whether it uses labels that a few-shot user does not have."""
        by_more = self.selection in ("accuracy", "threshold") or self.selection_shots > 0
        return by_more or self.family == "max"

    @property
    def has_tuned_rate(self) -> bool:
        """Max is left out: it learns as a component does."""
        return self.family in RATES and self.family != "max" and not self.is_frozen

    @property
    def is_slow(self) -> bool:
        """Whether it descends through the whole network for each task."""
        return self.family in RATES and self.family not in ("last", "max")


def parse_method(name: str) -> Method:
    family, _, selection = name.partition(":")
    if family in ("combn", "pcbn") and name.endswith(FROZEN):
        return replace(parse_method(name.removesuffix(FROZEN)), name=name, is_frozen=True)
    if family in FAMILIES and not selection:
        return Method(name, family, count=int(family == "single"))
    if family in ("combn", "pcbn"):
        if selection in ("threshold", "all"):
            return Method(name, family, selection)
        if match := re.fullmatch(r"(accuracy|loss)(?:(?<=loss)@([1-9]\d*))?:([1-9]\d*)", selection):
            return Method(name, family, match[1], int(match[3]), int(match[2] or 0))
    raise UserError(
        f"There is no method {name}. Choose from {', '.join(FAMILIES)}; "
        "combn and pcbn may take a colon and loss:M, loss@N:M, accuracy:M, threshold or all; "
        "and then :frozen."
    )
