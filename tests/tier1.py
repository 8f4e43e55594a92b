"""Every tier 1 operation in every dtype, for each backend's tests.

A build is the slow part, so ``packed`` makes one op with many results out of many cases.
"""

import itertools
from dataclasses import dataclass

import numpy as np

import rknn_sobel as rs
from rknn_sobel.spec import loading

DTYPES = ("bool", "uint8", "int8", "int16", "int32", "float16", "float32")
INTEGERS = DTYPES[1:5]
FLOATS = DTYPES[5:]
NUMBERS = DTYPES[1:]

# Expressions of a and b, two arrays of one dtype, and the dtypes for which each stays in tier 1.
EXACT = {
    **dict.fromkeys(["a + b", "a * b", "np.minimum(a, b)", "np.maximum(a, b)", "np.abs(a)"], DTYPES),
    **dict.fromkeys(["a < b", "a <= b", "a > b", "a >= b", "a == b", "a != b"], DTYPES),
    **dict.fromkeys(["np.where(a < b, a, b)", "np.where(a, b, a)"], DTYPES),
    **dict.fromkeys(["np.stack([a, b], -1).min(-1)", "np.stack([a, b]).max(0)"], DTYPES),
    **dict.fromkeys(["a - b", "-a", "a + 100", "a * 3", "7 - a", "a * b + a", "np.sign(a)"], NUMBERS),
    **dict.fromkeys(["a // b", "a % b", "a // 7", "a % 7", "a // 4", "a % 4", "100 // a"], NUMBERS),
    **dict.fromkeys(["np.clip(a, 3, 100)", "np.clip(a, b, 100)", "a > 300", "a >= -1"], NUMBERS),
    **dict.fromkeys(["np.floor(a)", "np.ceil(a)", "np.where(a > 5, a, 0)"], NUMBERS),
    **dict.fromkeys(["a // -3", "a % -3"], NUMBERS[1:]),
    **dict.fromkeys(["a & b", "a | b", "a ^ b", "~a"], DTYPES[:5]),
    **dict.fromkeys(["a << b", "a >> b", "a << 3", "a >> 3", "a << 40", "a >> 40", "a & 15"], INTEGERS),
    **dict.fromkeys(["np.stack([a, b, a], -1).sum(-1).astype(np.int32)"], DTYPES[:4]),
    **dict.fromkeys(["a / b", "a / 255", "a / 2", "1 / a", "a * 0.1 + 0.7", "a + b - a"], FLOATS),
    **dict.fromkeys(["np.sqrt(a)", "np.rint(a)"], ("uint8", "int8", "int16", *FLOATS)),
    **dict.fromkeys([f"a.astype(np.{dtype})" for dtype in ("bool_", *FLOATS)], DTYPES),
    **dict.fromkeys([f"a.astype(np.{dtype})" for dtype in INTEGERS], DTYPES[:5]),
    # A float that its integer type cannot hold is unspecified, so these keep within it.
    **dict.fromkeys(
        [
            f"np.where((a > {low}) & (a < {high}), a, 0).astype(np.{dtype})"
            for dtype, low, high in [
                ("uint8", -1, 256),
                ("int8", -129, 128),
                ("int16", -32768, 32768),
                ("int32", -(2.0**31), 2.0**31),
            ]
        ],
        FLOATS,
    ),
}
APPROXIMATE = dict.fromkeys(["np.exp(a)", "np.log(a)", "np.tanh(a)"], FLOATS)
TOLERANCES = {"float16": {"rtol": 2e-3, "atol": 1e-7}, "float32": {"rtol": 2e-6, "atol": 1e-37}}

# Expressions of x, a uint8[N,H,W,3], that move elements, and the shape of each result.
MOVES = {
    "x[:, 1:, :-1]": "N,H-1,W-1,3",
    "x[:, ::2, 1::3, 1]": "N,(H+1)//2,(W+1)//3",
    "x[:, ::-1, ::-2, ::-1]": "N,H,(W+1)//2,3",
    "x[:, -2:, : x.shape[2] // 2]": "N,2,W//2,3",
    "x[0, -1, None, ..., 2]": "1,W",
    "x.transpose(0, 3, 1, 2)": "N,3,H,W",
    "np.moveaxis(x[..., 0], 1, 2)": "N,W,H",
    "np.pad(x, ((0, 0), (1, 2), (3, 0), (0, 0)), constant_values=9)": "N,H+3,W+3,3",
    "np.pad(x[..., 1], ((0, 0), (2, 1), (1, 4)), mode='edge')": "N,H+3,W+5",
    "np.pad(x, ((0, 0), (2, 2), (5, 5), (0, 0)), mode='reflect')": "N,H+4,W+10,3",
    "np.stack([x[..., 2], x[..., 0] + 1], axis=1)": "N,2,H,W",
    "np.concatenate([x, x[..., :1] ^ 255], axis=-1)": "N,H,W,4",
    "x.max(-1) - x.min(axis=3)": "N,H,W",
    "x * np.array([1, 2, 3], np.uint8)": "N,H,W,3",
    "x - x[:, :1, :, :1]": "N,H,W,3",
}


