"""``rs.op`` and the ``Op`` that it makes."""

from __future__ import annotations

import functools
import importlib
import inspect
import math
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rknn_sobel.errors import Error, InputError, SpecError
from rknn_sobel.spec import arguments, numpy2, value_ranges
from rknn_sobel.spec.attributes import Attribute, Attrs, AttrValue
from rknn_sobel.spec.dims import Dim
from rknn_sobel.spec.signature import (
    IDENTIFIER,
    Shape,
    TensorSpec,
    bind_sizes,
    evaluate_shape,
    format_shape,
    parse_signature,
)


def op(
    name: str,
    inputs: Mapping[str, str] | None = None,
    outputs: Mapping[str, str] | None = None,
    atol: float = 0,
    rtol: float = 0,
    example: Sequence[Sequence[int]] | None = None,
    ranges: Mapping[str, Sequence[float]] | None = None,
) -> Callable[[Callable[..., Any]], Op]:
    """Make a NumPy function an op.

    ``inputs`` and ``outputs`` map names to signatures. Keyword-only parameters are the attributes.
    ``atol`` and ``rtol`` say how far a backend may be from NumPy. ``example`` gives one valid shape for
    each input, for ops whose signature leaves too much open. ``ranges`` gives the least and the greatest
    value that an input takes, for test data alone.
    """

    if inputs is None or outputs is None:
        raise SpecError("rs.op needs a signature: @rs.op('Name', inputs={'x': 'uint8[H,W]'}, outputs={...}).")

    def decorate(function: Callable[..., Any]) -> Op:
        try:
            return Op(name, function, inputs, outputs, atol, rtol, example, ranges)
        except InputError as error:
            raise SpecError(f"{_location(function)}: {error}") from None

    return decorate


