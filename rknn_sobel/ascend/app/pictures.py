"""The pictures that the app comes with."""

from __future__ import annotations

import io

import numpy as np

from rknn_sobel.support.scene import scene


def rings(height: int, width: int) -> np.ndarray:
    """Coloured rings that grow finer outwards: edges at every angle and spacing."""
    y, x = np.ogrid[-height // 2 : height // 2, -width // 2 : width // 2]
    wave = np.cos((x * x + y * y) / (2 * max(height, width)))[..., None]
    hue = np.cos(np.arctan2(y, x)[..., None] + np.arange(3) * 2 * np.pi / 3)
    return np.rint((1 + wave) * (3 + hue) * 255 / 8).astype(np.uint8)


def picture_files() -> dict[str, bytes]:
    """By their paths in the app."""
    folder = "entry/src/main/resources/rawfile/pictures"
    return {
        "AppScope/resources/base/media/icon.png": _png(rings(216, 216)),
        f"{folder}/balls.png": _png(scene(480, 640)),
        f"{folder}/rings.png": _png(rings(480, 640)),
    }


def _png(pixels: np.ndarray) -> bytes:
    from PIL import Image

    data = io.BytesIO()
    Image.fromarray(pixels).save(data, "PNG")
    return data.getvalue()
