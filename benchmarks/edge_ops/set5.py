"""Ten everyday edge operators, written with no knowledge of the compiler."""

import sys
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import rknn_sobel as rs

sys.path.insert(0, str(Path(__file__).parent))
from peers import Case, node, noise, photo, photos, randn, with_cv, with_ort


@rs.op("RgbToGrey", inputs={"rgb": "uint8[H,W,3]"}, outputs={"grey": "uint8[H,W]"}, atol=1)
def rgb_to_grey(rgb):
    """Weigh the three colours into one brightness."""
    return np.dot(rgb, [0.299, 0.587, 0.114]).round().astype(np.uint8)


@rs.op(
    "Remap",
    inputs={"img": "uint8[H,W,3]", "map_x": "float32[R,S]", "map_y": "float32[R,S]"},
    outputs={"out": "uint8[R,S,3]"},
    atol=1,
)
def remap(img, map_x, map_y):
    """Undo lens distortion by sampling at precomputed places, repeating the border."""
    h, w = img.shape[:2]
    x, y = np.clip(map_x, 0, w - 1), np.clip(map_y, 0, h - 1)
    col, row = np.minimum(x.astype(np.int32), w - 2), np.minimum(y.astype(np.int32), h - 2)
    a = np.expand_dims(x - col, -1).astype(np.float32)
    b = np.expand_dims(y - row, -1).astype(np.float32)
    top = (1 - a) * img[row, col] + a * img[row, col + 1]
    bottom = (1 - a) * img[row + 1, col] + a * img[row + 1, col + 1]
    return (top + b * (bottom - top) + 0.5).astype(np.uint8)


@rs.op("Median5", inputs={"img": "uint8[H,W]"}, outputs={"out": "uint8[H,W]"})
def median5(img):
    """Remove speckle with the middle value of every 5x5 neighbourhood."""
    patches = sliding_window_view(np.pad(img, 2, mode="edge"), (5, 5)).reshape(*img.shape, 25)
    return np.partition(patches, 12, axis=-1)[..., 12]


@rs.op("Otsu", inputs={"img": "uint8[H,W]"}, outputs={"mask": "uint8[H,W]"})
def otsu(img):
    """Binarise at the level that best separates the dark pixels from the bright ones."""
    hist, _ = np.histogram(img, bins=256, range=(0, 256))
    dark = np.cumsum(hist)
    bright = img.size - dark
    mass = np.cumsum(hist * np.arange(256))
    gap = mass / np.maximum(dark, 1) - (mass[-1] - mass) / np.maximum(bright, 1)
    return np.where(img > np.argmax(dark * bright * gap**2), 255, 0).astype(np.uint8)


@rs.op("LogSoftmax", inputs={"x": "float32[T,V]"}, outputs={"out": "float32[T,V]"}, atol=1e-4, rtol=1e-5)
def log_softmax(x):
    """Give each frame's log-probabilities over a vocabulary."""
    shifted = x - np.max(x, axis=1, keepdims=True)
    return shifted - np.log(np.sum(np.exp(shifted), axis=1, keepdims=True))


@rs.op(
    "UpsampleBilinear",
    inputs={"x": "float32[N,C,H,W]"},
    outputs={"out": "float32[N,C,H*factor,W*factor]"},
    atol=1e-4,
    rtol=1e-4,
)
def upsample_bilinear(x, *, factor: int = 2):
    """Enlarge a decoder's feature map with the corner samples aligned."""
    for axis in (3, 2):
        size = x.shape[axis]
        where = np.linspace(0, size - 1, size * factor)
        low, high = np.floor(where).astype(int), np.ceil(where).astype(int)
        t = (where - low).astype(np.float32).reshape((-1,) + (1,) * (3 - axis))
        x = np.take(x, low, axis=axis) * (1 - t) + np.take(x, high, axis=axis) * t
    return x


@rs.op(
    "EmbeddingBag",
    inputs={"table": "float32[V,D]", "ids": "int32[B,L]"},
    outputs={"out": "float32[B,D]"},
    atol=1e-5,
    rtol=1e-5,
)
def embedding_bag(table, ids):
    """Average the vectors of each sentence's tokens, leaving out the padding token 0."""
    real = (ids != 0).astype(np.float32)
    return (table[ids] * real[:, :, np.newaxis]).sum(axis=1) / real.sum(axis=1, keepdims=True).clip(min=1)


@rs.op(
    "CtcGreedy", inputs={"logits": "float32[B,T,V]"}, outputs={"text": "int32[B,T]", "lengths": "int32[B]"}
)
def ctc_greedy(logits, *, blank: int = 0):
    """Read the best symbol of each step, drop repeats and blanks, and fill the rest with -1."""
    best = logits.argmax(axis=-1)
    keep = (np.diff(best, axis=1, prepend=-1) != 0) & (best != blank)
    order = np.argsort(~keep, axis=1, kind="stable")
    text = np.take_along_axis(np.where(keep, best, -1), order, axis=1)
    return text.astype(np.int32), np.count_nonzero(keep, axis=1).astype(np.int32)


def low_pass(factor):
    """A windowed sinc with unit gain that cuts at the new Nyquist rate."""
    taps = np.sinc(np.arange(-10 * factor, 10 * factor + 1) / factor) * np.hamming(20 * factor + 1)
    return (taps / taps.sum()).astype(np.float32)


