"""What a spec holds in place of arrays while it is traced."""

from __future__ import annotations

import functools
import inspect
import itertools
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from rknn_sobel.graph.ir import BOOL, Origin, walk
from rknn_sobel.graph.tensors import Node, is_same
from rknn_sobel.graph.tracer import indexing, numbers, reductions, shapes, slices, ufuncs
from rknn_sobel.graph.tracer.numbers import Number
from rknn_sobel.graph.tracer.state import (
    STATE,
    NeedsTracing,
    NeedsValues,
    Refusal,
    Symbolic,
    current,
    is_the_spec,
    node,
)
from rknn_sobel.spec import Dim

# NumPy's functions by name, on traced arrays. The module "functions" fills this in.
FUNCTIONS: dict[str, Callable[..., Any]] = {}

# What else an array has, by name: each gives the attribute, or the bound method, of an array.
MEMBERS: dict[str, Callable[[Array], Any]] = {}

# Each may take over a function or a ufunc, given its name and its arguments, or else gives NotImplemented.
OVERRIDES: list[Callable[[str, tuple[Any, ...], dict[str, Any]], Any]] = []

_METHODS = (
    *("all", "any", "argmax", "argmin", "cumsum", "dot", "max", "mean", "min", "prod", "std", "sum", "var"),
    *("astype", "clip", "ravel", "repeat", "round", "squeeze", "swapaxes", "take"),
)
_ELEMENTWISE = ("astype", "clip", "copy", "nan_to_num", "round", "where")
# Where these give no axes, it is as a 0-d array. Other functions give a NumPy scalar.
_NEVER_SCALAR = re.compile(
    r"(zeros|ones|empty|full)(_like)?|(as|asany)?array|copy|where|select|tensordot|pad"
)
_EXPORTS = ("__array_interface__", "__array_namespace__", "__dlpack__")
_JOINS = ("stack", "concatenate", "concat", "vstack", "hstack", "column_stack")
_REDUCERS = {
    "add": "sum",
    "multiply": "prod",
    "minimum": "min",
    "maximum": "max",
    "logical_and": "all",
    "logical_or": "any",
    **{name: f"{name}.reduce" for name in ("bitwise_and", "bitwise_or", "bitwise_xor")},
}


def is_symbolic(value: Any) -> bool:
    if isinstance(value, slice):
        return is_symbolic([value.start, value.stop, value.step])
    if isinstance(value, list | tuple):
        return any(map(is_symbolic, value))
    return isinstance(value, Symbolic)


def operand(value: Any) -> ufuncs.Operand:
    """A weak number as it is; anything else as a node."""
    return value if numbers.is_weak(value) else as_node(value)


def as_array(value: Any) -> Array:
    if isinstance(value, Array):
        return value
    array = Array(as_node(value), is_scalar=not isinstance(value, np.ndarray))
    if isinstance(value, np.ndarray):  # a view of the result is a view of this
        array._constant = value, value.tobytes()
    return array


def as_node(value: Any, dtype: Any = None) -> Node:
    """As ``np.asarray`` does."""
    if isinstance(value, Rows):
        value = value.stacked()
    if isinstance(value, Array | Node | Number):
        x = value.node if isinstance(value, Array) else value
        return ufuncs.cast(x, ufuncs.result_type(x) if dtype is None else dtype)
    if isinstance(value, list | tuple) and is_symbolic(value):
        items = [as_node(item, dtype) for item in value]
        return shapes.concatenate([shapes.expand(item, [0]) for item in ufuncs.promoted(*items)], 0)
    if isinstance(value, np.ndarray) and type(value) not in (np.ndarray, Constant, np.memmap):
        raise Refusal(f"a {type(value).__name__}, whose arithmetic is its own (np.asarray has none),")
    array = np.array(value, dtype, order="C")
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise Refusal(f"a value of type {type(value).__name__} ({array.dtype})")
    shape = tuple(map(Dim.of, array.shape))
    for axis in range(array.ndim * bool(array.size)):  # a grid of coordinates needs only one row or column
        bits = array.view(f"u{array.itemsize}")
        if (bits == bits.take([0], axis)).all():
            array = array.take([0], axis)
    if array.size == 1:
        return shapes.broadcast(node("const", array.dtype, (), value=array.flat[0]), shape)
    return shapes.broadcast(node("table", array.dtype, tuple(map(Dim.of, array.shape)), value=array), shape)


