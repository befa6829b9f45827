"""The one table of degradations, and every key under `degradations` and `reverb`. docs/restoration.md explains them.

Options are stored as they came and parsed where they are used, so that a model separates without its noise folders.
"""

from stemsmith.data.augment.table import Effect, Range, chance, ends, keys_of
from stemsmith.utils.fields import Field, Section, boolean, integer, non_negative, within

# In the order in which a recording meets them: the room, the microphone, the converter, the file.
DEGRADATION_EFFECTS = {
    "reverb": Effect(
        "effects:reverb", {"level_db_*": Range(within(-60, 40), -15, 0), "seconds_*": Range(within(0.01, 10), 0.2, 2)}
    ),
    "noise": Effect("effects:noise", {"snr_db_*": Range(within(-40, 100), 0, 30)}),
    "clipping": Effect("effects:clip", {"db_*": Range(within(0, 60), 3, 15)}),
    "band_limit": Effect("effects:band_limit", {"hz_*": Range(within(100, 192_000), 3000, 12_000)}),
    "codec": Effect("effects:codec", {"bitrate_*": Range(within(8, 256), 32, 128)}),
}
CODECS = {"mp3": ("libmp3lame", "mp3"), "aac": ("aac", "mp4"), "opus": ("libopus", "ogg")}
"""FFmpeg's encoder, and a container that records its delay."""

DEGRADATIONS = Section(
    {name: Field(chance, 0.0) for name in DEGRADATION_EFFECTS},
    kept=(
        *(key for key in keys_of(DEGRADATION_EFFECTS) if key not in DEGRADATION_EFFECTS),
        *("reverb_paths", "noise_paths", "codec_formats"),
    ),
)

# Dataset type 8. The names and the defaults are MSST's.
REVERB_RANGES = {
    "stem_loudness_*": Range(non_negative, 0.7, 1.25),
    "wet_level_*": Range(non_negative, 0.15, 0.85),
    "dry_level_*": Range(non_negative, 0.65, 1),
    "*_reverb_stems": Range(integer(0), 1, 3),
    "algorithmic_*_seconds": Range(within(0.01, 10), 0.25, 2.5),
    "algorithmic_*_taps": Range(integer(0, 100_000), 24, 96),
    "algorithmic_pre_delay_ms_*": Range(within(0, 1000), 0, 80),
}
REVERB = Section(
    {"enable": Field(boolean, False)},
    kept=(
        *(key for pattern in REVERB_RANGES for key in ends(pattern)),
        *("source_instruments", "exclude_instruments", "preferred_reverb_stems", "method_weights"),
        *("apply_probability", "none_probability", "all_probability", "preferred_reverb_probability"),
        *("ir_paths", "ir_trim_db", "ir_max_seconds", "match_wet_rms", "stem_loudness", "max_peak"),
    ),
    dead=("source_extensions", "ir_extensions", "ir_cache_size", "load_attempts"),
)
