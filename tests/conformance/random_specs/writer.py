"""Writes one random spec, a statement at a time.

Each statement runs at once on sample arrays. NumPy thereby gives its dtype, and rules out what it would
raise on, so that the writer needs no promotion table that could share a mistake with the tracer's.
"""

import functools

import numpy as np

from rknn_sobel.oracle import inputs
from rknn_sobel.spec import Dim
from tests.conformance.random_specs import staged, statements
from tests.conformance.random_specs.spec import SIZES, Case, Spec, Tensor

_LAYOUTS = ("HW", "HW", "NHW", "NHW", "NHWc", "NHWc", "NcHW", "HWc", "W", "NW", "Wc")
_LOOSE_ZEROS = ("min", "max", "clip", "sum", "sort", "partition", "median", "percentile", "quantile")
IN_32_BITS = "2, in 32 bits"  # a tier: each int64 value is cut to int32, and no value is a float64
_SAMPLE_SIZES = {"N": 2, "H": 13, "W": 14}

# How far above the least valid size each case reaches, as (N, H, W): none, less than a vector, many tiles.
_REACHES = ((0, 0, 0), (1, 3, 8), (2, 12, 40), (0, 6, 140), (1, 70, 20), (0, 40, 600))


class Writer:
    def __init__(self, random, tier):
        self.random = random
        self.dtypes = staged.DTYPES if tier == 2 else statements.DTYPES
        self.narrows = tier == IN_32_BITS
        self.exact = random.randrange(10) < 9
        self.body, self.values, self.unused = [], [], []
        self.defaults, self.attrs = {}, {}
        self.positive = []  # sizes that must be at least 1
        self.loose_zeros = set()  # names of values in which NumPy itself may give 0 or -0
        self.scope = {"np": np}
        self._picked = []

    def choice(self, options):
        options = list(options)
        if not options:
            raise statements.NotHere
        return options[self.random.randrange(len(options))]

    def chance(self, percent):
        return self.random.randrange(100) >= 100 - percent  # so that Hypothesis shrinks toward "no"

    def pick(self, fits=lambda value: True):
        """A value, mostly one that nothing uses yet, so that few statements are dead."""
        fresh = [value for value in reversed(self.unused) if fits(value) and value not in self._picked]
        value = self.choice(fresh if fresh and not self.chance(20) else filter(fits, reversed(self.values)))
        self._picked.append(value)
        return value

    def attribute(self, name, default, value):
        self.defaults.setdefault(name, default)
        self.scope[name] = self.attrs.setdefault(name, value)
        return name

    def evaluate(self, expression):
        with np.errstate(all="ignore"):
            return eval(expression, self.scope)

    def add_input(self, dims, dtypes):
        tensor = Tensor(f"x{len(self.values)}", np.dtype(self.choice(dtypes)), tuple(dims))
        shape = tuple(dim.evaluate(_SAMPLE_SIZES) for dim in dims)
        self.scope[tensor.name] = inputs.values(
            shape, tensor.dtype, "noise", np.random.default_rng(len(self.values))
        )
        self.values.append(tensor)
        self.unused.append(tensor)

    def add_statement(self, write):
        """Add what ``write`` gives, if it is valid in this tier and its result depends on the inputs."""
        name, before = f"v{len(self.values)}", (dict(self.defaults), dict(self.attrs))
        self._picked = []
        try:
            statement = write(self)
            text = statement.text if "$" in statement.text else f"$ = {statement.text}"
            text = text.replace("$", name)
            text, sample = self._run(text, name, statement)
        except (statements.NotHere, TypeError, OverflowError):
            self.defaults, self.attrs = before
            return False
        value = Tensor(name, sample.dtype, tuple(statement.dims))
        if any(word in text for word in (*_LOOSE_ZEROS, *self.loose_zeros)):
            self.loose_zeros.add(name)
        self.body += text.splitlines()
        self.positive += [*statement.dims, *statement.positive]
        self.values.append(value)
        self.unused = [other for other in self.unused if other not in self._picked] + [value]
        return True

    def _run(self, text, name, statement):
        sizes = _SAMPLE_SIZES | self.attrs
        if not 1 <= len(statement.dims) <= 5:
            raise statements.NotHere
        if any(dim.evaluate(sizes) < 1 for dim in (*statement.dims, *statement.positive)):
            raise statements.NotHere
        with np.errstate(all="ignore"):
            exec(text, self.scope)
        sample = self.scope[name]
        if self.narrows and sample.dtype == np.int64:
            text, sample = f"{text}\n{name} = {name}.astype(np.int32)", sample.astype(np.int32)
            self.scope[name] = sample
        assert sample.shape == tuple(dim.evaluate(sizes) for dim in statement.dims), text
        is_constant = (sample == sample.flat[0]).all()
        if sample.dtype.name not in self.dtypes or sample.size > 20_000:
            raise statements.NotHere
        if is_constant and not self.chance(10):
            raise statements.NotHere
        return text, sample

    def cases(self):
        least = dict(_SAMPLE_SIZES)
        for name in SIZES:
            least[name] = next(size for size in range(1, 15) if self._valid(least | {name: size}))
        cases = []
        for reach in _REACHES:
            sizes = {
                name: least[name] + self.random.randint(0, top)
                for name, top in zip(SIZES, reach, strict=True)
            }
            kinds = ("extremes", self.choice(kind for kind in inputs.KINDS if kind != "extremes"))
            seed = self.random.randrange(1 << 16)
            cases += [Case(sizes if self._valid(sizes) else least, kind, seed) for kind in kinds]
        return cases

    def _valid(self, sizes):
        return all(dim.evaluate(sizes | self.attrs) >= 1 for dim in self.positive)