class Op:
    """A NumPy function with a signature. Calling it runs the function, with its arguments checked."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        inputs: Mapping[str, str],
        outputs: Mapping[str, str],
        atol: float = 0,
        rtol: float = 0,
        example: Sequence[Sequence[int]] | None = None,
        ranges: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        if not isinstance(name, str) or not IDENTIFIER.fullmatch(name):
            raise SpecError(f"{name!r} cannot name an op. Use ASCII letters, digits and '_', a letter first.")
        if not all(isinstance(side, Mapping) and side for side in (inputs, outputs)):
            raise SpecError(f"{name} needs an input and an output, each as {{'x': 'uint8[N,H,W,3]'}}.")
        if not all(isinstance(limit, int | float) and 0 <= limit < math.inf for limit in (atol, rtol)):
            raise SpecError(f"{name}: atol and rtol must be numbers, 0 or above.")
        functools.update_wrapper(self, function, updated=())
        self.name, self.function, self.atol, self.rtol = name, function, float(atol), float(rtol)
        parameters = inspect.signature(function).parameters.values()
        arrays = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        if len(arrays) != len(inputs):
            raise SpecError(
                f"{name} declares {len(inputs)} input(s), but its function takes {len(arrays)}. "
                "Put attributes after a '*': def f(x, *, level=128)."
            )
        self.inputs = tuple(
            parse_signature(tensor, text, optional=parameter.default is None)
            for (tensor, text), parameter in zip(inputs.items(), arrays, strict=True)
        )
        self.outputs = tuple(parse_signature(tensor, text) for tensor, text in outputs.items())
        self.attrs = {
            p.name: Attribute.from_default(p.name, p.default) for p in parameters if p.kind is p.KEYWORD_ONLY
        }
        self._check_names()
        self.ranges = {} if ranges is None else value_ranges.checked(ranges, self.inputs)
        self.example = None if example is None else [tuple(map(int, shape)) for shape in example]
        if self.example is not None:
            self.bind(self.example)

    def _check_names(self) -> None:
        tensors = [*self.inputs, *self.outputs]
        names = [tensor.name for tensor in tensors] + list(self.attrs)
        if repeated := {name for name in names if names.count(name) > 1}:
            raise SpecError(f"{min(repeated)!r} names two things in {self.name}. Rename one.")
        known = {dim.name for tensor in self.inputs for dim in tensor.dims}
        known |= {name for name, attr in self.attrs.items() if attr.kind is int and not attr.is_tuple}
        groups = {tensor.group for tensor in self.inputs}
        for tensor in tensors:
            unknown = {name for dim in tensor.dims for name in dim.names if name not in known}
            if tensor.group not in (None, tensor.name, *groups):
                unknown.add(f"*{tensor.group}")
            if unknown:
                raise SpecError(
                    f"{tensor.name}: {min(unknown)} in {tensor} is neither a dimension of an input nor an "
                    "int attribute. Use one of those."
                )

    @property
    def op_type(self) -> str:
        """The type of this op's nodes in an RKNN model."""
        return f"cst{self.name}"

    @property
    def source_file(self) -> Path:
        return Path(_code(self.function).co_filename)

    @property
    def location(self) -> str:
        """``ops.py:14``, for messages."""
        return _location(self.function)

    @property
    def shape_attrs(self) -> frozenset[str]:
        """The attributes that a signature names."""
        dims = [dim for tensor in (*self.inputs, *self.outputs) for dim in tensor.dims]
        return frozenset(name for dim in dims for name in dim.names if name in self.attrs)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(f"{t.name}: {t}" for t in side) for side in (self.inputs, self.outputs))
        return f"<Op {self.name}({inputs}) -> {outputs}>"

    def coerce_attrs(self, attrs: Mapping[str, Any] | None = None) -> dict[str, AttrValue]:
        """Every attribute's value: the given one in its default's type, or the default."""
        given = attrs or {}
        if unknown := sorted(given.keys() - self.attrs.keys()):
            raise InputError(
                f"{self.name} has no attribute {unknown[0]!r}. It has: {', '.join(self.attrs) or 'none'}."
            )
        return {n: attr.coerce(given[n]) if n in given else attr.default for n, attr in self.attrs.items()}

    def inputs_for(self, count: int) -> tuple[TensorSpec, ...]:
        """The first ``count`` inputs, if all the others are optional."""
        return tuple(arguments.leading(self.name, self.inputs, count))

    def check_arrays(self, arrays: Sequence[Any]) -> list[np.ndarray]:
        """The arguments as arrays, if their number and dtypes are right."""
        return arguments.checked(self.name, self.inputs, arrays)

    def bind(self, shapes: Sequence[Sequence[int]], attrs: Attrs | None = None) -> dict[str, int]:
        """The value of each name in the signatures, if the input shapes are valid."""
        values = self.coerce_attrs(attrs)
        known = {name: value for name in self.shape_attrs if isinstance(value := values[name], int)}
        tensors = self.inputs_for(len(shapes))
        declared = [t.with_rank(len(shape)) or t.dims for t, shape in zip(tensors, shapes, strict=True)]
        sizes, misfit = bind_sizes(declared, [tuple(shape) for shape in shapes], known)
        lengths: dict[str | None, int] = {None: 0}
        for position, (tensor, dims) in enumerate(zip(tensors, declared, strict=True)):
            length = len(dims) - len(tensor.dims)
            if misfit is None and lengths.setdefault(tensor.group, length) != length:
                misfit = position
        if misfit is not None:
            shared = {n for dims in declared[:misfit] for dim in dims for n in dim.names} | known.keys()
            shared &= {n for dim in declared[misfit] for n in dim.names} & sizes.keys()
            where = ", ".join(f"{name}={sizes[name]}" for name in sorted(shared))
            raise InputError(
                f"{self.name}: input {tensors[misfit].name} has shape {format_shape(shapes[misfit])}, but "
                f"must be {tensors[misfit]}{f' with {where}' if where else ''}, and not empty."
                f"{_layout_hint(tensors[misfit], shapes[misfit])}"
            )
        for tensor in self.outputs:
            for dim, size in zip(tensor.dims, evaluate_shape(tensor.dims, sizes), strict=True):
                if size < 1:
                    raise InputError(
                        f"{self.name}: input {', '.join(map(format_shape, shapes))} is too small: "
                        f"{dim} must be at least 1 for the output {tensor}."
                    )
        return sizes

    def declared_output(self, tensor: TensorSpec, input_ranks: Sequence[int]) -> tuple[Dim, ...] | None:
        """An output's dimensions by its signature, or None if that has ``...``."""
        if tensor.group is None:
            return tensor.dims
        for source, rank in zip(self.inputs, input_ranks, strict=False):
            if source.group == tensor.group:
                return tensor.expanded(rank - len(source.dims))
        return None

    def output_shapes(self, shapes: Sequence[Sequence[int]], attrs: Attrs | None = None) -> list[Shape]:
        """The shapes for these input shapes. Where a signature has ``...``, the function runs to tell."""
        sizes = self.bind(shapes, attrs)
        declared = [self.declared_output(tensor, [len(shape) for shape in shapes]) for tensor in self.outputs]
        if all(dims is not None for dims in declared):
            return [evaluate_shape(dims or (), sizes) for dims in declared]
        zeros = [np.zeros(shape, tensor.dtype) for tensor, shape in zip(self.inputs, shapes, strict=False)]
        return [output.shape for output in self.evaluate(zeros, attrs)]

    def example_shapes(self, attrs: Attrs | None = None, size: int = 24) -> list[Shape]:
        """Valid input shapes: the spec's ``example``, or N=1 and about ``size`` for every other name."""
        if self.example is not None:
            return self.example
        values = self.coerce_attrs(attrs)
        declared = [tensor.expanded(3 if not tensor.dims else 1) for tensor in self.inputs]
        names = sorted({name for dims in declared for dim in dims for name in dim.names})
        known = {name: value for name in self.shape_attrs if isinstance(value := values[name], int)}

        def shapes_for(sizes: dict[str, int]) -> list[Shape]:
            shapes = [evaluate_shape(dims, sizes | known) for dims in declared]
            self.bind(shapes, values)
            return shapes

        usual = dict.fromkeys(names, size) | {"N": 1}
        trials = [dict.fromkeys(names, size * scale) | {"N": 1} for scale in (1, 2, 4, 16)]
        # A signal must be longer than its window, and then the other sizes need not grow with it.
        for scale in (4, 16, 64, 256, 1024, 4096):
            trials += [usual | {name: size * scale} for name in names]
        trials += [dict.fromkeys(names, size * scale) | {"N": 1} for scale in (32, 64)]
        failure: Error | None = None
        for sizes in trials:
            try:
                return shapes_for(sizes)
            except InputError as error:
                failure = failure or error
        raise SpecError(f"{self.location}: no valid shapes found ({failure}) Give rs.op an example=.")

    def __call__(self, *arrays: Any, **attrs: Any) -> Any:
        if named := [tensor.name for tensor in self.inputs if tensor.name in attrs]:
            raise InputError(f"{self.name}: {named[0]} is an input. Give the arrays in order, without names.")
        results = self._run(arrays, attrs)
        return results[0] if len(results) == 1 else tuple(results)

    def evaluate(self, arrays: Sequence[Any], attrs: Attrs | None = None) -> list[np.ndarray]:
        """Like a call, but it always gives a list, and what the function raises becomes a ``SpecError``."""
        try:
            return self._run(arrays, attrs)
        except Error:
            raise
        except (Exception, SystemExit) as error:
            values = self.coerce_attrs(attrs)
            changed = [f"{n}={values[n]!r}" for n, a in self.attrs.items() if values[n] != a.default]
            fix = f"Fix the spec, or change {', '.join(changed)}" if changed else "Fix the spec"
            raise SpecError(describe_failure(error, self.source_file, fix)) from error

    def _run(self, given: Sequence[Any], attrs: Attrs | None) -> list[np.ndarray]:
        arrays, values = self.check_arrays(given), self.coerce_attrs(attrs)
        sizes = self.bind([array.shape for array in arrays], values)
        with numpy2.semantics():
            # Copies, so that a function that works in place leaves the caller's data alone.
            returned = self.function(*(np.array(array, order="C") for array in arrays), **values)
        results = [np.asarray(result) for result in self.split_results(returned)]
        for tensor, result in zip(self.outputs, results, strict=True):
            self.check_result_dtype(tensor, result.dtype)
            dims = self.declared_output(tensor, [array.ndim for array in arrays])
            if dims is not None and result.shape != (wanted := evaluate_shape(dims, sizes)):
                raise SpecError(
                    f"{self.location}: {self.name} returns shape {format_shape(result.shape)} for "
                    f"{tensor.name}, but {tensor} is {format_shape(wanted)} here. Fix the function or the "
                    "signature."
                )
        return results

    def split_results(self, returned: Any) -> Sequence[Any]:
        """What the function returned, as one item for each output."""
        results = returned if isinstance(returned, tuple | list) else () if returned is None else (returned,)
        if len(results) != len(self.outputs):
            raise SpecError(
                f"{self.location}: {self.name} returns {len(results)} array(s), but declares "
                f"{len(self.outputs)}. Return one for each output."
            )
        return results

    def check_result_dtype(self, tensor: TensorSpec, dtype: np.dtype) -> None:
        if dtype != tensor.dtype:
            raise SpecError(
                f"{self.location}: {self.name} returns {dtype} for {tensor.name}, which is declared "
                f"{tensor}. End with .astype(np.{tensor.dtype}), or change the signature."
            )

    def mismatches(self, expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
        """True where ``actual`` is wrong: any NaN equals any NaN, -0 equals 0, and the tolerances apply."""
        with np.errstate(all="ignore"):
            wrong = (expected != actual) & ~((expected != expected) & (actual != actual))
            if self.atol or self.rtol:
                wanted, got = expected.astype(np.float64), actual.astype(np.float64)
                near = np.abs(got - wanted) <= self.atol + self.rtol * np.abs(wanted)
                wrong &= ~(near & np.isfinite(wanted))
        return np.asarray(wrong)

    def compile(
        self,
        backend: str = "cpu",
        threads: int | None = None,
        device: Any = None,
        soc: str | None = None,
        **attrs: Any,
    ) -> Callable[..., Any]:
        """A callable ``f(*arrays, out=None)`` on ``numpy``, ``cpu``, ``opencl`` or ``ascend`` (emulated)."""
        api = importlib.import_module("rknn_sobel.api")  # bound late, as the package's own names are
        return api.compile_op(self, backend, attrs, threads=threads, device=device, soc=soc)


def _layout_hint(tensor: TensorSpec, shape: Sequence[int]) -> str:
    """The fix, if a shape lacks only its batch axis or has its channels at the other end."""

    def fits(sizes: Sequence[int]) -> bool:
        return len(sizes) == len(tensor.dims) and all(
            size > 0 and dim.constant in (None, size) for dim, size in zip(tensor.dims, sizes, strict=True)
        )

    if tensor.group or fits(shape):
        return ""
    if fits([1, *shape]):
        return f" Add a first axis: {format_shape([1, *shape])}."
    for order in ((0, 2, 3, 1), (0, 3, 1, 2)) if len(shape) == 4 else ():
        if fits(moved := [shape[axis] for axis in order]):
            return f" Move the channels, by transpose{order}: {format_shape(moved)}."
    return ""


def describe_failure(error: BaseException, source: Path, fix: str = "Fix the spec") -> str:
    """One line for an exception, at the last line of ``source`` that it passed through."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if Path(f.filename) == source]
    text = str(error)
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename) == source:
        lines, text = [error.lineno], error.msg
    where = f"{source.name}:{lines[-1]}" if lines and lines[-1] else source.name
    return f"{where}: {type(error).__name__}: {' '.join(text.split()).rstrip('.')}. {fix}."


def _code(function: Callable[..., Any]) -> Any:
    if not hasattr(function := inspect.unwrap(function), "__code__"):
        raise SpecError(f"rs.op decorates a function, not {function!r}.")
    return function.__code__


def _location(function: Callable[..., Any]) -> str:
    code = _code(function)
    return f"{Path(code.co_filename).name}:{code.co_firstlineno}"
