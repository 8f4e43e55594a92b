"""A random spec as a value: its source text, its test cases, and packing several into one op."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rknn_sobel.oracle import inputs
from rknn_sobel.spec import Dim, loading

SIZES = ("N", "H", "W")
HEADER = "import numpy as np\n\nimport rknn_sobel as rs\n"


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: np.dtype
    dims: tuple[Dim, ...]

    def signature(self, suffix="", attrs=()):
        renamed = {name: Dim.of(name + suffix) for name in (*SIZES, *attrs)}
        return f"{self.dtype}[{','.join(str(dim.substitute(renamed)) for dim in self.dims)}]"


@dataclass(frozen=True)
class Case:
    sizes: dict[str, int]
    kind: str
    seed: int


@dataclass(frozen=True, repr=False)
class Spec:
    inputs: list[Tensor]
    outputs: list[Tensor]
    defaults: dict[str, object]
    attrs: dict[str, object]  # the values that it runs with
    body: list[str]
    tolerance: float
    cases: list[Case]

    def function(self, name):
        results = ", ".join(tensor.name for tensor in self.outputs)
        return _function(
            name, [t.name for t in self.inputs], self.defaults, [*self.body, f"return {results}"]
        )

    @cached_property
    def source(self):
        taken = {tensor.name: tensor.signature() for tensor in self.inputs}
        given = {f"y{position}": tensor.signature() for position, tensor in enumerate(self.outputs)}
        return f"{HEADER}\n\n{_decorator(taken, given, self.tolerance)}{self.function('random_op')}"

    @cached_property
    def op(self):
        return load(self.source)

    def arrays(self, case):
        shapes = [tuple(dim.evaluate(case.sizes) for dim in tensor.dims) for tensor in self.inputs]
        return inputs.arrays(self.op, shapes, case.kind, case.seed)

    def __repr__(self):
        return f"\n{self.source}\n# attributes: {self.attrs}\n# cases: {self.cases}\n"


def load(source):
    return loading.ops_in(loading.load_source(source.encode(), "random_op.py"))[0]


def pack(specs):
    """One op that calls each spec on inputs, sizes and attributes of its own, and the attributes for it."""
    if len(specs) == 1:
        return specs[0].op, specs[0].attrs
    (tolerance,) = {spec.tolerance for spec in specs}
    taken, given, defaults, attrs, body, parts = {}, {}, {}, {}, [], []
    for number, spec in enumerate(specs):
        suffix = f"p{number}"
        taken |= {tensor.name + suffix: tensor.signature(suffix, spec.attrs) for tensor in spec.inputs}
        results = {f"y{k}{suffix}": t.signature(suffix, spec.attrs) for k, t in enumerate(spec.outputs)}
        given |= results
        defaults |= {name + suffix: value for name, value in spec.defaults.items()}
        attrs |= {name + suffix: value for name, value in spec.attrs.items()}
        arguments = [tensor.name + suffix for tensor in spec.inputs] + [
            f"{n}={n}{suffix}" for n in spec.attrs
        ]
        body.append(f"{', '.join(results)} = part{number}({', '.join(arguments)})")
        parts.append(spec.function(f"part{number}"))
    whole = _function("random_op", list(taken), defaults, [*body, f"return {', '.join(given)}"])
    return load("\n\n".join([HEADER, *parts, _decorator(taken, given, tolerance) + whole])), attrs


def _decorator(taken, given, tolerance):
    limits = f", atol={tolerance}, rtol={tolerance}" if tolerance else ""
    return f"@rs.op('Random', inputs={taken}, outputs={given}{limits})\n"


def _function(name, arrays, defaults, lines):
    keywords = ["*", *(f"{key}={value!r}" for key, value in defaults.items())] if defaults else []
    return f"def {name}({', '.join([*arrays, *keywords])}):\n" + "".join(f"    {line}\n" for line in lines)
