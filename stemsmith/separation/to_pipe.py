"""Separates between two other programs: from standard input, to standard output, or both."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from stemsmith.audio.pipes import read_pipe, write_pipe
from stemsmith.audio.reading import AudioFile
from stemsmith.audio.streams import BLOCK, read_ahead
from stemsmith.separation.base import BaseSeparator, Method
from stemsmith.separation.live import separate_once
from stemsmith.separation.to_files import SeparationOptions
from stemsmith.utils.devices import as_current
from stemsmith.utils.errors import UserError


@contextmanager
def as_file(pipe: BinaryIO) -> Iterator[Path]:
    """All that a pipe holds, in a temporary file called `stdin`."""
    with tempfile.TemporaryDirectory(prefix="stemsmith-") as folder:
        try:
            with Path(folder, "stdin").open("wb") as file:
                shutil.copyfileobj(pipe, file)
        except OSError as error:
            raise UserError(f"Cannot keep standard input in {folder}: {error.strerror}. Set TMPDIR.") from error
        yield Path(file.name)


def separate_to_pipe(
    separator: BaseSeparator, source: Path | BinaryIO, pipe: BinaryIO, options: SeparationOptions
) -> None:
    """From a pipe, stems leave while the song is still arriving, unless the method needs all of it first."""
    if len(separator.stems) > 1:
        raise UserError(
            f"Standard output takes one stem, and this gives {', '.join(separator.stems)}. Add --stems or --remix."
        )
    method = Method(options.use_tta, options.bigshifts, Path(tempfile.gettempdir()))
    with ExitStack() as stack, as_current(separator.device):
        if not isinstance(source, Path) and options.bigshifts == 1 and separator.latency(separator.sample_rate):
            rate, blocks = stack.enter_context(read_pipe(source))
            stems = separate_once(separator, blocks, rate, method)
        else:
            file = AudioFile.probe(source if isinstance(source, Path) else stack.enter_context(as_file(source)))
            rate = file.warn_of_flaw().sample_rate
            stems = separator.stream(lambda: read_ahead(file.blocks(BLOCK)), rate, method)
        write_pipe(pipe, (block[0] for block in stems), rate, options.output)
