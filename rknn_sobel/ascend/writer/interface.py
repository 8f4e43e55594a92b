"""What the host code and the kernel agree on: names, arrays, attributes and the tiling data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rknn_sobel.ascend.compiler import TilePlan
from rknn_sobel.ascend.compiler.lowering import stored_type
from rknn_sobel.ascend.naming import KernelNames, c_type, capitalized, snake_case
from rknn_sobel.codegen import host
from rknn_sobel.codegen.dialects import ASCEND_KERNEL, HOST_SIZES
from rknn_sobel.codegen.printer import number
from rknn_sobel.errors import UnsupportedError
from rknn_sobel.graph import Buffer, Expr, Graph
from rknn_sobel.spec import Attrs, AttrValue, Dim
from rknn_sobel.support.templates import c_string

_KINDS = {int: "Int", float: "Float", str: "String"}


@dataclass(frozen=True)
class Array:
    """An input or an output. ``argument`` and ``member`` are its names in the kernel."""

    buffer: Buffer
    argument: str
    member: str

    @property
    def c_type(self) -> str:
        return c_type(stored_type(self.buffer.dtype))

    @property
    def ge_type(self) -> str:
        return f"ge::DT_{type_code(self.buffer.dtype)}"


@dataclass(frozen=True)
class Field:
    """A number in the tiling data: the host computes ``value``, and the kernel keeps it in ``member``."""

    name: str
    c_type: str
    member: str
    value: str


@dataclass(frozen=True)
class Attr:
    """``kind`` is the OpDef's method. If ``is_fixed``, the kernel is right for ``value`` alone."""

    name: str
    variable: str
    kind: str
    value: AttrValue
    is_fixed: bool

    @property
    def is_list(self) -> bool:
        return isinstance(self.value, tuple)

    @property
    def elements(self) -> list[str]:
        values = self.value if isinstance(self.value, tuple) else (self.value,)
        return [c_string(value) if isinstance(value, str) else _host_number(value) for value in values]

    @property
    def default(self) -> str:
        return f"{{{', '.join(self.elements)}}}" if self.is_list else self.elements[0]

    @property
    def onnx_type(self) -> str:
        return self.kind.removeprefix("List").upper() + "S" * self.is_list

    @property
    def condition(self) -> str:
        """True of ``variable`` if the kernel is right for it."""
        name, elements = self.variable, self.elements
        terms = [f"{name} != nullptr", *[f"{name}->GetSize() == {len(elements)}"] * self.is_list]
        if self.is_fixed and self.is_list:
            terms += [f"{name}->GetData()[{at}] == {element}" for at, element in enumerate(elements)]
        elif self.is_fixed:
            terms += [
                f"strcmp({name}, {elements[0]}) == 0"
                if self.kind == "String"
                else f"*{name} == {elements[0]}"
            ]
        return " && ".join(terms)

    @property
    def requirement(self) -> str:
        if self.is_fixed:
            return f"{self.name} to be {self.value!r}; for another value, generate the project with --attr"
        return (
            f"{len(self.elements)} values for {self.name}" if self.is_list else f"the attribute {self.name}"
        )


