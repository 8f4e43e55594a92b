"""The names that CANN knows an op and its parameters by, where the spec's own would clash."""

from __future__ import annotations

import functools
import re
from pathlib import Path

from rknn_sobel.codegen.dialects import ASCEND_KERNEL
from rknn_sobel.spec import Op

_SUFFIX = "Custom"  # as in Huawei's samples
# CANN has hundreds of these, so taken_types.txt leaves them out.
_FAMILIES = re.compile(
    r"(Foreach|Inplace|Apply|SparseApply|Hcom|Hvd)[A-Z]\w*|\w+(Grad|Backward)([A-Z0-9]\w*)?"
)
# Besides C++'s words: what the aclnn call that CANN writes has as parameters and variables of its own.
_OWN_VARIABLES = re.compile(
    r"workspaceSize|executor(Space)?|nnopExecutor|timeStamp|(dfx|tiling)Id|opType|(input|output|attr)Desc|tmp\d+"
    r"|supportList|socSupportList|strlen"
)


def op_type_for(name: str) -> str:
    """An op that shares its type with one of CANN's would clash with it, and so would their aclnn calls."""
    stem = re.sub(r"V\d$", "", name).replace("_", "").lower()
    is_taken = stem in _taken_types() or (_FAMILIES.fullmatch(name) and not name.endswith(_SUFFIX))
    return name + _SUFFIX if is_taken else name


def serves(op_type: str, name: str) -> bool:
    """Whether a project's op of this type may stand for the spec of this name. A model may need several."""
    return re.fullmatch(rf"{re.escape(name)}({_SUFFIX}\d*)?", op_type) is not None


def variant_type(name: str, number: int) -> str:
    """For a model whose nodes of one op need several kernels. The first is number 1."""
    return op_type_for(name) if number == 1 else f"{name}{_SUFFIX}{number}"


def parameter_names(op: Op) -> dict[tuple[str, str], str]:
    """The OpDef's name for each ("tensor" or "attr", name). CANN makes C++ variables of them."""
    wanted = [("tensor", tensor.name) for tensor in (*op.inputs, *op.outputs)] + [
        ("attr", name) for name in op.attrs
    ]
    names: dict[tuple[str, str], str] = {}
    taken: set[str] = set()
    for kind, name in wanted:
        given = name
        while _is_reserved(given) or _is_reserved(_in_aclnn(given)) or _in_aclnn(given) in taken:
            given += f"_{kind}"
        taken.add(_in_aclnn(given))
        names[kind, name] = given
    return names


def _is_reserved(name: str) -> bool:
    return ASCEND_KERNEL.reserves(name) or _OWN_VARIABLES.fullmatch(name) is not None


def _in_aclnn(name: str) -> str:
    return re.sub(r"_+(.?)", lambda found: found[1].upper(), name)


@functools.cache
def _taken_types() -> frozenset[str]:
    """The types of CANN's ops, of its aclnn calls and of ONNX's ops, in lower case and without a version."""
    return frozenset(Path(__file__).with_name("taken_types.txt").read_text("ascii").split())
