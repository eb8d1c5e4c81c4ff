"""Where the benchmark's inputs are, and the pictures that all contenders get."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

# The error to reach on SVHN, and the lengths of schedule that may reach it.
TARGET, LENGTHS = 0.13, (400, 600, 900, 1350, 2000, 3000)


def data_folder() -> Path:
    return Path(os.environ["BENCHMARK_DATA"])


def made(name: str) -> Path:
    """Something that `making.py` made."""
    return Path(os.environ["BENCHMARK_OUT"], "inputs", name)


def cifar100() -> Path:
    return data_folder() / "cifar100.npz"


def svhn() -> list[tuple[np.ndarray, np.ndarray]]:
    """Images and labels to train on, and a fifth of the training split to validate on."""
    arrays, order = np.load(data_folder() / "svhn.npz"), np.random.default_rng(0).permutation(10000)
    return [(arrays["x_train"][rows], arrays["y_train"][rows]) for rows in np.split(order, [8000])]


def shortest(error_after: Callable[[int], float], who: str) -> int:
    """The fewest steps that reach the target. They are noted beside the tables."""
    steps = next(steps for steps in LENGTHS if error_after(steps) <= TARGET)
    with (made("") / "../steps.txt").open("a") as notes:
        print(f"{who}: {steps} steps", file=notes)
    return steps


def basis_path() -> Path:
    return made("basis.npy")


def pictures(side: int, count: int) -> np.ndarray:
    """uint8 `[count, side, side, C]`: digits at 28 pixels, and otherwise mosaics of CIFAR-100."""
    if side == 28:
        return np.asarray(np.load(data_folder() / "mnist.npz")["x_test"][:count])
    tiles, across = np.load(cifar100())["x_test"], -(-side // 32)
    tiles = np.resize(tiles, (count, across, across, 32, 32, 3)).swapaxes(2, 3)
    return tiles.reshape(count, 32 * across, 32 * across, 3)[:, :side, :side].copy()
