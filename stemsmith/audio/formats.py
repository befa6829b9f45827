"""The formats that stems are written in. Free of NumPy, so that `--help` can list them."""

import re
from dataclasses import dataclass

from stemsmith.utils.errors import UserError
from stemsmith.utils.log import log

FORMATS = ("wav", "flac", "mp3", "m4a", "ogg", "opus")
PCM_TYPES = ("PCM_16", "PCM_24", "FLOAT")

_MPEG_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)


@dataclass(frozen=True)
class Codec:
    """A lossy one. Bit rates are in kbit/s."""

    subtype: str
    """As libsndfile would call it."""
    sample_rates: range | tuple[int, ...]
    bitrates: range | tuple[int, ...]
    default_bitrate: int

    def rate_for(self, sample_rate: int) -> int:
        """The lowest that loses nothing, or else the highest."""
        return next((it for it in self.sample_rates if it >= sample_rate), self.sample_rates[-1])

    def most_bits(self, sample_rate: int, channels: int) -> int:
        match self.subtype:
            case "MPEG_LAYER_III":
                return 320 if sample_rate >= 32000 else 160 if sample_rate >= 16000 else 64
            case "AAC":
                return 6 * sample_rate * channels // 1000
            case "OPUS":
                return 256 * channels
        return self.bitrates[-1]


LOSSY = {
    "mp3": Codec("MPEG_LAYER_III", _MPEG_RATES, (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320), 320),
    "m4a": Codec("AAC", (*_MPEG_RATES, 64000, 88200, 96000), range(32, 321), 256),
    "ogg": Codec("VORBIS", range(8000, 192001), range(64, 501), 256),
    "opus": Codec("OPUS", (48000,), range(16, 511), 192),  # players decode all Opus at this rate
}


@dataclass(frozen=True)
class OutputFormat:
    suffix: str = ".wav"
    subtype: str = "FLOAT"
    bitrate: int | None = None
    """In kbit/s. None is the codec's default."""

    @classmethod
    def choose(cls, name: str, pcm_type: str | None = None, bitrate: int | str | None = None) -> "OutputFormat":
        if (name := name.lower()) not in FORMATS:
            raise UserError(f"There is no format {name!r}. Use one of {', '.join(FORMATS)}.")
        if name in LOSSY:
            if pcm_type:
                raise UserError(f"--pcm_type is for WAV and FLAC, not for {name}. Use --bitrate.")
            return cls(f".{name}", LOSSY[name].subtype, None if bitrate is None else _kilobits(bitrate, name))
        if bitrate is not None:
            raise UserError(f"--bitrate is for {', '.join(LOSSY)}, not for {name}. Choose one with --format.")
        if pcm_type and pcm_type not in PCM_TYPES:
            raise UserError(f"There is no pcm_type {pcm_type!r}. Use one of {', '.join(PCM_TYPES)}.")
        if name == "flac" and pcm_type == "FLOAT":
            raise UserError("FLAC cannot hold float samples. Use --pcm_type PCM_24, or write WAV.")
        return cls(f".{name}", pcm_type or ("PCM_24" if name == "flac" else "FLOAT"))


def fit_to_codec(name: str, sample_rate: int, channels: int, bitrate: int | None, where: object) -> tuple[int, int]:
    """The sample rate and bit rate that a lossy format can have. It warns of a change, naming `where`."""
    codec = LOSSY[name]
    if (rate := codec.rate_for(sample_rate)) != sample_rate:
        log.warning(f"{where}: {name} has no rate of {sample_rate} Hz, so it is converted to {rate} Hz.")
    most = codec.most_bits(rate, channels)
    if bitrate and bitrate > most:
        layout = ("mono", "stereo")[channels - 1]
        log.warning(f"{where}: {name} in {layout} at {rate} Hz goes up to {most} kbit/s, so that is used.")
    return rate, min(bitrate or codec.default_bitrate, most)


def _kilobits(bitrate: int | str, name: str) -> int:
    """192, `192k` and 192000 are the same."""
    known = LOSSY[name].bitrates
    number = re.fullmatch(r"(\d{1,3})(?:000| ?k(?:bps)?)?", str(bitrate).strip().lower())
    if number and int(number[1]) in known:
        return int(number[1])
    listed = f"{known[0]} to {known[-1]}" if isinstance(known, range) else ", ".join(map(str, known))
    raise UserError(f"--bitrate is {bitrate}, but {name} takes {listed} kbit/s. Give one, such as 192k.")
