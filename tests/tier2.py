"""Tier 2's dtypes and functions, and specs of each structure, for the tests of `cpu` and `opencl`."""

import numpy as np

from tests import tier1

WIDE = ["a + b", "a - b", "a * b", "a // b", "a % b", "a % 7", "np.abs(a)", "-a", "a < b", "np.maximum(a, b)"]
CASTS = [f"a.astype(np.{dtype})" for dtype in ("float16", "float32", "float64")]
TIER2 = {
    **dict.fromkeys([*WIDE, *CASTS], ("uint16", "int64", "float64")),
    **dict.fromkeys(["a << b", "a >> b", "a ^ b", "~a", "a.astype(np.int8)"], ("uint16", "int64")),
    **dict.fromkeys(["np.fmod(a, b)", "np.sqrt(a)", "np.floor(a)", "np.rint(a)"], ("float64",)),
    "(a.astype(np.float64) * 1.0000000001).astype(np.float16)": ("uint16",),
}
CURVES = dict.fromkeys(
    [
        *tier1.APPROXIMATE,
        "np.arcsinh(a)",
        "np.arccosh(a)",
        "np.arctanh(a)",
        "np.arctan(a)",
        "np.tan(a)",
        "np.sin(a)",
        "np.arctan2(a, b)",
    ],
    tier1.FLOATS,
)

SHAPES = [(2, 37, 101), (1, 6, 6), (3, 9, 33), (1, 7, 36), (1, 300, 40), (9, 40, 7), (17, 8, 64)]

PRELUDE = """
def box(a):
    a = a[:, :-2] * 3 + a[:, 1:-1] * 5 + a[:, 2:] * 7
    return (a[:, :, :-2] * 11 + a[:, :, 1:-1] * 13 + a[:, :, 2:] * 17) >> 3
def pad(a, mode):
    return np.pad(a, [(0, 0), (1, 1), (1, 1)] + [(0, 0)] * (a.ndim - 3), mode)
def rgb(a):
    return np.stack([a, a >> 1, a ^ 5], -1)
def windows(a, size):
    return np.lib.stride_tricks.sliding_window_view(a, (size, size), (1, 2))
def heavy(a):
    return (a * a + 3) // 7 % 1001 ^ a * 9
"""

