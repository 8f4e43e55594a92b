"""What Rockchip's converter 2.5.0 and runtime 2.3.2 do with ONNX's operators, as measured.

This is the one place that knows operators by name for the vendor's sake. It says nothing of our specs.
"""

from __future__ import annotations

VERSIONS = "converter 2.5.0 and runtime 2.3.2"
HIGHEST_OPSET = 19
HIGHEST_IR_VERSION = 9
PLATFORMS = ("rk3562", "rk3566", "rk3568", "rk3576", "rk3588", "rv1126b")
# The converter knows these too, but their runtimes cannot register a custom op.
PLATFORMS_WITHOUT_CUSTOM_OPS = ("rv1103", "rv1103b", "rv1106", "rv1106b", "rk2118")


def names(text: str) -> frozenset[str]:
    """A set of operators, from their names with spaces between."""
    return frozenset(text.split())


# The converter puts these on the CPU with no warning, and the runtime, which has no kernel for them, crashes.
CRASH = names("Atan Ceil GatherND GridSample Mod Sign Tan Trilu")
# The converter leaves these to a custom op, and without one rknn_run returns -1.
LEFT_TO_CUSTOM_OP = names("DeformConv")
# The build fails, since the output's shape depends on the data.
DATA_DEPENDENT = names("NonMaxSuppression NonZero Unique")
RUN_ON_CPU = names("Erf Floor RoiAlign Round TopK")
# Some shapes move these to the CPU, where the runtime has kernels for them too.
RUN_ON_NPU = names("Add Conv CumSum InstanceNormalization Mul Relu Reshape Transpose")
# The converter rewrites these as NPU layers where it can. What it leaves to the CPU crashes the runtime.
NPU_OR_CRASH = names("Einsum")

# Inputs that hold coordinates from -1 to 1: (that input, the input whose height and width they span).
COORDINATES = {"GridSample": (1, 0)}


def stays_on_cpu(op_type: str, attrs: dict[str, object]) -> bool:
    """Whether a node of ``NPU_OR_CRASH`` is one that the converter is known not to rewrite."""
    operands = str(attrs.get("equation", "")).partition("->")[0].split(",")
    letters = [[letter for letter in operand if letter.isalpha()] for operand in operands]
    return op_type in NPU_OR_CRASH and any(len(set(indices)) < len(indices) for indices in letters)
