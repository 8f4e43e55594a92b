"""Specs whose difficulty is where the elements lie."""

import pytest

from tests import tier1
from tests.ascend.common import noise, wrong_outputs

HELPERS = """
def window(x, size, step=1):
    height, width = ((n - size) // step * step + 1 for n in x.shape[:2])
    return [x[i : i + height : step, j : j + width : step] for i in range(size) for j in range(size)]

def filtered(x, size, mode, times=1):
    for _ in range(times):
        taps = window(np.pad(x, [(size // 2, size // 2)] * 2 + [(0, 0)] * (x.ndim - 2), mode), size)
        x = sum(tap * np.int16(weight) for weight, tap in enumerate(taps, 1)) >> 2
    return x

def slopes(x):
    return (x[2:] - x[:-2])[:, 1:] * (x[2:] + x[:-2])[:, :-1]
"""

# For each input, expressions of it and their signatures.
LAYOUTS = {
    "int16[H,W]": {
        "filtered(x, 7, 'reflect')": "int16[H,W]",
        "filtered(x, 3, 'edge', 3)": "int16[H,W]",
        "filtered(x, 3, 'constant', 2)": "int16[H,W]",
        "np.pad(slopes(x), ((100, 200), (300, 100)), 'reflect')": "int16[H+298,W+399]",
        "np.pad(slopes(x), ((0, 0), (1, 200)), 'edge').T": "int16[W+200,H-2]",
        "np.pad(x, ((0, 0), (200, 0))) - np.pad(x, ((0, 0), (0, 200)))": "int16[H,W+200]",
        "sum(window(x, 3, 2))": "int16[(H-1)//2,(W-1)//2]",
        "np.stack(window(x, 3), -1)": "int16[H-2,W-2,9]",
    },
    "uint8[H,W]": {
        "x": "uint8[H,W]",
        "x[::20, ::100]": "uint8[(H+19)//20,(W+99)//100]",
        "x[::-20, ::-100]": "uint8[(H+19)//20,(W+99)//100]",
        "x[0, -1]": "uint8[]",
        "x[:, 1]": "uint8[H]",
        "np.zeros_like(x) + 7": "uint8[H,W]",
        "np.concatenate([x, x[:, ::-1]], 1)": "uint8[H,2*W]",
        "np.concatenate([x > 9, x < 99])": "bool[2*H,W]",
        "x.repeat(2, 0).repeat(3, 1)": "uint8[2*H,3*W]",
        "np.tril(x)": "uint8[H,W]",
        "np.roll(x, 3, 0)": "uint8[H,W]",
        "x * np.arange(x.shape[1], dtype=np.float32)": "float32[H,W]",
    },
    "float16[C,H,W]": {
        "x.transpose(1, 2, 0)": "float16[H,W,C]",
        "x.transpose(1, 2, 0)[..., -1].T": "float16[W,H]",
        "x.T": "float16[W,H,C]",
        "x * x[:, :1, :1]": "float16[C,H,W]",
    },
    "int8[H,W,C]": {"x[..., 1]": "int8[H,W]", "x[::-1, :, 0].T": "int8[W,H]", "x // 3 + x": "int8[H,W,C]"},
    "float32[W,100]": {
        "x - x.max(-1, keepdims=True)": "float32[W,100]",
        "x * np.linspace(0, 1, 100).astype(np.float32)": "float32[W,100]",
        "x.T * np.arange(100).astype(np.int8)[:, None]": "float32[100,W]",
    },
    "int16[H,W,4]": {
        "filtered(x, 3, 'reflect', 2)": "int16[H,W,4]",
        "x.reshape(x.shape[0], -1, 2, 2).transpose(0, 2, 1, 3).reshape(2 * x.shape[0], -1)": "int16[2*H,2*W]",
    },
}


def op_of(signature, results):
    outputs = {f"y{at}": output for at, output in enumerate(results.values())}
    return tier1.from_source(
        f"{HELPERS}\n@rs.op('Moves', {{'x': {signature!r}}}, {outputs})\ndef moves(x):\n"
        f"    return {', '.join(results)},\n"
    )


@pytest.mark.parametrize("soc", ["kirinx90", pytest.param("ascend910b", marks=pytest.mark.long)])
@pytest.mark.parametrize("signature", LAYOUTS)
def test_each_layout_equals_numpy(signature, soc):
    results = LAYOUTS[signature]
    compiled = op_of(signature, results).compile("ascend", soc=soc)
    for sizes in [{"H": 3, "W": 3, "C": 2}, {"H": 31, "W": 100, "C": 3}, {"H": 97, "W": 277, "C": 5}]:
        wrong = wrong_outputs(compiled, noise(compiled.op, **sizes))
        assert [list(results)[int(name.removeprefix("y"))] for name in wrong] == [], sizes


def test_pooling_by_a_reshape_equals_numpy():
    pooled = "x.reshape(x.shape[0] // 2, 2, x.shape[1] // 3, 3).max((1, 3))"
    compiled = op_of("uint8[H,W]", {pooled: "uint8[H//2,W//3]"}).compile("ascend")
    assert wrong_outputs(compiled, noise(compiled.op, H=62, W=999)) == []


@pytest.mark.parametrize("soc", ["kirinx90", "ascend910b"])
def test_each_tier_1_move_equals_numpy(soc):
    compiled = tier1.packed_moves().compile("ascend", soc=soc)
    for n, height, width in [(1, 2, 2), (2, 7, 9), (1, 70, 701)]:
        assert wrong_outputs(compiled, noise(compiled.op, N=n, H=height, W=width)) == []
