"""What the kernel's template says for one sweep: its constants, where a tile lies, its copies and its calls."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from rknn_sobel.ascend.compiler import TilePlan
from rknn_sobel.ascend.compiler.indices import ONE, PITCH, ROWS, ZERO, first_of, lanes, last_of
from rknn_sobel.ascend.compiler.plan import Place, bytes_of
from rknn_sobel.ascend.compiler.program import BITS, INT32, MASK, Argument, Call, Operand, Scalar, Tensor
from rknn_sobel.ascend.compiler.slots import Slot
from rknn_sobel.ascend.compiler.windows import Level, Window
from rknn_sobel.ascend.naming import c_type
from rknn_sobel.ascend.writer.expressions import expression, float_literal, grouped, literal
from rknn_sobel.ascend.writer.interface import Interface
from rknn_sobel.ascend.writer.names import Names, capitalized
from rknn_sobel.graph import Expr
from rknn_sobel.spec import Dim
from rknn_sobel.support.templates import comment

# What a result is called if the spec does not name it.
_RESULT_WORDS = {
    **dict.fromkeys(["Add", "Adds"], "sum"),
    **dict.fromkeys(["Mul", "Muls"], "product"),
    **dict.fromkeys(["Min", "Mins"], "least"),
    **dict.fromkeys(["Max", "Maxs"], "greatest"),
    **dict.fromkeys(["Div", "FloorDivide"], "quotient"),
    **dict.fromkeys(["Select", "Choose"], "chosen"),
    **dict.fromkeys(["Cast", "ToHalf"], "converted"),
    **dict.fromkeys(["AndBits", "OrBits", "ShiftRight", "ShiftBy"], "bits"),
    "Sub": "difference",
    "Abs": "absolute",
    "Duplicate": "constant",
    "Gather": "picked",
}
_OWN_NAMES = (
    "input",
    "output",
    "tile",
    "kRows",
    "kColumns",
    "kPitch",
    "kLeft",
    "kRight",
    "kInfinity",
    "kNaN",
)
_OWN_CONSTANTS = ("kInputBytes", "kOutputBytes", "kWorkBytes", "kQueueBuffers", "kBlockBytes")


@dataclass(frozen=True)
class Copy:
    """One ``DataCopyPad``, or one for each of ``planes``."""

    local: str
    remote: str
    lines: str
    planes: str | None


class SweepText:
    def __init__(self, plan: TilePlan, interface: Interface) -> None:
        self.plan, self._interface = plan, interface
        self._sweep, lowering = plan.sweep, plan.lowering
        self._program = lowering.program
        halos = sorted({0, *(region.halo.rows for region in self._sweep.regions)})
        self.lane_counts = {rows: f"kLanes{rows or ''}" for rows in halos}
        self._names = Names([*_OWN_NAMES, *_OWN_CONSTANTS, *self.lane_counts.values()])
        self._known_sizes = {ROWS: "kRows", PITCH: "kPitch"} | {
            lanes(h): n for h, n in self.lane_counts.items()
        }
        self._symbols = dict(interface.sizes)
        self._variables: dict[Tensor, str] = {}

        self.places: dict[str, Place] = {}
        self._place_names: dict[Tensor | Slot, str] = {}
        self._name_places(plan.input_places, "In")
        self._name_places(plan.output_places, "Out")
        self._name_places(plan.work_places, "")
        self.input_bytes, self.output_bytes, self.work_bytes = map(
            bytes_of, (plan.input_places, plan.output_places, plan.work_places)
        )

        self._fields = Names(["rows", "columns"])
        self._spans = {self._sweep.column: "tile.columns"} | (
            {self._sweep.row: "tile.rows"} if self._sweep.row else {}
        )
        for axis, span in self._spans.items():
            self._symbols |= {str(first_of(axis)): f"{span}.first", str(last_of(axis)): f"{span}.last"}
        self.outer = {self._outer_field(axis): self._extent(axis) for axis in self._sweep.outer}
        self.height = self._extent(self._sweep.row) if self._sweep.row else None
        self.width = self._extent(self._sweep.column)
        self.window_spans: dict[str, str] = {}  # by what each is computed from
        self.copies_in = [self._copy(window, tensor, "input") for window, tensor in lowering.inputs.items()]
        self.copies_out = [
            self._copy(window, tensor, "output") for window, tensor in lowering.outputs.items()
        ]
        self.arrays = list(
            dict.fromkeys(interface.arrays[w.name] for w in (*lowering.inputs, *lowering.outputs))
        )

        self.fills = [
            f"{helper}({self._part(tensor, 'work_')}, {', '.join(map(self._size, (*args, tensor.count)))});"
            for (helper, args), tensor in self._program.offsets.items()
        ]
        self.tables = [
            (self._part(tensor, "work_"), "float" if is_float else "int32_t", texts)
            for tensor, values in self._program.tables.items()
            for is_float in [tensor.type.startswith("float")]
            for texts in [[float_literal(v) if is_float else literal(v, INT32) for v in values.tolist()]]
        ]
        self.views = [
            f"const auto {self._declare(tensor, tensor.name or '')} = {self._part(tensor, buffer)};"
            for places, buffer in (
                (plan.input_places, "input"),
                (plan.output_places, "output"),
                (plan.work_places, "work_"),
            )
            for tensor in places
            if isinstance(tensor, Tensor)
        ]
        self.statements = list(self._statements())
        self.computes_from_tile = any(
            "tile." in line for line in self.statements if not line.startswith("//")
        )
        scalars = [arg.value for call in self._program.calls for arg in call.args if isinstance(arg, Scalar)]
        self.params = [param for expr, param in interface.params.items() if expr in scalars]

    def _name_places(self, places: Mapping, suffix: str) -> None:
        slots = (f"Slot{number}" for number in range(len(places)))
        for owner, place in places.items():
            stem = next(slots) if isinstance(owner, Slot) else capitalized(owner.name)
            name = self._place_names[owner] = self._names.new(f"k{stem}{suffix}")
            self.places[name] = place

    def _outer_field(self, axis: str) -> str:
        extent = self._sweep.extents[axis]
        field = self._fields.new(extent.name or "plane")
        self._symbols[axis] = f"tile.{field}"
        return field

    def _extent(self, axis: str) -> str:
        return self._size(self._sweep.extents[axis])

    def _size(self, dim: Dim) -> str:
        """Sizes of the tile keep their names where they have one."""
        varying = dim - dim.offset
        for size, name in self._known_sizes.items():
            multiple = (
                varying.evaluate(self.plan.sizes) // size.evaluate(self.plan.sizes)
                if varying.names == size.names
                else 0
            )
            if multiple and varying == size * multiple:
                return expression(Dim.of(name) * multiple + dim.offset, str)
        return expression(dim.substitute(self.plan.sizes), self._symbols.__getitem__)

    def _span(self, window: Window, level: Level) -> str:
        """The part of an axis that a tile's window covers."""
        own = self._spans[level.axis]
        moving = f"Extended({own}, {level.halo})" if level.halo else own
        constant = level.low if level.low == level.high else 0
        text = expression(
            level.core + constant, lambda name: moving if name == level.axis else self._symbols[name]
        )
        text += "" if level.low == level.high else f" + Span({level.low}, {level.high})"
        if text == own:
            return own
        text = f"Inside({text}, {self._size(window.shape[level.position])})"
        if text not in self.window_spans:
            self.window_spans[text] = self._fields.new(window.name + capitalized(own.removeprefix("tile.")))
        span = f"tile.{self.window_spans[text]}"
        self._symbols[str(first_of(level.label))] = f"{span}.first"
        return span

    def _copy(self, window: Window, tensor: Tensor, buffer: str) -> Copy:
        spans = {level: self._span(window, level) for level in window.levels}
        starts = {level.position: f"{span}.first" for level, span in spans.items()}
        index = [starts.get(at) or self._size(dim) for at, dim in enumerate(window.index)]

        def count(level: Level | None) -> str:
            return (
                "1"
                if level is None
                else f"Count({spans[level]}{f', {level.step}' if level.step > 1 else ''})"
            )

        *planes, lines = window.strided or [None]
        local = self._part(tensor, buffer)
        for level in filter(None, planes):
            index[level.position] += f" + {_product('plane', str(level.step))}"
            local += f"[plane * {grouped(self._size(window.stride(level)))}]"
        offset = "0"
        for place, extent in zip(index, window.shape, strict=False):
            offset = _sum(_product(offset, self._size(extent)), place)
        stride = math.prod(window.shape[lines.position + 1 :], start=ONE) * lines.step if lines else ZERO
        geometry = [
            count(lines),
            _product(count(window.run), str(window.cell)),
            self._size(stride),
            self._size(window.pitch),
        ]
        return Copy(
            local,
            f"{self._interface.arrays[window.name].member}[{_product(offset, str(window.cell))}]",
            f"{{{', '.join(geometry)}}}",
            count(planes[0]) if planes else None,
        )

    def _part(self, tensor: Tensor, buffer: str) -> str:
        place = self._place_names[self.plan.slot_of.get(tensor, tensor)]
        return f"Part<{'uint8_t' if tensor.type == MASK else c_type(tensor.type)}>({buffer}, {place})"

    def _declare(self, tensor: Tensor, name: str) -> str:
        self._variables[tensor] = self._names.new(name)
        return self._variables[tensor]

    def _statements(self) -> Iterator[str]:
        origin = None
        for call in self._program.calls:
            if call.origin != origin:
                origin = call.origin
                yield from ("", f"// {comment(f'{origin}: {origin.text}' if origin.text else origin)}")
            yield from self._declarations(call)
            args = [self._argument(arg, call) for arg in (Operand(call.result), *call.args, call.count)]
            yield f"{call.function}({', '.join(args)});"

    def _declarations(self, call: Call) -> Iterator[str]:
        result, slot_of = call.result.root, self.plan.slot_of
        for tensor in call.scratch:
            self._variables[tensor] = self._part(tensor, "work_")
        if result in self._variables:
            return
        overwritten = (o.tensor for o in call.operands if slot_of.get(o.tensor) is slot_of[result])
        earlier = next((tensor for tensor in overwritten if tensor.type == result.type), None)
        if earlier and result.name in (None, earlier.name):
            self._variables[result] = self._variables[earlier]
            return
        word = "mask" if result.type == MASK else _RESULT_WORDS.get(call.function, "value")
        source = self._variables[earlier] if earlier else self._part(result, "work_")
        yield f"const auto {self._declare(result, result.name or word)} = {source};"

    def _argument(self, arg: Argument, call: Call) -> str:
        if isinstance(arg, Operand):
            is_offsets = call.function == "Gather" and arg is call.args[1] and arg.tensor.type == INT32
            return self._operand(arg) + (".ReinterpretCast<uint32_t>()" if is_offsets else "")
        if isinstance(arg, Scalar):
            return self._scalar(arg)
        return self._size(arg) if isinstance(arg, Dim) else arg

    def _operand(self, operand: Operand) -> str:
        tensor, offset = operand.tensor, operand.offset
        if tensor.home:
            return self._operand(Operand(tensor.home.tensor, tensor.home.offset + offset))
        return self._variables[tensor] + ("" if offset == ZERO else f"[{self._size(offset)}]")

    def _scalar(self, scalar: Scalar) -> str:
        if isinstance(scalar.value, Expr):
            param = self._interface.params[scalar.value]
            text, type = param.member, param.c_type
        elif isinstance(scalar.value, Dim):
            text, type = self._size(scalar.value), "int32_t"
        else:
            return literal(scalar.value, scalar.type)
        if type != "float" and scalar.type.startswith("float") and BITS[scalar.type] == 16:
            text = f"static_cast<float>({text})"
        return text if type == c_type(scalar.type) else f"static_cast<{c_type(scalar.type)}>({text})"


def _product(a: str, b: str) -> str:
    return a if b == "1" or a == "0" else b if a == "1" else f"{grouped(a)} * {grouped(b)}"


def _sum(a: str, b: str) -> str:
    return a if b == "0" else b if a == "0" else f"{a} + {b}"
