"""The type that CANN knows an op by. Code that reads models needs it too, so it imports nothing of ours."""

from __future__ import annotations

import functools
import re
from pathlib import Path

_SUFFIX = "Custom"  # as in Huawei's samples
# CANN has hundreds of these, so taken_types.txt leaves them out.
_FAMILIES = re.compile(
    r"(Foreach|Inplace|Apply|SparseApply|Hcom|Hvd)[A-Z]\w*|\w+(Grad|Backward)([A-Z0-9]\w*)?"
)


def op_type_for(name: str) -> str:
    """An op that shares its type with one of CANN's would clash with it, and so would their aclnn calls."""
    stem = re.sub(r"V\d$", "", name).replace("_", "").lower()
    is_taken = stem in _taken_types() or (_FAMILIES.fullmatch(name) and not name.endswith(_SUFFIX))
    return name + _SUFFIX if is_taken else name


def op_name_of(op_type: str) -> str:
    """The inverse of ``op_type_for``."""
    name = op_type.removesuffix(_SUFFIX)
    return name if op_type_for(name) == op_type else op_type


def serves(op_type: str, name: str) -> bool:
    """Whether a project's op of this type may stand for the spec of this name. A model may need several."""
    return re.fullmatch(rf"{re.escape(name)}({_SUFFIX}\d*)?", op_type) is not None


def variant_type(name: str, number: int) -> str:
    """For a model whose nodes of one op need several kernels. The first is number 1."""
    return op_type_for(name) if number == 1 else f"{name}{_SUFFIX}{number}"


@functools.cache
def _taken_types() -> frozenset[str]:
    """The types of CANN's ops, of its aclnn calls and of ONNX's ops, in lower case and without a version."""
    return frozenset(Path(__file__).with_name("taken_types.txt").read_text("ascii").split())
