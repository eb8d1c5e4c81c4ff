"""Finds shots of one scene within each class: bursts, other exposures, slightly moved cameras.

Such shots share their fine detail, which other pictures of the class do not. Detail is a
band-passed thumbnail over its local contrast, and two pictures agree by the Fisher transform of
their best correlation over small shifts.
"""

from functools import partial

import numpy as np
from scipy import fft, ndimage

from itn_tf.data.linkage import isolated_clusters, neighbour_pairs
from itn_tf.data.stored import Images, subset
from itn_tf.data.thumbnails import SIDE

# Shots of one scene agree this many times better than two pictures of a class usually do,
_OVER_USUAL = 3.0
# this many times better than 99% of the pairs from different classes,
_OVER_STRANGERS = 1.6
# and this many times better than any of them does with another picture.
_GAP = 1.5
# A larger cluster that is also most of its class is a uniform kind of picture, not a scene.
_LONGEST_BURST, _MOST_OF_CLASS = 24, 0.8
_SHIFTS = np.arange(-8, 9) / 2  # Pixels of a thumbnail.
_FREQUENCIES = np.arange(-14, 15)
_PAIRS_IN_ALL, _USUAL_PAIRS, _AT_ONCE = 100_000, 1000, 256


def find_scenes(thumbnails: Images, labels: np.ndarray) -> np.ndarray:
    """For each of some distinct pictures, the row of the first shot of its scene."""
    first = np.arange(len(labels))
    order = np.argsort(labels, kind="stable")
    classes = [r for r in np.split(order, np.cumsum(np.bincount(labels))) if len(r) > 1]
    if not classes:
        return first
    least = _least_agreement(thumbnails, labels, classes)
    neighbours = int(np.clip(_PAIRS_IN_ALL // len(labels), 4, 16))
    for rows in classes:
        links = partial(_links, _spectra(subset(thumbnails, rows)), neighbours, least)
        most = np.full(len(rows), max(_LONGEST_BURST, _MOST_OF_CLASS * len(rows)))
        first[rows] = rows[isolated_clusters(links, most, _GAP, neighbours)]
    return first


def _least_agreement(thumbnails: Images, labels: np.ndarray, classes: list[np.ndarray]) -> float:
    """Estimated from random pairs, in which each class counts alike."""
    random, within = np.random.default_rng(0), np.zeros((_USUAL_PAIRS, 2), int)
    for i in range(_USUAL_PAIRS):
        within[i] = random.choice(classes[i % len(classes)], 2, replace=False)
    across = np.c_[within[:, 0], random.permutation(within[:, 1])]
    across = across[labels[across[:, 0]] != labels[across[:, 1]]]
    used, places = np.unique(np.r_[within, across], return_inverse=True)
    agreement = _agreement(_spectra(subset(thumbnails, used)), places.reshape(-1, 2))
    usual, strangers = np.split(agreement, [_USUAL_PAIRS])
    return max(
        _OVER_USUAL * max(0.1, float(np.median(usual))),
        _OVER_STRANGERS * float(np.quantile(np.r_[0, strangers], 0.99)),
    )


def _links(
    spectra: np.ndarray, neighbours: int, least: float, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Only pictures with like amplitude spectra, which no shift changes, are compared."""
    amplitudes = np.sqrt(np.abs(spectra).reshape(len(spectra), -1)[rows])
    amplitudes -= amplitudes.mean(0)
    amplitudes /= np.linalg.norm(amplitudes, axis=1, keepdims=True) + 1e-9
    count = min(neighbours + 1, len(rows))
    nearest = np.empty((len(rows), count), int)
    for start in range(0, len(rows), _AT_ONCE):
        cosines = amplitudes[start : start + _AT_ONCE] @ amplitudes.T
        nearest[start : start + _AT_ONCE] = np.argpartition(cosines, -count)[:, -count:]
    pairs = neighbour_pairs(nearest)
    return pairs, _agreement(spectra, rows[pairs]) / least


def _spectra(thumbnails: Images) -> np.ndarray:
    """The low frequencies of each picture's detail, scaled so that products are correlations."""
    fine, coarse, local = (
        ndimage.gaussian_filter1d(np.eye(SIDE, dtype=np.float32), sigma, 0) for sigma in (0.7, 2, 4)
    )
    edge = np.minimum(np.arange(SIDE), np.arange(SIDE)[::-1]) + 0.5
    taper = np.minimum(1, edge / _SHIFTS[-1]).astype(np.float32)
    spectra = np.empty((len(thumbnails), len(_FREQUENCIES), _FREQUENCIES[-1] + 1), np.complex64)
    for start in range(0, len(spectra), _AT_ONCE):
        grey = thumbnails[start : start + _AT_ONCE].mean(3, np.float32)
        band = fine @ grey @ fine.T - coarse @ grey @ coarse.T
        contrast = np.sqrt(local @ band**2 @ local.T)
        # The floor keeps the noise of a flat area from passing for detail.
        floor = 0.3 + contrast.mean((1, 2), keepdims=True)
        detail = band / (contrast + floor) * taper * taper[:, None]
        part = fft.rfft2(detail)[:, _FREQUENCIES, : spectra.shape[2]]
        part[:, :, 1:] *= 2**0.5  # Each of these stands for its mirror image too.
        lengths = np.linalg.norm(part, axis=(1, 2), keepdims=True)
        spectra[start : start + _AT_ONCE] = part / np.maximum(lengths, 1)
    return spectra


def _agreement(spectra: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    waves = np.exp(2j * np.pi * np.outer(_SHIFTS, _FREQUENCIES) / SIDE).astype(np.complex64)
    across, best = waves[:, _FREQUENCIES >= 0].T, np.empty(len(pairs))
    for start in range(0, len(pairs), _AT_ONCE):
        a, b = pairs[start : start + _AT_ONCE].T
        correlations = waves @ (spectra[a] * spectra[b].conj()) @ across
        best[start : start + _AT_ONCE] = correlations.real.max((1, 2))
    return np.arctanh(best.clip(0, 0.9999))
