"""ONNX's DeformConv on images: a convolution whose taps each move by a (y, x) ``offset`` of their own.

The shape of ``w`` gives the kernel's size, and that of ``offset`` the output's.
"""

import numpy as np

import rknn_sobel as rs


@rs.op(
    "DeformConv",
    inputs={
        "x": "float32[N,C,H,W]",
        "w": "float32[M,C//group,Kh,Kw]",
        "offset": "float32[N,offset_group*Kh*Kw*2,Ho,Wo]",
        "bias": "float32[M]",
        "mask": "float32[N,offset_group*Kh*Kw,Ho,Wo]",
    },
    outputs={"y": "float32[N,M,Ho,Wo]"},
    atol=1e-4,  # a backend adds the products in an order of its own
    rtol=1e-4,
    example=[(1, 4, 10, 12), (6, 4, 3, 3), (1, 18, 8, 10)],
)
def deform_conv(
    x: np.ndarray,
    w: np.ndarray,
    offset: np.ndarray,
    bias: np.ndarray | None = None,
    mask: np.ndarray | None = None,
    *,
    dilations: tuple[int, ...] = (1, 1),
    group: int = 1,
    kernel_shape: tuple[int, ...] = (),
    offset_group: int = 1,
    pads: tuple[int, ...] = (0, 0, 0, 0),
    strides: tuple[int, ...] = (1, 1),
) -> np.ndarray:
    batch, kernel, out = x.shape[0], w.shape[2:], offset.shape[2:]
    taps = (batch, offset_group, *kernel, *out)
    moves = offset.reshape(batch, offset_group, *kernel, 2, *out)

    def positions(axis: int) -> np.ndarray:
        """Where each tap lies along one axis of the image, before it moves: [kernel, out]."""
        starts = np.arange(out[axis]) * strides[axis] - pads[axis]
        return (np.arange(kernel[axis])[:, None] * dilations[axis] + starts).astype(np.float32)

    rows = positions(0)[:, None, :, None] + moves[:, :, :, :, 0]
    columns = positions(1)[None, :, None, :] + moves[:, :, :, :, 1]
    samples = _bilinear(x.reshape(batch, offset_group, -1, *x.shape[2:]), rows, columns)
    if mask is not None:
        samples = samples * mask.reshape(taps)[..., None]

    patches = np.moveaxis(samples, -1, 2).reshape(batch, group, -1, out[0] * out[1])
    y = (w.reshape(group, w.shape[0] // group, -1) @ patches).reshape(batch, -1, *out)
    return y if bias is None else y + bias[:, None, None]


def _bilinear(x: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """``x[N,G,c,H,W]`` at the points ``[N,G,Kh,Kw,Ho,Wo]``, with ``c`` last. Outside the image it is 0."""
    batch, groups, _, height, width = x.shape
    image = np.pad(x, ((0, 0), (0, 0), (0, 0), (1, 2), (1, 2)))
    n, g = np.arange(batch).reshape(-1, 1, 1, 1, 1, 1), np.arange(groups).reshape(-1, 1, 1, 1, 1)
    terms = [
        image[n, g, :, row, column] * (row_weight * column_weight)[..., None]
        for row, row_weight in _neighbours(rows, height)
        for column, column_weight in _neighbours(columns, width)
    ]
    return sum(terms[1:], terms[0])


def _neighbours(position: np.ndarray, size: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The two pixels around a position, as indices into the padded image, each with its weight."""
    position = np.minimum(np.fmax(position, -1), size)  # NaN counts as outside
    whole = np.floor(position)
    index, t = whole.astype(np.int32) + 1, position - whole
    return [(index, 1 - t), (index + 1, t)]
