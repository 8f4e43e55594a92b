"""Ten everyday edge operators, written with no knowledge of the compiler."""

import sys
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import rknn_sobel as rs

sys.path.insert(0, str(Path(__file__).parent))
from peers import Case, lidar, node, noise, photo, photos, rectangles, with_cv, with_ort


@rs.op("GaussianBlur", inputs={"img": "uint8[H,W,3]"}, outputs={"out": "uint8[H,W,3]"}, atol=1)
def gaussian_blur(img, *, ksize: int = 7, sigma: float = 1.5):
    """Smooth a colour image with a separable Gaussian and mirrored borders."""
    h, w = img.shape[:2]
    r = ksize // 2
    kernel = np.exp(-0.5 * (np.arange(-r, r + 1) / sigma) ** 2)
    kernel = (kernel / kernel.sum()).astype(np.float32)
    padded = np.pad(img.astype(np.float32), ((r, r), (r, r), (0, 0)), mode="reflect")
    tmp = sum(k * padded[:, i : i + w] for i, k in enumerate(kernel))
    out = sum(k * tmp[i : i + h] for i, k in enumerate(kernel))
    return out.round().clip(0, 255).astype(np.uint8)


@rs.op(
    "WarpAffine",
    inputs={"img": "uint8[H,W,3]", "matrix": "float32[2,3]"},
    outputs={"out": "uint8[side,side,3]"},
    atol=1,
)
def warp_affine(img, matrix, *, side: int = 256):
    """Cut an aligned crop, where the matrix maps crop to image coordinates and outside is black."""
    h, w = img.shape[:2]
    xs, ys = np.meshgrid(np.arange(side, dtype=np.float32), np.arange(side, dtype=np.float32))
    sx = matrix[0, 0] * xs + matrix[0, 1] * ys + matrix[0, 2]
    sy = matrix[1, 0] * xs + matrix[1, 1] * ys + matrix[1, 2]
    left, top = np.floor(sx).astype(int), np.floor(sy).astype(int)
    out = np.zeros((side, side, 3), np.float32)
    for row in (top, top + 1):
        for col in (left, left + 1):
            inside = (row >= 0) & (row < h) & (col >= 0) & (col < w)
            weight = (1 - np.abs(sx - col)) * (1 - np.abs(sy - row)) * inside
            out += weight[..., None] * img[row.clip(0, h - 1), col.clip(0, w - 1)]
    return np.round(out).astype(np.uint8)


@rs.op("RgbToHsv", inputs={"rgb": "uint8[H,W,3]"}, outputs={"hsv": "uint8[H,W,3]"}, atol=1)
def rgb_to_hsv(rgb):
    """Convert to 8-bit HSV, counting hue in steps of two degrees."""
    f = rgb.astype(np.float32)
    r, g, b = f[..., 0], f[..., 1], f[..., 2]
    value = f.max(axis=-1)
    delta = value - f.min(axis=-1)
    safe = np.where(delta == 0, 1, delta)
    sector = np.where(
        value == r, (g - b) / safe, np.where(value == g, 2 + (b - r) / safe, 4 + (r - g) / safe)
    )
    hue = np.floor(30 * sector + 0.5) % 180
    saturation = np.round(255 * delta / np.maximum(value, 1))
    return np.dstack([hue, saturation, value]).astype(np.uint8)


@rs.op(
    "LayerNorm",
    inputs={"x": "float32[B,T,C]", "gamma": "float32[C]", "beta": "float32[C]"},
    outputs={"out": "float32[B,T,C]"},
    atol=1e-5,
    rtol=1e-4,
)
def layer_norm(x, gamma, beta, *, eps: float = 1e-5):
    """Standardise every token over its channels, then scale and shift it."""
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps) * gamma + beta


@rs.op(
    "DepthwiseRelu6",
    inputs={"x": "float32[N,C,H,W]", "weight": "float32[C,3,3]", "bias": "float32[C]"},
    outputs={"out": "float32[N,C,H,W]"},
    atol=1e-5,
    rtol=1e-5,
)
def depthwise_relu6(x, weight, bias):
    """Run MobileNet's 3x3 per-channel convolution and its clipped activation."""
    patches = sliding_window_view(np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1))), (3, 3), axis=(2, 3))
    return np.clip(np.einsum("nchwij,cij->nchw", patches, weight) + bias[:, None, None], 0, 6)


