"""A recording's artist, album, title and cover."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from stemsmith.audio import ffmpeg
from stemsmith.utils.errors import UnreadableAudio

FRONT_COVER = "Cover (front)"  # FFmpeg's name for this kind of picture

_KEYS = ("artist", "album", "title")
_PICTURE_TYPES = {"mjpeg": "image/jpeg", "png": "image/png"}  # what every format with a cover takes


class Cover(NamedTuple):
    codec: str
    width: int
    height: int
    data: bytes

    @property
    def mime_type(self) -> str:
        return _PICTURE_TYPES[self.codec]


@dataclass(frozen=True)
class Tags:
    text: dict[str, str] = field(default_factory=dict)
    cover: Cover | None = None

    @classmethod
    def read(cls, path: Path) -> "Tags":
        with suppress(UnreadableAudio), ffmpeg.opened(path) as (container, stream):  # libsndfile knows more formats
            # Elsewhere a stream's title names a track, such as "Stereo".
            found = stream.metadata if container.format.name == "ogg" else container.metadata
            text = {key.lower(): _text(value) for key, value in found.items() if key.lower() in _KEYS and value.strip()}
            return cls(text, _cover(container))
        return cls()

    def for_stem(self, stem: str, source: Path) -> "Tags":
        """In the title, as that is what a player shows."""
        return replace(self, text=self.text | {"title": f"{self.text.get('title') or _text(source.stem)} ({stem})"})


def _text(value: str) -> str:
    """WAV and ID3v1 do not say how their text is encoded, and nor does a file's name."""
    from bs4 import UnicodeDammit  # slow to import

    content = value.encode(errors="surrogateescape")
    return UnicodeDammit(content, known_definite_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def _cover(container: Any) -> Cover | None:
    import av

    pictures = [it for it in container.streams.video if it.disposition & av.stream.Disposition.attached_pic]
    for picture in sorted(pictures, key=lambda it: it.metadata.get("comment") != FRONT_COVER):
        if (codec := picture.codec_context) and codec.name in _PICTURE_TYPES and codec.width:
            return Cover(codec.name, codec.width, codec.height, bytes(next(container.demux(picture))))
    return None
