"""Where the benchmark's inputs are, and the pictures that all contenders get."""

import os
from pathlib import Path

import numpy as np


def data_folder() -> Path:
    return Path(os.environ["BENCHMARK_DATA"])


def made(name: str) -> Path:
    """Something that `making.py` made."""
    return Path(os.environ["BENCHMARK_OUT"], "inputs", name)


def cifar100() -> Path:
    return data_folder() / "cifar100.npz"


def basis_path() -> Path:
    return made("basis.npy")


def pictures(side: int, count: int) -> np.ndarray:
    """uint8 `[count, side, side, C]`: digits at 28 pixels, and otherwise mosaics of CIFAR-100."""
    if side == 28:
        return np.asarray(np.load(data_folder() / "mnist.npz")["x_test"][:count])
    tiles, across = np.load(cifar100())["x_test"], -(-side // 32)
    tiles = np.resize(tiles, (count, across, across, 32, 32, 3)).swapaxes(2, 3)
    return tiles.reshape(count, 32 * across, 32 * across, 3)[:, :side, :side].copy()
