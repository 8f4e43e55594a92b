"""The text of CopyIn and CopyOut, and of the spans that tell where a tile's windows lie."""

from __future__ import annotations

from dataclasses import dataclass

from rknn_sobel.ascend.compiler.addressing import Key
from rknn_sobel.ascend.compiler.indices import ZERO, first_of
from rknn_sobel.ascend.compiler.program import Tensor
from rknn_sobel.ascend.compiler.windows import Level, Window
from rknn_sobel.ascend.naming import capitalized
from rknn_sobel.ascend.writer.scope import Scope
from rknn_sobel.codegen.dialects import ASCEND_KERNEL
from rknn_sobel.codegen.printer import Text, call, offset
from rknn_sobel.spec import Dim


@dataclass(frozen=True)
class Copy:
    """One ``DataCopyPad`` of some ``lines``, or one for each of ``planes``."""

    local: str
    remote: str
    lines: str
    planes: str | None


class Copies:
    """``spans`` has the tile's field for each formula. Each window's start becomes a symbol of the scope."""

    def __init__(self, scope: Scope) -> None:
        self._scope, lowering = scope, scope.plan.lowering
        self.spans: dict[str, str] = {}
        for frame in lowering.sweep.frames.values():
            # Its users extend it by the halo again, as they do a tile's own spans.
            formula = _extended(self._formula(Dim.of(frame.pad), frame.parent, frame.halo), -frame.halo)
            self.spans[formula] = scope.spans[frame.axis].removeprefix("tile.")
        self.reads = [self._copy(window, tensor) for window, tensor in lowering.inputs.items()]
        self.writes = [self._copy(window, tensor) for window, tensor in lowering.outputs.items()]
        self.keys = list(dict.fromkeys(map(self._key, lowering.keys))) or ["0"]

    def _key(self, key: Key) -> str:
        sweep = self._scope.plan.sweep
        axes = key.dim.names.intersection(sweep.tile_axes)
        firsts = {axis: ZERO if axis == sweep.channel else first_of(axis) for axis in axes}
        first = self._scope.size(key.dim.substitute(firsts)).text
        if key.size is None and not key.is_test:
            return first
        (axis,) = axes
        span = self._formula(key.dim, axis, sweep.along(key.halo, axis))
        return (
            f"SignKey({span}, {first})"
            if key.size is None
            else f"PadKey({span}, {self._scope.size(key.size)}, {first})"
        )

    def _formula(self, dim: Dim, axis: str, halo: int) -> str:
        """The span of ``dim`` over a tile and its halo."""
        symbols = self._scope.symbols | {axis: _extended(self._scope.spans[axis], halo)}
        return ASCEND_KERNEL.index(dim, symbols.__getitem__).text

    def _span(self, window: Window, level: Level) -> str:
        scope, own = self._scope, self._scope.spans[level.axis]
        if level.low == level.high:
            formula = self._formula(level.core + level.low, level.axis, level.halo)
        else:
            formula = f"{self._formula(level.core, level.axis, level.halo)} + Span({level.low}, {level.high})"
        if level.pad:
            formula = ASCEND_KERNEL.apply(level.pad.function, Text(formula), scope.size(level.pad.b)).text
        if formula == own:
            return own
        formula = f"Inside({formula}, {scope.size(window.shape[level.position])})"
        if formula not in self.spans:
            self.spans[formula] = scope.fields.new(window.name, capitalized(scope.words[level.axis]))
        span = f"tile.{self.spans[formula]}"
        scope.symbols[str(first_of(level.label))] = f"{span}.first"
        return span

    def _copy(self, window: Window, tensor: Tensor) -> Copy:
        size, local = self._scope.size, self._scope.part(tensor)
        spans = {level: self._span(window, level) for level in window.levels}
        starts = {level.position: Text(f"{span}.first") for level, span in spans.items()}
        planes, lines = [None, None, *window.strided][-2:]
        if planes:
            starts[planes.position] += Text("plane") * planes.step
            local += f"[{Text('plane') * size(window.stride(planes))}]"
        index = [starts.get(at) or size(place) for at, place in enumerate(window.index)]
        start = offset(index, map(size, window.shape[: len(index)])) * window.cell

        def count(level: Level | None) -> Text:
            return call("Count", spans[level], *[level.step] * (level.step != 1)) if level else Text("1")

        stride = Dim.product(window.shape[lines.position + 1 :]) * lines.step if lines else ZERO
        return Copy(
            local,
            f"{self._scope.interface.memory[window.name].member}[{start}]",
            f"{{{count(lines)}, {count(window.run) * window.cell}, {size(stride)}, {size(window.pitch)}}}",
            count(planes).text if planes else None,
        )


def _extended(span: str, halo: int) -> str:
    return f"Extended({span}, {halo})" if halo else span
