"""Ten everyday edge operators, written with no knowledge of the compiler."""

import sys
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import rknn_sobel as rs

sys.path.insert(0, str(Path(__file__).parent))
from peers import Case, lidar, node, noise, photos, randn, with_cv, with_ort


@rs.op("YuyvToRgb", inputs={"packed": "uint8[H,W,2]"}, outputs={"rgb": "uint8[H,W,3]"}, atol=1)
def yuyv_to_rgb(packed):
    """Unpack a USB camera's 4:2:2 frame, in which two neighbours share their colour."""
    h, w, _ = packed.shape
    quads = packed.reshape(h, w // 2, 4).astype(np.int32)
    y = 298 * (quads[..., ::2] - 16).clip(min=0) + 128
    u, v = quads[..., 1:2] - 128, quads[..., 3:4] - 128
    rgb = np.stack([y + 409 * v, y - 100 * u - 208 * v, y + 516 * u], axis=-1) >> 8
    return rgb.clip(0, 255).astype(np.uint8).reshape(h, w, 3)


@rs.op("Rotate90", inputs={"img": "uint8[H,W,3]"}, outputs={"out": "uint8[W,H,3]"})
def rotate90(img):
    """Turn the picture of a sideways sensor a quarter clockwise."""
    return np.ascontiguousarray(np.rot90(img, -1))


@rs.op("WideDilate", inputs={"img": "uint8[H,W]"}, outputs={"out": "uint8[H,W]"})
def wide_dilate(img, *, ksize: int = 15):
    """Grow bright regions by a large square, one direction at a time."""
    h, w = img.shape
    padded = np.pad(img, ksize // 2)
    tall = np.maximum.reduce([padded[i : i + h] for i in range(ksize)])
    return np.maximum.reduce([tall[:, j : j + w] for j in range(ksize)])


@rs.op("Clahe", inputs={"img": "uint8[H,W]"}, outputs={"out": "uint8[H,W]"}, atol=1)
def clahe(img, *, grid: int = 8, limit: float = 2.0):
    """Equalise contrast tile by tile with a capped histogram, for sides that the grid divides."""
    h, w = img.shape
    th, tw = h // grid, w // grid
    tile = (np.arange(h) // th)[:, None] * grid + np.arange(w) // tw
    hist = np.bincount((tile * 256 + img).ravel(), minlength=grid * grid * 256).reshape(grid, grid, 256)
    capped = np.minimum(hist, max(int(limit * th * tw / 256), 1))
    share, rest = np.divmod((hist - capped).sum(axis=-1, keepdims=True), 256)
    levels, gap = np.arange(256), 256 // np.maximum(rest, 1)
    hist = capped + share + ((levels % gap == 0) & (levels // gap < rest))
    lut = np.round(hist.cumsum(axis=-1) * (255 / (th * tw))).astype(np.float32)
    gy = np.clip(np.arange(h, dtype=np.float32) / th - 0.5, 0, grid - 1)[:, None]
    gx = np.clip(np.arange(w, dtype=np.float32) / tw - 0.5, 0, grid - 1)
    y0, x0 = gy.astype(int), gx.astype(int)
    y1, x1 = np.minimum(y0 + 1, grid - 1), np.minimum(x0 + 1, grid - 1)
    fy, fx = gy % 1, gx % 1
    upper = lut[y0, x0, img] * (1 - fx) + lut[y0, x1, img] * fx
    lower = lut[y1, x0, img] * (1 - fx) + lut[y1, x1, img] * fx
    return np.round(upper * (1 - fy) + lower * fy).astype(np.uint8)


@rs.op(
    "RmsNorm",
    inputs={"x": "float32[B,T,C]", "gain": "float32[C]"},
    outputs={"out": "float32[B,T,C]"},
    atol=1e-5,
    rtol=1e-4,
)
def rms_norm(x, gain, *, eps: float = 1e-6):
    """Divide every token by its root mean square and apply a learned gain."""
    return gain * x / np.sqrt(np.mean(np.square(x), axis=-1, keepdims=True) + eps)


@rs.op("MaxPool3", inputs={"x": "float32[N,C,H,W]"}, outputs={"out": "float32[N,C,(H+1)//2,(W+1)//2]"})
def max_pool3(x):
    """Halve a feature map as ResNet's stem does, by the largest value of each 3x3 patch."""
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    return sliding_window_view(padded, (3, 3), axis=(-2, -1))[:, :, ::2, ::2].max(axis=(-2, -1))


@rs.op(
    "Quantise",
    inputs={"x": "float32[N,C,H,W]", "scale": "float32[C]", "zero": "int8[C]"},
    outputs={"q": "int8[N,C,H,W]"},
)
def quantise(x, scale, zero):
    """Round activations to signed bytes, with a step and an offset for each channel."""
    q = np.round(x / scale.reshape(1, -1, 1, 1)) + zero.reshape(1, -1, 1, 1)
    return np.clip(q, -128, 127).astype(np.int8)


@rs.op(
    "Yolov5Decode",
    inputs={"head": "float32[N,255,H,W]", "anchors": "float32[3,2]"},
    outputs={"rows": "float32[N,3*H*W,85]"},
    atol=1e-4,
    rtol=1e-4,
)
def yolov5_decode(head, anchors, *, stride: int = 8):
    """Turn one level of an anchor head into rows of centre, size, objectness and class scores."""
    n, _, h, w = head.shape
    p = 1 / (1 + np.exp(-head.reshape(n, 3, 85, h, w).transpose(0, 1, 3, 4, 2)))
    cells = np.stack(np.meshgrid(np.arange(w), np.arange(h)), axis=-1).astype(np.float32)
    p[..., :2] = (p[..., :2] * 2 - 0.5 + cells) * stride
    p[..., 2:4] = (p[..., 2:4] * 2) ** 2 * anchors[:, None, None]
    return p.reshape(n, -1, 85)


@rs.op("Mfcc", inputs={"mel": "float32[T,M]"}, outputs={"out": "float32[T,count]"}, atol=1e-3, rtol=1e-4)
def mfcc(mel, *, count: int = 13, lifter: int = 22):
    """Make liftered cepstral coefficients from mel energies by an orthonormal cosine transform."""
    bands = mel.shape[1]
    k = np.arange(count)
    basis = np.sqrt(2 / bands) * np.cos(np.pi / bands * np.outer(k, np.arange(bands) + 0.5))
    basis[0] /= np.sqrt(2)
    cepstra = np.log(mel + 1e-6) @ basis.T
    return (cepstra * (1 + lifter / 2 * np.sin(np.pi * k / lifter))).astype(np.float32)


@rs.op("FarthestPoints", inputs={"cloud": "float32[P,3]"}, outputs={"ids": "int32[count]"})
def farthest_points(cloud, *, count: int = 256):
    """Thin a cloud by repeatedly taking the point that is farthest from all those taken."""
    ids = np.zeros(count, dtype=np.int32)
    nearest = np.full(len(cloud), np.inf, dtype=np.float32)
    for i in range(1, count):
        nearest = np.minimum(nearest, ((cloud - cloud[ids[i - 1]]) ** 2).sum(axis=1))
        ids[i] = nearest.argmax()
    return ids


def make_quantise(rng, big):
    n, c, h, w = (1, 64, 80, 80) if big else (2, 5, 7, 19)
    scale = rng.uniform(0.015, 0.05, c).astype(np.float32)
    return [randn(rng, n, c, h, w), scale, rng.integers(-20, 21, c, dtype=np.int8)]


def make_head(rng, big):
    n, h, w = (1, 80, 80) if big else (2, 5, 7)
    return [2 * randn(rng, n, 255, h, w) - 2, np.array([[10, 13], [16, 30], [33, 23]], np.float32)]


def make_mel(rng, big):
    return [np.exp(2 * randn(rng, *((1000, 40) if big else (17, 23))) - 3)]


def make_cloud(rng, big):
    return [lidar(rng, 4096 if big else 333)[:, :3].copy()]


def clahe_rival(img):
    import cv2 as cv

    cv.setNumThreads(1)
    engine, kept = cv.createCLAHE(2.0, (8, 8)), np.empty_like(img)
    return lambda: engine.apply(img, kept)


def rms_rival(x, gain):
    steps = [node("SimplifiedLayerNormalization", "x g", axis=-1, epsilon=1e-6)]
    return with_ort(steps, {"x": x}, {"g": gain})


def pool_rival(x):
    return with_ort([node("MaxPool", "x", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)], {"x": x})


def quantise_rival(x, scale, zero):
    return with_ort([node("QuantizeLinear", "x s z", axis=1)], {"x": x}, {"s": scale, "z": zero})


def yolov5_rival(head, anchors):
    n, _, h, w = head.shape
    steps = [
        node("Reshape", "x five", "a"),
        node("Transpose", "a", "b", perm=[0, 1, 3, 4, 2]),
        node("Sigmoid", "b", "p"),
        node("Split", "p parts", "xy wh scores", axis=4),
        node("Mul", "xy reach", "shift"),
        node("Add", "shift origin", "centre"),
        node("Mul", "wh wh", "square"),
        node("Mul", "square priors", "size"),
        node("Concat", "centre size scores", "joined", axis=4),
        node("Reshape", "joined flat"),
    ]
    fixed = {
        "five": [n, 3, 85, h, w],
        "parts": [2, 2, 81],
        "reach": np.float32(16),
        "origin": 8 * np.dstack(np.meshgrid(np.arange(w), np.arange(h))).astype(np.float32) - 4,
        "priors": 4 * anchors[:, None, None],
        "flat": [n, -1, 85],
    }
    return with_ort(steps, {"x": head}, fixed)


def mfcc_rival(mel):
    bands, k = mel.shape[1], np.arange(13)
    basis = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, k))
    basis *= np.sqrt(np.where(k == 0, 1, 2) / bands) * (1 + 11 * np.sin(np.pi * k / 22))
    steps = [node("Add", "x eps", "a"), node("Log", "a", "b"), node("MatMul", "b basis")]
    return with_ort(steps, {"x": mel}, {"eps": np.float32(1e-6), "basis": basis.astype(np.float32)})


SQUARE = np.ones((15, 15), np.uint8)
CASES = [
    Case(
        yuyv_to_rgb,
        {},
        photos((720, 1280, 2), (37, 54, 2)),
        with_cv(lambda cv, dst, img: cv.cvtColor(img, cv.COLOR_YUV2RGB_YUYV, dst=dst)),
    ),
    Case(
        rotate90,
        {},
        photos((720, 1280, 3), (37, 53, 3)),
        with_cv(lambda cv, dst, img: cv.rotate(img, cv.ROTATE_90_CLOCKWISE, dst=dst)),
    ),
    Case(
        wide_dilate,
        {},
        photos((720, 1280), (37, 53)),
        with_cv(lambda cv, dst, img: cv.dilate(img, SQUARE, dst=dst)),
    ),
    Case(clahe, {}, photos((480, 640), (72, 104)), clahe_rival),
    Case(rms_norm, {}, noise([(1, 128, 2048), (2048,)], [(2, 5, 43), (43,)]), rms_rival),
    Case(max_pool3, {}, noise([(1, 64, 112, 112)], [(2, 3, 9, 22)]), pool_rival),
    Case(quantise, {}, make_quantise, quantise_rival),
    Case(yolov5_decode, {}, make_head, yolov5_rival),
    Case(mfcc, {}, make_mel, mfcc_rival),
    Case(farthest_points, {}, make_cloud),
]
