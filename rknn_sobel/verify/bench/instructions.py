"""What an op costs a board, in Arm instructions, counted on any machine."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from rknn_sobel.errors import RunError
from rknn_sobel.rknn import standin
from rknn_sobel.rknn.board import Board
from rknn_sobel.rknn.plugin import build_plugin
from rknn_sobel.spec import Attrs, Op, Shape, format_shape
from rknn_sobel.targets import BOARD_ARCHES
from rknn_sobel.verify.bench.bench import Bench
from rknn_sobel.verify.report import json_value, text_table

NOT_A_TIME = "An instruction count is not a time: it knows nothing of caches, or of how many run at once."


@dataclass(frozen=True)
class OpCount:
    op: Op
    attrs: Attrs
    shapes: list[Shape]
    arch: str
    instructions: int

    @property
    def elements(self) -> int:
        return sum(map(math.prod, self.op.output_shapes(self.shapes, self.attrs)))

    def __str__(self) -> str:
        shapes = ", ".join(map(format_shape, self.shapes))
        rows = [
            ("What", "Instructions", "For each output element"),
            ("cpu plugin", f"{self.instructions:,}", f"{self.instructions / self.elements:.2f}"),
        ]
        heading = (
            f"{self.op.name} on {shapes}: {self.arch}, counted under qemu as a {BOARD_ARCHES[self.arch].cpu}"
        )
        note = "That is compute, on float32 and one thread, in the stand-in runtime."
        return "\n\n".join([heading, text_table(rows), f"{note}\n{NOT_A_TIME}"])

    def as_json(self) -> dict[str, Any]:
        return {
            "op": self.op.name,
            "attrs": {name: json_value(value) for name, value in self.attrs.items()},
            "shapes": self.shapes,
            "arch": self.arch,
            "instructions": self.instructions,
            "instructions_per_element": self.instructions / self.elements,
        }


def count_op(bench: Bench, arch: str) -> OpCount:
    """The cpu plugin, on the bench's inputs. The count of a wrong result is of no use."""
    op, attrs, shapes = bench.op, bench.attrs, bench.shapes
    plugin = build_plugin(op, "cpu", arch, attrs, shapes=shapes)
    model = standin.one_node_model(op, shapes, attrs, op.output_shapes(shapes, attrs))
    with Board(model, standin.library(arch), [plugin], counts=True) as board:
        pairs = zip(board.run(*bench.arrays), bench.case.expected, strict=True)
        verdict = bench.case.verdict([result.reshape(like.shape) for result, like in pairs], plugin=True)
        if verdict.differences:
            raise RunError(f"on {arch}, {verdict.differences[0]}. Run rknn-sobel check.")
        return OpCount(op, attrs, shapes, arch, board.count(*bench.arrays).plugins[0])
