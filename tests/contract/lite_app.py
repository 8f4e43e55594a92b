"""A board's application: RKNNLite with one op registered. Arguments: MODEL.rknn OP-OR-PLUGIN X.npy Y.npy"""

import sys

import numpy as np
from rknnlite.api import RKNNLite

import rknn_sobel as rs

model, op, source, result = sys.argv[1:]
lite = RKNNLite()
assert lite.load_rknn(model) == 0
assert lite.init_runtime() == 0
registration = rs.register(lite, op if op.endswith(".so") else rs.load_op(op))
(y,) = lite.inference([np.load(source)])
registration.raise_if_failed()
lite.release()
np.save(result, y)
