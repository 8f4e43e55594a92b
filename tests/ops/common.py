from pathlib import Path

import numpy as np

import rknn_sobel as rs
from tests.conformance.random_specs.traced import compile_graph

EXAMPLES = Path(__file__).parents[2] / "examples" / "ops"


def example(name):
    return rs.load_op(EXAMPLES / f"{name}.py")


def run(op, backend, arrays, attrs=None):
    """The results, as a list. The backend "graph" is the traced graph, evaluated with NumPy."""
    compiled = compile_graph(op, attrs) if backend == "graph" else op.compile(backend, **attrs or {})
    return list(op.split_results(compiled(*arrays)))


def floats(*shape, spread=1.0):
    return (np.random.default_rng(shape).standard_normal(shape) * spread).astype(np.float32)
