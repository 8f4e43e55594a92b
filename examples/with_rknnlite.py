"""Add a plugin to a program that uses Rockchip's RKNNLite. It needs only NumPy and cffi beside that.

python with_rknnlite.py model.rknn librkcst_sobelcustom.so input.npy output.npy
"""

import sys

import numpy as np
from rknnlite.api import RKNNLite

import rknn_sobel as rs

if len(sys.argv) != 5:
    sys.exit(__doc__)
model, plugin, input_path, output_path = sys.argv[1:]

lite = RKNNLite()
if lite.load_rknn(model) != 0 or lite.init_runtime() != 0:
    sys.exit(f"{model} cannot be loaded")
registration = rs.register(lite, plugin)

outputs = lite.inference([np.load(input_path)])
registration.raise_if_failed()  # inference() raises nothing when an op fails
np.save(output_path, outputs[0])
lite.release()
