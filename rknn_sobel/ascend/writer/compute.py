"""The text of Compute, and of what fills its constants before the first tile."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rknn_sobel.ascend.compiler.indices import ZERO
from rknn_sobel.ascend.compiler.program import HALF, INT32, MASK, Argument, Call, Operand, Scalar, Tensor
from rknn_sobel.ascend.naming import KernelNames, c_type
from rknn_sobel.ascend.writer.interface import Field
from rknn_sobel.ascend.writer.literals import float_literal, literal
from rknn_sobel.ascend.writer.scope import Scope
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
    **dict.fromkeys(["AndBits", "OrBits"], "bits"),
    **dict.fromkeys(["ShiftRight", "ShiftBy"], "shifted"),
    "Sub": "difference",
    "Abs": "absolute",
    "Sqrt": "root",
    "Duplicate": "constant",
    "Gather": "picked",
}


@dataclass(frozen=True)
class TableText:
    part: str
    c_type: str
    values: list[str]


class Compute:
    """``params`` are those of the tiling data that ``lines`` use."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self._plan, program = scope, scope.plan, scope.plan.lowering.program
        self._calls = program.calls
        self._names = KernelNames("input", "output", "tile")
        self._variables: dict[Tensor, str] = {}
        self._earlier = {call.result: self._overwritten_by(call) for call in self._calls}
        self.params: dict[Field, None] = {}
        self.fills = [
            f"{helper}({scope.part(tensor)}, {', '.join(scope.size(n).text for n in (*args, tensor.count))});"
            for (helper, args), tensor in program.offsets.items()
        ]
        self.tables = [self._table(tensor, values) for tensor, values in program.tables.items()]
        self.lines = [*self._views(), *self._statements()]
        self.uses_tile = any("tile." in line for line in self.lines if not line.startswith("//"))

    def _table(self, tensor: Tensor, values: np.ndarray) -> TableText:
        if np.dtype(tensor.type).kind == "f":
            return TableText(self._scope.part(tensor), "float", list(map(float_literal, values.tolist())))
        return TableText(self._scope.part(tensor), "int32_t", [literal(n, INT32) for n in values.tolist()])

    def _views(self) -> Iterator[str]:
        for owner in (*self._plan.input_places, *self._plan.output_places, *self._plan.work_places):
            if isinstance(owner, Tensor):
                yield self._declaration(owner, owner.name, self._scope.part(owner))

    def _declaration(self, tensor: Tensor, name: str | None, source: str) -> str:
        self._variables[tensor] = self._names.new(name)
        return f"const auto {self._variables[tensor]} = {source};"

    def _statements(self) -> Iterator[str]:
        names, note = self._wanted_names(), None
        for call in self._calls:
            if call.note != note:
                note = call.note
                yield from ("", f"// {comment(note)}") if note else ()
            self._variables |= {tensor: self._scope.part(tensor) for tensor in call.scratch}
            result, earlier = call.result.root, self._earlier[call.result]
            if earlier and not earlier.name:
                self._variables[result] = self._variables[earlier]
            elif result not in self._variables:
                source = self._variables[earlier] if earlier else self._scope.part(result)
                yield self._declaration(result, result.name or names[result], source)
            args = [self._argument(arg, call) for arg in (Operand(call.result), *call.args, call.count)]
            yield f"{call.function}({', '.join(args)});"

    def _overwritten_by(self, call: Call) -> Tensor | None:
        """The operand of the same type whose slot the result takes."""
        slot_of, result = self._plan.slot_of, call.result
        tensors = (operand.tensor for operand in call.operands if operand.tensor.type == result.type)
        return next((t for t in tensors if result in slot_of and slot_of.get(t) is slot_of[result]), None)

    def _wanted_names(self) -> dict[Tensor, str]:
        """A value that is built up in place is named for what it becomes."""
        names: dict[Tensor, str] = {}
        for call in reversed(self._calls):
            result = call.result
            word = "mask" if result.type == MASK else _RESULT_WORDS.get(call.function, "value")
            names[result] = result.name or names.get(result, word)
            if earlier := self._earlier[result]:
                names[earlier] = names[result]
        return names

    def _argument(self, arg: Argument, call: Call) -> str:
        if isinstance(arg, Operand):
            is_offsets = call.function == "Gather" and arg is call.args[1] and arg.tensor.type == INT32
            return self._operand(arg) + (".ReinterpretCast<uint32_t>()" if is_offsets else "")
        if isinstance(arg, Scalar):
            return self._scalar(arg)
        return self._scope.size(arg).text if isinstance(arg, Dim) else arg

    def _operand(self, operand: Operand) -> str:
        tensor, offset = operand.tensor, operand.offset
        if tensor.home:
            return self._operand(Operand(tensor.home.tensor, tensor.home.offset + offset))
        return self._variables[tensor] + ("" if offset == ZERO else f"[{self._scope.size(offset)}]")

    def _scalar(self, scalar: Scalar) -> str:
        if isinstance(scalar.value, Expr):
            param = self._scope.interface.params[scalar.value]
            self.params[param] = None
            text, type = param.member, param.c_type
        elif isinstance(scalar.value, Dim):
            text, type = self._scope.size(scalar.value).text, "int32_t"
        else:
            return literal(scalar.value, scalar.type)
        if type != "float" and scalar.type == HALF:  # the scalar unit makes a half from a float only
            text = f"static_cast<float>({text})"
        return text if type == c_type(scalar.type) else f"static_cast<{c_type(scalar.type)}>({text})"
