import numpy as np

from rknn_sobel.compiled import CompiledOp
from rknn_sobel.graph import trace
from rknn_sobel.opencl import generate
from rknn_sobel.opencl.devices import choose_device
from rknn_sobel.opencl.runner import Runner
from tests import tier1

DEVICE_TYPES = ("cpu", "gpu")


def build(op, device_type, shared_memory=None, **attrs):
    """Like ``op.compile("opencl")``, with the kernels shaped for this type of device."""
    device = choose_device()
    return CompiledOp(
        op, op.coerce_attrs(attrs), "opencl", lambda graph: Runner(graph, device, device_type, shared_memory)
    )


def wrong_outputs(op, calls, device_type, labels=None, **attrs):
    """A line for each output of each call that differs from NumPy's."""
    compiled, lines = build(op, device_type, **attrs), []
    for arrays in calls:
        pairs = zip(
            op.evaluate(arrays, op.coerce_attrs(attrs)), op.split_results(compiled(*arrays)), strict=True
        )
        for label, (expected, actual) in zip(labels or op.outputs, pairs, strict=True):
            if (wrong := op.mismatches(expected, actual)).any():
                at = tuple(np.argwhere(wrong)[0].tolist())
                given = [x[at] if x.shape == wrong.shape else x.shape for x in arrays]
                lines.append(f"{label}: {given} gives {actual[at]!r} at {at}, not {expected[at]!r}")
    return lines


def program_of(op, device_type="gpu"):
    return generate(trace(op), device_type=device_type)


def wrong_cases(chosen, device_type, operands=None, **options):
    arrays = operands or tier1.operands(chosen[0].dtype, denormals=keeps_denormals())
    return wrong_outputs(tier1.packed(chosen, **options), [arrays], device_type, chosen)


def keeps_denormals():
    """A device is free to flush them, and under the runtime's flags a GPU does."""
    return choose_device().platform.name in ("Portable Computing Language", "Oclgrind")
