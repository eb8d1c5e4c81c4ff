"""Image classifiers from few labels. TensorFlow is imported when a name is first used."""

import importlib
from typing import Any

from itn_tf.errors import DivergenceError, UserError

__version__ = "0.1.0"

_MODULES = {
    "ITN": "introspection.model",
    "train_classifier": "introspection.training",
    "tune_classifier": "introspection.tuning",
    "load_classifier": "runs.classifier_run",
    "export_model": "runs.exporting",
    "evaluate_model": "robustness.evaluation",
    "register_warp": "warps.families",
    "build_bank": "interpolation.building",
    "Bank": "interpolation.store",
    "adapt_classifier": "interpolation.adapting",
    "tune_adaptation": "interpolation.tuning",
    "compare_methods": "interpolation.comparing",
    "ComBN": "interpolation.layers",
    "PCBN": "interpolation.layers",
    "ComIN": "interpolation.layers",
    "PCIN": "interpolation.layers",
    "interpolate_network": "interpolation.layers",
    "predict_images": "serving.prediction",
    "train_styles": "stylization.training",
    "learn_style": "stylization.learning",
    "apply_style": "stylization.applying",
    "export_styles": "stylization.exporting",
}
__all__ = ["DivergenceError", "UserError", *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'itn_tf' has no attribute {name!r}")
    return getattr(importlib.import_module(f"itn_tf.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