@rs.op("PixelShuffle", inputs={"x": "float32[N,C,H,W]"}, outputs={"out": "float32[N,C//(r*r),H*r,W*r]"})
def pixel_shuffle(x, *, r: int = 2):
    """Trade channels for resolution at the end of a super-resolution network."""
    n, c, h, w = x.shape
    return x.reshape(n, c // r**2, r, r, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(n, -1, h * r, w * r)


@rs.op("TopK", inputs={"logits": "float32[B,V]"}, outputs={"values": "float32[B,k]", "ids": "int32[B,k]"})
def top_k(logits, *, k: int = 40):
    """Pick the k largest logits of each row in falling order, along with their positions."""
    ids = np.argpartition(logits, -k, axis=1)[:, -k:]
    values = np.take_along_axis(logits, ids, axis=1)
    rank = np.argsort(values, axis=1)[:, ::-1]
    return np.take_along_axis(values, rank, 1), np.take_along_axis(ids, rank, 1).astype(np.int32)


@rs.op(
    "IouMatrix",
    inputs={"tracks": "float32[M,4]", "found": "float32[N,4]"},
    outputs={"iou": "float32[M,N]"},
    atol=1e-6,
)
def iou_matrix(tracks, found):
    """Score the overlap of every tracked box with every new detection."""
    upper_left = np.maximum(tracks[:, None, :2], found[None, :, :2])
    lower_right = np.minimum(tracks[:, None, 2:], found[None, :, 2:])
    common = np.clip(lower_right - upper_left, 0, None).prod(axis=2)
    size_t = np.prod(tracks[:, 2:] - tracks[:, :2], axis=1)
    size_f = np.prod(found[:, 2:] - found[:, :2], axis=1)
    return common / (size_t[:, None] + size_f - common + 1e-7)


@rs.op(
    "Stft", inputs={"wave": "float32[L]"}, outputs={"spec": "float32[L//hop+1,257,2]"}, atol=1e-3, rtol=1e-4
)
def stft(wave, *, hop: int = 128):
    """Take centred 512-point Hann spectra, stored as real and imaginary pairs."""
    padded = np.pad(wave, 256, mode="reflect")
    index = hop * np.arange(len(wave) // hop + 1)[:, None] + np.arange(512)
    spec = np.fft.rfft(padded[index] * np.hanning(513)[:-1], axis=1)
    return np.stack([spec.real, spec.imag], axis=-1).astype(np.float32)


@rs.op("Knn", inputs={"queries": "float32[Q,3]", "cloud": "float32[P,3]"}, outputs={"ids": "int32[Q,k]"})
def knn(queries, cloud, *, k: int = 16):
    """List the k points closest to each query, starting with the nearest."""
    dist = np.sum((queries[:, None] - cloud[None]) ** 2, axis=-1)
    return np.argsort(dist, axis=1)[:, :k].astype(np.int32)


def make_warp(rng, big):
    h, w = (720, 1280) if big else (50, 70)
    angle, zoom = rng.uniform(-0.5, 0.5), h / 400
    c, s = zoom * np.cos(angle), zoom * np.sin(angle)
    return [photo(rng, (h, w, 3)), np.array([[c, -s, w / 3], [s, c, h / 5]], np.float32)]


def make_logits(rng, big):
    rows, vocab = (4, 32000) if big else (3, 211)
    return [np.stack([rng.permutation(np.linspace(-12, 12, vocab, dtype=np.float32)) for _ in range(rows)])]


def make_boxes(rng, big):
    return [rectangles(rng, n, 640) for n in ((200, 300) if big else (7, 13))]


def make_clouds(rng, big):
    return [lidar(rng, n)[:, :3].copy() for n in ((512, 2048) if big else (9, 75))]


@with_cv
def warp_rival(cv, dst, img, matrix):
    return cv.warpAffine(img, matrix, (256, 256), dst=dst, flags=cv.INTER_LINEAR | cv.WARP_INVERSE_MAP)


def layer_norm_rival(x, gamma, beta):
    return with_ort([node("LayerNormalization", "x g b")], {"x": x}, {"g": gamma, "b": beta})


def depthwise_rival(x, weight, bias):
    steps = [node("Conv", "x w b", "c", group=len(bias), pads=[1] * 4), node("Clip", "c lo hi")]
    return with_ort(
        steps, {"x": x}, {"w": weight[:, None], "b": bias, "lo": np.float32(0), "hi": np.float32(6)}
    )


def shuffle_rival(x):
    return with_ort([node("DepthToSpace", "x", blocksize=2, mode="CRD")], {"x": x})


def top_k_rival(logits):
    return with_ort([node("TopK", "x k", "v i")], {"x": logits}, {"k": [40]}, "v i")


def stft_rival(wave):
    steps = [node("Pad", "x pads", "p", mode="reflect"), node("STFT", "p hop window")]
    fixed = {"pads": [0, 256, 0] * 2, "hop": 128, "window": np.hanning(513)[:-1].astype(np.float32)}
    return with_ort(steps, {"x": wave.reshape(1, -1, 1)}, fixed)


def knn_rival(queries, cloud):
    import cv2 as cv

    cv.setNumThreads(1)
    dist, ids = np.empty((len(queries), 16), np.float32), np.empty((len(queries), 16), np.int32)
    return lambda: cv.batchDistance(queries, cloud, cv.CV_32F, dist, ids, cv.NORM_L2SQR, 16)[1]


VGA = photos((480, 640, 3), (37, 53, 3))
CASES = [
    Case(gaussian_blur, {}, VGA, with_cv(lambda cv, dst, img: cv.GaussianBlur(img, (7, 7), 1.5, dst=dst))),
    Case(warp_affine, {}, make_warp, warp_rival),
    Case(rgb_to_hsv, {}, VGA, with_cv(lambda cv, dst, img: cv.cvtColor(img, cv.COLOR_RGB2HSV, dst=dst))),
    Case(
        layer_norm, {}, noise([(1, 197, 768), (768,), (768,)], [(2, 5, 43), (43,), (43,)]), layer_norm_rival
    ),
    Case(
        depthwise_relu6,
        {},
        noise([(1, 96, 56, 56), (96, 3, 3), (96,)], [(2, 5, 9, 21), (5, 3, 3), (5,)]),
        depthwise_rival,
    ),
    Case(pixel_shuffle, {}, noise([(1, 12, 360, 640)], [(2, 8, 7, 19)]), shuffle_rival),
    Case(top_k, {}, make_logits, top_k_rival),
    Case(iou_matrix, {}, make_boxes),
    Case(stft, {}, noise([(48000,)], [(1500,)]), stft_rival),
    Case(knn, {}, make_clouds, knn_rival),
]
