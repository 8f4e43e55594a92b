"""``rs.torch_op``: a spec as a PyTorch function, which exports as its ``cst`` node."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from rknn_sobel import api
from rknn_sobel.errors import InputError, ToolMissingError
from rknn_sobel.spec import Attrs, Op, TensorSpec
from rknn_sobel.support.files import StrPath

# Both exporters refuse a node in ONNX's own domain that ONNX does not define.
DOMAIN = "rknn_sobel"
_SUFFIXES = {int: "i", float: "f", str: "s"}


def torch_op(op: Op | StrPath) -> Callable[..., Any]:
    """``f(*tensors, **attrs)``, which gives a tensor, or a tuple of them. The tensors have the spec's dtypes.

    It runs the spec's function on the CPU, and has no gradient.
    """
    spec = api.load_op(op)
    try:
        import torch
    except ImportError as error:
        raise ToolMissingError(f"rs.torch_op needs PyTorch ({error}). Run: pip install torch") from None
    node = _autograd_function(spec)

    def run(values: Attrs, *tensors: Any) -> Any:
        with warnings.catch_warnings():  # the tracer cannot follow NumPy, and need not
            warnings.simplefilter("ignore", torch.jit.TracerWarning)
            return node.apply(lambda: values, *tensors)  # a function, since the tracer would look into a dict

    def function(*given: Any, **attrs: Any) -> Any:
        tensors, values = _checked(spec, given, attrs), spec.coerce_attrs(attrs)
        if torch.onnx.is_in_onnx_export() and not torch.jit.is_tracing():
            results = _dynamo_node(spec, tensors, values)
            return results[0] if len(results) == 1 else tuple(results)
        # torch.compile would rewrite the NumPy calls, with its own promotion and rounding.
        return (torch.compiler.disable(run) if torch.compiler.is_compiling() else run)(values, *tensors)

    function.__name__ = function.__qualname__ = spec.name
    function.__doc__ = spec.function.__doc__
    return function


def _dtype(tensor: TensorSpec) -> Any:
    import torch

    return getattr(torch, tensor.dtype.name)


def _checked(op: Op, given: Sequence[Any], attrs: Attrs) -> list[Any]:
    import torch

    if named := [tensor.name for tensor in op.inputs if tensor.name in attrs]:
        raise InputError(f"{op.name}: {named[0]} is an input. Give the tensors in order, without names.")
    values = list(given)
    while values and values[-1] is None:
        values.pop()
    for tensor, value in zip(op.inputs_for(len(values)), values, strict=True):
        if not isinstance(value, torch.Tensor):
            raise InputError(
                f"{op.name}: input {tensor.name} is {type(value).__name__}, but must be a tensor. "
                "Only the last inputs can be left out, and attributes go by keyword."
            )
        if value.dtype != _dtype(tensor):
            raise InputError(
                f"{op.name}: input {tensor.name} is {value.dtype}, but must be {tensor}. "
                f"Convert it with .to({_dtype(tensor)})."
            )
    return values


def _exported_attrs(op: Op, values: Attrs) -> dict[str, Any]:
    """Neither exporter writes an empty list, but a node that lacks an attribute has its default."""
    for name, value in values.items():
        if value == () != op.attrs[name].default:
            raise InputError(f"{op.name}: PyTorch cannot export {name}=(). Make () its default in the spec.")
    return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items() if v != ()}


def _output_shapes(op: Op, shapes: Sequence[Sequence[Any]], values: Attrs) -> list[list[Any] | None]:
    """A size may be a ``torch.SymInt``, or None if it is unknown. So may those that follow from it."""
    if all(type(size) is int for shape in shapes for size in shape):
        return [list(shape) for shape in op.output_shapes(shapes, values)]
    sizes: dict[str, Any] = {name: values[name] for name in op.shape_attrs}
    for tensor, shape in zip(op.inputs, shapes, strict=False):
        if (dims := tensor.with_rank(len(shape))) is None:
            raise InputError(f"{op.name}: input {tensor.name} has {len(shape)} axes, but must be {tensor}.")
        sizes = {
            d.name: size for d, size in zip(dims, shape, strict=True) if d.name and size is not None
        } | sizes
    declared = [op.declared_output(tensor, [len(shape) for shape in shapes]) for tensor in op.outputs]
    return [
        None if dims is None else [dim.evaluate(sizes) if dim.names <= sizes.keys() else None for dim in dims]
        for dims in declared
    ]


def _dynamo_node(op: Op, tensors: Sequence[Any], values: Attrs) -> Sequence[Any]:
    import torch

    shapes = _output_shapes(op, [tensor.shape for tensor in tensors], values)
    if any(shape is None for shape in shapes):  # only the function can tell, so the sizes become fixed
        shapes = _output_shapes(op, [list(map(int, tensor.shape)) for tensor in tensors], values)
    if not hasattr(torch.onnx, "ops"):
        raise ToolMissingError("this PyTorch lacks torch.onnx.ops. Upgrade it, or export with dynamo=False.")
    return torch.onnx.ops.symbolic_multi_out(
        f"{DOMAIN}::{op.op_type}",
        tensors,
        _exported_attrs(op, values),
        dtypes=[_dtype(tensor) for tensor in op.outputs],
        shapes=shapes,
        version=1,
    )


def _autograd_function(op: Op) -> Any:
    """What computes the op, and what the TorchScript exporter makes a node of."""
    import torch

    def forward(context: Any, attrs: Callable[[], Attrs], *tensors: Any) -> Any:
        results = op.evaluate([tensor.numpy(force=True) for tensor in tensors], attrs())
        outputs = [torch.from_numpy(result.copy()).to(tensors[0].device) for result in results]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def backward(context: Any, *gradients: Any) -> Any:
        raise InputError(f"{op.name} is a NumPy function, and has no gradient. Call .detach() on its inputs.")

    def symbolic(graph: Any, attrs: Callable[[], Attrs], *inputs: Any) -> Any:
        values = attrs()
        typed = {f"{n}_{_SUFFIXES[op.attrs[n].kind]}": v for n, v in _exported_attrs(op, values).items()}
        made = graph.op(f"{DOMAIN}::{op.op_type}", *inputs, outputs=len(op.outputs), **typed)
        given = [value.type().varyingSizes() for value in inputs]
        shapes = [None] * len(op.outputs) if None in given else _output_shapes(op, given, values)
        outputs = made if len(op.outputs) > 1 else [made]
        for tensor, output, shape in zip(op.outputs, outputs, shapes, strict=True):
            kind = torch.TensorType.get().with_dtype(_dtype(tensor))
            output.setType(kind if shape is None else kind.with_sizes(shape))
        return made

    methods: list[Any] = [forward, backward, symbolic]
    return type(op.op_type, (torch.autograd.Function,), {f.__name__: staticmethod(f) for f in methods})
