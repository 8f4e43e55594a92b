"""Ten everyday edge operators, written with no knowledge of the compiler."""

import sys
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import rknn_sobel as rs

sys.path.insert(0, str(Path(__file__).parent))
from peers import Case, lidar, node, noise, photos, randn, with_cv, with_ort


@rs.op("AdaptiveThreshold", inputs={"gray": "uint8[H,W]"}, outputs={"mask": "uint8[H,W]"})
def adaptive_threshold(gray, *, block: int = 15, offset: int = 5):
    """Binarise a page by comparing each pixel with the mean of its neighbourhood."""
    padded = np.pad(gray, block // 2, mode="edge").astype(np.int32)
    columns = sliding_window_view(padded, block, axis=0).sum(-1)
    local = np.round(sliding_window_view(columns, block, axis=1).sum(-1) / block**2)
    return np.where(gray > local - offset, 255, 0).astype(np.uint8)


@rs.op("PyrDown", inputs={"gray": "uint8[H,W]"}, outputs={"half": "uint8[(H+1)//2,(W+1)//2]"})
def pyr_down(gray):
    """Build the next level of a Gaussian pyramid."""
    binomial = np.array([1, 4, 6, 4, 1])
    patches = sliding_window_view(np.pad(gray, 2, mode="reflect"), (5, 5))[::2, ::2]
    return ((np.tensordot(patches, np.outer(binomial, binomial), axes=2) + 128) // 256).astype(np.uint8)


def cubic_along(data, length, axis):
    """Resample one axis with the Keys kernel at a = -0.75."""
    n = data.shape[axis]
    centre = (np.arange(length) + 0.5) * n / length - 0.5
    index = np.floor(centre).astype(int)[:, None] + np.arange(-1, 3)
    d = np.abs(index - centre[:, None])
    weights = np.where(d <= 1, 1.25 * d**3 - 2.25 * d**2 + 1, -0.75 * (d**3 - 5 * d**2 + 8 * d - 4))
    picked = np.take(np.moveaxis(data, axis, 0), index, axis=0, mode="clip")
    return np.moveaxis(np.einsum("ok...,ok->o...", picked, weights.astype(np.float32)), 0, axis)


@rs.op("Bicubic", inputs={"img": "uint8[H,W,3]"}, outputs={"out": "uint8[rows,cols,3]"}, atol=1)
def bicubic(img, *, rows: int = 224, cols: int = 224):
    """Rescale an image with cubic interpolation for a vision transformer."""
    out = cubic_along(cubic_along(img.astype(np.float32), rows, 0), cols, 1)
    return np.clip(out + 0.5, 0, 255).astype(np.uint8)


@rs.op("Gelu", inputs={"x": "float32[T,C]"}, outputs={"out": "float32[T,C]"}, atol=1e-5, rtol=1e-4)
def gelu(x):
    """Apply the tanh approximation of GELU."""
    return (0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))).astype(np.float32)


@rs.op(
    "GroupNormSilu",
    inputs={"x": "float32[N,C,H,W]", "gamma": "float32[C]", "beta": "float32[C]"},
    outputs={"out": "float32[N,C,H,W]"},
    atol=1e-4,
    rtol=1e-4,
)
def group_norm_silu(x, gamma, beta, *, groups: int = 8):
    """Normalise groups of channels and apply SiLU, as a diffusion U-Net block does."""
    g = x.reshape(len(x), groups, -1)
    g = (g - np.mean(g, axis=2, keepdims=True)) / np.sqrt(np.var(g, axis=2, keepdims=True) + 1e-5)
    z = g.reshape(x.shape) * gamma.reshape(1, -1, 1, 1) + beta.reshape(1, -1, 1, 1)
    return z / (1 + np.exp(-z))


