"""What ``Op.compile`` returns: the one door at which arguments are checked, for every backend."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rknn_sobel.errors import InputError
from rknn_sobel.graph import Binding, Graph, trace, trace_for
from rknn_sobel.oracle.builds import Build, Kernel
from rknn_sobel.spec import Attrs, Op, Shape, arguments


class InterpretedOp:
    """The spec itself, with its attributes bound."""

    def __init__(self, op: Op, attrs: Attrs) -> None:
        self.op, self.attrs = op, attrs

    def __call__(self, *arrays: Any, out: Any = None, **others: Any) -> Any:
        _refuse_keywords(self.op, others)
        results = self.op.evaluate(arrays, self.attrs)
        return arguments.deliver(
            results,
            arguments.targets(self.op.name, self.op.outputs, out, [result.shape for result in results]),
        )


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
        inputs = [arguments.plain(array) for array in self.op.check_arrays(arrays)]
        kernel, binding = self._plan(tuple([array.shape for array in inputs]))
        targets = arguments.targets(self.op.name, self.op.outputs, out, binding.output_shapes)
        outputs = arguments.buffers(self.op.outputs, binding.output_shapes, targets, inputs)
        kernel(inputs, outputs, binding)
        return arguments.deliver(outputs, targets)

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
