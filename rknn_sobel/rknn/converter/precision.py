"""What float16 and int8 do to a model: how far the simulator is from it, and the losses that matter."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from rknn_sobel.model import ModelNode, layout, vendor
from rknn_sobel.model.graphs import name_of
from rknn_sobel.model.preparation import Prepared

_EXACT_IN_FLOAT16, _EXACT_IN_FLOAT32 = 2**11, 2**24
_LEAST_FLOAT16 = 2.0**-24
# Half the distance between float16 values from 0.5 to 1, which span half of a picture's width.
_GRID_ROUNDING = 2.0**-12
# In pixels. From half a pixel on, another pixel is the nearest one.
_GRID_NOTE, _GRID_LIMIT = 0.05, 0.5
# Rounding keeps a sound conversion above the first, and even int8 keeps it above the second.
_COSINE_NOTE, _COSINE_LIMIT = 0.99, 0.9


@dataclass(frozen=True)
class Concern:
    """A loss. One that ``refuses`` stops the conversion, unless the user forces it."""

    text: str
    refuses: bool


@dataclass(frozen=True)
class Comparison:
    """One output, from the simulator and from the user's model at full precision."""

    name: str
    simulated: np.ndarray
    expected: np.ndarray

    def _finite(self) -> tuple[np.ndarray, np.ndarray]:
        both = np.isfinite(self.simulated) & np.isfinite(self.expected)
        return self.simulated[both].astype(np.float64), self.expected[both].astype(np.float64)

    @property
    def overflows(self) -> bool:
        return bool((np.isfinite(self.expected) & ~np.isfinite(self.simulated)).any())

    @property
    def largest_difference(self) -> float:
        simulated, expected = self._finite()
        return float(np.abs(simulated - expected).max(initial=0))

    @property
    def cosine(self) -> float:
        simulated, expected = self._finite()
        lengths = np.linalg.norm(simulated) * np.linalg.norm(expected)
        return float(simulated @ expected / lengths) if lengths else float(self.largest_difference < 1e-3)

    @property
    def relative_error(self) -> float:
        """The length of the difference, over that of the expected values."""
        simulated, expected = self._finite()
        error, length = np.linalg.norm(simulated - expected), np.linalg.norm(expected)
        # float16 cannot tell values this small from zeros.
        return 0.0 if self.largest_difference < _LEAST_FLOAT16 else float(error / (length or 1e-3))

    def sorted(self) -> Comparison:
        return Comparison(self.name, np.sort(self.simulated, axis=None), np.sort(self.expected, axis=None))

    def __str__(self) -> str:
        if np.array_equal(self.simulated, self.expected, equal_nan=True):
            return "identical"
        if self.overflows:
            return "not finite"
        largest = np.abs(self._finite()[1]).max(initial=0)
        difference = f"off by up to {self.largest_difference:.3g} in values up to {largest:.3g}"
        return f"{difference}, cosine {self.cosine:.5f}"


def unquantised_nodes(prepared: Prepared) -> dict[str, list[str]]:
    """The nodes that int8 would break, each with what its inputs hold.

    In int8 an integer survives only if the calibration happens to span 0..255, and a grid is off by pixels.
    """
    kept = {}
    for node in prepared.nodes:
        contents = ["values" if tensor.dtype.kind == "f" else "integers" for tensor in node.op.inputs]
        if node.op.name in vendor.COORDINATES and len(contents) > 1:
            contents[vendor.COORDINATES[node.op.name][0]] = "coordinates"
        if set(contents) != {"values"} or any(tensor.dtype.kind != "f" for tensor in node.op.outputs):
            kept[node.name] = contents
    return kept


def integer_limits(prepared: Prepared) -> dict[str, int]:
    """The tensors that hold integers on their way to or from our nodes, with the largest that stays exact."""
    casts = {
        name_of(n.outputs[0]): name_of(n.inputs[0]) for n in prepared.lowered.graph if n.op_type == "Cast"
    }
    limits = {}
    for node in prepared.nodes:
        inputs = zip(node.op.inputs, node.inputs, strict=False)
        for spec, name in [*inputs, *zip(node.op.outputs, node.outputs, strict=True)]:
            if not (layout.is_wide_integer(spec.dtype) or layout.is_wide_integer(prepared.types[name].dtype)):
                continue
            for tensor in {name, casts.get(name, name)}:
                dtype = prepared.types[tensor].dtype
                is_float = dtype is not None and dtype.kind == "f"
                limits[tensor] = _EXACT_IN_FLOAT16 if is_float else _EXACT_IN_FLOAT32
    return limits


def integer_concerns(limits: Mapping[str, int], values: Mapping[str, np.ndarray]) -> Iterator[Concern]:
    for name, limit in limits.items():
        largest = np.abs(values[name].astype(np.float64)).max(initial=0) if name in values else 0
        if limit == _EXACT_IN_FLOAT16:
            cause = (
                f"{name} holds integers in a float tensor, and float16 keeps them exact only up to {limit}"
            )
            fix = "Keep it int64 in the model"
        else:
            cause = f"{name} passes through a plugin's float32, which keeps integers exact only up to {limit}"
            fix = "Scale it down, or split it"
        if largest > limit:
            yield Concern(f"{cause}; the sample reaches {largest:.0f}. {fix}.", True)
        elif limit == _EXACT_IN_FLOAT16:
            yield Concern(f"{cause}. If they can be larger: {fix.lower()}.", False)


def grid_concerns(nodes: list[ModelNode], constants: set[str]) -> Iterator[Concern]:
    """A constant reaches the plugin in float32, so only a grid that is computed or fed loses precision."""
    for node in nodes:
        if node.op.name not in vendor.COORDINATES or not node.input_shapes:
            continue
        grid, picture = vendor.COORDINATES[node.op.name]
        side = max(node.input_shapes[picture][2:])
        if (error := _GRID_ROUNDING * side / 2) >= _GRID_NOTE and node.inputs[grid] not in constants:
            yield Concern(
                f"node {node.name}: its grid reaches it in float16, which is off by up to {error:.2f} pixels "
                f"at size {side}. To lose less, write a spec that takes offsets in pixels and adds the grid.",
                error > _GRID_LIMIT,
            )


def constant_concerns(prepared: Prepared, constants: set[str]) -> Iterator[Concern]:
    for node in prepared.nodes:
        dtypes = [prepared.types[name].dtype for name in constants.intersection(node.inputs)]
        if any(dtype is not None and dtype.kind == "f" for dtype in dtypes):
            yield Concern(
                f"node {node.name} has a float constant as an input, which runtime 1.6.0 never fills. "
                "Run the model on 2.3.2 or later.",
                False,
            )


def output_concerns(comparisons: list[Comparison]) -> Iterator[Concern]:
    for comparison in comparisons:
        # Rounding turns a tie into another index, which says little about the conversion.
        strict = comparison.expected.dtype.kind == "f"
        if comparison.overflows:
            yield Concern(
                f"output {comparison.name} is not finite in the simulator: a tensor passes float16's 65504. "
                "Scale the data down, or give a true input with --sample.",
                True,
            )
        elif comparison.cosine < _COSINE_NOTE:
            yield Concern(
                f"the simulator disagrees with the model on {comparison.name}: {comparison}. Check the specs "
                "and any calibration, and give a true input with --sample.",
                strict and comparison.cosine < _COSINE_LIMIT,
            )
        elif comparison.expected.size > 1 and not comparison.expected.any():
            yield Concern(
                f"output {comparison.name} is all zeros on this input, so the comparison says little. "
                "Give a true input with --sample.",
                False,
            )
