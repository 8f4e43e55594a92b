"""Rewrite cl/ops/, the two Sobels' kernels. Run it after changing one of them or the generator."""

from __future__ import annotations

from pathlib import Path

from rknn_sobel import api, opencl
from rknn_sobel.graph import trace
from rknn_sobel.support import files

FOLDER = Path(__file__).resolve().parent.parent / "cl" / "ops"
SHIPPED = ("Sobel8", "SobelCustom")


def sources() -> dict[str, str]:
    """By file name: each op's program for a GPU."""
    return {
        f"{name}.cl": opencl.generate(trace(api.load_op(name), backend="opencl")).source for name in SHIPPED
    }


if __name__ == "__main__":
    for name, text in sources().items():
        files.write_bytes(FOLDER / name, text.encode())
