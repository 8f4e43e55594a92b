"""Each row of the table against NumPy. A new row is tested with no change here."""

import itertools

import numpy as np
import pytest

from rknn_sobel.graph import Range
from rknn_sobel.graph.operations import CONVERSIONS, OPERATIONS, PRIMITIVES
from tests import tier1

UFUNCS = [row for row in OPERATIONS.values() if row.name not in (*CONVERSIONS, "where", "fma")]
DECOMPOSED = [row for row in UFUNCS if row.name not in PRIMITIVES]
SAMPLES = {
    "bool": [[False], [True], [False, True]],
    "uint8": [[1, 2, 7], [3], [1, 5]],
    "int32": [[1, 2, 7], [-9, -5, -2], [-4, 3, 6]],
    "float32": [[0.25, 1.5, 7], [-9, -2.5], [-4, 0, 6], [-np.inf, 1, np.inf], [np.nan, 2]],
}


@pytest.mark.parametrize("row", UFUNCS, ids=lambda row: row.name)
def test_the_range_holds_every_result(row):
    for dtype in (dtype for dtype in SAMPLES if np.dtype(dtype).kind in row.kinds):
        for lists in itertools.product(SAMPLES[dtype], repeat=row.numpy.nin):
            if row.name in ("shl", "shr") and min(lists[1]) < 0:
                continue
            operands = np.meshgrid(*(np.array(values, dtype) for values in lists))
            with np.errstate(all="ignore"):
                result = row.numpy(*operands)
            claimed = row.range(result.dtype, *map(Range.of_values, operands)).stored_as(result.dtype)
            numbers = result[result == result]
            assert claimed.nan or numbers.size == result.size, (dtype, lists)
            assert ((claimed.low <= numbers) & (numbers <= claimed.high)).all(), (dtype, lists)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("backend", ["cpu", "opencl"])
def test_every_decomposition_on_a_backend(backend, dtype):
    """Beyond these sizes, some of the formulas overflow a little before the function does."""
    a, b = ("np.where(abs(a) < 80, a, a * np.inf)", "np.where(abs(b) < 80, b, b * np.inf)")
    cases = [
        tier1.Case(f"np.{row.numpy.__name__}({', '.join([a, b][: row.numpy.nin])})", dtype)
        for row in DECOMPOSED
    ]
    tolerance = {"float16": 2e-3, "float32": 4e-6, "float64": 1e-14}[dtype]
    assert tier1.wrong_cases(cases, backend, denormals=False, rtol=tolerance, atol=tolerance / 10) == []
