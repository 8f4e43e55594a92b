"""Camera frames to objects, on all three NPU cores. It needs only NumPy and cffi.

    CAMERA | python detect.py BUNDLE KERNELS WIDTH HEIGHT

stdin has raw NV12 frames. KERNELS is the folder of the three standalone kernels: see docs/board.md.
"""

import sys
from collections.abc import Iterator

import numpy as np

import rknn_sobel as rs

if len(sys.argv) != 5:
    sys.exit(__doc__)
bundle, kernels, width, height = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
to_rgb, letterbox, decode = (
    rs.load_kernel(f"{kernels}/lib{op}.so") for op in ("nv12torgb", "letterbox", "decode")
)


def pictures() -> Iterator[np.ndarray]:
    frame = np.empty((1, height * 3 // 2, width), np.uint8)
    while sys.stdin.buffer.readinto(frame) == frame.nbytes:
        luma, chroma = frame[:, :height], frame[:, height:].reshape(1, height // 2, width // 2, 2)
        yield letterbox(to_rgb(luma, chroma)[0])


with rs.Session(bundle, cores=3) as session:
    size = session.input_shapes[0][2]
    scale = min(size / width, size / height)
    margin = [(size - round(side * scale)) // 2 for side in (width, height)] * 2
    for number, (head,) in enumerate(session.map(pictures())):
        for *box, score, label in decode(head):
            if score > 0:
                corners = " ".join(f"{(at - gap) / scale:.0f}" for at, gap in zip(box, margin, strict=True))
                print(f"frame {number}: class {label:.0f}, score {score:.2f}, at {corners}")