def call(name: str, *args: Any, **kwargs: Any) -> Any:
    """``np.<name>``, where some argument is traced."""
    if (result := _overridden(name, args, kwargs)) is not NotImplemented:
        return result
    if name not in FUNCTIONS:
        _refuse(f"np.{name}", [*args, *kwargs.values()])
    if name in _ELEMENTWISE and any(isinstance(arg, Masked) for arg in args):
        return Masked.apply(functools.partial(call, name), *args, **kwargs)
    if name in _JOINS and args and isinstance(args[0], Rows | Array):
        return _joined(name, *args, **kwargs)
    out = kwargs.pop("out", None)
    kwargs.pop("casting", None)
    if kwargs.get("order") == "C":
        del kwargs["order"]
    try:
        inspect.signature(FUNCTIONS[name]).bind(*args, **kwargs)
    except TypeError:
        _refuse(f"np.{name} with these arguments", [*args, *kwargs.values()])
    result = _deliver(FUNCTIONS[name](*args, **kwargs), out)
    if name in ("zeros", "ones", "empty", "full", "arange"):
        result.is_dense = True
    if type(result) is _Scalar and (
        _NEVER_SCALAR.fullmatch(name) or (name == "astype" and not as_array(args[0]).is_scalar)
    ):
        return Array(result.node, is_scalar=False)
    return result


