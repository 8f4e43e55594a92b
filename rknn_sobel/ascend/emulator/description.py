"""What a project's OpDef and tiling classes declare, as its compiled host code reports it."""

from __future__ import annotations

from dataclasses import dataclass

from rknn_sobel.ascend.emulator.process import Reply
from rknn_sobel.ascend.naming import snake_case


@dataclass(frozen=True)
class Param:
    """An input or an output. An op has a variant of its kernel for each place in ``dtypes``."""

    name: str
    required: bool
    dtypes: tuple[str, ...]


@dataclass(frozen=True)
class Attr:
    name: str
    required: bool
    kind: str  # the OpAttrDef method that declared it: Int, ListFloat, ...


@dataclass(frozen=True)
class Field:
    name: str
    dtype: str
    length: int  # of an array, or 0


@dataclass(frozen=True)
class Config:
    """One ``AddConfig``: the kernel's file, without its suffix, and its entry point."""

    file: str
    entry: str


@dataclass(frozen=True)
class Description:
    op_type: str
    inputs: tuple[Param, ...]
    outputs: tuple[Param, ...]
    attrs: tuple[Attr, ...]
    configs: dict[str, Config]
    tiling_classes: dict[str, list[Field]]
    default_tiling_class: str | None


def describe(reply: Reply) -> Description:
    [[op_type]] = reply.rows("op")
    default = snake_case(op_type)

    def params(kind: str) -> tuple[Param, ...]:
        return tuple(Param(name, need == "1", tuple(dtypes)) for name, need, *dtypes in reply.rows(kind))

    tiling_classes: dict[str, list[Field]] = {name: [] for name, _ in reply.rows("tiling")}
    for owner, name, dtype, length in reply.rows("field"):
        tiling_classes[owner].append(Field(name, dtype, int(length)))
    return Description(
        op_type,
        params("input"),
        params("output"),
        tuple(Attr(name, need == "1", kind) for name, need, kind in reply.rows("attr")),
        {soc: Config(file or default, entry or default) for soc, file, entry in reply.rows("config")},
        tiling_classes,
        next((name for name, op in reply.rows("tiling") if op == op_type), None),
    )
