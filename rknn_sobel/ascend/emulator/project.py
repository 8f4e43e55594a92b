"""A project that is ready to run: checks a call against the OpDef, and encodes it for the program."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rknn_sobel.ascend import chips
from rknn_sobel.ascend.emulator.build import ProjectBuild
from rknn_sobel.ascend.emulator.description import Attr
from rknn_sobel.ascend.emulator.process import Part, Reply, ask, numbers, text, texts
from rknn_sobel.errors import InputError

_MAX_RANK = 25
# For each kind of attribute: its dtype, and the kinds of NumPy value that it takes.
_ATTR_TYPES = {"Int": ("int64", "iub"), "Float": ("float32", "fiub"), "Bool": ("bool", "iub")}


@dataclass(frozen=True)
class Stats:
    """The cost of one run, summed over its blocks."""

    calls: Mapping[str, int]  # vector calls, by name
    copies: int  # DataCopy and DataCopyPad to and from global memory
    bytes_read: int  # from global memory
    bytes_written: int
    peak_buffer_bytes: int  # of the Unified Buffer, on one core
    blocks: int
    scalar_accesses: int  # GetValue and SetValue

    @property
    def vector_calls(self) -> int:
        return sum(self.calls.values())


@dataclass(frozen=True)
class EmulatorResult:
    outputs: list[np.ndarray]
    stats: Stats
    printed: str = ""  # by the project's own printf calls


class EmulatedProject:
    """The op_host and op_kernel of the project in ``folder``, compiled unchanged for an emulated ``soc``.

    ``cores`` replaces the chip's usual number. ``last_bit`` (-1 or 1) moves every result of Div, Sqrt, Exp
    and Ln by one ulp, as a chip may. Code that writes no new output for ``patience`` seconds of CPU time is
    stopped. ``op_type`` chooses among a project's several ops.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        soc: str = chips.DEFAULT_SOC,
        *,
        cores: int | None = None,
        last_bit: int = 0,
        patience: float = 10.0,
        op_type: str | None = None,
    ) -> None:
        self.chip = chips.chip_named(soc)
        if (cores is not None and cores < 1) or last_bit not in (-1, 0, 1) or patience <= 0:
            raise InputError("cores and patience must be positive, and last_bit must be -1, 0 or 1.")
        self._build = ProjectBuild(Path(folder).absolute(), patience, op_type)
        op = self._build.description
        if self.chip.soc not in op.configs:
            raise InputError(
                f"{folder}: {op.op_type} is made for {', '.join(op.configs) or 'no chip'}, not for "
                f"{self.chip.soc}. Choose such a chip, or add an AddConfig to op_host."
            )
        self.op_type, self.inputs, self.outputs, self.attrs = op.op_type, op.inputs, op.outputs, op.attrs
        self._patience = patience
        self._chip_part = _encode_chip(self.chip, cores or self.chip.cores, last_bit)
        self._programs = {0: self._build.program(self.chip, 0)}

    @property
    def description(self) -> str:
        """What a result ran on, in words."""
        return f"our Ascend C emulator ({self.chip.soc})"

    def run(
        self, inputs: Sequence[np.ndarray | None], attrs: Mapping[str, object] | None = None
    ) -> EmulatorResult:
        """Infer, tile and run. An optional input may be None; a missing attribute takes its default."""
        arrays = self._checked(inputs)
        variant = self._variant(arrays)
        if variant not in self._programs:
            self._programs[variant] = self._build.program(self.chip, variant)
        parts: list[Part] = [self._chip_part, numbers(variant), *self._encode_attrs(attrs or {})]
        parts.append(numbers(len(arrays)))
        for array in arrays:
            if array is None:
                parts.append(numbers(0))
            else:
                parts += [numbers(1), text(array.dtype.name), numbers(array.ndim, *array.shape), array]
        reply = ask(self._programs[variant], parts, self._patience)
        return EmulatorResult(reply.arrays, _stats(reply), reply.printed)

    def _checked(self, inputs: Sequence[np.ndarray | None]) -> list[np.ndarray | None]:
        names = ", ".join(param.name for param in self.inputs)
        if isinstance(inputs, np.ndarray) or len(inputs) > len(self.inputs):
            raise InputError(f"{self.op_type} takes a list with an array for each of: {names}.")
        arrays: list[np.ndarray | None] = []
        for index, param in enumerate(self.inputs):
            given = inputs[index] if index < len(inputs) else None
            if given is None:
                if param.required:
                    raise InputError(f"{self.op_type} needs the input {param.name}. Its inputs are: {names}.")
                arrays.append(None)
                continue
            array = np.asarray(given)
            if array.ndim > _MAX_RANK:
                raise InputError(f"{param.name} has {array.ndim} axes, and CANN takes at most {_MAX_RANK}.")
            arrays.append(np.asarray(array, array.dtype.newbyteorder("="), order="C"))
        return arrays

    def _variant(self, arrays: list[np.ndarray | None]) -> int:
        pairs = zip(self.inputs, arrays, strict=True)
        given = [(param, array.dtype.name) for param, array in pairs if array is not None]
        variants = range(len(self.outputs[0].dtypes))
        for variant in variants:
            if all(param.dtypes[variant] == dtype for param, dtype in given):
                return variant
        taken = " or ".join(", ".join(param.dtypes[variant] for param, _ in given) for variant in variants)
        raise InputError(f"the OpDef of {self.op_type} takes {taken}, not {', '.join(d for _, d in given)}.")

    def _encode_attrs(self, values: Mapping[str, object]) -> list[bytes]:
        names = [attr.name for attr in self.attrs]
        if unknown := [name for name in values if name not in names]:
            known = ", ".join(names) or "none"
            raise InputError(f"the OpDef of {self.op_type} has no attribute {unknown[0]}. It has: {known}.")
        if missing := [attr.name for attr in self.attrs if attr.required and attr.name not in values]:
            raise InputError(f"{self.op_type} needs a value for the attribute {missing[0]}.")
        return [_encode_attr(a, values[a.name]) if a.name in values else numbers(-1) for a in self.attrs]


