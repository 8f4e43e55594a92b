"""How far a spec's results move when its float arithmetic rounds otherwise.

Another math library, a fused multiply-add and another order of summing each change last bits. Most results
then move by a last bit too. An ill-conditioned one, or one behind a threshold, may move by any amount. This
finds out which by Monte Carlo arithmetic: it runs the graph with noise in each rounded value.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rknn_sobel.graph import Expr, Graph, Reduce, Scan, Scatter, Stage
from rknn_sobel.graph.operations import APPROXIMATE
from rknn_sobel.oracle.interpreter import Flagged, Interpreter
from rknn_sobel.spec import Attrs, Dim

_ROUNDED = frozenset({"add", "sub", "mul", "div", "sqrt", "hypot", "cast"}) | APPROXIMATE
_ABSOLUTE_ERROR = ("sin", "cos")  # reducing the argument loses the relative accuracy near their zeros
_MOST_NOISE = 2.0**-9  # two last bits of a float16
_SAFETY = 4  # a few runs do not meet the worst case
_NO_DIGIT = 0.1  # a value that moves by this share of itself has no correct digit


def margins(
    graph: Graph, arrays: Sequence[np.ndarray], attrs: Attrs, plain: Sequence[np.ndarray], ulps: Sequence[int]
) -> Iterator[list[np.ndarray]]:
    """How far each value of ``plain``, the graph's results, may be off. They grow with each run.

    Each run has noise of one of the ``ulps``, in units in the last place.
    """
    spreads = [np.zeros(result.shape) for result in plain]
    for seed, level in enumerate(ulps):
        noisy = _NoisyInterpreter(graph, arrays, attrs, level, seed).run().outputs
        spreads = [np.maximum(s, distance(a, b)) for s, a, b in zip(spreads, plain, noisy, strict=True)]
        yield [
            np.where(spread > _NO_DIGIT * magnitude(result), np.inf, spread) * _SAFETY
            for spread, result in zip(spreads, plain, strict=True)
        ]


def magnitude(values: np.ndarray) -> np.ndarray:
    """0 for what is not finite."""
    return np.abs(np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0))


def distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """0 between two NaNs or two equal infinities, and infinite from either to anything else."""
    with np.errstate(all="ignore"):
        gaps = np.abs(a.astype(np.float64) - b.astype(np.float64))
    gaps = np.where(np.isnan(gaps), np.inf, np.maximum(gaps, a.dtype.kind != "f"))  # int64 outruns float64
    return np.where((a == b) | ((a != a) & (b != b)), 0.0, gaps)


class _NoisyInterpreter(Interpreter):
    def __init__(
        self, graph: Graph, arrays: Sequence[np.ndarray], attrs: Attrs, ulps: int, seed: int
    ) -> None:
        super().__init__(graph, arrays, attrs)
        self._ulps, self._generator = ulps, np.random.default_rng(seed)
        self._salt = self._generator.integers(2**62, dtype=np.uint64) * np.uint64(4) + np.uint64(1)
        self._terms: tuple[Expr, int] | None = None  # of the sum or product at hand, and how many results
        self._growth = 0.0  # how many roundings its error is worth

    def expr(self, expr: Expr, known: dict[Expr, Flagged]) -> tuple[Any, np.ndarray]:
        values, flags = super().expr(expr, known)
        if expr.dtype.kind != "f" or expr.op not in _ROUNDED:
            return values, flags
        values, operands = np.asarray(values), [known[arg][0] for arg in expr.args]
        scale = np.abs(values)
        if expr.op == "cast":
            scale = scale * (values != operands[0])
        elif expr.op in ("add", "sub"):
            scale = np.maximum(*map(np.abs, operands))
        elif expr.op in _ABSOLUTE_ERROR:
            scale = np.maximum(scale, np.minimum(np.abs(operands[0]), 1))
        if expr.op in ("add", "sub", "mul"):
            scale = scale * ~(_is_short(values) & _is_short(operands[0]) & _is_short(operands[1]))
        return self._moved(values, scale, self._hashed(values, operands[0])), flags

    def _stage(self, stage: Stage) -> Flagged:
        self._terms, self._growth = None, 0.0
        if isinstance(stage, Reduce | Scan | Scatter) and stage.op in ("add", "mul"):
            axes = [n for axis, n in zip(stage.axes, stage.shape, strict=True) if _is_kept(stage, axis)]
            results = math.prod(extent.evaluate(self.names) for extent in axes)
            self._terms = (stage.roots[-1], results) if stage.dtype.kind == "f" else None
        values, flags = super()._stage(stage)
        if self._terms is None:
            return values, flags
        noise = self._growth * self._generator.uniform(-1, 1, values.shape)
        return self._moved(values, np.abs(values), noise), flags

    def _over(self, extents: Mapping[str, Dim], root: Expr) -> Flagged:
        """A sum's error goes with the sum of its terms' sizes, so they all move one way."""
        values, flags = super()._over(extents, root)
        if self._terms is None or root is not self._terms[0] or not values.size:
            return values, flags
        # A graph sums float16 in float32. Along an outer axis NumPy does not.
        is_half = root.op == "cast" and root.args[0].dtype == np.float16
        own = float(np.finfo(values.dtype).eps)
        count, eps = values.size / self._terms[1], float(np.finfo(np.float16).eps) if is_half else own
        if (values == np.rint(values)).all() and float(np.abs(values).max()) * count * eps < 1:
            return values, flags
        self._growth = 1 + math.sqrt(count) / 4 + count * count * eps / 16  # a running sum stalls in the end
        self._growth *= max(eps / own / self._ulps, 1)
        return self._moved(values, np.abs(values), self._growth * self._generator.uniform(-1, 1)), flags

    def _moved(self, values: np.ndarray, scale: np.ndarray, noise: Any) -> np.ndarray:
        size = min(self._ulps * float(np.finfo(values.dtype).eps), _MOST_NOISE)
        moved = values + scale.astype(np.float64) * (size * noise)
        return np.where(np.isfinite(values), moved, values).astype(values.dtype)

    def _hashed(self, values: np.ndarray, operand: np.ndarray) -> np.ndarray:
        """Noise from -1 to 1. An expression that two stages compute must come out the same in both."""
        mixed = np.asarray(self._salt)
        for part in (operand, values):
            mixed = (mixed ^ part.astype(np.float64).view(np.uint64)) * self._salt
            mixed = (mixed ^ (mixed >> np.uint64(32))) * self._salt
        return np.asarray(mixed).view(np.int64) * 2.0**-63


def _is_kept(stage: Reduce | Scan | Scatter, axis: str) -> bool:
    """Whether each place along the axis has terms of its own. A scatter may add all of them to one."""
    return isinstance(stage, Reduce) or (isinstance(stage, Scan) and axis != stage.along)


def _is_short(values: np.ndarray) -> np.ndarray:
    """Whether the last bits are 0, as a pixel's are. Arithmetic among such numbers rounds nowhere."""
    return (values.view(f"u{values.itemsize}") & np.uint8(7 if values.itemsize == 2 else 255)) == 0
