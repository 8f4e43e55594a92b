"""Load a plugin, register it and run a model, from Python.

rknn-sobel build --backend cpu -o sobel.so
python register_plugin.py sobel.so
"""

import sys

import numpy as np

import rknn_sobel as rs

if len(sys.argv) != 2:
    sys.exit(__doc__)

sobel = rs.load_op("SobelCustom")
image = np.random.default_rng(0).integers(0, 64, (1, 480, 640, 3), dtype=np.uint8)

# On a board: rs.Session("model.rknn", runtime="/usr/lib/librknnrt.so")
with rs.Session(rs.one_node_model(sobel, [image.shape])) as session:
    rs.register(session, sys.argv[1])
    (edges,) = session.run(image)
    print(
        f"{edges.shape} from {session.description}; equal to the spec: {np.array_equal(edges, sobel(image))}"
    )