def _joined(name: str, arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Array:
    """Joining the rows of one array, however many, only moves its first axis."""
    rows = Array(as_node(arrays, dtype))
    if name == "stack" or (name in ("vstack", "column_stack") and rows.ndim == 2):
        return call("moveaxis", rows, 0, 1 if name == "column_stack" else axis).copy()
    if name in ("vstack", "hstack", "column_stack") and rows.ndim == 1:
        return {"vstack": rows[:, None], "hstack": rows, "column_stack": rows[None]}[name].copy()
    if axis is None:
        return rows.flatten()
    at = shapes.axis_of(min(1, rows.ndim - 2) if name in ("hstack", "column_stack") else axis, rows.ndim - 1)
    moved = call("moveaxis", rows, 0, at)
    shape = moved.shape
    return moved.reshape(*shape[:at], shape[at] * shape[at + 1], *shape[at + 2 :]).copy()


def _overridden(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    results = (override(name, args, kwargs) for override in OVERRIDES)
    return next((result for result in results if result is not NotImplemented), NotImplemented)


def _deliver(result: Any, out: Any = None, where: Any = True) -> Any:
    if out is None:
        return Array(result) if isinstance(result, Node) else result
    x = as_node(result)
    if not np.can_cast(x.dtype, out.dtype, "same_kind"):
        raise TypeError(f"cannot cast {x.dtype} to {out.dtype} in place")
    out[...] = Array(x) if where is True else call("where", where, Array(ufuncs.cast(x, out.dtype)), out)
    return out


def _refuse(construct: str, values: list[Any]) -> NoReturn:
    """Refuse, unless only attributes are unknown here: fixing those lets NumPy itself do the work."""
    leaves = list(_leaves(values))
    nodes = walk(leaf.node for leaf in leaves if isinstance(leaf, Array))
    formulas = [n.value for n in nodes if n.op == "param"] + [
        v.formula for v in leaves if isinstance(v, Number)
    ]
    attrs = {name for formula in formulas for name in formula.attrs}
    if attrs and not any(n.op == "input" for n in nodes):
        raise NeedsValues(attrs)
    raise Refusal(construct)


def _trace_constant(array: np.ndarray) -> NoReturn:
    if (origin := getattr(array, "origin", None)) is None:
        raise Refusal("changing a constant array that has a traced view (.copy() the view)")
    raise NeedsTracing(origin)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _key(key: Any) -> list[Any]:
    def convert(item: Any) -> Any:
        if item is None or item is Ellipsis or isinstance(item, slice | Dim):
            return item
        if isinstance(item, Number) and item.formula.varies and item.formula.op != "size":
            return as_node(item)
        if isinstance(item, int | np.integer | Number) and not isinstance(item, bool):
            return numbers.as_dim(item)
        if not is_symbolic(item) and np.ndim(item) == 1 and np.asarray(item).dtype == bool:
            return as_node(np.flatnonzero(item))
        return as_node(item)

    return [convert(item) for item in (key if isinstance(key, tuple) else (key,))]


class Rows(Symbolic):
    """Base of a list of arrays whose ``length`` may be a named size."""

    length: Any
    iterate: ClassVar[Callable[..., Iterator[Any]]]  # the module "iterables" gives it

    def stacked(self) -> Array:
        raise NotImplementedError

    def __getitem__(self, key: Any) -> Any:
        raise NotImplementedError


class Array(NDArrayOperatorsMixin, Symbolic):
    """A node, with NumPy's interface. A view follows changes to its base, and passes its own back."""

    serials = itertools.count()
    iterate: ClassVar[Callable[..., Iterator[Any]]]  # the module "iterables" gives it

    def __init__(self, x: Node, is_scalar: bool = True) -> None:
        self._node = x
        self.is_scalar = is_scalar and not x.shape  # a NumPy scalar, which unlike a 0-d array never changes
        if self.is_scalar and type(self) is Array:
            object.__dict__["__class__"].__set__(self, _Scalar)
        self._constant: tuple[np.ndarray, bytes] | None = None
        self._serial = next(self.serials)
        self._sharers: dict[int, Array] = {}
        self._stale: Refusal | None = None
        self._key: list[Any] | None = None
        self.is_dense = False  # surely in row-major order, so that reshaping it gives a view
        self._base: Array | None = None
        self._seen: Node | None = None
        self._derive: Callable[[Node], Node] | None = None
        self._merge: Callable[[Node, Node], Node] | None = None

    def viewed(
        self,
        derive: Callable[[Node], Node],
        merge: Callable[[Node, Node], Node] | None = None,
        sure: bool = True,
    ) -> Array:
        """``merge(base, view)`` is the base after a write. Not ``sure``: NumPy may give a view or a copy."""
        result = Array(derive(self.node), self.is_scalar)
        if self.is_scalar:
            return result
        result._base, result._seen, result._merge = self, self.node, merge
        result._derive = derive if sure else None
        return result

    @property
    def root(self) -> Array:
        """The array that owns the memory."""
        array = self
        while array._base is not None:
            array = array._base
        return array

    @property
    def indexing(self) -> tuple[Array, list[Any]] | None:
        """The array and the key, if this is the view that they give."""
        return None if self._base is None or self._key is None else (self._base, self._key)

    @property
    def sharers(self) -> list[Array]:
        return list(self.root._sharers.values())

    def may_share(self, *others: Array) -> None:
        """Whether these have the same memory is not known. After a write to one, the other cannot be used."""
        for other in others:
            if not (self.is_scalar or other.is_scalar or self.root is other.root):
                self.root._sharers[id(other.root)], other.root._sharers[id(self.root)] = other.root, self.root

    @property
    def contents(self) -> tuple[Node, Refusal | None]:
        return self._node, self._stale

    def reset(self, x: Node, stale: Refusal | None = None) -> None:
        """Replace the ``contents``. Unlike a write, this concerns no other array."""
        self._node, self._stale = x, stale

    @property
    def node(self) -> Node:
        if self._stale is not None:
            raise self._stale
        if self._constant is not None and self._constant[0].tobytes() != self._constant[1]:
            _trace_constant(self._constant[0])
        if self._base is not None and self._base.node is not self._seen:
            if self._derive is None:
                raise Refusal("using a reshaped array after its source was changed in place")
            self._seen = self._base.node
            self._node = self._derive(self._seen)
        return self._node

    def _assign(self, x: Node) -> None:
        if self._constant is not None:
            _trace_constant(self._constant[0])
        if self._base is None:
            self._node = x
            for other in self._sharers.values():
                other._stale = Refusal("writing to an array that may share memory with another (.copy() it)")
            for loop in current().running:
                if loop.way is not None and self._serial < loop.way.serial:
                    loop.way.written.append(self)
        elif self._merge is None:
            raise Refusal("writing in place to this view (a .copy() of it may be written to)")
        else:
            self._base._assign(self._merge(self._base.node, x))

    @property
    def real_class(self) -> type:
        return self.dtype.type if self.is_scalar else np.ndarray

    def label(self, name: str) -> None:
        self._node.name = self._node.name or name

    @property
    def dtype(self) -> np.dtype:
        return self._node.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(numbers.size, self._node.shape))

    @property
    def ndim(self) -> int:
        return len(self._node.shape)

    @property
    def size(self) -> Any:
        return numbers.size(Dim.product(map(numbers.as_dim, self.shape)))

    @property
    def T(self) -> Any:
        return call("transpose", self)

    @property
    def mT(self) -> Any:
        return call("swapaxes", self, -1, -2)

    def transpose(self, *axes: Any) -> Any:
        return call("transpose", self, axes[0] if len(axes) == 1 else axes or None)

    def reshape(self, *shape: Any, **kwargs: Any) -> Any:
        return call("reshape", self, shape[0] if len(shape) == 1 else shape, **kwargs)

    def copy(self, order: str = "C") -> Any:
        if self.is_scalar:
            return self
        result = call("copy", self, order)
        result.is_dense = order == "C"
        return result

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy("K")

    def __setattr__(self, name: str, value: Any) -> None:
        if name[0] != "_" and hasattr(np.ndarray, name):
            raise Refusal(f"assigning to ndarray.{name}")
        object.__setattr__(self, name, value)

    def flatten(self) -> Any:
        return call("ravel", self).copy()

    def fill(self, value: Any) -> None:
        self[...] = value

    def __getattr__(self, name: str) -> Any:
        if name in MEMBERS:
            return MEMBERS[name](self)
        if name in _METHODS:
            return functools.partial(call, name, self)
        if (not name.startswith("_") or name in _EXPORTS) and hasattr(self.real_class, name):
            if name == "__array_interface__":
                self.__array__()
            _refuse(f"ndarray.{name}", [self])
        raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")

    def __getitem__(self, key: Any) -> Array:
        if any(isinstance(item, Masked) for item in _leaves([self, key])):
            return Masked.read(self, key)
        items = _key(key)
        if indexing.is_mask(items):
            return Masked(self.node, items[0])
        # A NumPy scalar is a plain index, as an int is, even if it comes from the data.
        given = key if isinstance(key, tuple) else (key,)
        is_plain = all(
            not isinstance(item, Node) or type(source) in (_Scalar, Number)
            for item, source in zip(items, given, strict=True)
        )
        is_element = len(items) == self.ndim and all(isinstance(item, Dim | Node) for item in items)
        if is_element or not is_plain or self.is_scalar:
            return Array(indexing.read(self.node, items), is_element)
        view = self.viewed(lambda x: indexing.read(x, items), lambda x, part: slices.write(x, items, part))
        view._key = items
        return view

    def __setitem__(self, key: Any, value: Any) -> None:
        if any(isinstance(item, Masked) for item in _leaves(key)):
            return Masked.write(self, key, value)
        items = _key(key)
        if isinstance(value, Array) and value._base is self and repr(value._key) == repr(items):
            return  # the last step of "x[key] += y", whose view has written already
        if isinstance(value, Masked) and indexing.is_mask(items) and is_same(items[0], value.mask):
            self._assign(indexing.write_where(self.node, items[0], ufuncs.cast(value.whole, self.dtype)))
        else:
            self._assign(slices.write(self.node, items, as_node(value, self.dtype)))

    def __len__(self) -> int:
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Array]:
        return self.iterate()

    def __array_ufunc__(self: Any, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        name = "divide" if ufunc.__name__ == "true_divide" else ufunc.__name__
        if method == "reduce" and name in _REDUCERS:
            return call(_REDUCERS[name], *inputs, **{"axis": 0, **kwargs})
        if method == "accumulate" and name == "add":
            return call("cumsum", *inputs, **{"axis": 0, **kwargs})
        if f"{name}.{method}" in FUNCTIONS:
            return call(f"{name}.{method}", *inputs, **kwargs)
        if method == "__call__" and (result := _overridden(name, inputs, kwargs)) is not NotImplemented:
            return result
        if method == "__call__" and name != "matmul" and any(isinstance(x, Masked) for x in inputs):
            return Masked.apply(ufunc, *inputs, **kwargs)
        (out, *more), dtype = kwargs.pop("out", (None,)), kwargs.pop("dtype", None)
        where, _ = kwargs.pop("where", True), kwargs.pop("casting", None)
        if method != "__call__" or kwargs or more or name not in (*ufuncs.UFUNCS, "matmul"):
            suffix = (
                f".{method}" if method != "__call__" else " with these arguments" if kwargs or more else ""
            )
            _refuse(f"np.{name}{suffix}", list(inputs))
        args = [operand(value) if dtype is None else as_node(value, dtype) for value in inputs]
        result = reductions.matmul(*args) if name == "matmul" else ufuncs.UFUNCS[name](*args)
        return tuple(map(Array, result)) if isinstance(result, tuple) else _deliver(result, out, where)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        module = function.__module__.removeprefix("numpy").removeprefix(".")
        return call(f"{module}.{function.__name__}".removeprefix("."), *args, **kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        _refuse("passing an array to code that is not traced (for a look-up, np.take(table, x) is)", [self])

    def __bool__(self) -> bool:
        if all(size == shapes.ONE for size in self.node.shape) and (current().running or current().unrolling):
            is_known = not current().running and not any(
                x.op in ("input", "state") or x.loops for x in walk([self.node])
            )
            answer = None if is_known else current().branch(shapes.reshape(as_node(self, BOOL), []))
            if answer is not None:
                return answer
        _refuse("a condition on the data (np.where has none)", [self])

    def __index__(self) -> int:
        if any(x.op == "input" for x in walk([self.node])):
            _refuse("using the data as a Python number (astype keeps it an array)", [self])
        _refuse("using an array of sizes as a Python number (compute each size by itself)", [self])

    __int__ = __float__ = __index__

    def __repr__(self) -> str:
        return self.as_text(f"<traced {self.dtype}{list(self._node.shape)}>")


class _Scalar(Array):
    """A NumPy scalar, such as a reduction gives. It is no sequence, and ``+=`` makes a new one."""

    __len__ = __iter__ = None  # type: ignore[assignment]

    def __getattribute__(self, name: str) -> Any:
        if name in ("__len__", "__iter__", "__setitem__"):
            raise AttributeError(name)
        return object.__getattribute__(self, name)

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError(f"'numpy.{self.dtype}' object does not support item assignment")

    def __hash__(self) -> int:
        _refuse("using the data as a key (np.take looks up in an array)", [self])

    def _in_place(self, other: Any) -> Any:
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = _in_place
    __iand__ = __ior__ = __ixor__ = __ilshift__ = __irshift__ = _in_place


Number.__array_ufunc__ = Array.__array_ufunc__


class Masked(Array):
    """``x[mask]``, whose shape depends on the data. It serves element-wise steps that end in ``y[mask] = ``.

    Those are done on the ``whole`` array instead. The module "masks" adds indexing and reductions, and any
    other use is refused.
    """

    read: ClassVar[Callable[[Any, Any], Masked]]
    write: ClassVar[Callable[[Any, Any, Any], None]]
    is_shared = False  # with a view, which would miss a change in place

    def __init__(self, whole: Node, mask: Node, refusal: Refusal | None = None) -> None:
        super().__init__(whole, is_scalar=False)
        self.mask, self.refusal = mask, refusal or Refusal(indexing.MASK_REFUSAL)

    @property
    def whole(self) -> Node:
        return self._node

    @property
    def node(self) -> Node:
        raise self.refusal

    @property
    def shape(self) -> tuple[Any, ...]:
        raise self.refusal

    @property
    def ndim(self) -> int:
        raise self.refusal

    @property
    def T(self) -> Any:
        if len(self.whole.shape) != len(self.mask.shape) + 1:
            raise self.refusal
        count = int(Array(self.whole).shape[-1])
        return _Columns([self[:, at] for at in range(count)], self.refusal)

    @staticmethod
    def apply(function: Callable[..., Any], *args: Any, out: Any = None, **kwargs: Any) -> Masked:
        first = next(arg for arg in args if isinstance(arg, Masked))

        def unmasked(arg: Any) -> Any:
            if isinstance(arg, Masked):
                fits = is_same(arg.mask, first.mask) and len(arg.whole.shape) == len(first.whole.shape)
            else:
                rank = len(as_node(arg).shape) if isinstance(arg, Array | np.ndarray | list | tuple) else 0
                fits = rank <= len(first.whole.shape) - len(first.mask.shape)
            if not fits:
                raise first.refusal
            return Array(arg.whole) if isinstance(arg, Masked) else arg

        result = function(*map(unmasked, args), **{name: unmasked(arg) for name, arg in kwargs.items()})
        if out is None:
            return Masked(as_node(result), first.mask, first.refusal)
        if not isinstance(out, tuple) or out[0] is not first or first.is_shared:
            raise first.refusal
        first._node = as_node(result, first.dtype)
        return first


class _Columns(Masked):
    """``points[mask].T``, which can only be unpacked."""

    def __init__(self, columns: list[Array], refusal: Refusal) -> None:
        self._columns, self.refusal = columns, refusal

    def __iter__(self) -> Iterator[Array]:
        return iter(self._columns)

    def __getattr__(self, name: str) -> Any:
        raise self.refusal


class Constant(np.ndarray):
    """A real array that a traced index can look up in: NumPy has no hook for ``lut[x]``."""

    origin: Origin | None = None

    def __array_finalize__(self, source: Any) -> None:
        self.origin = getattr(source, "origin", None)

    def __getitem__(self, key: Any) -> Any:
        return as_array(self)[key] if is_symbolic(key) else super().__getitem__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not is_symbolic([key, value]):
            super().__setitem__(key, value)
        elif self.origin is None:
            _refuse("writing traced values into a constant array", [key, value])
        else:
            raise NeedsTracing(self.origin)

    def copy(self, *args: Any, **kwargs: Any) -> Any:
        return self._copied(super().copy(*args, **kwargs))

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        return self._copied(super().astype(*args, **kwargs))

    def flatten(self, *args: Any, **kwargs: Any) -> Any:
        return self._copied(super().flatten(*args, **kwargs))

    def _copied(self, result: np.ndarray) -> Any:
        """The spec may not write to an array from outside it, but may to a copy that it makes."""
        is_own = self.origin is None and result is not self and STATE.get(None) is not None
        return new_constant(result) if is_own and is_the_spec(sys._getframe(2).f_code.co_filename) else result

    def take(self, *args: Any, **kwargs: Any) -> Any:
        return call("take", self, *args, **kwargs) if is_symbolic(args) else super().take(*args, **kwargs)

    def reshape(self, *shape: Any, **kwargs: Any) -> Any:
        return as_array(self).reshape(*shape) if is_symbolic(shape) else super().reshape(*shape, **kwargs)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if array.ndim == 0 else super().__array_wrap__(array, context)


def new_constant(value: np.ndarray) -> Array | Constant:
    """An array that the spec's current line has made. It is traced once the spec is seen to write to it."""
    origin = current().origin()
    if origin in current().traced_constants:
        array = call("array", value)
        array.is_dense = value.flags.c_contiguous
        return array
    constant = value.view(Constant)
    constant.origin = origin
    return constant
