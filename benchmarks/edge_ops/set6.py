"""Ten everyday edge operators, written with no knowledge of the compiler."""

import sys
from pathlib import Path

import numpy as np

import rknn_sobel as rs

sys.path.insert(0, str(Path(__file__).parent))
from peers import Case, node, noise, photo, photos, randn, with_cv, with_ort


@rs.op("NearestResize", inputs={"img": "uint8[H,W,3]"}, outputs={"out": "uint8[height,width,3]"})
def nearest_resize(img, *, height: int = 320, width: int = 512):
    """Change a picture's size by copying pixels, without mixing any."""
    rows = np.arange(height) * img.shape[0] // height
    cols = np.arange(width) * img.shape[1] // width
    return img[np.ix_(rows, cols)]


@rs.op("BoxBlur", inputs={"img": "uint8[H,W]"}, outputs={"out": "uint8[H,W]"}, atol=1)
def box_blur(img, *, ksize: int = 21):
    """Average over a large square with running sums and mirrored borders."""
    r = ksize // 2
    sums = np.pad(img, (r + 1, r), mode="reflect").astype(np.int32).cumsum(axis=0)
    sums = (sums[ksize:] - sums[:-ksize]).cumsum(axis=1)
    return np.rint((sums[:, ksize:] - sums[:, :-ksize]) / ksize**2).astype(np.uint8)


@rs.op("GammaCorrect", inputs={"img": "uint8[H,W,3]"}, outputs={"out": "uint8[H,W,3]"}, atol=1)
def gamma_correct(img, *, gamma: float = 2.2):
    """Lift the shadows of a dim frame through a power curve."""
    curve = np.round(255 * np.power(np.linspace(0, 1, 256), 1 / gamma)).astype(np.uint8)
    return curve[img]


@rs.op("Census", inputs={"img": "uint8[H,W]"}, outputs={"codes": "int32[H,W]"})
def census(img):
    """Describe each pixel for stereo matching by one bit for each darker neighbour within 5x5."""
    h, w = img.shape
    padded = np.pad(img, 2, mode="edge")
    codes = np.zeros((h, w), dtype=np.int32)
    for dy, dx in np.ndindex(5, 5):
        if (dy, dx) != (2, 2):
            codes <<= 1
            codes |= padded[dy : dy + h, dx : dx + w] < img
    return codes


@rs.op(
    "ChannelSoftmax",
    inputs={"x": "float32[N,C,H,W]"},
    outputs={"out": "float32[N,C,H,W]"},
    atol=1e-6,
    rtol=1e-4,
)
def channel_softmax(x):
    """Turn a segmentation head's planes into class probabilities at every pixel."""
    out = np.exp(x - np.amax(x, axis=1, keepdims=True))
    out /= out.sum(axis=1, keepdims=True)
    return out


@rs.op(
    "CausalConv1d",
    inputs={"x": "float32[N,C,T]", "weight": "float32[F,C,K]", "bias": "float32[F]"},
    outputs={"out": "float32[N,F,T]"},
    atol=1e-4,
    rtol=1e-4,
)
def causal_conv1d(x, weight, bias, *, dilation: int = 2):
    """Run a temporal network's dilated convolution over past samples only, followed by ReLU."""
    steps, taps = x.shape[-1], weight.shape[-1]
    past = np.pad(x, ((0, 0), (0, 0), ((taps - 1) * dilation, 0)))
    shifted = np.stack([past[..., k * dilation : k * dilation + steps] for k in range(taps)], axis=2)
    out = np.tensordot(weight, shifted, axes=([1, 2], [1, 2])).swapaxes(0, 1)
    return np.maximum(out + bias[:, None], 0)


@rs.op(
    "CenterNetPeaks",
    inputs={"heat": "float32[C,H,W]", "size": "float32[2,H,W]", "offset": "float32[2,H,W]"},
    outputs={"found": "float32[k,6]"},
    atol=1e-4,
    rtol=1e-5,
)
def centernet_peaks(heat, size, offset, *, k: int = 100, stride: int = 4):
    """List the k strongest local maxima of the class heatmaps as corners, score and class."""
    _, h, w = heat.shape
    padded = np.pad(heat, ((0, 0), (1, 1), (1, 1)))
    pooled = np.max([padded[:, i : i + h, j : j + w] for i in range(3) for j in range(3)], axis=0)
    scores = (heat * (heat == pooled)).ravel()
    top = np.argpartition(-scores, k)[:k]
    top = top[np.argsort(-scores[top])]
    label, ys, xs = np.unravel_index(top, heat.shape)
    centre, half = np.stack([xs, ys]) + offset[:, ys, xs], size[:, ys, xs] / 2
    rows = np.vstack([(centre - half) * stride, (centre + half) * stride, scores[top], label])
    return rows.T.astype(np.float32)


