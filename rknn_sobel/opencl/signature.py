"""A kernel's arguments, which are gathered as its code asks for them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from rknn_sobel.codegen.names import Names
from rknn_sobel.graph import Buffer, Carry, Expr, Graph, Scatter, State, Table
from rknn_sobel.graph.ir import INT32
from rknn_sobel.opencl.program import Argument, Scratch
from rknn_sobel.opencl.values import c_type, computed_as, stored_type
from rknn_sobel.spec import Dim

_ORDER = ("input", "output", "scratch", "input_offset", "output_offset", "size", "param", "counter", "zero")
_NARROW = tuple(map(np.dtype, ("uint8", "int8", "uint16", "int16")))


@dataclass
class Shared:
    """What a program's kernels have in common. ``scratch`` gains each buffer as a kernel first uses it.

    ``homes`` has the stage in whose memory each of some others lies, and ``counters`` those of all loops.
    """

    homes: Mapping[Buffer, Buffer]
    counters: list[str]
    scratch: dict[Buffer, Scratch] = field(default_factory=dict)


class Signature:
    def __init__(self, graph: Graph, names: Names, shared: Shared) -> None:
        self._graph, self._names, self._shared, self._scratch = graph, names, shared, shared.scratch
        self._declared: dict[Argument, tuple[str, str]] = {Argument("zero", 0, INT32): ("int ", "zero")}
        self.offsets: dict[str, str] = {}  # for each of the caller's buffers, its offset's name

    @property
    def arguments(self) -> tuple[Argument, ...]:
        return tuple(
            sorted(self._declared, key=lambda argument: (_ORDER.index(argument.kind), argument.index))
        )

    @property
    def parameters(self) -> list[str]:
        return ["".join(self._declared[argument]) for argument in self.arguments]

    def size(self, name: str) -> str:
        """A size, or a loop's counter."""
        if name in self._shared.counters:
            return self._named(Argument("counter", self._shared.counters.index(name), INT32), "int ", "step")
        return self._named(Argument("size", self._graph.sizes.index(name), INT32), "int ", name)

    def param(self, expr: Expr) -> str:
        argument = Argument("param", self._graph.params.index(expr), computed_as(expr.dtype))
        wanted = expr.name or "_".join(sorted(expr.value.attrs)) or "size"
        return self._named(argument, f"{c_type(expr.dtype)} ", wanted)

    def buffer(self, buffer: Buffer, *, written: bool = False, exchanged: bool = False) -> str:
        """Ask first for those that are written. Work-items read each other's writes to one that is
        ``exchanged``, so it is not ``restrict``: that would let the compiler move a load past a barrier."""
        buffer = self._shared.homes.get(buffer, buffer)
        pointer = f"global {'' if written else 'const '}{stored_type(self.storage(buffer))} *"
        pointer += "" if exchanged else "restrict "
        is_output = buffer in self._graph.outputs
        tensors: list[Buffer] = [*(self._graph.outputs if is_output else self._graph.inputs)]
        if buffer not in tensors:
            if buffer not in self._scratch:
                self._scratch[buffer] = _scratch_for(buffer, self.storage(buffer))
            return self._named(Argument("scratch", list(self._scratch).index(buffer)), pointer, buffer.name)
        index = tensors.index(buffer)
        name = self._named(Argument("output" if is_output else "input", index), pointer, buffer.name)
        offset = Argument("output_offset" if is_output else "input_offset", index, INT32)
        self.offsets[name] = self._named(offset, "int ", f"{buffer.name}_offset")
        return name

    def storage(self, buffer: Buffer) -> np.dtype:
        """The dtype in memory. Scratch of int32 takes a narrower one where its range allows."""
        is_plain = buffer not in self._graph.outputs and not isinstance(buffer, Scatter | State | Carry)
        narrow = _NARROW if buffer.dtype == INT32 and is_plain else ()
        return next((dtype for dtype in narrow if buffer.range.fits(dtype)), buffer.dtype)

    def _named(self, argument: Argument, declaration: str, wanted: str) -> str:
        if argument not in self._declared:
            self._declared[argument] = declaration, self._names.new(wanted)
        return self._declared[argument][1]


def _scratch_for(buffer: Buffer, dtype: np.dtype) -> Scratch:
    data = buffer.values.astype(dtype).tobytes() if isinstance(buffer, Table) else None
    return Scratch(buffer.name, Dim.product(buffer.shape) * dtype.itemsize, data)
