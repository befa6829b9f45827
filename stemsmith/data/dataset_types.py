"""MSST's dataset types, by how they lie on disk and how examples are cut from them."""

from typing import Literal, NamedTuple

from stemsmith.config.checks import MADE_UP_REVERB


class DatasetType(NamedTuple):
    description: str
    layout: Literal["songs", "stem folders", "table"] = "songs"
    remixes: bool = False
    every_chunk: bool = False
    mixture: bool = False
    """A song's mixture file is the input."""
    balances: bool = False

    @property
    def unit(self) -> str:
        return "song" if self.layout == "songs" else "file"


REMIXED, ALIGNED = 1, 4
DATASET_TYPES = {
    1: DatasetType("stems remixed across songs", remixes=True),
    2: DatasetType("remixed from a folder for each stem", "stem folders", remixes=True),
    3: DatasetType("remixed from a CSV file", "table", remixes=True),
    ALIGNED: DatasetType("stems aligned"),
    5: DatasetType("every chunk once an epoch", every_chunk=True),
    6: DatasetType("stems aligned with the mixture file", mixture=True),
    7: DatasetType("stems aligned, songs balanced by stem", mixture=True, balances=True),
    MADE_UP_REVERB: DatasetType("dry files, some with made-up reverb"),
}
