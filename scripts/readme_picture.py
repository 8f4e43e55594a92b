"""Draws docs/before-after.jpg: the test scene, and SobelCustom's edges of it."""

from pathlib import Path

import numpy as np
from PIL import Image

import rknn_sobel as rs
from rknn_sobel.support.scene import scene


def main() -> None:
    before = scene(322, 442)
    edges = rs.load_op("SobelCustom").compile("cpu")(before[None])[0, 0]
    both = np.hstack([before[1:-1, 1:-1], np.dstack([edges] * 3)])
    Image.fromarray(both).save(Path(__file__).parent.parent / "docs" / "before-after.jpg", quality=90)


if __name__ == "__main__":
    main()
