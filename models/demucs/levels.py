"""The sizes of both branches at each depth. Free of torch, so that a config is checked against them."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ml_collections import ConfigDict


class Level(NamedTuple):
    index: int  # type: ignore[assignment]
    width: int
    kernel: int
    stride: int
    padding: int
    rows: int = 0
    """Of its input. The waveform has none."""
    is_bare: bool = False
    """Where the spectrogram comes down to one row, the waveform is only convolved, and joins it."""

    @property
    def is_spectral(self) -> bool:
        return self.rows > 0

    @property
    def rows_below(self) -> int:
        return (self.rows + 2 * self.padding - self.kernel) // self.stride + 1

    @property
    def geometry(self) -> tuple[Any, Any, Any]:
        """A convolution's kernel, stride and padding."""
        if self.is_spectral:
            return (self.kernel, 1), (self.stride, 1), (self.padding, 0)
        return self.kernel, self.stride, self.padding


def levels(model: "Mapping[str, Any] | ConfigDict") -> Iterator[tuple[Level, Level]]:
    """The spectrogram's and the waveform's, from the top down. They end early where no rows are left."""
    rows, kernel, stride = model["nfft"] // 2 // model["num_subbands"], model["kernel_size"], model["stride"]
    whole_rows = model["nfft"] // 2  # subbands or not, these decide where the branches join
    widths = model["channels"], model["channels_time"] or model["channels"]
    for index in range(model["depth"]):
        if whole_rows <= kernel:
            joined = Level(index, max(widths), kernel, stride, kernel // 4, is_bare=True)
            yield Level(index, max(widths), whole_rows, stride, 0, rows), joined
            return
        spectral = Level(index, widths[0], kernel, stride, kernel // 4, rows)
        yield spectral, Level(index, widths[1], kernel, stride, kernel // 4)
        rows, whole_rows = spectral.rows_below, whole_rows // stride
        widths = int(model["growth"] * widths[0]), int(model["growth"] * widths[1])
