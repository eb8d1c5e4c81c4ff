"""Image classifiers from few labels. TensorFlow is imported when a name is first used."""

import importlib
from typing import Any

from itn_tf.errors import DivergenceError, UserError

__version__ = "0.2.0"

_MODULES = {
    "ITN": "introspection.model",
    "train_classifier": "training.job",
    "tune_classifier": "training.tuning",
    "load_classifier": "runs.run",
    "export_model": "runs.exporting",
    "evaluate_model": "evaluation.job",
    "register_warp": "warps.families",
    "build_bank": "fewshot.building",
    "Bank": "fewshot.bank",
    "adapt_classifier": "fewshot.adaptation",
    "tune_adaptation": "fewshot.comparison",
    "compare_methods": "fewshot.comparison",
    "ComBN": "interpolation.layers",
    "PCBN": "interpolation.layers",
    "ComIN": "interpolation.layers",
    "PCIN": "interpolation.layers",
    "interpolate_network": "interpolation.layers",
    "predict_images": "serving.prediction",
    "explain_images": "evaluation.explanation",
    "queue_images": "evaluation.queueing",
    "train_styles": "stylization.bank_training",
    "learn_style": "stylization.new_style",
    "apply_style": "stylization.files",
    "export_styles": "stylization.signature",
}
__all__ = ["DivergenceError", "UserError", *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'itn_tf' has no attribute {name!r}")
    return getattr(importlib.import_module(f"itn_tf.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
