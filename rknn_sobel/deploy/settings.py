"""``deploy``'s arguments, checked. Each may be a Python value, or text as its flag takes it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rknn_sobel import api, targets
from rknn_sobel.errors import InputError
from rknn_sobel.model.loading import InputShapes
from rknn_sobel.rknn.converter.samples import Channels, Normalisation
from rknn_sobel.rknn.plugin import BACKENDS
from rknn_sobel.spec import Op, Shape
from rknn_sobel.support import parsing

ARCHES = tuple(name for name in targets.ARCHES if name in targets.BOARD_ARCHES or name.startswith("android"))
_SET_BY_FLAGS = {
    "target_platform": "--platform",
    "mean_values": "--mean",
    "std_values": "--std",
    "dynamic_input": "--input-shape, once for each size",
}

Pairs = str | Iterable[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Settings:
    """``backends`` is by op name, with the default under ""."""

    platform: str
    arch: str
    ops: list[Op]
    backends: dict[str, str]
    shapes: list[tuple[str, Shape]]
    inputs: list[str]
    outputs: list[str]
    pins: dict[str, Any]
    normalisation: Normalisation
    config: dict[str, Any]
    allow_native: bool
    force: bool
    fuse: bool = False


def listed(value: Any) -> list[Any]:
    """One value or several, as a list."""
    return [] if value is None else [value] if isinstance(value, str | os.PathLike | Op) else list(value)


def arch(name: str) -> str:
    if (found := targets.arch_name(name)) not in ARCHES:
        raise InputError(f"no board has the architecture {name!r}. Choose one of {', '.join(ARCHES)}.")
    return found


def ops(refs: Any) -> list[Op]:
    return list({op.name: op for op in map(api.load_op, listed(refs))}.values())


def backends(given: Pairs | None) -> dict[str, str]:
    """From ``B`` and ``OP=B``."""
    pairs = given.items() if isinstance(given, Mapping) else [t.rpartition("=")[::2] for t in listed(given)]
    chosen = {name.strip().removeprefix("cst"): str(backend).strip().lower() for name, backend in pairs}
    if unknown := [backend for backend in chosen.values() if backend not in BACKENDS]:
        raise InputError(f"there is no {unknown[0]!r} plugin. Choose one of {', '.join(BACKENDS)}.")
    return chosen


def pairs(given: Pairs | None, flag: str) -> dict[str, Any]:
    return dict(given) if isinstance(given, Mapping) else dict(parsing.pair(t, flag) for t in listed(given))


def normalisation(mean: Channels | str, std: Channels | str) -> Normalisation:
    return Normalisation(*(parsing.channels(each) if isinstance(each, str) else each for each in (mean, std)))


def config(given: Pairs | None) -> dict[str, Any]:
    values = pairs(given, "--config")
    if not isinstance(given, Mapping):
        values = {key: parsing.literal(text) for key, text in values.items()}
    for key in values.keys() & _SET_BY_FLAGS.keys():
        raise InputError(f"--config cannot set {key}. Use {_SET_BY_FLAGS[key]}.")
    if isinstance(rules := values.get("disable_rules"), str):
        values["disable_rules"] = rules.replace(",", " ").split()
    if values.pop("rknn_batch_size", 1) not in (1, None):
        raise InputError(
            "with rknn_batch_size above 1, the runtime calls a custom op from several threads on the same "
            "buffers, and gives wrong values. Leave it out: give --input-shape a larger batch, or run a "
            "context on each core."
        )
    try:
        return json.loads(json.dumps(values, allow_nan=False))
    except (TypeError, ValueError):
        raise InputError("--config takes finite numbers, text, and lists and dicts of these.") from None


def named_shapes(given: Any) -> list[tuple[str, Shape]]:
    """From a shape or its text; a list of these; or either, by input name. A name may be ""."""
    if isinstance(given, Mapping):
        return [(name, shape) for name, value in given.items() for _, shape in named_shapes(value)]
    items = listed(given) if isinstance(given, Iterable | None) else [given]
    if items and not any(isinstance(item, Iterable) for item in items):
        items = [items]
    return [parsing.named_shape(item) if isinstance(item, str) else ("", _shape(item)) for item in items]


def _shape(sizes: Any) -> Shape:
    return parsing.shape("x".join(map(str, sizes)) if isinstance(sizes, Iterable) else str(sizes))


def sizes(shapes: Sequence[tuple[str, Shape]], input_count: int) -> list[InputShapes]:
    """Shapes with no name go through the inputs in order, then again for the next size.

    An input that is named once keeps that shape at every size.
    """
    names = list(dict.fromkeys(name for name, _ in shapes))
    found: list[InputShapes]
    if "" in names and len(names) > 1:
        raise InputError("some --input-shape flags name their input and some do not. Name all, or none.")
    if not any(names):
        bare = [shape for _, shape in shapes]
        step = input_count if len(bare) > input_count and len(bare) % input_count == 0 else len(bare)
        found = [bare[start : start + step] for start in range(0, len(bare), step)] if bare else [[]]
    else:
        columns = {name: [shape for other, shape in shapes if other == name] for name in names}
        count = max(map(len, columns.values()))
        if uneven := [name for name, column in columns.items() if len(column) not in (1, count)]:
            raise InputError(
                f"--input-shape gives {uneven[0]} {len(columns[uneven[0]])} sizes, "
                f"and another input {count}. "
                "Give each input one size, or as many as the others."
            )
        found = [{name: column[k % len(column)] for name, column in columns.items()} for k in range(count)]
    return list({repr(size): size for size in found}.values())
