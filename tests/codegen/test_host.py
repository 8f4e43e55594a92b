"""A host's C computes float formulas as Python does, and reports where Python would raise."""

import ctypes
import itertools

import pytest

from rknn_sobel.codegen.dialects import HOST_FLOATS
from rknn_sobel.codegen.printer import Text
from rknn_sobel.graph import scalars
from rknn_sobel.support import toolchain

NUMBERS = (-7.5, -0.3, 0.0, 0.7, 3.0, 1000.0)
BINARY = ("pow", "fmod", "atan2", "floordiv", "mod")


def test_float_functions_agree_with_python(tmp_path):
    arities = {name: 1 + (name in BINARY) for name in (*scalars.MATH, *BINARY)}
    source = '#include "rs_arith.h"\n'
    for name, arity in arities.items():
        value = HOST_FLOATS.apply(name, *map(Text, "ab"[:arity]))
        source += (
            f"int host_{name}(double a, double b, double *y) {{ int ok = 1; *y = {value}; return ok; }}\n"
        )
    (tmp_path / "host.c").write_text(source)
    include = toolchain.resource("csrc/include")
    toolchain.cc(["-O2", "-shared", "-I", include, "host.c", "-lm", "-o", "host.so"], cwd=tmp_path)
    library, result = ctypes.CDLL(str(tmp_path / "host.so")), ctypes.c_double()
    for (name, arity), pair in itertools.product(arities.items(), itertools.product(NUMBERS, NUMBERS)):
        is_ok = library[f"host_{name}"](*map(ctypes.c_double, pair), ctypes.byref(result))
        try:
            expected = scalars.OPERATIONS[name](*pair[:arity])
        except (ArithmeticError, ValueError):
            assert not is_ok, (name, pair)
        else:
            assert is_ok and result.value == pytest.approx(expected, rel=1e-15, abs=0), (name, pair)