@dataclass(frozen=True)
class Case:
    expression: str
    dtype: str

    def __str__(self):
        return f"{self.expression} on {self.dtype}"

    def reference(self, a, b):
        with np.errstate(all="ignore"):
            return eval(self.expression, {"np": np, "a": a, "b": b})


def cases(dtype, table=EXACT):
    return [Case(expression, dtype) for expression, dtypes in table.items() if dtype in dtypes]


def from_source(source):
    """The one op in a spec's source, which need not import anything."""
    text = f"import numpy as np\nimport rknn_sobel as rs\n{source}"
    return loading.find_op(loading.load_source(text.encode(), "spec.py"), None, "spec.py")


def make_op(inputs, results, **options):
    """An op with an output for each expression in ``results``, which maps them to their signatures."""
    outputs = {f"y{at}": signature for at, signature in enumerate(results.values())}
    lines = "".join(f"        {expression},\n" for expression in results)
    decorator = f"@rs.op('Packed', inputs={inputs}, outputs={outputs}, **{options})"
    return from_source(f"{decorator}\ndef packed({', '.join(inputs)}):\n    return (\n{lines}    )\n")


def packed(chosen, **options):
    """One op of two ``[H,W]`` inputs, with an output for each case. The cases share a dtype."""
    one = np.ones(1, chosen[0].dtype)
    results = {case.expression: f"{case.reference(one, one).dtype}[H,W]" for case in chosen}
    return make_op(dict.fromkeys("ab", f"{one.dtype}[H,W]"), results, **options)


def packed_moves(expressions=MOVES):
    return make_op({"x": "uint8[N,H,W,3]"}, {text: f"uint8[{MOVES[text]}]" for text in expressions})


def edge_values(dtype, denormals=True):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    small = [0, 1, 2, 3, 4, 7, 8, 15, 16, 31, 32, 100, 127, 128, 255, 256, 2049, 32767, 65504, 65520]
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        values = [*small, *(-value for value in small), 2**24 + 1, limits.max - 1, limits.max, limits.min]
        return np.unique([v for v in [*values, limits.min + 1] if limits.min <= v <= limits.max]).astype(
            dtype
        )
    info = np.finfo(dtype)
    values = [*small, 0.1, 0.49999997, 0.5, 1.5, 2.5, 254.5, 1 + info.eps, 2**23 + 1, 2**31, info.max, np.inf]
    if denormals or dtype == np.float16:
        values += [info.tiny, info.smallest_subnormal, info.tiny - info.smallest_subnormal, 3e-8, 2.0**-25]
    with np.errstate(over="ignore"):
        return np.array([*values, *(-float(value) for value in values), np.nan]).astype(dtype)


def operands(dtype, denormals=True):
    """Two arrays that pair each edge value with each, followed by random values, in rows of 67."""
    dtype, generator = np.dtype(dtype), np.random.default_rng(1)
    pairs = np.array(list(itertools.product(edge_values(dtype, denormals), repeat=2)), dtype).T
    shape = (2, 67 * 60 - pairs.shape[1] % 67)
    if dtype.kind == "f":
        extra = generator.standard_normal(shape) * 2.0 ** generator.integers(-8, 12, shape)
    else:
        extra = generator.integers(-(2**31), 2**31, shape) >> generator.integers(0, 32, shape)
    a, b = np.concatenate([pairs, extra % 2 == 0 if dtype.kind == "b" else extra.astype(dtype)], axis=1)
    return a.reshape(-1, 67), b.reshape(-1, 67)


def wrong_cases(chosen, backend, denormals=True, **options):
    """A line for each case in which the backend differs from NumPy."""
    op = packed(chosen, **options)
    a, b = operands(chosen[0].dtype, denormals)
    results = op.compile(backend)(a, b)
    lines = []
    for case, actual in zip(chosen, results if len(chosen) > 1 else [results], strict=True):
        expected = case.reference(a, b)
        assert actual.dtype == expected.dtype, case
        if (wrong := op.mismatches(expected, actual)).any():
            at = tuple(np.argwhere(wrong)[0])
            lines.append(f"{case}: a={a[at]!r} b={b[at]!r} gives {actual[at]!r}, not {expected[at]!r}")
    return lines


def golden_input():
    return np.random.RandomState(42).randint(1, 256, (1, 763, 1024, 3), dtype=np.uint8)


GOLDEN_SHA256 = "4f2655e865146d12cfc0513fca54040746c830f23120905079bdec24d3d0e8b1"
SOBELS = [rs.load_op("SobelCustom"), rs.load_op("Sobel8")]
