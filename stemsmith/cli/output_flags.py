"""Flags for what becomes of a model's stems, which several commands share."""

import argparse

from stemsmith.audio.formats import LOSSY
from stemsmith.cli.flags import add_pcm_flag


def add_exact_sum_flag(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        "--exact_sum",
        action="store_true",
        help="Make the stems add up to the input, by sharing out among them whatever they leave over.",
    )


def add_encoding_flags(group: argparse._ActionsContainer) -> None:
    add_pcm_flag(group)
    defaults = ", ".join(f"{codec.default_bitrate}k for {name}" for name, codec in LOSSY.items())
    group.add_argument(
        "--bitrate", metavar="RATE", help=f"The bit rate of a lossy format, such as 192k. The default is {defaults}."
    )
    group.add_argument(
        "--no_tags",
        action="store_true",
        help="Do not copy the input's tags (artist, album, title and cover) to the output.",
    )
