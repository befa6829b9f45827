"""The tables of effects, and every key under `augmentations`, `degradations` and `reverb`. They are free of torch.

Most keys are deferred, since a config with odd ones, or without its noise folders, must still separate.
Their `help` is Markdown, from which docs/reference/keys.md is made.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import (
    Field,
    Parser,
    Section,
    boolean,
    by_name,
    choice,
    integer,
    keyword,
    non_negative,
    parse_field,
    probability,
    several,
    texts,
    within,
)
from stemsmith.utils.own_code import Code, split_own

EXTRAS = {"audiomentations": ("audiomentations", "fast_mp3_augment"), "pedalboard": ("pedalboard",)}
"""The modules that each extra brings."""

Ranges = dict[str, tuple[float, float]]
"""The least and the greatest value of each of an effect's parameters."""


class Range(NamedTuple):
    """Two keys. In the tables below, `*` stands for `min` and `max`."""

    parse: Parser
    low: Any
    high: Any
    steps: tuple[int, ...] = ()
    """Where only these values exist, the range must hold one."""
    help: str = ""
    """Completes "The least" and "The greatest". An effect's own help covers its ranges."""


class Effect(NamedTuple):
    """Its name is the key of its chance, and begins the keys of its ranges and options."""

    code: str
    """Names a function of `(*arguments, audio, sample_rate, ranges, rng, **options)` in this package."""
    ranges: Mapping[str, Range] = {}
    extra: str | None = None
    arguments: tuple[str, ...] = ()
    options: Mapping[str, Field] = {}
    keeps_phase: bool = True
    """Whether two sounds that are nearly the same come out nearly the same."""
    help: str = ""


def _chance(value: Any) -> float:
    """MSST compares the value with a random number, so `true` and `false` work there."""
    return float(value) if isinstance(value, bool) else probability(value)


def _probabilities(value: Any) -> list[float]:
    return [] if value == [] else several(probability)(value)


def range_fields(ranges: Mapping[str, Range]) -> dict[str, Field]:
    return {
        pattern.replace("*", end): Field(allowed.parse, default, help=allowed.help and f"The {word} {allowed.help}.")
        for pattern, allowed in ranges.items()
        for end, word, default in [("min", "least", allowed.low), ("max", "greatest", allowed.high)]
    }


def _fields_of(effects: Mapping[str, Effect]) -> dict[str, Field]:
    """All their keys but the chances."""
    return {
        f"{name}_{key}": field
        for name, effect in effects.items()
        for key, field in {**range_fields(effect.ranges), **effect.options}.items()
    }


def _transform(function: str, ranges: Mapping[str, Range], help: str, keeps_phase: bool = True) -> Effect:
    return Effect(f"augmentations:{function}", ranges, "audiomentations", keeps_phase=keeps_phase, help=help)


def _plugin(name: str, ranges: Mapping[str, Range], help: str, keeps_phase: bool = True) -> Effect:
    return Effect("augmentations:plugin", ranges, "pedalboard", (name,), keeps_phase=keeps_phase, help=help)


def _paths(help: str) -> Field:
    return Field(texts, [], help=help)


CHANCE = Field(_chance, 0.0)
_BITRATE = Range(
    within(8, 320), 32, 320, (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 192, 224, 256, 320)
)
_SEMITONES = Range(within(-24, 24), -4, 4)
_TRANSPOSES = "Transposes, by 24 semitones at most."
_SHARE = Range(probability, 0.1, 0.9)
_SWEEP = {
    "rate_hz_*": Range(within(0, 100), 1, 7),
    "depth_*": Range(probability, 0.25, 0.95),
    "feedback_*": Range(within(-0.95, 0.95), 0, 0.5),  # at 1 the phaser blows up
    "mix_*": _SHARE,
}
_ROOM = dict.fromkeys(("room_size_*", "damping_*", "wet_level_*", "dry_level_*"), _SHARE)

