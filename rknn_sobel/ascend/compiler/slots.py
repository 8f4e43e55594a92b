"""Where each result lies: tensors whose lifetimes do not overlap share a slot of the Unified Buffer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from rknn_sobel.ascend.compiler.indices import ZERO, nominal
from rknn_sobel.ascend.compiler.program import BITS, Call, Tensor
from rknn_sobel.spec import Dim

_MOST_WASTE = 8  # a mask in a float's slot would make the next float open another


@dataclass(eq=False)
class Slot:
    """It is as large as the largest of ``sizes``, which are in bytes."""

    sizes: set[Dim] = field(default_factory=set)
    nominal: int = 0
    busy_until: int = -1  # the last call that uses its tensor


def assign_slots(calls: Sequence[Call]) -> dict[Tensor, Slot]:
    """A slot for each tensor that is not fixed and has no home."""
    last_use = {
        t.root: at for at, call in enumerate(calls) for t in (call.result, *(o.tensor for o in call.operands))
    }
    slots: list[Slot] = []
    assigned: dict[Tensor, Slot] = {}
    for at, call in enumerate(calls):
        for tensor in (call.result.root, *call.scratch):
            if tensor.is_fixed or tensor in assigned:
                continue
            size = nominal(tensor.bytes)
            dying = (
                t
                for t in _overwritable(call)
                if tensor is call.result and t in assigned and last_use[t] == at
            )
            free = [slot for slot in slots if slot.busy_until < at and slot.nominal <= size * _MOST_WASTE]
            free = [slot for slot in free if size <= slot.nominal * _MOST_WASTE]
            best = min(free, key=lambda slot: (slot.nominal < size, abs(slot.nominal - size)), default=None)
            slot = next((assigned[t] for t in dying), best)
            if slot is None:
                slots.append(slot := Slot())
            slot.sizes.add(tensor.bytes)
            slot.nominal, slot.busy_until = max(slot.nominal, size), last_use[tensor]
            assigned[tensor] = slot
    return assigned


def _overwritable(call: Call) -> list[Tensor]:
    """The operands that would be the same range as the result, and not partly overlap it."""
    shifted = {operand.tensor for operand in call.operands if operand.offset != ZERO}
    return [
        operand.tensor
        for operand in call.operands
        if call.may_overwrite
        and operand.tensor not in shifted
        and BITS[operand.tensor.type] == BITS[call.result.type]
    ]
