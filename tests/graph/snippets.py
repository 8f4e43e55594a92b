"""Makes an op of a line or two of NumPy, and holds its graph to what NumPy gives."""

import numpy as np
import pytest

from rknn_sobel.graph import trace_for
from tests import tier1
from tests.conformance.random_specs.traced import compile_graph

WINDOWS = "from numpy.lib.stride_tricks import sliding_window_view\n"


def make(text, arrays, *, fixed=False, result="...", **options):
    """``text`` is an expression of the named arrays, or statements that assign ``y``.

    Sizes are named by their values, so that equal ones are known to be equal; or they are ``fixed``.
    """
    body = text if "y = " in text else f"y = {text}"
    scope = {"np": np, **{name: array.copy() for name, array in arrays.items()}}
    with np.errstate(all="ignore"):
        exec(WINDOWS + body, scope)
    expected = np.asarray(scope["y"])
    inputs = {
        name: f"{array.dtype}[{','.join(str(size) if fixed else f'S{size}' for size in array.shape)}]"
        for name, array in arrays.items()
    }
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    decorator = f"@rs.op('Snippet', {inputs}, {{'y': '{expected.dtype}[{result}]'}}, **{options})"
    op = tier1.from_source(f"{WINDOWS}{decorator}\ndef snippet({', '.join(arrays)}):\n{lines}    return y\n")
    return op, expected


def graph_of(text, arrays, **options):
    return trace_for(make(text, arrays, **options)[0], None, [array.shape for array in arrays.values()])


def run(text, arrays, **options):
    return compile_graph(make(text, arrays, **options)[0])(*arrays.values())


def check(text, arrays, **options):
    op, expected = make(text, arrays, **options)
    actual = compile_graph(op)(*arrays.values())
    assert actual.shape == expected.shape, text
    wrong = op.mismatches(np.atleast_1d(expected), np.atleast_1d(actual))
    assert not wrong.any(), (
        f"{text}: {actual[wrong.reshape(actual.shape)]}, not {expected[wrong.reshape(actual.shape)]}"
    )


def quick(values, *chosen):
    """The parameters, of which all but the chosen are for the long run."""
    return [value if value in chosen else pytest.param(value, marks=pytest.mark.long) for value in values]


def noise(shape, dtype, low=0, high=100, seed=0):
    values = np.random.default_rng(seed).uniform(low, high, shape)
    return (values if np.dtype(dtype).kind == "f" else np.floor(values)).astype(dtype)


def extremes(shape, dtype, seed=0):
    """With many ties, and for floats NaN, the infinities and both zeros."""
    return np.random.default_rng(seed).choice(tier1.edge_values(dtype), shape)
