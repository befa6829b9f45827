"""Spectrograms as PNG or JPEG. All share one scale of levels, so that any two can be compared by eye."""

import math
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stemsmith.audio.arrays import Audio
from stemsmith.utils.outputs import output_files

MARKED_HERTZ = {"100": 100, "1k": 1000, "4k": 4000, "10k": 10_000}

_COLOURS, _FLOOR_DB, _CEILING_DB = "magma", -95, -15
_WINDOW_SECONDS = 0.046
_KNEE_HERTZ = 150  # the frequency axis is linear below, and logarithmic above


def draw_spectrogram(path: Path, audio: Audio, sample_rate: int, title: str) -> None:
    """A figure with axes, of audio of any length."""
    from matplotlib.figure import Figure  # slow to import

    figure = Figure(figsize=(12, 4), dpi=100, layout="constrained")
    axes = figure.subplots()
    extent = (0, max(1, audio.shape[1]) / sample_rate, 0, 1)
    levels = _levels(audio, sample_rate, rows=340, columns=1060)
    image = axes.imshow(levels, _COLOURS, vmin=_FLOOR_DB, vmax=_CEILING_DB, aspect="auto", extent=extent)
    marks = {label: hertz for label, hertz in MARKED_HERTZ.items() if hertz < sample_rate / 2}
    axes.set_yticks(height_of(list(marks.values()), sample_rate), list(marks))
    axes.set(xlabel="seconds", ylabel="Hz")
    axes.set_title(_drawable(title), parse_math=False)
    figure.colorbar(image, label="dBFS", pad=0.01)
    with output_files([path]) as [file]:
        figure.savefig(file, format=path.suffix[1:].lower())


def draw_bare_spectrogram(path: Path, audio: Audio, sample_rate: int) -> None:
    """The picture alone, edge to edge, for a page that draws its own axes."""
    from matplotlib.image import imsave  # slow to import

    levels = _levels(audio, sample_rate, rows=256, columns=720)
    with output_files([path]) as [file]:
        imsave(file, levels, _FLOOR_DB, _CEILING_DB, _COLOURS, format=path.suffix[1:].lower())


def height_of(hertz: ArrayLike, sample_rate: int) -> NDArray:
    """Where a frequency lies in the picture, from 0 at the bottom to 1 at the top."""
    return np.log1p(np.divide(hertz, _KNEE_HERTZ)) / math.log1p(sample_rate / 2 / _KNEE_HERTZ)


def _levels(audio: Audio, sample_rate: int, rows: int, columns: int) -> NDArray:
    """dBFS, with the highest frequency first. Column by column, so that a long song needs little memory."""
    size = 2 ** round(math.log2(_WINDOW_SECONDS * sample_rate))
    window = np.hanning(size).astype(np.float32) * np.float32(4 / size)  # a full-scale sine reads 0 dB
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(audio, ((0, 0), (size // 2, size // 2))), size, axis=1)
    edges = np.linspace(0, audio.shape[1], columns + 1).astype(int)
    power = [
        np.square(np.abs(np.fft.rfft(frames[:, start : end + 1 : size // 2] * window))).mean(axis=(0, 1))
        for start, end in pairwise(edges)
    ]
    return 10 * np.log10(_bands(sample_rate, size, rows) @ np.transpose(power) + 1e-20)


def _bands(sample_rate: int, size: int, rows: int) -> NDArray:
    """Triangles that interpolate where rows are finer than bins, and average where they are coarser."""
    heights = height_of(np.fft.rfftfreq(size, 1 / sample_rate), sample_rate)
    bins = np.arange(len(heights))
    centres = np.interp((np.arange(rows, 0, -1) - 0.5) / rows, heights, bins)[:, None]
    weights = (1 - np.abs(bins - centres) / np.maximum(1, -np.gradient(centres, axis=0))).clip(min=0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _drawable(text: str) -> str:
    """Replace the letters that the font lacks, for each of which matplotlib would warn."""
    from matplotlib.font_manager import FontProperties, findfont, get_font

    known = get_font(findfont(FontProperties())).get_charmap()
    return "".join(letter if ord(letter) in known else "?" for letter in text)
