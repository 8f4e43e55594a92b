"""A board's application on a bundle. Arguments: preload|register|session BUNDLE X.npy Y.npy"""

import sys

import numpy as np

how, bundle, source, result = sys.argv[1:]
if how != "preload":
    import rknn_sobel as rs

if how == "session":
    with rs.Session(bundle, cores=3) as session:
        results = list(session.map(np.load(source)))
else:
    from rknnlite.api import RKNNLite

    lite = RKNNLite()
    assert lite.load_rknn(f"{bundle}/model.rknn") == 0
    assert lite.init_runtime() == 0
    if how == "register":
        rs.register(lite, bundle)
    results = [lite.inference([frame]) for frame in np.load(source)]
    lite.release()
np.save(result, [outputs[0] for outputs in results])