class Interface:
    def __init__(self, graph: Graph, plans: Sequence[TilePlan], attrs: Attrs) -> None:
        self.graph, self.name = graph, graph.op.name
        if ASCEND_KERNEL.reserves(self.name):
            raise UnsupportedError(
                f"{graph.op.location}: {self.name} cannot name a C++ class. Rename the op."
            )
        self.file = snake_case(self.name)
        self.entry = self.file + ("_op" if ASCEND_KERNEL.reserves(self.file) else "")
        arguments = KernelNames("workspace", "tiling", "tilingData", "pipe", "kernel")
        members = KernelNames("inQueue_", "outQueue_", "workBuffer_", "work_")
        self.arrays = {
            buffer.name: Array(buffer, arguments.new(buffer.name), members.new(buffer.name, "Gm_"))
            for buffer in (*graph.inputs, *graph.outputs)
        }
        self.inputs, self.outputs = (
            [self.arrays[b.name] for b in side] for side in (graph.inputs, graph.outputs)
        )
        # An OpDef has no list of strings. Such an attribute is always fixed, so the kernel needs none.
        declared = [attr for attr in graph.op.attrs.values() if not (attr.is_tuple and attr.kind is str)]
        self.attrs = {
            a.name: Attr(
                a.name,
                f"attr_{a.name}",
                "List" * a.is_tuple + _KINDS[a.kind],
                attrs[a.name],
                a.name in graph.fixed_attrs,
            )
            for a in declared
        }
        fields = KernelNames()
        self.size_fields = {
            name: Field(fields.new(f"size{name}"), "int32_t", members.new(name, "_"), f"sizes.{name}_")
            for name in graph.sizes
        }
        self.sizes = {name: field.member for name, field in self.size_fields.items()}
        self.params = {expr: self._param(expr, fields, members) for expr in graph.params}
        self.tile_counts = [" * ".join(self._tiles(*step) for step in plan.steps) for plan in plans]

    @property
    def fields(self) -> list[Field]:
        return [*self.size_fields.values(), *self.params.values()]

    def host_size(self, dim: Dim) -> str:
        return HOST_SIZES.index(dim, self._host_name).text

    def size_sources(self) -> list[tuple[str, int, int]]:
        """Each size's name, with an input and an axis that have it."""
        found: dict[str, tuple[str, int, int]] = {}
        for at, buffer in enumerate(self.graph.inputs):
            for axis, dim in enumerate(buffer.shape):
                if dim.name:
                    found.setdefault(dim.name, (dim.name, at, axis))
        return list(found.values())

    def computed_sizes(self) -> list[tuple[str, str]]:
        """The other sizes' names, each with the C that computes it."""
        return [
            (name, host.computed_size(formula, self._host_name, self._host_attr))
            for name, formula in self.graph.computed_sizes.items()
        ]

    def host_checks(self) -> list[tuple[str, str]]:
        """Each condition on the sizes, in C and in words. Of those on one quantity, only the strictest."""
        strictest = {}
        for check in sorted(self.graph.checks, key=lambda check: -check.dim.offset):
            strictest[check if check.equal else check.dim - check.dim.offset] = check
        checks = {host.check(check, self._host_name): str(check) for check in strictest.values()}
        for array in self.arrays.values():
            words = Dim.of(2 if array.buffer.dtype == np.int64 else 1)
            count = host.dim(math.prod(array.buffer.shape, start=words), self._host_name)
            checks.setdefault(f"{count} <= INT32_MAX", f"{array.buffer.name} to be smaller")
        return list(checks.items())

    def _tiles(self, extent: Dim, step: int) -> str:
        return host.dim(extent, self._host_name) if step == 1 else f"Tiles({self.host_size(extent)}, {step})"

    def _host_name(self, size: str) -> str:
        return self.size_fields[size].value

    def _host_attr(self, name: str, position: int | None) -> str:
        variable = self.attrs[name].variable
        return f"*{variable}" if position is None else f"{variable}->GetData()[{position}]"

    def _param(self, expr: Expr, fields: KernelNames, members: KernelNames) -> Field:
        leaves = [leaf.value for leaf in expr.value.leaves() if leaf.op == "attr"]
        stem = "".join(str(part) for part in leaves[0] if part is not None) if leaves else "size"
        stem = stem if expr.value.op == "attr" else f"from{capitalized(stem)}"
        value = host.param(expr, self._host_name, self._host_attr)
        type = "float" if expr.dtype.kind == "f" else "int32_t"
        return Field(fields.new(f"param{capitalized(stem)}"), type, members.new(stem, "_"), value)


def type_code(dtype: np.dtype) -> str:
    """A dtype as both CANN and ONNX name it."""
    return {"float32": "FLOAT", "float64": "DOUBLE"}.get(dtype.name, dtype.name.upper())


def _host_number(value: float) -> str:
    if isinstance(value, float) and math.isfinite(value):
        return f"{np.float32(value)!s}f"
    return number(value).text
