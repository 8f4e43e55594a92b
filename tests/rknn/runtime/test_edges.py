"""librs_edges.so, on descriptors like the real runtime's. tests/contract/test_native_values.py has those."""

import numpy as np
import pytest

from rknn_sobel.rknn import bundle_tools
from rknn_sobel.rknn.manifest import Tensor
from rknn_sobel.rknn.runtime.edges import Edges
from rknn_sobel.rknn.runtime.ffi import ffi
from rknn_sobel.spec.native import NativeTensor, Quantization

NHWC, NC1HWC2, UNDEFINED = 1, 2, 3
PAIR = Quantization(0.93, -101)


@pytest.fixture(scope="module")
def edges():
    return Edges(bundle_tools.edges())


def attrs(shape, stored, fmt, dims=None, **fields):
    """The plain and the native attributes of an input that lies in memory as ``stored`` does."""
    plain = [shape[axis] for axis in (0, 2, 3, 1)] if len(shape) == 4 else shape
    common = {"type": 2 if stored.dtype == np.int8 else 1, "n_dims": len(shape), "n_elems": np.prod(shape)}
    common |= {"dims": plain, "fmt": NHWC if len(shape) == 4 else UNDEFINED}
    native = {
        "fmt": fmt,
        "dims": dims or plain,
        "n_dims": len(dims or plain),
        "size_with_stride": stored.nbytes,
    }
    native |= {"qnt_type": 2, "scale": PAIR.scale, "zp": PAIR.zero_point}
    return ffi.new("rknn_tensor_attr *", common), ffi.new("rknn_tensor_attr *", common | native | fields)


def entry(shape, **fields):
    return Tensor("x", "float32", (shape,), "x", (shape,), move_channels_last=len(shape) == 4, **fields)


def rounded(values, dtype):
    return NativeTensor(values.shape, np.dtype(dtype)).store(values, PAIR)


def in_both_orders(x):
    return x, np.moveaxis(np.ascontiguousarray(np.moveaxis(x, 1, -1)), -1, 1)


@pytest.mark.parametrize(
    ("source", "dtype"), [("uint8", "float16"), ("float32", "float16"), ("float32", "int8")]
)
@pytest.mark.parametrize("shape", [(2, 3, 5, 13), (1, 1, 40, 56), (1, 4, 3, 1100), (1, 2, 1, 1)], ids=str)
@pytest.mark.parametrize("is_normalised", [False, True])
def test_a_picture_is_normalised_and_its_rows_are_padded(edges, shape, source, dtype, is_normalised):
    x = np.random.default_rng(0).uniform(0, 255, shape).astype(source)
    mean, std = (
        np.float32(each)[: shape[1] * is_normalised] for each in ([12.5, 3, 99, 7], [0.7, 1.3, 2, 3])
    )
    pixels, width = np.moveaxis(x, 1, -1).astype(np.float32), -(-shape[3] // 8) * 8
    padding = ((0, 0), (0, 0), (0, width - shape[3]), (0, 0))
    expected = rounded(np.pad((pixels - mean) / std if is_normalised else pixels, padding), dtype)
    described = entry(shape, mean=tuple(mean), std=tuple(std))
    for given in in_both_orders(x):
        assert (
            edges.pack(described, attrs(shape, expected, NHWC, w_stride=width), given).tobytes()
            == expected.tobytes()
        )


@pytest.mark.parametrize(("dtype", "block"), [("float16", 8), ("float16", 4), ("int8", 16), ("int8", 8)])
@pytest.mark.parametrize("shape", [(2, 21, 3, 5), (1, 32, 17, 9), (2, 5, 1, 1)], ids=str)
def test_features_go_into_blocks_whose_planes_have_no_padding(edges, shape, dtype, block):
    x = np.random.default_rng(0).uniform(-40, 255, shape).astype(np.float32)
    expected = NativeTensor(shape, np.dtype(dtype), block).store(x, PAIR)[:, :, : shape[2] * shape[3]]
    forms = attrs(shape, expected, NC1HWC2, [*expected.shape[:2], *shape[2:], block], w_stride=shape[3])
    for given in in_both_orders(x):
        assert edges.pack(entry(shape), forms, given).tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", ["float16", "int8"])
@pytest.mark.parametrize("source", ["uint8", "float32", "float64"])
def test_any_other_rank_is_dense(edges, source, dtype):
    x = np.random.default_rng(0).uniform(0, 255, (37, 41, 3)).astype(source)
    expected = rounded(x.astype(np.float32), dtype)
    assert edges.pack(entry(x.shape), attrs(x.shape, expected, UNDEFINED), x).tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    "change",
    [
        {"fmt": 0},
        {"type": 4},
        {"w_stride": 7},
        {"h_stride": 9},
        {"size_with_stride": 400},
        {"dims": [1, 8, 8, 4]},
    ],
    ids=str,
)
def test_a_form_that_is_not_known_is_left_to_the_runtime(edges, change):
    x = np.zeros((1, 3, 8, 8), np.float32)
    plain, native = attrs(x.shape, x.astype(np.float16), NHWC, w_stride=8)
    assert edges.pack(entry(x.shape), (plain, native), x) is not None
    for name, value in change.items():
        setattr(native, name, value)
    assert edges.pack(entry(x.shape), (plain, native), x) is None


def test_every_float16_is_read_exactly(edges):
    halves = np.arange(2**16 - 3, dtype=np.uint16).view(np.float16)
    np.testing.assert_array_equal(edges.unpack(halves), halves.astype(np.float32))