# Of x, an int32[N,H,W]: the result's signature, and the statements.
SPECS = {
    "chained stencils": ("int32[N,H-4,W-4]", "y = box(box(x))"),
    **{
        f"chained {mode} pads": ("int32[N,H,W]", f"y = box(pad(box(pad(x, '{mode}')), '{mode}'))")
        for mode in ("constant", "edge", "reflect")
    },
    "padded channels": ("int32[N,H,W,3]", "y = box(pad(rgb(x), 'reflect'))"),
    "strided stencil": ("int32[N,(H+1)//2,(W+1)//2]", "y = box(pad(heavy(x), 'constant'))[:, ::2, ::2]"),
    "upside down": ("int32[N,H-2,W-2]", "y = box(heavy(x))[:, ::-1, ::-1]"),
    "stacked sums": (
        "int32[20,H,W]",
        "y = np.stack([(x * np.roll(x, d, 2)).sum(0, dtype=np.int32) for d in range(20)])",
    ),
    "counts of few bins": ("int32[5]", "y = np.full(5, 7, np.int32); np.add.at(y, x % 5, x)"),
    "mirror": ("int32[N,H,W]", "a = heavy(x); y = a - a[:, ::-1]"),
    "transposed stencil": ("int32[N,W-2,H-2]", "y = box(heavy(x)).transpose(0, 2, 1)"),
    "batch stencil": ("int32[H,W]", "a = heavy(x); y = a[0] + a[-1]"),
    "upsampling": ("int32[N,2*H,3*W]", "y = heavy(x).repeat(2, 1).repeat(3, 2)"),
    "upsampled stencil": ("int32[N,2*H-2,5*W-2]", "y = box(heavy(x).repeat(2, 1).repeat(5, 2))"),
    "concatenation": ("int32[N,H,2*W]", "y = np.concatenate([x, heavy(x)], -1)"),
    "long stack": ("int32[N,7,H,W]", "y = np.stack([x + k for k in range(7)], 1)"),
    "row of a frame": ("int32[N,H,W]", "y = x - heavy(x)[:, :1] - heavy(x)[:, :, -1:]"),
    "reshape": ("int32[N,W,H]", "y = heavy(x).reshape(x.shape[0], x.shape[2], x.shape[1])"),
    "flat stencil": ("int32[N*H*W-1]", "a = heavy(x).reshape(-1); y = a[1:] - a[:-1]"),
    "scalar": ("int64[]", "y = x.sum()"),
    "sum of rows": ("int64[N,H]", "y = x.sum(2)"),
    "sum of columns": ("int64[N,W]", "y = x.sum(1)"),
    "sum of a stencil": ("int64[N]", "y = box(heavy(x)).sum((1, 2))"),
    "sum by channel": ("int64[N,3]", "y = rgb(x).sum((1, 2))"),
    "stretch": ("int32[N,H,W]", "y = x - x.min((1, 2), keepdims=True) + x.max(0) - x.max(2, keepdims=True)"),
    "float extremes": ("float32[N,H]", "y = np.sqrt(x.astype(np.float32) - 2).max(2)"),
    "half sums": ("float16[N,H,W]", "y = np.cumsum(x.astype(np.float16) / 7, 1)"),
    "argmax": ("int64[N,H]", "y = x.argmax(2)"),
    "any": ("bool[N,W]", "y = (x > 240).any(1)"),
    "matmul": ("int32[N,H,H]", "y = x @ x.transpose(0, 2, 1)"),
    "integral image": ("int64[N,H,W]", "y = x.cumsum(1).cumsum(2)"),
    "scan of all": ("int64[N*H*W]", "y = x.cumsum()"),
    "long chain": (
        "float16[N,H,W]",
        "y = a = x.astype(np.float16) / 300\n    for _ in range(12): y = np.minimum(y * y + a, y + a)",
    ),
    "scan of the batch": ("int64[N,H,W]", "y = x.cumsum(0)"),
    "scan of rows": ("float32[N,H,W]", "y = (x.astype(np.float32) / 3).cumsum(2)"),
    "scan of channels": ("int64[N,H,W,3]", "y = rgb(x).cumsum(3) + rgb(x).cumsum(2)"),
    "table": ("float16[N,H,W]", "y = np.linspace(0, 1, 256).astype(np.float16)[x]"),
    "gather in rows": ("int32[N,H,W]", "y = np.take_along_axis(heavy(x), x % x.shape[2], 2)"),
    "warp of planes": ("int32[N,H,W]", "y = x[:, x[0] % x.shape[1], x[-1] % x.shape[2]] + 1"),
    "warp of a stage": ("int32[N,H,W]", "y = heavy(x)[:, x[0] % x.shape[1], x[-1] % x.shape[2]]"),
    "scatter of planes": ("int32[N,H,W]", "y = heavy(x); y[:, x[0] % x.shape[1], x[-1] % x.shape[2]] = x"),
    "scatter of a row": ("int32[N,H,W]", "y = x.copy(); y[:, x[0, 0, 0] % x.shape[1]] = -x[:, 0]"),
    "scatter of sums": (
        "int32[16,W]",
        "y = np.zeros((16, x.shape[2]), np.int32); np.add.at(y, x[..., 0] % 16, x)",
    ),
    "scatter of extremes": (
        "float32[7]",
        "y = np.zeros(7, np.float32); np.maximum.at(y, x % 7, heavy(x).astype(np.float32) / 3)",
    ),
    "scatter of flags": ("bool[999]", "y = np.zeros(999, bool); np.logical_or.at(y, heavy(x) % 999, x > 99)"),
    "histogram": ("int64[256]", "y = np.bincount(x.astype(np.uint8).ravel(), minlength=256)"),
    "histogram of floats": ("int64[9]", "y = np.histogram(x.astype(np.float32) / 7, 9, (1, 30))[0]"),
    "sort of rows": ("float32[N,H,W]", "y = np.sort(np.sqrt(heavy(x).astype(np.float32) - 200))"),
    "ranks in columns": (
        "int32[N,H,W]",
        "y = 0 * x; np.put_along_axis(y, x.argsort(1, stable=True), np.arange(x.shape[1])[:, None], 1)",
    ),
    "sort of all": ("int64[N*H*W]", "y = np.lexsort((heavy(x).ravel(), x.ravel() % 3))"),
    "top five": ("int64[N,H,5]", "y = np.argsort(-x, stable=True)[..., :5]"),
    "last three": ("int64[N,3]", "y = np.sort((x.astype(np.int64) << 33).reshape(len(x), -1))[:, -3:]"),
    "median of frames": ("float64[N]", "y = np.median(x, (1, 2))"),
    "sort of channels": ("int32[N,H,W,6]", "y = np.sort(np.concatenate([rgb(x), rgb(heavy(x))], -1))"),
    "erosion": ("int32[N,H-4,W-4]", "y = windows(heavy(x), 5).min((3, 4))"),
    "long windows": (
        "int64[N,H,W]",
        "a = np.pad(x.astype(np.uint8), [(0, 0), (9, 9), (9, 9)], 'edge')\n"
        "    y = windows(a, 19).sum((3, 4), int) - windows(a, 19).max((3, 4))",
    ),
    "median filter": ("int32[N,H-2,W-2]", "y = np.median(windows(x, 3), (3, 4)).astype(np.int32)"),
    "products": (
        "int32[N,H,W]",
        "y = (x | 1).cumprod(2, np.int32) + (x | 1).prod(1, np.int32, keepdims=True)",
    ),
    "running extremes": ("int32[N,H,W]", "y = np.maximum.accumulate(x, 2) - np.minimum.accumulate(x, 1)"),
    "transform": (
        "float32[N,H,21]",
        "y = np.rint(np.fft.irfft(np.fft.rfft(x.astype(np.float32), 40), 40))[..., :21]",
    ),
    "transform of odd length": (
        "float64[N,77,W]",
        "y = np.rint(np.fft.ifft(np.fft.fft(x * (1 + 2j), 77, 1), axis=1).imag)",
    ),
    "binary search": ("int64[N,H,W]", "y = np.searchsorted(np.sort(x[0, 0]), x)"),
}


def make(name):
    signature, statements = SPECS[name]
    decorator = f"@rs.op('Spec', inputs={{'x': 'int32[N,H,W]'}}, outputs={{'y': '{signature}'}})"
    return tier1.from_source(f"{PRELUDE}{decorator}\ndef spec(x):\n    {statements}\n    return y\n")


def noise(shape, dtype=np.int32):
    return np.random.default_rng(sum(shape)).integers(0, 256, shape).astype(dtype)
