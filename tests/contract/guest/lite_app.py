"""A board's application on RKNNLite. Arguments: MODEL.rknn X.npy Y.npy OP-OR-PLUGIN..."""

import sys

import numpy as np
from rknnlite.api import RKNNLite

import rknn_sobel as rs

model, source, result, *ops = sys.argv[1:]
lite = RKNNLite()
assert lite.load_rknn(model) == 0
assert lite.init_runtime() == 0
registration = rs.register(lite, *(op if op.endswith(".so") else rs.load_op(op) for op in ops))
outputs = lite.inference([np.load(source)])
print("inference returned")
registration.raise_if_failed()
lite.release()
np.save(result, outputs[0])
print(registration.backends)
