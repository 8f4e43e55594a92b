"""Inputs and one-thread rivals shared by the three sets."""

from collections import namedtuple

import numpy as np

Case = namedtuple("Case", "op attrs make peer", defaults=[None])


def randn(rng, *dims):
    """Unit noise in single precision."""
    return rng.normal(size=dims).astype(np.float32)


def noise(large, small):
    """A maker of noise tensors, given one list of shapes for each size."""
    return lambda rng, big: [randn(rng, *dims) for dims in (large if big else small)]


def photo(rng, dims):
    """Shaded waves crossed by hard edges, with some grain."""
    grid = np.indices(dims)
    wave = np.sin(grid[0] / 23 + grid[1] / 41 + 2 * grid[2:].sum(axis=0) + rng.uniform(0, 6))
    tiles = (grid[0] // 11 + grid[1] // 17) % 3 - 1
    return (128 + 70 * wave + 40 * tiles + rng.integers(-12, 13, dims)).astype(np.uint8)


def photos(large, small):
    """A maker of a single photo."""
    return lambda rng, big: [photo(rng, large if big else small)]


def rectangles(rng, n, extent):
    """Rows of left, top, right, bottom inside a square."""
    start = rng.uniform(0, 0.6 * extent, (n, 2))
    return np.c_[start, start + rng.uniform(0.05, 0.38, (n, 2)) * extent].astype(np.float32)


def lidar(rng, n):
    """A street sweep: x, y, z and reflectance."""
    reach, turn = 2 + rng.exponential(14, n), rng.uniform(-np.pi, np.pi, n)
    columns = reach * np.cos(turn), reach * np.sin(turn), rng.normal(-1, 0.6, n), rng.random(n)
    return np.column_stack(columns).astype(np.float32)


def with_cv(job):
    """Turn `job(cv, dst, *inputs)` into a peer that reuses its first result as dst."""

    def prepare(*inputs):
        import cv2 as cv

        cv.setNumThreads(1)
        kept = job(cv, None, *inputs)
        return lambda: job(cv, kept, *inputs)

    return prepare


def node(kind, sources, targets="out", **attributes):
    """One step of a graph, with tensor names separated by single spaces."""
    return kind, sources.split(" "), targets.split(" "), attributes


def with_ort(steps, feeds, weights=None, results="out"):
    """Bind a one-thread ONNX Runtime session to fixed buffers and return its call."""
    import onnxruntime
    from onnx import helper, numpy_helper

    graph = helper.make_graph(
        [helper.make_node(kind, ins, outs, **attributes) for kind, ins, outs, attributes in steps],
        "peer",
        [
            helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for key, value in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(key) for key in results.split()],
        [numpy_helper.from_array(np.asarray(value), key) for key, value in (weights or {}).items()],
    )
    proto = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    config = onnxruntime.SessionOptions()
    config.intra_op_num_threads = config.inter_op_num_threads = 1
    runner = onnxruntime.InferenceSession(proto.SerializeToString(), config)
    kept, io = runner.run(None, feeds), runner.io_binding()
    for key, value in feeds.items():
        io.bind_cpu_input(key, value)
    for key, value in zip(results.split(), kept, strict=True):
        io.bind_ortvalue_output(key, onnxruntime.OrtValue.ortvalue_from_numpy(value))

    def run():
        runner.run_with_iobinding(io)
        return kept[0] if len(kept) == 1 else tuple(kept)

    return run
