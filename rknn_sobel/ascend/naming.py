"""C++ names: of an op, its parameters and its dtypes, as CANN has them, and of a kernel's variables."""

from __future__ import annotations

import re

from rknn_sobel.codegen.dialects import ASCEND_KERNEL
from rknn_sobel.codegen.names import Names
from rknn_sobel.spec import Op

_C_TYPES = {"float16": "half", "float32": "float", "float64": "double", "bool": "bool"}
# Besides C++'s words: what the aclnn call that CANN writes has as parameters and variables of its own.
_OWN_VARIABLES = re.compile(
    r"workspaceSize|executor(Space)?|nnopExecutor|timeStamp|(dfx|tiling)Id|opType|(input|output|attr)Desc|tmp\d+"
    r"|supportList|socSupportList|strlen"
)


def snake_case(op_type: str) -> str:
    """The kernel's file and entry point, as CANN names them: ``NV12ToRGB`` gives ``nv12_to_rgb``."""
    return re.sub(r"(?<=[^A-Z_])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", op_type).lower()


def c_type(dtype: object) -> str:
    """The C++ type of a NumPy dtype, or of its name."""
    return _C_TYPES.get(str(dtype), f"{dtype}_t")


def capitalized(name: str) -> str:
    return name[:1].upper() + name[1:]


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


class KernelNames(Names):
    """None begins with a capital, as Ascend C's do, or looks like a kConstant. A member's suffix is ``_``."""

    def __init__(self, *taken: str) -> None:
        super().__init__(ASCEND_KERNEL, *taken)

    def new(self, wanted: str | None, suffix: str = "") -> str:
        stem = re.sub(r"^[^A-Za-z]+|[^A-Za-z0-9_]", "", wanted or "")
        if suffix != "_":
            stem = re.sub(r"^k(?=[A-Z])", "k_", stem[:1].lower() + stem[1:])
        return super().new(stem, suffix)