@rs.op("SampleTopP", inputs={"logits": "float32[V]", "draw": "float32[1]"}, outputs={"token": "int32[1]"})
def sample_top_p(logits, draw, *, p: float = 0.9, temperature: float = 0.8):
    """Choose the next token among the likeliest that make up mass p, given a uniform draw."""
    order = np.argsort(logits)[::-1]
    probs = np.exp((logits[order] - logits.max()) / temperature)
    probs /= probs.sum()
    probs[np.cumsum(probs) - probs >= p] = 0
    cdf = np.cumsum(probs)
    return order[np.searchsorted(cdf, draw * cdf[-1])].astype(np.int32)


@rs.op("Cmvn", inputs={"feats": "float32[B,T,M]"}, outputs={"out": "float32[B,T,M]"}, atol=1e-4, rtol=1e-4)
def cmvn(feats, *, eps: float = 1e-9):
    """Give every band of an utterance zero mean and unit spread over time."""
    return (feats - feats.mean(axis=1, keepdims=True)) / (feats.std(axis=1, keepdims=True) + eps)


@rs.op(
    "BevPool",
    inputs={"context": "float32[C,H,W]", "depth": "float32[D,H,W]", "ground": "float32[D,H,W,2]"},
    outputs={"bev": "float32[C,side,side]"},
    atol=1e-4,
    rtol=1e-4,
)
def bev_pool(context, depth, ground, *, side: int = 128, cell: float = 0.5):
    """Spread camera features along their rays by depth probability and sum them into ground cells."""
    lifted = depth[..., None] * np.moveaxis(context, 0, -1)
    ij = np.floor(ground / cell).astype(np.int32) + side // 2
    inside = np.all((ij >= 0) & (ij < side), axis=-1)
    slot = np.where(inside, ij[..., 1] * side + ij[..., 0], side * side)
    bev = np.zeros((side * side + 1, len(context)), np.float32)
    np.add.at(bev, slot.ravel(), lifted.reshape(-1, len(context)))
    return bev[:-1].T.reshape(-1, side, side)


def make_conv(rng, big):
    n, c, f, t = (1, 64, 64, 1000) if big else (2, 5, 7, 29)
    return [randn(rng, n, c, t), randn(rng, f, c, 3) / (3 * c) ** 0.5, randn(rng, f)]


def make_centres(rng, big):
    c, h, w = (20, 128, 128) if big else (3, 21, 29)
    heat = (rng.permutation(c * h * w).reshape(c, h, w) / (c * h * w)) ** 20
    size = rng.uniform(2, 30, (2, h, w)).astype(np.float32)
    return [heat.astype(np.float32), size, rng.random((2, h, w), np.float32)]


def make_sampling(rng, big):
    ranks = rng.permutation(32000 if big else 211) + 1
    return [(12 - 1.2 * np.log(ranks)).astype(np.float32), rng.random(1, np.float32)]


def make_speech(rng, big):
    return [photo(rng, (1, 1000, 80) if big else (2, 31, 13)).astype(np.float32) / 16 - 14]


def make_frustum(rng, big):
    c, d, h, w = (64, 59, 16, 44) if big else (5, 9, 3, 11)
    depth = np.exp(2 * randn(rng, d, h, w))
    reach, _, slope = np.meshgrid(np.linspace(1, 40, d), range(h), np.linspace(-0.7, 0.7, w), indexing="ij")
    ground = np.stack([reach, reach * slope], axis=-1) + rng.normal(0, 0.1, (d, h, w, 2))
    return [randn(rng, c, h, w), depth / depth.sum(axis=0), ground.astype(np.float32)]


CURVE = np.round(255 * (np.arange(256) / 255) ** (1 / 2.2)).astype(np.uint8)


@with_cv
def nearest_rival(cv, dst, img):
    return cv.resize(img, (512, 320), dst=dst, interpolation=cv.INTER_NEAREST)


def softmax_rival(x):
    return with_ort([node("Softmax", "x", axis=1)], {"x": x})


def conv_rival(x, weight, bias):
    steps = [node("Conv", "x w b", "c", dilations=[2], pads=[4, 0]), node("Relu", "c")]
    return with_ort(steps, {"x": x}, {"w": weight, "b": bias})


def cmvn_rival(feats):
    return with_ort([node("MeanVarianceNormalization", "x", axes=[1])], {"x": feats})


HD = photos((720, 1280, 3), (37, 53, 3))
CASES = [
    Case(nearest_resize, {}, HD, nearest_rival),
    Case(
        box_blur,
        {},
        photos((720, 1280), (37, 53)),
        with_cv(lambda cv, dst, img: cv.blur(img, (21, 21), dst=dst)),
    ),
    Case(gamma_correct, {}, HD, with_cv(lambda cv, dst, img: cv.LUT(img, CURVE, dst=dst))),
    Case(census, {}, photos((480, 640), (37, 53))),
    Case(channel_softmax, {}, noise([(1, 19, 128, 256)], [(2, 5, 7, 19)]), softmax_rival),
    Case(causal_conv1d, {}, make_conv, conv_rival),
    Case(centernet_peaks, {}, make_centres),
    Case(sample_top_p, {}, make_sampling),
    Case(cmvn, {}, make_speech, cmvn_rival),
    Case(bev_pool, {}, make_frustum),
]
