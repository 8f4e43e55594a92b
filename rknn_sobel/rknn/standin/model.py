"""Models for the stand-in runtime, which ``csrc/standin/model.c`` reads.

A number is a little-endian uint32. Text, bytes and lists start with their length.

    model:  "RKSTAND1", flags, offset, [tensor], [input index], [node], [output index]
    tensor: name, flags, [dimension], scale and zero point if it is int8, bytes of a constant
    node:   op_type, name, [input index], [output index], [attribute]
    attribute: name, rknn_tensor_type, bytes

A model with several input sizes is one such model for each size, end to end.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.rknn.abi import UINT8, decode_attribute, encode_attribute
from rknn_sobel.spec import Op, Shape, format_shape, wire
from rknn_sobel.spec.layout import DECLARED, LAYOUT_ATTR, layout_named
from rknn_sobel.spec.native import Quantization

MAGIC = b"RKSTAND1"
_NHWC_INPUTS, _ANY_PREFIX = 1, 2
_ROUNDED, _INT8, _INT64, _BLOCK_SHIFT = 1, 2, 4, 8

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Tensor:
    """A float32 tensor. ``data`` makes it a constant.

    Between two nodes its values are rounded to float16, as in a converted model, unless it is ``exact``,
    as int64 is, or has a ``quantization`` to int8. With a ``block``, ``compute_native`` gets it as NC1HWC2.
    """

    name: str
    shape: Sequence[int]
    data: Any = field(default=None, compare=False)
    exact: bool = False
    block: int = 0
    quantization: Quantization | None = None


@dataclass(frozen=True)
class Node:
    """One use of an op. An attribute is an int, a float, a str, or a sequence of one of these."""

    op_type: str
    name: str
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    attrs: Mapping[str, Any] = field(default_factory=dict)

    @property
    def input_shapes(self) -> list[Shape]:
        return [tuple(tensor.shape) for tensor in self.inputs]


def build_model(
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    nodes: Sequence[Node],
    *,
    offset: int = 0,
    nhwc_inputs: bool = False,
    float16_io: bool = False,
    any_prefix: bool = False,
) -> bytes:
    """A model whose nodes run in the given order.

    ``offset`` is the bytes between each tensor's ``virt_addr`` and its data. With ``nhwc_inputs``, 4-D
    inputs are reported and accepted only as NHWC, and with ``float16_io`` the model's inputs and outputs are
    rounded too: both as in a converted model. With ``any_prefix``, an op ``cstFoo`` serves nodes ``Foo``.
    """
    tensors: dict[str, Tensor] = {}
    for tensor in [*inputs, *(t for node in nodes for t in (*node.inputs, *node.outputs)), *outputs]:
        if tuple(tensors.setdefault(tensor.name, tensor).shape) != tuple(tensor.shape):
            raise InputError(f"two tensors of different shapes are called {tensor.name!r}. Rename one.")
    index = {name: position for position, name in enumerate(tensors)}
    unrounded = set() if float16_io else {tensor.name for tensor in (*inputs, *outputs)}

    def indices(side: Sequence[Tensor]) -> bytes:
        return _list(_number(index[tensor.name]) for tensor in side)

    def attribute(name: str, tensor_type: int, data: bytes) -> bytes:
        return _text(name) + _number(tensor_type) + _bytes(data)

    def node_bytes(node: Node) -> bytes:
        # The runtime answers "name" itself, and with no quotes.
        attrs = [attribute("name", UINT8, f"{node.op_type}:{node.name}".encode(errors="replace"))]
        attrs += [
            attribute(name, *encode_attribute(name, value)) for name, value in (node.attrs or {}).items()
        ]
        tensors = indices(node.inputs) + indices(node.outputs)
        return _text(node.op_type) + _text(node.name) + tensors + _list(attrs)

    return b"".join(
        [
            MAGIC,
            _number(_NHWC_INPUTS * nhwc_inputs | _ANY_PREFIX * any_prefix),
            _number(offset),
            _list(_tensor(t, rounded=not t.exact and t.name not in unrounded) for t in tensors.values()),
            indices(inputs),
            _list(map(node_bytes, nodes)),
            indices(outputs),
        ]
    )


def one_node_model(
    op: Op,
    input_shapes: Sequence[Sequence[int]],
    attrs: Mapping[str, Any] | None = None,
    output_shapes: Sequence[Sequence[int]] | None = None,
    *,
    offset: int = 0,
) -> bytes:
    """A stand-in model of one node of ``op``, with every attribute written in it as ``convert`` does.

    ``attrs`` may hold ``rs_layout``. Shapes are checked only if ``output_shapes`` is left to be worked out.
    """
    if not isinstance(op, Op):
        raise InputError(f"one_node_model takes an op, not {op!r:.60}. Get one from rs.load_op.")
    if not all(isinstance(shape, Iterable) for shape in input_shapes):
        raise InputError(f"one_node_model takes a shape for each input. Write [{tuple(input_shapes)}].")
    given = dict(attrs or {})
    layout = given.pop(LAYOUT_ATTR, DECLARED.name)
    values = op.coerce_attrs(given)
    shapes = [tuple(shape) for shape in input_shapes]
    if output_shapes is None:
        fit = wire.fit(op, shapes, None, values, layout_named(layout))
        output_shapes = fit.arrangement.stored_shapes(op.outputs, fit.output_shapes)
    inputs = [Tensor(f"input{position}", shape) for position, shape in enumerate(shapes)]
    outputs = [Tensor(f"output{position}", shape) for position, shape in enumerate(output_shapes)]
    node = Node(op.op_type, f"{op.name[:200].lower()}0", inputs, outputs, {**values, LAYOUT_ATTR: layout})
    return build_model(inputs, outputs, [node], offset=offset)


def read_nodes(model: bytes) -> list[Node]:
    """The nodes of a model that the stand-in has accepted, without the data of constants."""
    stream = io.BytesIO(model)

    def number() -> int:
        return int.from_bytes(stream.read(4), "little")

    def text() -> str:
        return stream.read(number()).decode(errors="replace")

    def many(read: Callable[[], _Item]) -> list[_Item]:
        return [read() for _ in range(number())]

    def tensor() -> Tensor:
        name, flags, shape = text(), number(), tuple(many(number))
        stream.seek(8 * bool(flags & _INT8), io.SEEK_CUR)
        stream.seek(number(), io.SEEK_CUR)
        return Tensor(name, shape)

    def attribute() -> tuple[str, Any]:
        return text(), decode_attribute(number(), stream.read(number()))

    def node() -> Node:
        op_type, name = text(), text()
        inputs, outputs = ([tensors[index] for index in many(number)] for _side in range(2))
        return Node(op_type, name, inputs, outputs, dict(many(attribute)))

    nodes: list[Node] = []
    while stream.read(len(MAGIC) + 8):
        tensors = many(tensor)
        many(number)
        nodes += many(node)
        many(number)
    return nodes


def _number(value: int) -> bytes:
    try:
        return struct.pack("<I", value)
    except struct.error:
        raise InputError(f"a model cannot hold {value!r} as a size. Use 0 to {2**32 - 1}.") from None


def _bytes(data: bytes) -> bytes:
    return _number(len(data)) + data


def _text(text: str) -> bytes:
    return _bytes(text.encode(errors="replace"))


def _list(items: Iterable[bytes]) -> bytes:
    parts = list(items)
    return _number(len(parts)) + b"".join(parts)


def _tensor(tensor: Tensor, rounded: bool) -> bytes:
    data = b""
    if tensor.data is not None:
        constant = np.asarray(tensor.data, "<f4")
        if constant.shape != tuple(tensor.shape):
            raise InputError(f"the data of {tensor.name!r} must have shape {format_shape(tensor.shape)}.")
        data = constant.tobytes()
    flags = _ROUNDED * (rounded or tensor.block > 0) | _INT64 * tensor.exact | tensor.block << _BLOCK_SHIFT
    scaling = b""
    if pair := tensor.quantization:
        flags, scaling = flags | _INT8, struct.pack("<fi", pair.scale, pair.zero_point)
    return _text(tensor.name) + _number(flags) + _list(map(_number, tensor.shape)) + scaling + _bytes(data)
