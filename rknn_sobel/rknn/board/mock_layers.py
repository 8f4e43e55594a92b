"""The values on either side of a CPU node, which the mock NPU does not compute but can hand over."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from rknn_sobel.errors import RunError

_NOT_YET = 0xA5


@dataclass(frozen=True)
class MockLayers:
    """A layer is named by its ID in the converter's table. What is asked for holds for all later runs."""

    folder: Path

    def inject(self, layer: int, output: bytes) -> None:
        """The layer gives these bytes."""
        self._write(f"{layer}.output", output)

    def watch(self, layer: int, size: int) -> None:
        """Keep this many bytes of what the layer is given."""
        self._write(f"{layer}.input", bytes([_NOT_YET]) * size)

    def captured(self, layer: int) -> bytes:
        """What a watched layer was last given."""
        if unserved := [file.name for file in self.folder.iterdir() if not file.stat().st_size]:
            raise RunError(f"the mock NPU found no tensor of that size for layer {unserved[0]}.")
        return (self.folder / f"{layer}.input").read_bytes()

    def _write(self, name: str, data: bytes) -> None:
        self.folder.mkdir(exist_ok=True)
        (self.folder / name).write_bytes(data)