def _encode_attr(attr: Attr, value: object) -> bytes:
    if attr.kind == "String":
        if isinstance(value, str):
            return text(value)
    else:
        dtype, kinds = _ATTR_TYPES[attr.kind.removeprefix("List")]
        array = np.asarray(value)
        rank = 1 if attr.kind.startswith("List") else 0
        if array.ndim == rank and (array.dtype.kind in kinds or array.size == 0):
            return numbers(array.size) + array.astype(dtype).tobytes()
    raise InputError(f"the OpDef declares the attribute {attr.name} as {attr.kind}, which {value!r} is not.")


def _encode_chip(chip: chips.Chip, cores: int, last_bit: int) -> bytes:
    """In the order of ReadChip in csrc/ascend/core/chip.cpp."""
    parts = [
        text(chip.soc),
        numbers(chip.arch, cores, chip.ub_bytes, chip.system_workspace_bytes, chip.select_scratch_bytes),
        numbers(chips.MAX_BUFFERS, chips.MAX_QUEUE_BUFFERS, chips.MAX_COPY_BLOCKS, chips.MAX_GATHER_BYTES),
        numbers(chip.cast_to_half_saturates, chip.allows_empty_calls, chip.short_gather_indices, last_bit),
        numbers(chip.syncs_cores),
        numbers(len(chip.calls)),
        *(text(call) + texts(dtypes) for call, dtypes in chip.calls.items()),
        numbers(len(chip.casts)),
        *(text(source) + text(target) + texts(modes) for (source, target), modes in chip.casts.items()),
    ]
    return b"".join(parts)


def _stats(reply: Reply) -> Stats:
    calls: Counter[str] = Counter()
    for name, count in reply.rows("vector"):
        calls[name] += int(count)
    [counters] = reply.rows("counters")
    return Stats(dict(calls), sum(int(count) for _, count in reply.rows("copy")), *map(int, counters))