def write_spec(random, tier=2):
    """A spec, with its shapes and inputs. ``random`` is a ``random.Random``, or Hypothesis's own."""
    writer = Writer(random, tier)
    channels = writer.choice((3, 1, 2, 3, 4, 5))
    dims = [Dim.of(channels if letter == "c" else letter) for letter in writer.choice(_LAYOUTS)]
    # Pictures that are widened have known ranges, from which backends pick narrow types and cheap rounding.
    is_picture = writer.chance(40)
    dtypes = ("uint8", "uint8", "int8") if is_picture else statements.DTYPES
    writer.add_input(dims, dtypes)
    for _ in range(writer.choice((0, 0, 0, 1, 1, 2))):
        writer.add_input(dims[-1:] if writer.chance(12) else dims, dtypes)
    taken = list(writer.values)
    for tensor in taken if is_picture else ():
        writer.add_statement(functools.partial(statements.widen, tensor))

    wanted = len(writer.values) + random.randint(2, 7)
    for _ in range(60):
        if len(writer.values) < wanted:
            is_staged = tier != 1 and writer.chance(45)
            writer.add_statement(writer.choice(staged.EXACT if is_staged else statements.EXACT))
    for _ in range(6):
        if len(writer.unused) > 1:
            writer.add_statement(statements.binary)
    results = writer.unused[-3:]
    if len(results) == 1 and len(writer.values) > len(taken) + 1 and writer.chance(20):
        results.append(writer.choice(writer.values[len(taken) : -1]))

    # An inexact step comes last: any step after it could make its error as large as it liked.
    tolerance = 0.0
    inexact = staged.spectrum if tier != 1 and writer.chance(40) else statements.inexact
    if not writer.exact and any(writer.add_statement(inexact) for _ in range(5)):
        results = [*(value for value in results if value in writer.unused), writer.values[-1]]
        tolerance = 4e-3 if results[-1].dtype == np.float16 else 1e-5
    return Spec(taken, results, writer.defaults, writer.attrs, writer.body, tolerance, writer.cases())
