"""A board's application on frames of several sizes. Arguments: BUNDLE X.npz Y.npz"""

import sys

import numpy as np

import rknn_sobel as rs

bundle, source, result = sys.argv[1:]
with rs.Session(bundle, cores=3) as session:
    np.savez(result, *(y for (y,) in session.map({"x": x} for x in np.load(source).values())))
