"""Ten everyday edge operators, written with no knowledge of the compiler."""

import sys
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import rknn_sobel as rs

sys.path.insert(0, str(Path(__file__).parent))
from peers import Case, lidar, node, noise, photos, randn, rectangles, with_cv, with_ort

IMAGENET_MEAN = np.array([123.675, 116.28, 103.53], np.float32)
IMAGENET_STD = np.array([58.395, 57.12, 57.375], np.float32)


def sigmoid(z):
    """Squash into 0..1."""
    return 1.0 / (1.0 + np.exp(-z))


@rs.op("Bilateral", inputs={"gray": "uint8[H,W]"}, outputs={"out": "uint8[H,W]"}, atol=1)
def bilateral(gray, *, radius: int = 2, sigma_color: float = 25.0, sigma_space: float = 3.0):
    """Remove noise over a disc while keeping edges sharp."""
    h, w = gray.shape
    centre = gray.astype(np.float32)
    padded = np.pad(centre, radius, mode="reflect")
    total, norm = np.zeros_like(centre), np.zeros_like(centre)
    for i, j in np.ndindex(2 * radius + 1, 2 * radius + 1):
        r2 = (i - radius) ** 2 + (j - radius) ** 2
        if r2 > radius**2:
            continue
        other = padded[i : i + h, j : j + w]
        weight = np.exp(-r2 / (2 * sigma_space**2) - np.square(other - centre) / (2 * sigma_color**2))
        total += weight * other
        norm += weight
    return np.around(total / norm).astype(np.uint8)


def correlate3(plane, kernel):
    """Slide a 3x3 kernel over a plane with mirrored borders."""
    return np.einsum("hwij,ij->hw", sliding_window_view(np.pad(plane, 1, "reflect"), (3, 3)), kernel)


@rs.op("Harris", inputs={"gray": "uint8[H,W]"}, outputs={"response": "float32[H,W]"}, atol=1e-7, rtol=1e-4)
def harris(gray, *, k: float = 0.04):
    """Measure how much each 3x3 block looks like a corner, on OpenCV's scale."""
    sobel = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], np.float32) / 12
    img = gray.astype(np.float32) / 255
    ix, iy = correlate3(img, sobel), correlate3(img, sobel.T)
    sxx, syy, sxy = (correlate3(p, np.ones((3, 3), np.float32)) for p in (ix * ix, iy * iy, ix * iy))
    return sxx * syy - sxy**2 - k * (sxx + syy) ** 2


@rs.op("AreaNormalise", inputs={"bgr": "uint8[H,W,3]"}, outputs={"out": "float32[3,H//f,W//f]"}, atol=1e-5)
def area_normalise(bgr, *, f: int = 2):
    """Shrink a BGR frame by block averaging into standardised RGB planes."""
    h, w = bgr.shape[0] // f, bgr.shape[1] // f
    small = bgr[: h * f, : w * f].reshape(h, f, w, f, 3).mean(axis=(1, 3), dtype=np.float32)
    return np.ascontiguousarray(((small[..., ::-1] - IMAGENET_MEAN) / IMAGENET_STD).transpose(2, 0, 1))


@rs.op(
    "RoiAlign",
    inputs={"fmap": "float32[C,H,W]", "rois": "float32[R,4]"},
    outputs={"out": "float32[R,C,bins,bins]"},
    atol=1e-4,
    rtol=1e-4,
)
def roi_align(fmap, rois, *, bins: int = 7, scale: float = 0.0625):
    """Pool every region into a fixed grid from 2x2 bilinear samples per bin."""
    c, h, w = fmap.shape
    steps = (np.arange(2 * bins, dtype=np.float32) + 0.5) / (2 * bins)
    pooled = []
    for left, top, right, bottom in rois * scale - 0.5:
        xs = np.clip(left + steps * (right - left), 0, w - 1)
        ys = np.clip(top + steps * (bottom - top), 0, h - 1)[:, None]
        col, row = np.minimum(xs.astype(int), w - 2), np.minimum(ys.astype(int), h - 2)
        u, v = (xs - col).astype(np.float32), (ys - row).astype(np.float32)
        samples = (
            fmap[:, row, col] * ((1 - v) * (1 - u))
            + fmap[:, row, col + 1] * ((1 - v) * u)
            + fmap[:, row + 1, col] * (v * (1 - u))
            + fmap[:, row + 1, col + 1] * (v * u)
        )
        pooled.append(samples.reshape(c, bins, 2, bins, 2).mean(axis=(2, 4)))
    return np.stack(pooled)


