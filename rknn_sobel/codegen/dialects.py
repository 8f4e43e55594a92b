"""How each language writes the operations and the functions of an index, and which names it keeps."""

from __future__ import annotations

import functools
import re

from rknn_sobel.codegen.printer import Dialect, Text, call, choice, negated
from rknn_sobel.graph.operations import PRIMITIVES
from rknn_sobel.graph.scalars import MATH
from rknn_sobel.spec.dims import FUNCTIONS

_RING = {"add": "+", "sub": "-", "mul": "*"}
_COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_C_WORDS = """asm|auto|bool|break|case|char|const|continue|default|do|double|else|enum|extern|false|float|for
    |goto|half|if|inline|int|linux|long|main|register|return|short|signed|sizeof|static|struct|switch
    |true|typedef|typeof|union|unix|unsigned|void|volatile|while"""
_CXX_WORDS = """| alignas|alignof|and|and_eq|assert|bitand|bitor|block_idx|block_num|catch|char(8|16|32)_t
    | class|compl|concept|const_cast|consteval|constexpr|constinit|decltype|delete|dynamic_cast|errno|or
    | explicit|export|friend|u?int(8|16|32|64)_t|mutable|namespace|new|noexcept|not|not_eq|nullptr|or_eq
    | private|protected|public|reinterpret_cast|requires|size_t|static_assert|static_cast|template|this
    | operator|thread_local|throw|try|typeid|typename|using|virtual|wchar_t|xor|xor_eq"""


def _of_math(name: str, *args: Text) -> Text:
    """The casts choose the double's overload in C++."""
    return call("rs_finite", call(name, *(f"(double){arg.within()}" for arg in args)), "&ok")


# A host: a plugin's shim, or Ascend's tiling. The functions are rs_arith.h's. Those with `ok` clear it where
# Python would raise, or would need more than 64 bits.
_CHECKED = ("add", "sub", "mul", "floordiv", "mod", "abs", "shl", "shr", "trunc")
HOST_INTEGERS = Dialect(
    {
        **_COMPARISONS,
        **{op: f"rs_{op}({{}})" for op in FUNCTIONS},
        **{op: f"rs_{op}({{}}, &ok)" for op in _CHECKED},
        **{op: f"rs_trunc({op}({{}}), &ok)" for op in ("floor", "ceil", "rint")},
        "neg": "rs_sub(0, {}, &ok)",
    }
)
HOST_SIZES = Dialect({**HOST_INTEGERS.forms, "add": "+", "sub": "-"})
HOST_FLOATS = Dialect(
    {
        **_RING,
        **{"min": "rs_fmin({})", "max": "rs_fmax({})", "abs": "fabs({})", "neg": negated},
        **{"div": "rs_divide({}, &ok)", "floordiv": "rs_ffloordiv({}, &ok)", "mod": "rs_fmod({}, &ok)"},
        **{name: functools.partial(_of_math, name) for name in MATH},
        "float": "(double)({})",
    }
)

# Its operators are right where nothing overflows or is negative. opencl/arithmetic.py sees to the rest.
OPENCL = Dialect(
    {
        **_RING,
        **_COMPARISONS,
        **{"floordiv": "/", "mod": "%", "and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>"},
    },
    # Keywords, types, what may be a macro, and the built-in functions that kernels call.
    re.compile(
        _C_WORDS
        + r"""| (u?(char|short|int|long)|float|double|half|bool|quad)[0-9x]* | \w+_t | (M|[A-Z][A-Z0-9]+)_\w*
        | (as|cl|rs|atomic|convert|get|vec|kernel)_\w* | v(load|store)\w* | (read|write)_(only|write)
        | NAN|NULL|INFINITY|MAXFLOAT|WARN|restrict|complex|imaginary
        | global|local|constant|private|generic|kernel|uniform|pipe
        | barrier|min|max|clamp|fabs|floor|ceil|rint|sqrt|fmod|exp|log|tanh|sin|cos|tan|atan|atan2|pow""",
        re.VERBOSE,
    ),
    "my_{}_",
)

# The CPU's kernels. The operators are also those of vectors; the functions are csrc/cpu/rs_index.h's.
CPU = Dialect(
    {**OPENCL.forms, **{op: f"rs_{op}_index({{}})" for op in FUNCTIONS}},
    re.compile(
        _C_WORDS + r"| [iuf][0-9x]+ | \w+_t | (rs|[A-Z][A-Z0-9]+)_\w* | NAN|NULL|INFINITY|restrict",
        re.VERBOSE,
    ),
)

# The functions take an int32_t or a Span: see op_kernel/_spans.h.j2.
ASCEND_KERNEL = Dialect(
    {
        **_RING,
        **{"floordiv": "FloorDiv({})", "mod": "FloorMod({})", "min": "Lesser({})", "max": "Greater({})"},
        **{"clamp": "Clamped({})", "reflect": "Reflected({})"},
    },
    re.compile(
        _C_WORDS + _CXX_WORDS,
        re.VERBOSE,
    ),
)

# The HarmonyOS app's loops on the CPU. The functions are those of its scalar.h.
APP_INDICES = Dialect({**_RING, **{op: f"{op.capitalize()}<int64_t>({{}})" for op in FUNCTIONS}})
APP_VALUES = Dialect(
    {**{op: f"{op.capitalize()}({{}})" for op in PRIMITIVES}, **_COMPARISONS, "where": choice}
)

# A header that users include from C and C++, beside others whose macros are in capitals.
PUBLIC_HEADER = Dialect(
    {}, re.compile(_C_WORDS + _CXX_WORDS + r"| restrict | \w+_t | rs_\w* | I | [A-Z][A-Z0-9_]+", re.VERBOSE)
)
