"""Made-up songs in four stems, for the demo and the tests."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stemsmith.audio.arrays import Audio
from stemsmith.audio.writing import write_audio

SAMPLE_RATE = 44100
_PENTATONIC = np.array([0, 3, 5, 7, 10, 12])

Wave = NDArray[np.float64]


def write_song(folder: Path, seed: int, seconds: float) -> None:
    folder.mkdir(parents=True)
    for name, audio in compose(seed, seconds).items():
        write_audio(folder / f"{name}.flac", audio, SAMPLE_RATE, "PCM_16")


def compose(seed: int, seconds: float) -> dict[str, Audio]:
    """A song with a key, tempo, tune and stereo image of its own."""
    rng = np.random.default_rng(seed)
    key, eighth = rng.integers(0, 7), int(SAMPLE_RATE * 30 / rng.uniform(90, 140))
    samples = int(seconds * SAMPLE_RATE)
    bars = []
    for _ in range(samples // (8 * eighth) + 1):
        root = key + rng.choice([0, 3, 5, 7])
        tune = key + rng.choice(_PENTATONIC, size=4)
        bars.append(
            {
                "drums": np.concatenate([_drum(beat, eighth, rng) for beat in range(8)]),
                "bass": np.concatenate([_pluck(33 + root + up, 2 * eighth, 5) for up in (0, 0, 7, 0)]),
                "other": np.tile(np.sum([_pluck(52 + root + up, 4 * eighth, 8) for up in (0, 7, 12)], axis=0), 2),
                "vocals": np.concatenate([_sing(69 + note, 2 * eighth) * (rng.random() < 0.85) for note in tune]),
            }
        )
    stems = {}
    for name in bars[0]:
        wave = np.concatenate([bar[name] for bar in bars])[:samples]
        pan = rng.uniform(0.35, 0.65)
        level = rng.uniform(0.08, 0.12) / (wave.std() or 1)
        stems[name] = (level * np.stack([pan * wave, (1 - pan) * wave])).astype(np.float32)
    return stems


def _time(samples: int) -> Wave:
    return np.arange(samples) / SAMPLE_RATE


def _tone(midi_note: Wave, harmonics: int, attack: float) -> Wave:
    phase = 2 * np.pi * np.cumsum(440 * 2 ** ((midi_note - 69) / 12)) / SAMPLE_RATE
    t = _time(len(phase))
    envelope = np.minimum(1, np.minimum(t / attack, t[::-1] / 0.02))
    return envelope * sum(np.sin(n * phase) / n**1.5 for n in range(1, harmonics + 1))


def _pluck(midi_note: float, samples: int, harmonics: int) -> Wave:
    return _tone(np.full(samples, float(midi_note)), harmonics, 0.005) * np.exp(-1.5 * _time(samples))


def _sing(midi_note: float, samples: int) -> Wave:
    return _tone(midi_note + 0.4 * np.sin(2 * np.pi * 5.5 * _time(samples)), 10, 0.05)


def _drum(beat: int, samples: int, rng: np.random.Generator) -> Wave:
    t, noise = _time(samples), rng.standard_normal(samples)
    hit = 0.15 * np.diff(noise, prepend=0) * np.exp(-60 * t)  # hi-hat
    if beat % 4 == 0:
        hit += np.sin(2 * np.pi * (50 * t + 3 * (1 - np.exp(-40 * t)))) * np.exp(-25 * t)  # kick
    if beat % 4 == 2:
        hit += 0.6 * noise * np.exp(-20 * t)  # snare
    return hit