@rs.op(
    "GridSample",
    inputs={"x": "float32[N,C,H,W]", "grid": "float32[N,P,Q,2]"},
    outputs={"out": "float32[N,C,P,Q]"},
    atol=1e-4,
    rtol=1e-4,
)
def grid_sample(x, grid):
    """Read features bilinearly at positions in -1..1, with aligned corners and clamped borders."""
    n, _, h, w = x.shape
    gx = np.clip((grid[..., 0] + 1) / 2 * (w - 1), 0, w - 1)
    gy = np.clip((grid[..., 1] + 1) / 2 * (h - 1), 0, h - 1)
    xa, ya = np.floor(gx).astype(np.int64), np.floor(gy).astype(np.int64)
    xb, yb = np.clip(xa + 1, 0, w - 1), np.clip(ya + 1, 0, h - 1)
    u, v = (gx % 1)[..., None], (gy % 1)[..., None]
    batch = np.arange(n)[:, None, None]
    upper = x[batch, :, ya, xa] * (1 - u) + x[batch, :, ya, xb] * u
    lower = x[batch, :, yb, xa] * (1 - u) + x[batch, :, yb, xb] * u
    return (upper * (1 - v) + lower * v).transpose(0, 3, 1, 2)


@rs.op(
    "CausalAttention",
    inputs={"q": "float32[K,T,D]", "k": "float32[K,T,D]", "v": "float32[K,T,D]"},
    outputs={"out": "float32[K,T,D]"},
    atol=1e-4,
    rtol=1e-4,
)
def causal_attention(q, k, v):
    """Let each token of each head attend to itself and to earlier tokens."""
    _, t, d = q.shape
    scores = q @ k.swapaxes(-1, -2) * d**-0.5
    scores = np.where(np.tril(np.ones((t, t), bool)), scores, -np.inf)
    scores -= np.max(scores, -1, keepdims=True)
    probs = np.exp(scores)
    probs /= np.sum(probs, -1, keepdims=True)
    return probs @ v


@rs.op("HeatmapKeypoints", inputs={"heat": "float32[J,H,W]"}, outputs={"joints": "float32[J,3]"})
def heatmap_keypoints(heat, *, stride: int = 4):
    """Find each joint's x, y and score, nudged a quarter cell towards the hotter neighbour."""
    count, h, w = heat.shape
    row, col = np.unravel_index(heat.reshape(count, -1).argmax(1), (h, w))
    j = np.arange(count)
    dx = heat[j, row, np.minimum(col + 1, w - 1)] - heat[j, row, np.maximum(col - 1, 0)]
    dy = heat[j, np.minimum(row + 1, h - 1), col] - heat[j, np.maximum(row - 1, 0), col]
    x, y = col + 0.25 * np.sign(dx), row + 0.25 * np.sign(dy)
    return np.column_stack([x * stride, y * stride, heat[j, row, col]]).astype(np.float32)


@rs.op(
    "Biquad",
    inputs={"pcm": "float32[T,C]", "b": "float32[3]", "a": "float32[3]"},
    outputs={"out": "float32[T,C]"},
    atol=1e-4,
    rtol=1e-4,
)
def biquad(pcm, b, a):
    """Filter every microphone with one second-order IIR section whose a[0] is one."""
    z1 = z2 = np.zeros(pcm.shape[1], np.float32)
    out = np.zeros_like(pcm)
    for n, sample in enumerate(pcm):
        out[n] = b[0] * sample + z1
        z1 = b[1] * sample - a[1] * out[n] + z2
        z2 = b[2] * sample - a[2] * out[n]
    return out


@rs.op(
    "VoxelMean",
    inputs={"points": "float32[P,4]"},
    outputs={"voxels": "float32[layers,side,side,4]"},
    atol=1e-4,
    rtol=1e-5,
)
def voxel_mean(points, *, side: int = 128, layers: int = 8, pitch: float = 0.5):
    """Average the points in each cell of a grid around the sensor, dropping those outside it."""
    dims = np.array([side, side, layers])
    cell = np.floor(points[:, :3] / pitch).astype(np.int32) + dims // 2
    valid = np.all((cell >= 0) & (cell < dims), axis=1)
    ix, iy, iz = cell[valid].T
    sums = np.zeros((layers, side, side, 4), np.float32)
    hits = np.zeros((layers, side, side), np.float32)
    np.add.at(sums, (iz, iy, ix), points[valid])
    np.add.at(hits, (iz, iy, ix), 1)
    return sums / np.maximum(hits, 1)[..., None]


