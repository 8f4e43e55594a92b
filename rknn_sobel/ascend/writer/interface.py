"""What the host code and the kernel agree on: names, arrays, attributes and the tiling data."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

import numpy as np

from rknn_sobel.ascend.compiler import Route, Schedule, TilePlan
from rknn_sobel.ascend.compiler.storage import stored_bytes, stored_type
from rknn_sobel.ascend.naming import KernelNames, c_type, capitalized, parameter_names, snake_case
from rknn_sobel.codegen import host
from rknn_sobel.codegen.dialects import ASCEND_KERNEL, HOST_SIZES
from rknn_sobel.codegen.printer import number
from rknn_sobel.errors import UnsupportedError
from rknn_sobel.graph import Buffer, Expr, Graph
from rknn_sobel.spec import Attrs, AttrValue, Dim
from rknn_sobel.support.templates import c_string

WORKSPACE_UNIT = 512  # each array in the workspace starts on such a boundary, where copies are fastest
_AS_GENERATED = c_string("as generated")
_KINDS = {int: "Int", float: "Float", str: "String"}


@dataclass(frozen=True)
class Array:
    """``declared`` is its name in the OpDef, and ``argument`` and ``member`` are those in the kernel."""

    buffer: Buffer
    declared: str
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
    declared: str  # its name in the OpDef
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
    def declaration(self) -> str:
        """CANN writes a default into C++ as it stands, so none may be an infinity, a NaN or an odd string."""
        if any(element.lstrip("-") in ("INFINITY", "NAN") for element in self.elements):
            return f"AttrType(REQUIRED).{self.kind}()"
        return f"AttrType(OPTIONAL).{self.kind}({_AS_GENERATED if self._is_odd else self.default})"

    @property
    def _is_odd(self) -> bool:
        return isinstance(self.value, str) and not re.fullmatch(r"[\w .+/-]*", self.value, re.ASCII)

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
        elif self.is_fixed and self.kind == "String":
            same = " || ".join(
                f"strcmp({name}, {text}) == 0" for text in (*elements, *[_AS_GENERATED] * self._is_odd)
            )
            terms.append(f"({same})" if self._is_odd else same)
        elif self.is_fixed:
            terms.append(f"*{name} == {elements[0]}")
        return " && ".join(terms)

    @property
    def requirement(self) -> str:
        if self.is_fixed:
            return f"{self.name} to be {self.value!r}; for another value, generate the project with --attr"
        return (
            f"{len(self.elements)} values for {self.name}" if self.is_list else f"the attribute {self.name}"
        )


class Interface:
    """``name`` is the op's type. ``arrays`` are its inputs and outputs; ``memory`` adds the workspace's."""

    def __init__(self, graph: Graph, schedule: Schedule, attrs: Attrs, op_type: str) -> None:
        self.graph, self.name, self.routes = graph, op_type, schedule.routes
        if ASCEND_KERNEL.reserves(self.name):
            raise UnsupportedError(
                f"{graph.op.location}: {self.name} cannot name a C++ class. Rename the op."
            )
        self.file = snake_case(self.name)
        self.entry = self.file + ("_op" if ASCEND_KERNEL.reserves(self.file) else "")
        arguments = KernelNames("workspace", "tiling", "tilingData", "pipe", "kernel")
        members = KernelNames(
            "inQueue_", "outQueue_", "workBuffer_", "work_", "rows_", "pitch_", "lanes_", "keys_"
        )
        declared_as = parameter_names(graph.op)
        self.arrays = {
            buffer.name: Array(
                buffer,
                declared_as["tensor", buffer.name],
                arguments.new(buffer.name),
                members.new(buffer.name, "Gm_"),
            )
            for buffer in (*graph.inputs, *graph.outputs)
        }
        stored = {stage.name: stage for route in self.routes for stage in route.stored}
        self.memory = self.arrays | {
            name: Array(stage, name, arguments.new(name), members.new(name, "Gm_"))
            for name, stage in stored.items()
        }
        loops = dict.fromkeys(counter for stage in stored.values() for counter in stage.loops)
        self.counters = {counter: arguments.new("round") for counter in loops}
        self.counter_members = {counter: members.new("round", "_") for counter in loops}
        # A sweep may read what any core wrote before. A chip that cannot make its cores wait uses one.
        self.syncs_cores = bool(stored) and schedule.chip.syncs_cores
        self.is_one_core = bool(stored) and not schedule.chip.syncs_cores
        self.inputs, self.outputs = (
            [self.arrays[b.name] for b in side] for side in (graph.inputs, graph.outputs)
        )
        # An OpDef has no list of strings. Such an attribute is always fixed, so the kernel needs none.
        declared = [attr for attr in graph.op.attrs.values() if not (attr.is_tuple and attr.kind is str)]
        self.attrs = {
            a.name: Attr(
                a.name,
                declared_as["attr", a.name],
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
        for name, array in self.memory.items():
            words = Dim.of(2 if array.buffer.dtype == np.int64 and name in self.arrays else 1)
            count = host.dim(math.prod(array.buffer.shape, start=words), self._host_name)
            checks.setdefault(f"{count} <= INT32_MAX", f"{array.buffer.name} to be smaller")
        return list(checks.items())

    def condition(self, route: Route) -> str:
        return " && ".join(f"{self.host_size(length)} <= {most}" for length, most in route.limits.items())

    def tile_counts(self, route: Route) -> list[str]:
        """For each sweep, how many cores it could keep busy."""
        return list(dict.fromkeys(map(self._tiles, route.plans)))

    def workspace_arrays(self, route: Route) -> list[tuple[str, str]]:
        """Each one's name, and its size in bytes."""
        homes = (stage for stage, home in route.stored.items() if home is stage)
        return [
            (stage.name, self.host_size(Dim.product(stage.shape) * stored_bytes(stage.dtype)))
            for stage in homes
        ]

    def _tiles(self, plan: TilePlan) -> str:
        counts = [
            host.dim(plan.sweep.extents[axis], self._host_name)
            if step.constant == 1
            else f"Tiles({self.host_size(plan.sweep.extents[axis])}, {self.host_size(step)})"
            for axis, step in plan.steps.items()
            if axis not in plan.sweep.serial
        ]
        return " * ".join(counts) or "1"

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