# In the order in which they are applied. The names and spellings are MSST's, which lacks only the last three.
STEM_EFFECTS = {
    "channel_shuffle": Effect("augmentations:swap_channels", help="Swaps left and right."),
    "random_inverse": Effect("augmentations:reverse", help="Plays the chunk backwards."),
    "random_polarity": Effect("augmentations:invert", help="Flips the sign."),
    "pitch_shift": _transform("pitch_shift", {"*_semitones": _SEMITONES}, _TRANSPOSES, keeps_phase=False),
    "seven_band_parametric_eq": _transform(
        "equalise", {"*_gain_db": Range(within(-120, 60), -9, 9)}, "Applies two shelves and five peaks."
    ),
    "tanh_distortion": _transform(
        "tanh_distortion", {"*": Range(probability, 0.1, 0.7)}, "Clips softly, and keeps the loudness."
    ),
    "mp3_compression": _transform(
        "constant_mp3", {"*_bitrate": _BITRATE}, "Encodes at a constant bit rate, in kbit/s."
    ),
    "gaussian_noise": _transform(
        "add_noise", {"*_amplitude": Range(non_negative, 0.001, 0.015)}, "Adds white noise, to silence too."
    ),
    "time_stretch": _transform(
        "stretch",
        {"*_rate": Range(within(0.1, 10), 0.8, 1.25)},
        "Changes the tempo, then cuts or pads.",
        keeps_phase=False,
    ),
    "pedalboard_reverb": _plugin("Reverb", _ROOM | {"width_*": Range(probability, 0.9, 1)}, "Adds reverb."),
    "pedalboard_chorus": _plugin(
        "Chorus", _SWEEP | {"centre_delay_ms_*": Range(within(0, 100), 3, 10)}, "Adds chorus."
    ),
    "pedalboard_phazer": _plugin(
        "Phaser", _SWEEP | {"centre_frequency_hz_*": Range(within(20, 20_000), 200, 12_000)}, "Applies a phaser."
    ),
    "pedalboard_distortion": _plugin(
        "Distortion", {"drive_db_*": Range(within(-120, 120), 1, 25)}, "Amplifies, and clips softly."
    ),
    "pedalboard_pitch_shift": _plugin("PitchShift", {"semitones_*": _SEMITONES}, _TRANSPOSES, keeps_phase=False),
    "pedalboard_resample": _plugin(
        "Resample",
        {"target_sample_rate_*": Range(within(100, 384_000), 4000, 44_100)},
        "Resamples to that rate and back.",
    ),
    "pedalboard_bitcrash": _plugin("Bitcrush", {"bit_depth_*": Range(within(1, 32), 4, 16)}, "Reduces the bit depth."),
    "pedalboard_mp3_compressor": Effect(
        "augmentations:variable_mp3",
        {"pedalboard_mp3_compressor_*": Range(within(0, 10), 0, 9)},
        "pedalboard",
        help="Encodes at a variable bit rate, where 0 is the best quality.",
    ),
    "varispeed": Effect(
        "augmentations:varispeed",
        {"*_semitones": _SEMITONES},
        help="Changes pitch and tempo together. A chunk that ends early continues backwards.",
    ),
    "random_eq": Effect(
        "augmentations:random_eq",
        {"*_gain_db": Range(within(-60, 60), -6, 6)},
        help="Applies a zero-phase gain to each octave from 31 Hz to 16 kHz.",
    ),
    "mute": Effect("augmentations:mute", help="Silences the chunk."),
}
MIXTURE_EFFECTS = {
    "mp3_compression_on_mixture": _transform(
        "constant_mp3", {"bitrate_*": _BITRATE}, "Encodes the input alone, and leaves the targets clean."
    )
}
MASTERING = {
    "mastering": Effect(
        "mastering:gain_curve",
        {"*_lufs": Range(within(-40, 0), -16, -7), "release_ms_*": Range(within(1, 5000), 30, 300)},
        help="Brings the mixture to that loudness (ITU-R BS.1770), with at most 30 dB of gain. A limiter holds the "
        "peaks under 0.98, and recovers 10 dB in the release time. Every stem gets the same gain curve, so the "
        "stems still add up.",
    )
}
"""Its function returns a gain for each sample, which the mixture and every stem get alike."""
ON_MIXTURE = "_on_mixture"
"""The ending that puts one of the user's own effects on the mixture."""

