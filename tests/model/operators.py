"""One-node models of the operators that users meet, each with what Rockchip's tools do to it."""

import numpy as np

from rknn_sobel.model import Verdict
from tests.model.models import floats, model

WEIGHTS = {
    "one": np.int64(1),
    "k": np.int64([3]),
    "divisor": np.float32(3),
    "gains": floats(4),
    "filters": floats(4, 4, 3, 3),
    "rows": np.int64([[0, 1], [0, 3]]),
    "first": np.int64([0, 0]),
}


def _node(body, inputs="float[1,4,8,8] x", outputs="float[1,4,8,8] y"):
    return model(f"({inputs}) => ({outputs}) {{ {body} }}", **WEIGHTS)


OPERATORS = {
    **{name: (_node(f"y = {name}(x)"), Verdict.CRASHES) for name in ("Atan", "Ceil", "Sign", "Tan", "Trilu")},
    "GridSample": (_node("y = GridSample(x, g)", "float[1,4,8,8] x, float[1,8,8,2] g"), Verdict.CRASHES),
    "Einsum bcii": (_node('y = Einsum<equation="bcii->bci">(x)', outputs="float[1,4,8] y"), Verdict.CRASHES),
    "GatherND": (_node("y = GatherND(x, rows)", outputs="float[2,8,8] y"), Verdict.CRASHES),
    "Mod": (_node("y = Mod<fmod=1>(x, divisor)"), Verdict.CRASHES),
    "CumSum int64": (_node("y = CumSum(x, one)", "int64[4,8] x", "int64[4,8] y"), Verdict.CRASHES),
    "DeformConv": (
        _node("y = DeformConv(x, filters, o)", "float[1,4,8,8] x, float[1,18,6,6] o", "float[1,4,6,6] y"),
        Verdict.FAILS,
    ),
    **{name: (_node(f"y = {name}(x)"), Verdict.CPU) for name in ("Erf", "Floor", "Round")},
    "TopK": (_node("y, i = TopK(x, k)", outputs="float[1,4,8,3] y, int64[1,4,8,3] i"), Verdict.CPU),
    "RoiAlign": (
        _node("y = RoiAlign(x, boxes, first)", "float[1,4,8,8] x, float[2,4] boxes", "float[2,4,1,1] y"),
        Verdict.CPU,
    ),
    "CumSum": (_node("y = CumSum(x, one)"), Verdict.NPU),
    "InstanceNormalization": (_node("y = InstanceNormalization(x, gains, gains)"), Verdict.NPU),
    "Einsum": (_node('y = Einsum<equation="bcij,bcjk->bcik">(x, x)'), Verdict.NPU),
    "NonZero": (_node("y = NonZero(x)", outputs="int64[4,?] y"), Verdict.DATA_DEPENDENT),
    "Unique": (_node("y = Unique(x)", outputs="float[?] y"), Verdict.DATA_DEPENDENT),
    "NonMaxSuppression": (
        _node("y = NonMaxSuppression(x, scores, k)", "float[1,6,4] x, float[1,1,6] scores", "int64[?,3] y"),
        Verdict.DATA_DEPENDENT,
    ),
}
