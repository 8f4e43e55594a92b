"""Signatures such as ``uint8[N,H,W,3]``: parsing them, and matching shapes against them."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rknn_sobel.errors import InputError, SpecError
from rknn_sobel.spec.dims import Dim

Shape = tuple[int, ...]

DTYPES = ("bool", "uint8", "int8", "uint16", "int16", "int32", "int64", "float16", "float32", "float64")
IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,119}")
_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "floordiv", ast.Mod: "mod"}


def format_shape(shape: Iterable[object]) -> str:
    """``1x763x1024x3``, as the command line takes it."""
    return "x".join(map(str, shape)) or "a scalar"


@dataclass(frozen=True)
class TensorSpec:
    """One input or output.

    ``group`` names any number of dimensions, which stand before ``dims[group_at]``: ``*B`` gives "B", and
    ``...`` gives the tensor's own name. Dimension k of group B is called ``B_k``.
    """

    name: str
    dtype: np.dtype
    dims: tuple[Dim, ...]
    text: str
    group: str | None = None
    group_at: int = 0
    optional: bool = False

    @property
    def droppable(self) -> int:
        """How many leading dimensions a node may leave out: the first, then 1, and literal 1s after it."""
        if self.group or len(self.dims) < 2 or self.dims[0].constant not in (None, 1):
            return 0
        return 1 + len(list(itertools.takewhile(lambda dim: dim.constant == 1, self.dims[1:-1])))

    def expanded(self, group_length: int) -> tuple[Dim, ...]:
        """The dimensions, with the group written out."""
        group = [Dim.of(f"{self.group}_{k}") for k in range(group_length if self.group else 0)]
        return (*self.dims[: self.group_at], *group, *self.dims[self.group_at :])

    def with_rank(self, rank: int) -> tuple[Dim, ...] | None:
        """The dimensions of a tensor of this rank, or None if the signature does not allow it."""
        dims = self.expanded(rank - len(self.dims))
        return dims if len(dims) == rank else None

    def __str__(self) -> str:
        return self.text


def parse_signature(name: str, text: str, *, optional: bool = False) -> TensorSpec:
    """Parse ``dtype[dim, ...]``. The text goes through Python's parser, and is never evaluated."""
    if not isinstance(name, str) or not IDENTIFIER.fullmatch(name):
        raise SpecError(f"{name!r} cannot name a tensor. Use ASCII letters, digits and '_', a letter first.")
    match = re.fullmatch(r"\s*(\w+)\s*(\[.{0,1000}\])\s*", text, re.DOTALL) if isinstance(text, str) else None
    if not match:
        raise SpecError(
            f"{name}: {text!r} is not a signature. Write a dtype and dimensions: 'uint8[N,H,W,3]'."
        )
    if match[1] not in DTYPES:
        raise SpecError(f"{name}: {match[1]!r} is not a dtype that an op can have. Use {', '.join(DTYPES)}.")
    try:
        dims, groups = _parse_list(name, match[2])
    except (SyntaxError, ValueError, ZeroDivisionError, RecursionError, MemoryError):
        raise SpecError(
            f"{name}: cannot read the dimensions of {text!r}. Each is a positive integer, a name, or an "
            "expression of these with + - * // %; one may be '...' or '*Name'."
        ) from None
    group, group_at = groups[0] if groups else (None, 0)
    return TensorSpec(name, np.dtype(match[1]), tuple(dims), "".join(text.split()), group, group_at, optional)


def _parse_list(name: str, text: str) -> tuple[list[Dim], list[tuple[str, int]]]:
    tree = ast.parse(text, mode="eval").body
    if not isinstance(tree, ast.List):
        raise ValueError
    dims: list[Dim] = []
    groups: list[tuple[str, int]] = []
    for item in tree.elts:
        if isinstance(item, ast.Constant) and item.value is Ellipsis:
            groups.append((name, len(dims)))
        elif isinstance(item, ast.Starred) and (group := _parse_dim(item.value).name):
            groups.append((group, len(dims)))
        else:
            dims.append(_parse_dim(item))
    if len(groups) > 1 or any(dim.constant is not None and dim.constant < 1 for dim in dims):
        raise ValueError
    return dims, groups


def _parse_dim(node: ast.expr) -> Dim:
    match node:
        case ast.Constant(value=int(value)) if not isinstance(value, bool):
            return Dim.of(value)
        case ast.Name(id=name) if IDENTIFIER.fullmatch(name):
            return Dim.of(name)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_parse_dim(operand)
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
            return Dim.apply(_OPERATORS[type(operator)], _parse_dim(left), _parse_dim(right))
    raise ValueError


def bind_sizes(
    declared: Sequence[Sequence[Dim]], shapes: Sequence[Shape], known: Mapping[str, int]
) -> tuple[dict[str, int], int | None]:
    """The value of each name, and the position of the first shape that does not fit, if one does not."""
    sizes = dict(known)
    for dims, shape in zip(declared, shapes, strict=True):
        for dim, size in zip(dims, shape, strict=False):
            if dim.name:
                sizes.setdefault(dim.name, int(size))
    for position, (dims, shape) in enumerate(zip(declared, shapes, strict=True)):
        bound = all(dim.names <= sizes.keys() for dim in dims)
        if not bound or evaluate_shape(dims, sizes) != tuple(shape) or min(shape, default=1) < 1:
            return sizes, position
    return sizes, None


def evaluate_shape(dims: Sequence[Dim], sizes: Mapping[str, int]) -> Shape:
    try:
        return tuple(dim.evaluate(sizes) for dim in dims)
    except ZeroDivisionError:
        raise InputError(
            f"the shape {list(dims)} divides by zero. Change the attribute or the size."
        ) from None