AUGMENTATIONS = Section(
    {
        "enable": Field(boolean, False, help="Turns the section on. Your own effects run without it."),
        "loudness": Field(boolean, False, help="Gives each stem's chunk a random gain."),
        **range_fields({"loudness_*": Range(non_negative, 0.5, 1.5, help="gain under `loudness`")}),
        "own_effects": Field(several(keyword), help="The names of the functions that `--effect` gave."),
    },
    kept=("mp3_compression_on_mixture_backend",),  # one encoder serves whatever backend is named
    deferred={
        "mixup": Field(boolean, False, help="Replaces a stem by the mean of several chunks, in dataset types 1 to 3."),
        "mixup_probs": Field(_probabilities, [0.2, 0.02], help="The probability of each further chunk."),
        **range_fields(
            {
                "mixup_loudness_*": Range(
                    non_negative,
                    None,
                    None,
                    help="gain of each chunk under `mixup`, even a lone one. The defaults are `loudness_min` and "
                    "`loudness_max`",
                )
            }
        ),
        "chunk_size_augm": Field(
            boolean,
            False,
            help="Draws a chunk length for each optimizer step. The logged speed still counts whole chunks.",
        ),
        "chunk_size_min": Field(integer(), help="The least such length, in samples. It defaults to one second."),
        "chunk_size_max": Field(
            integer(), help="The greatest such length. Its default and limit is `audio.chunk_size`."
        ),
        **dict.fromkeys(MIXTURE_EFFECTS | MASTERING, CHANCE),
        **_fields_of(MIXTURE_EFFECTS | MASTERING),
    },
)

FIRST_EFFECTS = ("channel_shuffle", "random_polarity")
"""Every stem's section has their keys, and they draw a random number even when off. Stored runs rely on both."""

# `augmentations.all` and `augmentations.<stem>`. Unset in a stem's section means "as in all".
STEM_AUGMENTATIONS = Section(
    dict.fromkeys(FIRST_EFFECTS, Field(probability)),
    kept=("mp3_compression_backend",),
    deferred={name: CHANCE for name in STEM_EFFECTS if name not in FIRST_EFFECTS} | _fields_of(STEM_EFFECTS),
)

CODECS = {"mp3": ("libmp3lame", "mp3"), "aac": ("aac", "mp4"), "opus": ("libopus", "ogg")}
"""FFmpeg's encoder, and a container that records its delay."""

# In the order in which a recording meets them: the room, the microphone, the converter, the file.
DEGRADATION_EFFECTS = {
    "reverb": Effect(
        "degradations:reverb",
        {"level_db_*": Range(within(-60, 40), -15, 0), "seconds_*": Range(within(0.01, 10), 0.2, 2)},
        options={"paths": _paths("Files or folders of impulse responses, in place of the synthetic ones.")},
        help="Adds reverb at that level relative to the dry sound. The seconds are a synthetic room's RT60.",
    ),
    "noise": Effect(
        "degradations:noise",
        {"snr_db_*": Range(within(-40, 100), 0, 30)},
        options={"paths": _paths("Files or folders of noise. A random passage replaces the synthetic noise.")},
        help="Adds synthetic noise, from white to brown, at that signal-to-noise ratio.",
    ),
    "clipping": Effect(
        "degradations:clip", {"db_*": Range(within(0, 60), 3, 15)}, help="Clips that far below the peak."
    ),
    "band_limit": Effect(
        "degradations:band_limit",
        {"hz_*": Range(within(100, 192_000), 3000, 12_000)},
        help="Removes everything above that frequency.",
    ),
    "codec": Effect(
        "degradations:codec",
        {"bitrate_*": Range(within(8, 256), 32, 128)},
        options={
            "formats": Field(several(choice(*CODECS)), list(CODECS), help="The codecs to choose from."),
            "lead_in": Field(
                within(0, 10),
                0,
                help="The seconds of audio that are encoded before the chunk. Encoders start badly at low bit rates, "
                "so give short chunks 0.5.",
            ),
        },
        help="Encodes at that many kbit/s, and decodes again.",
    ),
}
DEGRADATIONS = Section(dict.fromkeys(DEGRADATION_EFFECTS, CHANCE), deferred=_fields_of(DEGRADATION_EFFECTS))

