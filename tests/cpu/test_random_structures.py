"""Random chains of stencils, pads, reductions, scans and gathers, which is where schedules go wrong."""

import random

import pytest

from tests import tier1
from tests.cpu import fenced
from tests.tier2 import noise

PRELUDE = """
def cut(a, axis, *span):
    return a[(slice(None),) * axis + (slice(*span),)]
def pad(a, axis, widths, mode):
    return np.pad(a, [widths if at == axis else (0, 0) for at in range(4)], mode)
def taps(a, axis):
    return cut(a, axis, -2) * 3 + cut(a, axis, 1, -1) * 5 - cut(a, axis, 2, None) * 7
def warp(a, first, second):
    rows, columns = a[0, 0] % a.shape[first], a[-1, -1] % a.shape[second]
    return np.moveaxis(a, (first, second), (2, 3))[:, :, rows, columns]
"""

# Each keeps an int32 array of four axes, none of them empty. A and B are two of its axes.
STATEMENTS = [
    "(y * y + 3) // 7 % 1001 ^ y * 9",
    "taps(pad(y, A, (1, 1), MODE), A)",
    "taps(taps(pad(pad(y, A, (1, 1), MODE), B, (2, 0), MODE), A), B)",
    "pad(y, A, (3, 1), MODE)",
    "cut(y, A, None, None, 2)",
    "cut(y, A, None, None, -1) - y",
    "np.swapaxes(y, A, B)",
    "y.repeat(2, A)",
    "np.roll(y, 3, A) + y",
    "np.concatenate([y, y >> 1], A)",
    "y - y.max(A, keepdims=True)",
    "y + y.sum((A, B), np.int32, keepdims=True)",
    "y.min(A, keepdims=True)",
    "y.cumsum(A, np.int32)",
    "y * cut(y, A, 1)",
    "np.take_along_axis(y, y % y.shape[A], A)",
    "warp(y, A, B)",
    "np.stack([y.max(A), y.min(A) + 1, y.max(A) ^ 5], B)",
]
SIGNATURES = {
    "N,C,H,W": [(2, 9, 37, 70), (1, 16, 3, 33), (2, 3, 5, 2), (33, 34, 35, 36)],
    "N,H,W,3": [(2, 37, 70, 3), (1, 3, 33, 3), (2, 5, 2, 3), (34, 35, 36, 3)],
    "N,H,W,C": [(2, 37, 70, 3), (1, 3, 33, 40), (2, 5, 2, 2), (33, 34, 35, 36)],
    "2,H,40,W": [(2, 37, 40, 70), (2, 1, 40, 33), (2, 5, 40, 2)],
}


def statement(pick):
    first, second = pick.sample(range(4), 2) if pick.random() < 0.5 else pick.sample((1, 2, 3), 2)
    mode = repr(pick.choice(["constant", "edge", "reflect"]))
    return pick.choice(STATEMENTS).replace("MODE", mode).replace("A", str(first)).replace("B", str(second))


@pytest.mark.parametrize(
    "seed", [*range(175, 183), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(175))]
)
def test_a_random_structure(seed, capfd):
    pick = random.Random(seed)
    dims = pick.choice(list(SIGNATURES))
    body = "".join(f"    y = {statement(pick)}\n" for _ in range(pick.randint(2, 4)))
    second = f"    z = {statement(pick)}\n" if pick.random() < 0.3 else "    z = first[:1, :1, :1, :1]\n"
    signature = f"inputs={{'x': 'int32[{dims}]'}}, outputs={{'y': 'int32[...]', 'z': 'int32[...]'}}"
    source = f"@rs.op('Spec', {signature})\ndef spec(first):\n    y = first\n{body}{second}    return y, z\n"
    calls = [[noise(shape)] for shape in SIGNATURES[dims]]
    assert fenced.wrong_outputs(tier1.from_source(PRELUDE + source), calls) == [], source
    assert capfd.readouterr() == ("", ""), source