@rs.op(
    "Gru",
    inputs={"x": "float32[T,I]", "w": "float32[3*U,I]", "r": "float32[3*U,U]", "bias": "float32[3*U]"},
    outputs={"states": "float32[T,U]"},
    atol=1e-4,
    rtol=1e-4,
)
def gru(x, w, r, bias):
    """Run a GRU from a zero state, with gates ordered update, reset, candidate."""
    h = np.zeros(r.shape[1], np.float32)
    states = []
    for projected in x @ w.T + bias:
        xz, xr, xn = np.split(projected, 3)
        hz, hr, hn = np.split(np.dot(r, h), 3)
        update = sigmoid(xz + hz)
        h = update * h + (1 - update) * np.tanh(xn + sigmoid(xr + hr) * hn)
        states.append(h)
    return np.array(states)


@rs.op(
    "SinePositions", inputs={"x": "float32[B,T,D]"}, outputs={"out": "float32[B,T,D]"}, atol=1e-4, rtol=1e-5
)
def sine_positions(x, *, base: float = 10000.0):
    """Scale embeddings and add interleaved sines and cosines of their positions."""
    _, t, d = x.shape
    phase = np.arange(t)[:, None] * np.exp(np.arange(0, d, 2) * (-np.log(base) / d))
    table = np.zeros((t, d), np.float32)
    table[:, 0::2] = np.sin(phase)
    table[:, 1::2] = np.cos(phase)
    return x * d**0.5 + table


@rs.op(
    "SegmentColours",
    inputs={"logits": "float32[C,H,W]", "palette": "uint8[C,3]"},
    outputs={"out": "uint8[H,W,3]"},
)
def segment_colours(logits, palette):
    """Paint each pixel in the colour of its winning class."""
    return palette[np.argmax(logits, axis=0)]


@rs.op(
    "MaskAssembly",
    inputs={"protos": "float32[K,H,W]", "coeffs": "float32[N,K]", "boxes": "float32[N,4]"},
    outputs={"masks": "float32[N,H,W]"},
    atol=1e-5,
    rtol=1e-4,
)
def mask_assembly(protos, coeffs, boxes):
    """Mix prototypes into one soft mask per instance and blank it outside its box."""
    k, h, w = protos.shape
    masks = sigmoid(coeffs @ protos.reshape(k, -1)).reshape(-1, h, w)
    left, top, right, bottom = np.split(boxes[:, :, None], 4, axis=1)
    rows, cols = np.ogrid[:h, :w]
    return masks * ((cols >= left) & (cols < right) & (rows >= top) & (rows < bottom))


@rs.op(
    "Istft", inputs={"spec": "float32[F,257,2]"}, outputs={"wave": "float32[(F-1)*hop]"}, atol=1e-5, rtol=1e-4
)
def istft(spec, *, hop: int = 128):
    """Rebuild audio from centred 512-point Hann spectra by overlap and add."""
    window = np.hanning(513)[:-1].astype(np.float32)
    pieces = np.fft.irfft(spec[..., 0] + 1j * spec[..., 1], n=512) * window
    wave = np.zeros((len(spec) - 1) * hop + 512, np.float32)
    envelope = np.zeros_like(wave)
    for i in range(len(spec)):
        wave[i * hop : i * hop + 512] += pieces[i]
        envelope[i * hop : i * hop + 512] += window**2
    return wave[256:-256] / envelope[256:-256]


@rs.op(
    "CartToPolar", inputs={"points": "float32[P,4]"}, outputs={"out": "float32[P,4]"}, atol=1e-5, rtol=1e-5
)
def cart_to_polar(points):
    """Express lidar returns as range, azimuth, elevation and reflectance."""
    x, y, z, reflectance = points.T
    distance = np.linalg.norm(points[:, :3], axis=1)
    return np.stack([distance, np.arctan2(y, x), np.arctan2(z, np.hypot(x, y)), reflectance], axis=1)


def make_rois(rng, big):
    c, side, n = (128, 40, 64) if big else (5, 13, 3)
    return [randn(rng, c, side, side), rectangles(rng, n, 16 * side)]


def make_gru(rng, big):
    t, i, u = (100, 64, 128) if big else (9, 7, 11)
    return [randn(rng, t, i), randn(rng, 3 * u, i) / i**0.5, randn(rng, 3 * u, u) / u**0.5, randn(rng, 3 * u)]


def make_classes(rng, big):
    c, h, w = (19, 256, 512) if big else (5, 9, 27)
    return [randn(rng, c, h, w), rng.integers(0, 256, (c, 3), dtype=np.uint8)]