@rs.op("Decimate", inputs={"pcm": "int16[L]"}, outputs={"wave": "float32[(L+factor-1)//factor]"}, atol=1e-5)
def decimate(pcm, *, factor: int = 3):
    """Bring 48 kHz microphone samples down to a 16 kHz wave in -1..1."""
    return np.convolve(pcm.astype(np.float32) / 32768, low_pass(factor), mode="same")[::factor]


@rs.op(
    "DepthToPoints",
    inputs={"depth": "uint16[H,W]", "camera": "float32[3,3]"},
    outputs={"points": "float32[H*W,3]"},
    atol=1e-5,
    rtol=1e-5,
)
def depth_to_points(depth, camera, *, unit: float = 0.001, far: float = 6.0):
    """Lift a depth frame to metres in camera space, sending readings out of range to the origin."""
    h, w = depth.shape
    v, u = np.mgrid[:h, :w].astype(np.float32)
    z = depth.astype(np.float32) * unit
    z[z > far] = 0
    x = (u - camera[0, 2]) * z / camera[0, 0]
    y = (v - camera[1, 2]) * z / camera[1, 1]
    return np.column_stack([x.ravel(), y.ravel(), z.ravel()])


def make_remap(rng, big):
    h, w = (480, 640) if big else (37, 53)
    dy, dx = np.indices((h, w)) - np.array([h / 2, w / 2])[:, None, None]
    bend = 1 + rng.uniform(0.1, 0.3) * (dx**2 + dy**2) / w**2
    maps = np.array([w / 2 + dx * bend, h / 2 + dy * bend], np.float32)
    return [photo(rng, (h, w, 3)), *maps]


def make_bags(rng, big):
    vocab, width, bags, longest = (30000, 128, 128, 48) if big else (91, 19, 5, 11)
    ids = rng.integers(1, vocab, (bags, longest), dtype=np.int32)
    ids[np.arange(longest) >= rng.integers(longest // 4, longest + 1, (bags, 1))] = 0
    return [randn(rng, vocab, width), ids]


def make_ctc(rng, big):
    lines, steps, symbols = (6, 40, 6625) if big else (3, 18, 37)
    path = rng.integers(1, symbols, (lines, steps // 2)).repeat(2, axis=1)
    path[rng.random(path.shape) < 0.35] = 0
    logits = randn(rng, lines, steps, symbols)
    np.put_along_axis(logits, path[..., None], 9, axis=2)
    return [logits]


def make_pcm(rng, big):
    return [(3000 * randn(rng, 240000 if big else 701)).astype(np.int16)]


def make_depth(rng, big):
    h, w = (480, 640) if big else (23, 37)
    depth = photo(rng, (h, w)).astype(np.uint16) * 29
    depth[rng.random((h, w)) < 0.05] = 0
    return [depth, np.array([[0.82 * w, 0, w / 2], [0, 0.81 * w, h / 2], [0, 0, 1]], np.float32)]


@with_cv
def remap_rival(cv, dst, img, map_x, map_y):
    return cv.remap(img, map_x, map_y, cv.INTER_LINEAR, dst=dst, borderMode=cv.BORDER_REPLICATE)


@with_cv
def otsu_rival(cv, dst, img):
    return cv.threshold(img, 0, 255, cv.THRESH_BINARY | cv.THRESH_OTSU, dst=dst)[1]


def log_softmax_rival(x):
    return with_ort([node("LogSoftmax", "x")], {"x": x})


def upsample_rival(x):
    steps = [node("Resize", "x  scales", mode="linear", coordinate_transformation_mode="align_corners")]
    return with_ort(steps, {"x": x}, {"scales": np.float32([1, 1, 2, 2])})


def bag_rival(table, ids):
    steps = [
        node("Gather", "table ids", "rows"),
        node("Min", "ids top", "flags"),
        node("Cast", "flags", "real", to=1),
        node("Unsqueeze", "real axis", "weights"),
        node("MatMul", "weights rows", "sums"),
        node("Squeeze", "sums axis", "total"),
        node("ReduceSum", "real axis", "count"),
        node("Max", "count one", "safe"),
        node("Div", "total safe"),
    ]
    fixed = {"table": table, "top": np.int32(1), "axis": [1], "one": np.float32(1)}
    return with_ort(steps, {"ids": ids}, fixed)


def decimate_rival(pcm):
    steps = [node("Cast", "x", "f", to=1), node("Conv", "f taps", strides=[3], pads=[30, 30])]
    return with_ort(steps, {"x": pcm[None, None]}, {"taps": low_pass(3)[None, None] / 32768})


CASES = [
    Case(
        rgb_to_grey,
        {},
        photos((720, 1280, 3), (37, 53, 3)),
        with_cv(lambda cv, dst, img: cv.cvtColor(img, cv.COLOR_RGB2GRAY, dst=dst)),
    ),
    Case(remap, {}, make_remap, remap_rival),
    Case(median5, {}, photos((360, 480), (37, 53)), with_cv(lambda cv, dst, x: cv.medianBlur(x, 5, dst=dst))),
    Case(otsu, {}, photos((720, 1280), (37, 53)), otsu_rival),
    Case(log_softmax, {}, noise([(250, 5000)], [(7, 83)]), log_softmax_rival),
    Case(upsample_bilinear, {}, noise([(1, 64, 64, 64)], [(2, 3, 7, 13)]), upsample_rival),
    Case(embedding_bag, {}, make_bags, bag_rival),
    Case(ctc_greedy, {}, make_ctc),
    Case(decimate, {}, make_pcm, decimate_rival),
    Case(depth_to_points, {}, make_depth),
]
