"""Which device the work runs on, in words."""

import os
from pathlib import Path

import tensorflow as tf

# Files of NVIDIA's driver on Linux, in WSL, and on Windows.
_DRIVERS = (
    "/proc/driver/nvidia/version",
    "/usr/lib/wsl/lib/libcuda.so.1",
    "C:/Windows/System32/nvcuda.dll",
)


def describe_device(strategy: str) -> str:
    if gpus := tf.config.get_visible_devices("GPU")[: 1 if strategy == "single" else None]:
        details = map(tf.config.experimental.get_device_details, gpus)
        return "Device: " + ", ".join(own.get("device_name", "GPU") for own in details)
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in (
        "",
        "-1",
    ) or tf.config.list_physical_devices("GPU")
    if is_hidden or not any(Path(name).exists() for name in _DRIVERS):
        return "Device: CPU"
    return (
        "Device: CPU. This machine has NVIDIA's driver, but TensorFlow cannot use a GPU. "
        "In the folder of itn_tf, run pip install '.[gpu]'; on Windows, do so in WSL2."
    )