# Dataset type 8. The names and the defaults are MSST's.
REVERB_METHODS = {
    "ir": Effect(
        "degradations:recorded_room",
        options={
            "paths": _paths("Files or folders of impulse responses, for the method `ir`."),
            "trim_db": Field(
                non_negative, 55, help="A response starts where it comes within this many dB of its peak."
            ),
            "max_seconds": Field(within(0, 60), 3, help="A response is cut to this length."),
        },
    ),
    "algorithmic": Effect(
        "degradations:made_up_room",
        {
            "*_seconds": Range(within(0.01, 10), 0.25, 2.5, help="length of a synthetic response"),
            "*_taps": Range(integer(0, 100_000), 24, 96, help="number of its reflections"),
            "pre_delay_ms_*": Range(within(0, 1000), 0, 80, help="delay before it starts"),
        },
    ),
    "pedalboard": Effect("degradations:pedalboard_room", extra="pedalboard"),
}
REVERB_RANGES = {
    "stem_loudness_*": Range(non_negative, 0.7, 1.25, help="gain under `stem_loudness`"),
    "wet_level_*": Range(non_negative, 0.15, 0.85, help="gain of a file's reverb"),
    "dry_level_*": Range(non_negative, 0.65, 1, help="gain of the dry sound beside it"),
    "*_reverb_stems": Range(integer(0), 1, 3, help="number of files that get reverb, unless it is none or all"),
}
REVERB = Section(
    {"enable": Field(boolean, False, help="Tells `valid.py` to add reverb. `--dataset_type 8` sets it.")},
    dead=("source_extensions", "ir_extensions", "ir_cache_size", "load_attempts"),
    deferred={
        "source_instruments": Field(texts, [], help="The files to sum. The default is `all`."),
        "exclude_instruments": Field(texts, ["mixture", "reverb", "orig"], help="The files that `all` leaves out."),
        "apply_probability": Field(probability, 1.0, help="The probability that an example may get reverb at all."),
        "none_probability": Field(probability, 0.05, help="The probability that no file then gets reverb."),
        "all_probability": Field(probability, 0.2, help="The probability that every file does."),
        "preferred_reverb_stems": Field(texts, [], help="Files with these words in their names get reverb more often."),
        "preferred_reverb_probability": Field(
            probability,
            1.0,
            help="The probability that each preferred file gets reverb, beyond the files that are drawn at random.",
        ),
        "method_weights": Field(
            by_name(non_negative),
            help="Each method's share, by default `{ir: 0.75, algorithmic: 0.25}`. `ir` needs `ir_paths`, and "
            "`pedalboard` needs the extra of that name.",
        ),
        "stem_loudness": Field(boolean, True, help="Gives each file a random gain."),
        "match_wet_rms": Field(boolean, True, help="Matches the reverb's level to the file's."),
        "max_peak": Field(
            non_negative,
            0.98,
            help="Input and target are turned down to this peak if they exceed it. With 0 they never are.",
        ),
        **range_fields(REVERB_RANGES),
        **_fields_of(REVERB_METHODS),
    },
)


def own_effects(given: Iterable[Code]) -> dict[str, Code]:
    """What `--effect` gives, by the names that the config uses."""
    names, own = split_own(given, STEM_EFFECTS | MIXTURE_EFFECTS, "effects")
    for name in (name for name in names if name not in own):
        raise UserError(
            f"--effect {name} is not of the form package.module:function. A built-in effect is turned on in the "
            "config's augmentations."
        )
    return own


def augmentation_sections(written: Mapping[str, Any]) -> tuple[Section, Section]:
    """The `augmentations` section and that of a stem, with the keys of the own effects that a config names."""
    names = parse_field("augmentations.own_effects", AUGMENTATIONS.fields["own_effects"], written.get("own_effects"))

    def extended(section: Section, ending: str) -> Section:
        keys = (f"{name}{ending}{key}" for name in names or () for key in ("", "_*_min", "_*_max"))
        return replace(section, kept=(*section.kept, *keys))

    return extended(AUGMENTATIONS, ON_MIXTURE), extended(STEM_AUGMENTATIONS, "")