def make_masks(rng, big):
    k, side, n = (32, 160, 20) if big else (6, 21, 3)
    return [randn(rng, k, side, side), randn(rng, n, k) / 2, rectangles(rng, n, side)]


def area_rival(bgr):
    import cv2 as cv

    cv.setNumThreads(1)
    h, w = bgr.shape[0] // 2, bgr.shape[1] // 2
    small, planes = np.empty((h, w, 3), np.uint8), list(np.empty((3, h, w), np.uint8))
    out = np.empty((3, h, w), np.float32)
    gains, shifts = (1 / IMAGENET_STD).tolist(), (-IMAGENET_MEAN / IMAGENET_STD).tolist()

    def run():
        cv.split(cv.resize(bgr, (w, h), dst=small, interpolation=cv.INTER_AREA), planes)
        for c in range(3):
            cv.addWeighted(planes[2 - c], gains[c], planes[2 - c], 0, shifts[c], dst=out[c], dtype=cv.CV_32F)
        return out

    return run


def roi_rival(fmap, rois):
    step = node(
        "RoiAlign", "x rois n", output_height=7, output_width=7, sampling_ratio=2, spatial_scale=0.0625
    )
    return with_ort([step], {"x": fmap[None], "rois": rois}, {"n": np.zeros(len(rois), np.int64)})


def gru_rival(x, w, r, bias):
    step = node("GRU", "x w r b", hidden_size=r.shape[1], linear_before_reset=1)
    return with_ort([step], {"x": x[:, None]}, {"w": w[None], "r": r[None], "b": np.r_[bias, 0 * bias][None]})


def positions_rival(x):
    """An exported model holds the table as a constant."""
    table = sine_positions.evaluate([np.zeros_like(x[:1])], sine_positions.coerce_attrs({}))[0]
    fixed = {"gain": np.float32(x.shape[2] ** 0.5), "table": table}
    return with_ort([node("Mul", "x gain", "scaled"), node("Add", "scaled table")], {"x": x}, fixed)


def colours_rival(logits, palette):
    steps = [node("ArgMax", "x", "label", axis=0, keepdims=0), node("Gather", "palette label")]
    return with_ort(steps, {"x": logits}, {"palette": palette})


def masks_rival(protos, coeffs, boxes):
    k, h, w = protos.shape
    steps = [
        node("MatMul", "coeffs protos", "flat"),
        node("Reshape", "flat dims", "mixed"),
        node("Sigmoid", "mixed", "soft"),
        node("Split", "boxes", "l t r b", axis=1, num_outputs=4),
    ]
    for axis, low, high in ("xlr", "ytb"):
        steps += [
            node("GreaterOrEqual", f"{axis} {low}", f"{axis}_from"),
            node("Less", f"{axis} {high}", f"{axis}_to"),
            node("And", f"{axis}_from {axis}_to", f"{axis}_in"),
            node("Cast", f"{axis}_in", f"{axis}_gate", to=1),
        ]
    steps += [node("Mul", "soft x_gate", "strip"), node("Mul", "strip y_gate")]
    feeds = {"protos": protos.reshape(k, -1), "coeffs": coeffs, "boxes": boxes[:, :, None]}
    fixed = {"dims": [-1, h, w], "x": np.arange(w, dtype="f4"), "y": np.arange(h, dtype="f4")[:, None]}
    return with_ort(steps, feeds, fixed)


GRAY = photos((480, 640), (31, 45))
CASES = [
    Case(bilateral, {}, GRAY, with_cv(lambda cv, dst, img: cv.bilateralFilter(img, 5, 25, 3, dst=dst))),
    Case(harris, {}, GRAY, with_cv(lambda cv, dst, img: cv.cornerHarris(img, 3, 3, 0.04, dst=dst))),
    Case(area_normalise, {}, photos((720, 1280, 3), (26, 42, 3)), area_rival),
    Case(roi_align, {}, make_rois, roi_rival),
    Case(gru, {}, make_gru, gru_rival),
    Case(sine_positions, {}, noise([(1, 500, 256)], [(2, 11, 18)]), positions_rival),
    Case(segment_colours, {}, make_classes, colours_rival),
    Case(mask_assembly, {}, make_masks, masks_rival),
    Case(istft, {}, noise([(376, 257, 2)], [(9, 257, 2)])),
    Case(cart_to_polar, {}, lambda rng, big: [lidar(rng, 120000 if big else 77)]),
]
