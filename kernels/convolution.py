"""Convolution with contrast normalisation, rectifying and pooling, an image at a time."""

import math
from typing import NamedTuple

import numpy as np

from fastclf.kernels.jit import any_order_kernel, kernel
from fastclf.kernels.matmul import times
from fastclf.kernels.vectors import larger, smaller


class Patching(NamedTuple):
    """An image is (row, column and channel). It is first brought to (pixel - level) * gain."""

    size: int
    channels: int
    level: float
    gain: float
    floor: float  # added to a patch's variance


class Room(NamedTuple):
    """One thread's, in float32. A row of `patches` has a 1 after its pixels."""

    image: np.ndarray
    patches: np.ndarray
    responses: np.ndarray
    sums: np.ndarray  # (cell, filter going up, then filter going down)


@any_order_kernel
def cut_patches(image: np.ndarray, corners: np.ndarray, how: Patching, out: np.ndarray) -> None:
    """The patches at (row, column) `corners` of a staged image, at mean 0 and variance about 1."""
    run = how.size * how.channels
    for k in range(len(corners)):
        patch, left = out[k][: run * how.size], corners[k, 1] * how.channels
        for line in range(how.size):
            pixels, part = image[corners[k, 0] + line][left:], patch[line * run :]
            for j in range(run):
                part[j] = pixels[j]
        total = squares = np.float32(0)
        for j in range(len(patch)):
            total += patch[j]
            squares += patch[j] * patch[j]
        mean = total / np.float32(len(patch))
        variance = larger(np.float64(squares) / len(patch) - mean * mean, 0.0)
        gain = np.float32(1 / math.sqrt(variance + how.floor))
        for j in range(len(patch)):
            patch[j] = (patch[j] - mean) * gain


@kernel
def stage_image(pixels: np.ndarray, how: Patching, out: np.ndarray) -> None:
    for row in range(len(out)):
        line, staged = pixels[row * out.shape[1] :], out[row]
        for j in range(len(staged)):
            staged[j] = larger(smaller((line[j] - how.level) * how.gain, 1e15), -1e15)


@kernel
def convolve(
    pixels: np.ndarray,
    how: Patching,
    places: np.ndarray,
    table: np.ndarray,
    threshold: float,
    room: Room,
) -> None:
    """Sum, in each cell, how far the responses pass the threshold, up and down.

    The image is flat, and `places` are (row, column, cell) of each patch.
    """
    zero, cut, at_once, filters = (
        np.float32(0),
        np.float32(threshold),
        len(room.patches),
        table.shape[1],
    )
    stage_image(pixels, how, room.image)
    for cell in range(len(room.sums)):
        for f in range(2 * filters):
            room.sums[cell, f] = zero
    for first in range(0, len(places), at_once):
        part = places[first : first + at_once]
        cut_patches(room.image, part, how, room.patches)
        times(room.patches, table, room.responses[: len(part)])
        for k in range(len(part)):
            responses, up = room.responses[k], room.sums[part[k, 2]]
            down = up[filters:]
            for f in range(filters):
                up[f] += larger(responses[f] - cut, zero)
                down[f] += larger(-cut - responses[f], zero)
