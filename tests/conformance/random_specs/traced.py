"""The traced graph as a backend of its own, which tells the tracer's faults from a real backend's.

It evaluates the graph with NumPy, and on the way asserts all that the graph promises to backends.
"""

import numpy as np

from rknn_sobel.compiled import CompiledOp
from rknn_sobel.graph import Scatter, Sort
from rknn_sobel.oracle.interpreter import Interpreter
from rknn_sobel.spec import Dim


def compile_graph(op, attrs=None):
    def kernel_for(graph):
        def kernel(inputs, outputs, binding):
            results = _StrictInterpreter(graph, inputs, binding.attrs).run().outputs
            for target, result in zip(outputs, results, strict=True):
                target[...] = result

        return kernel

    return CompiledOp(op, op.coerce_attrs(attrs), "graph", kernel_for)


class _StrictInterpreter(Interpreter):
    def _stage(self, stage):
        values, flags = super()._stage(stage)
        assert values.dtype == stage.dtype, stage
        assert _is_within(values, stage.range), f"{stage} leaves {stage.range}"
        if isinstance(stage, Sort):
            assert stage.body.dtype.name in ("int32", "int64"), f"{stage} has keys of {stage.body.dtype}"
            start, stop = self.index(stage.start), self.index(stage.stop)
            assert 0 <= start < stop <= values.shape[-1], f"{stage} has the ranks {start}:{stop}"
        if isinstance(stage, Scatter):
            assert (stage.place.dtype, stage.value.dtype) == (np.int32, stage.dtype), stage
            places = self._over(stage.over, stage.place)[0]
            assert places.max() < values.size, f"{stage} writes out of bounds"
            repeats = np.unique(places[places >= 0], return_counts=True)[1] > 1
            assert not (stage.is_unique and repeats.any()), f"{stage} updates an element twice"
            valid = places >= 0
            for axis in stage.apart:
                along = np.indices(places.shape)[list(stage.over).index(axis)]
                pairs = np.unique(np.stack([places[valid], along[valid]]), axis=1)
                assert pairs.shape[1] == repeats.size, f"{stage} collides along {axis}"
        return values, flags

    def expr(self, expr, known):
        operands = [known[arg][0] for arg in expr.args]
        if expr.op == "load":
            for item, size in zip(expr.index, self.buffers[expr.value.name][0].shape, strict=True):
                at = self.index(item) if isinstance(item, Dim) else known[item][0]
                assert np.min(at) >= 0 and np.max(at) < size, f"{expr} is out of bounds"
            if isinstance(sort := expr.value, Sort):
                is_ranked = self.index(sort.start) <= np.min(at) and np.max(at) < self.index(sort.stop)
                assert is_ranked, f"{expr} loads a rank that {sort} leaves out"
        elif expr.op in ("floordiv", "mod"):
            assert not np.isin(operands[1], (0, -1)).any(), f"{expr} divides by 0 or -1"
        elif expr.op in ("shl", "shr"):
            assert np.isin(operands[1], range(8 * expr.dtype.itemsize)).all(), f"{expr} shifts too far"
        values, flags = super().expr(expr, known)
        assert np.asarray(values).dtype == expr.dtype, expr
        assert _is_within(np.asarray(values), expr.range), f"{expr} leaves {expr.range}"
        return values, flags


def _is_within(values, promised):
    if values.dtype.kind != "f":
        return promised.low <= int(values.min()) and int(values.max()) <= promised.high
    numbers = values[values == values].astype(np.float64)
    on_grid = np.fmod(numbers[np.isfinite(numbers)], 2.0**promised.step) == 0
    in_bounds = (promised.low <= numbers) & (numbers <= promised.high)
    return (promised.nan or numbers.size == values.size) and on_grid.all() and in_bounds.all()