def make_flow(rng, big):
    n, c, h, w = (1, 32, 96, 128) if big else (2, 3, 11, 17)
    identity = np.dstack(np.meshgrid(np.linspace(-1, 1, w), np.linspace(-1, 1, h))).astype(np.float32)
    return [randn(rng, n, c, h, w), identity + 0.04 * randn(rng, n, h, w, 2)]


def make_heat(rng, big):
    j, h, w = (133, 64, 48) if big else (5, 14, 11)
    rows, cols = np.ogrid[:h, :w]
    d2 = (rows - rng.uniform(0, h, (j, 1, 1))) ** 2 + (cols - rng.uniform(0, w, (j, 1, 1))) ** 2
    return [np.exp(-d2 / 8).astype(np.float32) + 0.01 * randn(rng, j, h, w)]


def make_pcm(rng, big):
    pcm = 0.2 * randn(rng, *((4800, 8) if big else (90, 3)))
    return [pcm, np.float32([0.9460, -1.8920, 0.9460]), np.float32([1, -1.8890, 0.8949])]


@with_cv
def threshold_rival(cv, dst, gray):
    return cv.adaptiveThreshold(gray, 255, cv.ADAPTIVE_THRESH_MEAN_C, cv.THRESH_BINARY, 15, 5, dst=dst)


@with_cv
def bicubic_rival(cv, dst, img):
    return cv.resize(img, (224, 224), dst=dst, interpolation=cv.INTER_CUBIC)


def gelu_rival(x):
    return with_ort([node("Gelu", "x", approximate="tanh")], {"x": x})


def group_norm_rival(x, gamma, beta):
    steps = [
        node("GroupNormalization", "x g b", "z", num_groups=8),
        node("Sigmoid", "z", "s"),
        node("Mul", "z s"),
    ]
    return with_ort(steps, {"x": x}, {"g": gamma, "b": beta})


def grid_rival(x, grid):
    return with_ort([node("GridSample", "x g", align_corners=1, padding_mode="border")], {"x": x, "g": grid})


def attention_rival(q, k, v):
    _, t, d = q.shape
    steps = [
        node("Transpose", "k", "kt", perm=[0, 2, 1]),
        node("MatMul", "q kt", "raw"),
        node("Mul", "raw scale", "scaled"),
        node("Add", "scaled future", "masked"),
        node("Softmax", "masked", "p"),
        node("MatMul", "p v"),
    ]
    fixed = {"scale": np.float32(d**-0.5), "future": np.triu(np.full((t, t), -np.inf, np.float32), 1)}
    return with_ort(steps, {"q": q, "k": k, "v": v}, fixed)


CASES = [
    Case(adaptive_threshold, {}, photos((480, 640), (41, 59)), threshold_rival),
    Case(pyr_down, {}, photos((720, 1280), (35, 62)), with_cv(lambda cv, dst, img: cv.pyrDown(img, dst=dst))),
    Case(bicubic, {}, photos((480, 640, 3), (33, 47, 3)), bicubic_rival),
    Case(gelu, {}, noise([(197, 1536)], [(6, 45)]), gelu_rival),
    Case(
        group_norm_silu,
        {},
        noise([(1, 128, 64, 64), (128,), (128,)], [(2, 24, 5, 7), (24,), (24,)]),
        group_norm_rival,
    ),
    Case(grid_sample, {}, make_flow, grid_rival),
    Case(causal_attention, {}, noise([(8, 256, 64)] * 3, [(2, 13, 20)] * 3), attention_rival),
    Case(heatmap_keypoints, {}, make_heat),
    Case(biquad, {}, make_pcm),
    Case(voxel_mean, {}, lambda rng, big: [lidar(rng, 60000 if big else 400)]),
]
