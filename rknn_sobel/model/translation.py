"""Writing ONNX nodes as the source of one spec, for their own dtypes and shapes."""

from __future__ import annotations

import functools
import hashlib
import importlib
import inspect
import keyword
import pkgutil
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import graphs, inference, protos, rewriting
from rknn_sobel.model.graphs import dtype_of, name_of, shape_of
from rknn_sobel.ops import standard
from rknn_sobel.spec import Op, loading
from rknn_sobel.spec.layout import PLANAR
from rknn_sobel.spec.signature import DTYPES, parse_signature
from rknn_sobel.support import templates
from rknn_sobel.support.cache import cached

_UFUNCS = {
    **{name: name.lower() for name in "Abs Ceil Cos Cosh Exp Expm1 Floor Log Log1p Sign Sin".split()},  # noqa: SIM905
    **{name: name.lower() for name in ("IsNaN", "Sinh", "Sqrt", "Tan", "Tanh", "Where")},
    **{f"A{name}": f"arc{name}" for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")},
    "Round": "rint",
}
_INFIX = {
    **{"Add": "+", "Sub": "-", "Mul": "*", "Sum": "+", "MatMul": "@", "Equal": "=="},
    **{"Greater": ">", "GreaterOrEqual": ">=", "Less": "<", "LessOrEqual": "<="},
    **{
        prefix + name: sign
        for name, sign in (("And", "&"), ("Or", "|"), ("Xor", "^"))
        for prefix in ("", "Bitwise")
    },
}
# {0} is the first input, {all} are all, and {shape} and {dtype} are the result's. Other names are attributes.
_EXPRESSIONS = {
    **dict.fromkeys(("Flatten", "Reshape", "Squeeze", "Unsqueeze"), "{0}.reshape({shape})"),
    "BitwiseNot": "~{0}",
    "Cast": "{0}.astype({dtype})",
    "Concat": "np.concatenate([{all}], {axis})",
    "Expand": "np.broadcast_to({0}, {shape})",
    "Identity": "{0}",
    "Max": "functools.reduce(np.maximum, [{all}])",
    "Mean": "sum([{all}]) / {count}",
    "Min": "functools.reduce(np.minimum, [{all}])",
    "Neg": "-{0}",
    "Not": "~{0}",
    "Reciprocal": "1 / {0}",
    "Sigmoid": "1 / (1 + np.exp(-{0}))",
    "Softplus": "np.logaddexp({0}, 0)",
    "Tile": "np.tile({0}, {repeats})",
    "Transpose": "{0}.transpose({perm})",
}
MOST_INLINED = 64


class UntranslatableError(Exception):
    """The message says why, as part of a sentence."""


@dataclass(frozen=True)
class Generated:
    op: Op
    source: str
    inputs: list[ir.Value]
    outputs: list[ir.Value]


def obstacle(node: ir.Node) -> str | None:
    """Why the node cannot be part of a generated spec."""
    try:
        _Writer().add(node)
    except UntranslatableError as error:
        return str(error)
    return None


def generate(nodes: Sequence[ir.Node]) -> Generated:
    """For nodes in order. Equal nodes give equal text, and so share a plugin."""
    writer = _Writer()
    for node in nodes:
        writer.add(node)
    members = set(nodes)
    outputs = [
        value
        for node in nodes
        for value in node.outputs
        if value.is_graph_output() or not members.issuperset(value.consumers())
    ]
    context = {
        "op_types": list(dict.fromkeys(node.op_type for node in nodes)),
        "imports": sorted(writer.imports),
        "constants": writer.constants,
        "inputs": {writer.names[value]: _signature(value) for value in writer.inputs},
        "outputs": {f"y{at + 1}": _signature(value) for at, value in enumerate(outputs)},
        "example": [shape_of(value) for value in writer.inputs],
        "lines": writer.lines,
        "results": [f"{writer.names[value]}.astype({_dtype(value)})" for value in outputs],
    }
    stem = nodes[0].op_type if len(nodes) == 1 else "Fused"
    name = f"{stem}_{hashlib.sha256(repr(context).encode()).hexdigest()[:8]}"
    source, file = templates.render(__package__, "spec.py.j2", name=name, **context), f"{name.lower()}.py"
    folder = cached("specs", [source], lambda folder: (folder / file).write_text(source))
    return Generated(
        loading.find_op(loading.load_file(folder / file), name, name), source, writer.inputs, outputs
    )


class _Writer:
    def __init__(self) -> None:
        self.names: dict[ir.Value, str] = {}
        self.inputs: list[ir.Value] = []
        self.constants: list[str] = []
        self.lines: list[str] = []
        self.imports: set[tuple[str, str]] = set()
        self._taken = {"np", "rs", "functools", *_functions()}

    def add(self, node: ir.Node) -> None:
        if graphs.schema_of(node) is None:
            raise UntranslatableError("it is not an ONNX operator")
        if not rewriting.has_shapes(node):
            raise UntranslatableError("its shapes are not known")
        expression, count = self._expression(node)
        if any(0 in shape_of(value) for value in [*self.inputs, *graphs.used_outputs(node)]):
            raise UntranslatableError("a plugin's tensors cannot be empty")
        stem = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", node.op_type).lower()
        targets = [protos.unused_name(f"{stem}_result", self._taken) for _ in range(count)]
        self.names |= zip(node.outputs, targets, strict=False)
        self.lines.append(
            f"{', '.join(targets)}{',' * (node.op_type == 'Split' and count == 1)} = {expression}"
        )
        for value, target in zip(node.outputs, targets, strict=False):
            if dtype_of(value) == np.uint64 and node.op_type in ("BitwiseNot", "Cast", "Sub"):
                raise UntranslatableError("a plugin cannot compute on uint64")
            if dtype_of(value) == np.uint32:
                self.lines.append(f"{target} = {target} & 0xFFFFFFFF")
            elif graphs.is_used(value) and _dtype(value) not in ("np.float32", "np.int64", "bool"):
                self.lines.append(f"{target} = {target}.astype({_dtype(value)})")

    def _expression(self, node: ir.Node) -> tuple[str, int]:
        """And the number of its results."""
        values = graphs.inputs_of(node)
        if node.op_type in _UFUNCS:
            return f"np.{_UFUNCS[node.op_type]}({', '.join(map(self._tensor, values))})", 1
        if node.op_type in _INFIX:
            return f" {_INFIX[node.op_type]} ".join(map(self._tensor, values)), 1
        if template := _EXPRESSIONS.get(node.op_type):
            operands = [self._tensor(value) for value in (values if "{all}" in template else values[:1])]
            fields = {"perm": None} | graphs.attributes_of(node) | {"shape": shape_of(node.outputs[0])}
            fields |= {"repeats": _setting(values[1], False)} if node.op_type == "Tile" else {}
            texts = {name: _literal(value) for name, value in fields.items()}
            dtype = _dtype(node.outputs[0])
            return template.format(
                *operands, all=", ".join(operands), count=len(values), dtype=dtype, **texts
            ), 1
        return self._call(node)

    def _call(self, node: ir.Node) -> tuple[str, int]:
        found = [each for name, each in _functions().items() if name.replace("_", "") == node.op_type.lower()]
        if not found:
            raise UntranslatableError(f"there is no built-in spec for {node.op_type}")
        ((module, name, function),) = found
        parameters = inspect.signature(function).parameters
        named = {key: each for key, each in parameters.items() if each.kind is each.KEYWORD_ONLY}
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        defaults = protos.defaults_of(graphs.schema_of(node))
        keywords = {key.lower(): value for key, value in graphs.attributes_of(node).items()}
        for key, value in graphs.attributes_of(node).items():
            if key.lower() not in named and not takes_any and keywords.pop(key.lower()) != defaults.get(key):
                raise UntranslatableError(f"the built-in spec for {node.op_type} has no {key}={value}")
        tensors, schema = [], graphs.schema_of(node)
        assert schema is not None
        for at, value in enumerate(node.inputs):
            role = schema.inputs[min(at, len(schema.inputs) - 1)].name.lower()
            if role not in named:
                tensors.append("None" if value is None else self._tensor(value))
            elif value is not None:
                keywords[role] = _setting(
                    value, re.match(r"(<class ')?(int|float)", str(named[role].annotation))
                )
        if len(tensors) > len(parameters) - len(named) - takes_any or any(map(keyword.iskeyword, keywords)):
            raise UntranslatableError(f"the built-in spec for {node.op_type} takes fewer inputs")
        texts = {key: _literal(value) for key, value in keywords.items() if key.isidentifier()}
        result = {"result_shape": lambda y: _literal(shape_of(y)), "result_dtype": _dtype}
        texts |= {key: write(node.outputs[0]) for key, write in result.items() if key in named}
        self.imports.add((module, name))
        arguments = ", ".join([*tensors, *(f"{key}={text}" for key, text in texts.items())])
        count = len(node.outputs) if node.op_type == "Split" else max(len(schema.outputs), len(node.outputs))
        return f"{name}({arguments})", count

    def _tensor(self, value: ir.Value) -> str:
        if value not in self.names:
            dtype, array = _dtype(value), inference.constant(value)
            if array is not None and array.size <= MOST_INLINED:
                self.names[value] = f"CONSTANT{len(self.constants) + 1}"
                self.constants.append(f"{self.names[value]} = np.array({_literal(array.tolist())}, {dtype})")
            elif array is not None and (formula := _formula(array, dtype)):
                self.names[value] = protos.unused_name("constant", self._taken)
                self.lines.append(f"{self.names[value]} = {formula}")
            else:
                self.inputs.append(value)
                self.names[value] = f"x{len(self.inputs)}"
        return self.names[value]


@functools.cache
def _functions() -> dict[str, tuple[str, str, Callable[..., Any]]]:
    """Those of ``ops.standard``, each with its module and its name."""
    modules = [f"{standard.__name__}.{module.name}" for module in pkgutil.iter_modules(standard.__path__)]
    return {
        name: (module, name, function)
        for module in modules
        for name, function in vars(importlib.import_module(module)).items()
        if inspect.isfunction(function)
        and name[0] != "_"
        and function.__module__ not in {*modules} - {module}
    }


def _formula(array: np.ndarray, dtype: str) -> str | None:
    """For a large constant that need not be stored, such as the zeros that a scatter starts from."""
    flat = array.ravel()
    if (flat == flat[0]).all():
        return f"np.full({array.shape}, {_literal(flat[0].item())}, {dtype})"
    if flat.dtype == np.int64 and np.array_equal(flat, np.arange(flat.size)):
        return f"np.arange({flat.size}).reshape({array.shape})"
    return None


def _setting(value: ir.Value, is_number: object) -> Any:
    if (array := inference.constant(value)) is None:
        raise UntranslatableError(f"its input {name_of(value)} is computed at run time")
    return array.item() if is_number and array.size == 1 else array.ravel().tolist()


def _dtype(value: ir.Value) -> str:
    name = dtype_of(value).name
    if (name := "int64" if name in ("uint32", "uint64") else name) not in DTYPES:
        raise UntranslatableError(f"a plugin cannot compute on {name}")
    return "bool" if name == "bool" else f"np.{name}"


def _signature(value: ir.Value) -> str:
    """``...`` keeps a shape that looks channels-last from being taken for an image's."""
    dtype, sizes = _dtype(value).removeprefix("np."), list(map(str, shape_of(value)))
    text = f"{dtype}[{','.join(sizes)}]"
    return f"{dtype}[{','.join(sizes)},...]" if PLANAR.accepts(parse_signature("x", text)) else text


def _literal(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, float):
        return (
            repr(value)
            if np.isfinite(value)
            else str(value).replace("inf", "np.inf").replace("nan", "np.nan")
        )
    return ascii(value)
