"""The text of a sweep's vector calls, and of what fills its constants before the first tile."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rknn_sobel.ascend.compiler.indices import ZERO
from rknn_sobel.ascend.compiler.program import (
    HALF,
    INT32,
    MASK,
    Argument,
    Cache,
    Call,
    Operand,
    Part,
    Scalar,
    Tensor,
)
from rknn_sobel.ascend.naming import KernelNames, c_type
from rknn_sobel.ascend.writer.interface import Field
from rknn_sobel.ascend.writer.literals import float_literal, literal
from rknn_sobel.ascend.writer.scope import Scope
from rknn_sobel.graph import Buffer, Expr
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
    "FillRamp": "ramp",
    "Sub": "difference",
    "Abs": "absolute",
    "Sqrt": "root",
    "Duplicate": "constant",
    **dict.fromkeys(["Gather", "GatherGlobal", "RepeatRow"], "picked"),
    **dict.fromkeys(["ReduceRepeats", "FoldRows", "FoldColumns"], "reduced"),
    **dict.fromkeys(["ScanRows", "ScanLine"], "running"),
}


@dataclass(frozen=True)
class TableText:
    part: str
    c_type: str
    values: list[str]


@dataclass(frozen=True)
class CacheText:
    member: str
    c_type: str
    arguments: str  # of its Init


class Compute:
    """``place``, ``lines`` and ``finish`` are the parts of a program. ``params`` are those that they use."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self._plan, program = scope, scope.plan, scope.plan.lowering.program
        self._earlier = {call.result: self._overwritten_by(call) for call in program.calls}
        self.params: dict[Field, None] = {}
        self.fills = [
            f"{helper}({scope.part(tensor)}, {', '.join(scope.size(n).text for n in (*args, tensor.count))});"
            for (helper, args), tensor in program.offsets.items()
        ]
        self.tables = [self._table(tensor, values) for tensor, values in program.tables.items()]
        members = KernelNames(*(field.member for field in scope.interface.fields))
        self.caches = {cache: self._cache(cache, members) for cache in program.caches}
        self.place, self.lines, self.finish = (
            self._function([call for call in program.calls if call.part == part]) for part in Part
        )

    def _function(self, calls: list[Call]) -> list[str]:
        self._calls, self._names = calls, KernelNames("input", "output", "tile")
        self._variables: dict[Tensor, str] = {}
        return [*self._views(), *self._statements()]

    def _cache(self, cache: Cache, members: KernelNames) -> CacheText:
        scope, tensors = self._scope, (cache.raw, cache.held)
        sizes = (scope.size(size).text for size in (cache.lines, cache.length))
        arguments = (
            scope.interface.memory[cache.array.name].member,
            *sizes,
            *map(scope.part, tensors),
            str(cache.raw.count),
        )
        types = ", ".join(c_type(tensor.type) for tensor in tensors)
        return CacheText(members.new(cache.array.name, "Cache_"), f"Cache<{types}>", ", ".join(arguments))

    def _table(self, tensor: Tensor, values: np.ndarray) -> TableText:
        if np.dtype(tensor.type).kind == "f":
            return TableText(self._scope.part(tensor), "float", list(map(float_literal, values.tolist())))
        return TableText(self._scope.part(tensor), "int32_t", [literal(n, INT32) for n in values.tolist()])

    def _views(self) -> Iterator[str]:
        used = {t.root for call in self._calls for t in (call.result, *(o.tensor for o in call.operands))}
        for owner in (*self._plan.input_places, *self._plan.output_places, *self._plan.work_places):
            if isinstance(owner, Tensor) and owner in used:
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
        if isinstance(arg, Cache):
            return self.caches[arg].member
        if isinstance(arg, Buffer):
            return self._scope.interface.memory[arg.name].member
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
