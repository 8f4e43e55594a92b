"""Rewrite cl/ops/, the built-in ops' kernels. Run it after changing an op or the generator."""

from __future__ import annotations

from pathlib import Path

from rknn_sobel import api, opencl
from rknn_sobel.errors import UnsupportedError
from rknn_sobel.graph import trace
from rknn_sobel.support import files

FOLDER = Path(__file__).resolve().parent.parent / "cl" / "ops"


def sources() -> dict[str, str]:
    """By file name: each op that can be traced, with its default attributes, for a GPU."""
    found = {}
    for name, op in api.builtin_ops().items():
        try:
            found[f"{name}.cl"] = opencl.generate(trace(op, backend="opencl")).source
        except UnsupportedError:
            continue
    return found


def main() -> None:
    current = sources()
    for name, text in current.items():
        files.write_bytes(FOLDER / name, text.encode())
    for path in FOLDER.glob("*.cl"):
        if path.name not in current:
            path.unlink()


if __name__ == "__main__":
    main()
