"""What ``Op.compile`` returns: the one door at which arguments are checked, for every backend."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.graph import Binding, Graph, trace, trace_for
from rknn_sobel.oracle.builds import Build, Kernel
from rknn_sobel.spec import Attrs, Op, Shape, format_shape


class InterpretedOp:
    """The spec itself, with its attributes bound."""

    def __init__(self, op: Op, attrs: Attrs) -> None:
        self.op, self.attrs = op, attrs

    def __call__(self, *arrays: Any, out: Any = None, **others: Any) -> Any:
        _refuse_keywords(self.op, others)
        results = self.op.evaluate(arrays, self.attrs)
        return _deliver(results, _targets(self.op, out, [result.shape for result in results]))


class CompiledOp:
    """A traced op. ``make_kernel`` builds a backend's code for a graph; most ops need only one.

    ``verify`` sees each build before it is used, and raises to refuse it.
    """

    def __init__(
        self,
        op: Op,
        attrs: Attrs,
        backend: str,
        make_kernel: Callable[[Graph], Kernel],
        verify: Callable[[Build], object] = lambda _: None,
    ) -> None:
        self.op, self.attrs, self.backend = op, attrs, backend
        self._make_kernel, self._verify = make_kernel, verify
        self._kernels: dict[str, tuple[Graph, Kernel]] = {}
        self._plan = functools.lru_cache(maxsize=256)(self._make_plan)
        self._general: tuple[Graph, Kernel] | None = None
        if not any(tensor.group or tensor.optional for tensor in op.inputs):
            self._general = self._build(trace(op, attrs, backend=backend))

    def kernel_for(self, *shapes: Shape) -> Any:
        """The backend's kernel that serves these input shapes."""
        return self._plan(shapes)[0]

    def __call__(self, *arrays: Any, out: Any = None, **others: Any) -> Any:
        _refuse_keywords(self.op, others)
        inputs = [_plain(array) for array in self.op.check_arrays(arrays)]
        kernel, binding = self._plan(tuple([array.shape for array in inputs]))
        targets = _targets(self.op, out, binding.output_shapes)
        outputs: list[np.ndarray] = []
        for at, (tensor, shape) in enumerate(zip(self.op.outputs, binding.output_shapes, strict=True)):
            direct = targets and _is_plain(targets[at]) and not _overlaps(targets[at], inputs + outputs)
            outputs.append(targets[at] if direct else np.empty(shape, tensor.dtype))
        kernel(inputs, outputs, binding)
        return _deliver(outputs, targets)

    def _make_plan(self, shapes: tuple[Shape, ...]) -> tuple[Kernel, Binding]:
        sizes = self.op.bind(shapes, self.attrs)
        if self._general and self._general[0].failed_check(sizes) is None:
            graph, kernel = self._general
        else:
            graph, kernel = self._build(trace_for(self.op, self.attrs, shapes, backend=self.backend), shapes)
        return kernel, graph.bind(shapes, self.attrs)

    def _build(self, graph: Graph, shapes: Sequence[Shape] | None = None) -> tuple[Graph, Kernel]:
        key = str(graph)
        if key not in self._kernels:
            kernel = self._make_kernel(graph)
            self._verify(Build(graph, self.attrs, lambda: kernel, shapes=shapes))
            self._kernels[key] = graph, kernel
        return self._kernels[key]


def _refuse_keywords(op: Op, keywords: Mapping[str, Any]) -> None:
    for name in keywords:
        fix = f"Give {name}= to compile()" if name in op.attrs else "Give the arrays in order, without names"
        raise InputError(f"a compiled {op.name} takes no {name}=. {fix}.")


def _is_plain(array: np.ndarray) -> bool:
    flags = array.flags
    return flags.c_contiguous and flags.aligned


def _plain(array: np.ndarray) -> np.ndarray:
    return array if _is_plain(array) else np.array(array, order="C")


def _overlaps(array: np.ndarray, others: Sequence[np.ndarray]) -> bool:
    return any(np.may_share_memory(array, other) for other in others)


def _targets(op: Op, out: Any, shapes: Sequence[Shape]) -> list[np.ndarray]:
    """The arrays that ``out=`` gives, checked; none if it is None."""
    if out is None:
        return []
    targets = list(out) if isinstance(out, tuple | list) else [out]
    if len(targets) != len(shapes):
        raise InputError(f"{op.name} has {len(shapes)} output(s), but out= gives {len(targets)}.")
    for tensor, target, shape in zip(op.outputs, targets, shapes, strict=True):
        fits = isinstance(target, np.ndarray) and target.shape == shape and target.dtype == tensor.dtype
        if not fits or not target.flags.writeable:
            raise InputError(
                f"{op.name}: out= for {tensor.name} must be a writable {tensor.dtype} array of shape "
                f"{format_shape(shape)}."
            )
    return targets


def _deliver(results: list[np.ndarray], targets: list[np.ndarray]) -> Any:
    for result, target in zip(results, targets, strict=False):
        if result is not target:
            target[...] = result
    delivered = targets or results
    return delivered[0] if len(delivered) == 1 else tuple(delivered)
