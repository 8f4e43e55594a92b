"""What a host must know to run a graph's kernels. The pyopencl runner and the GPU plugin both read it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rknn_sobel.errors import UnsupportedError
from rknn_sobel.graph import Origin
from rknn_sobel.spec import Dim
from rknn_sobel.support import templates

DeviceType = Literal["gpu", "cpu"]  # whatever is not a CPU counts as a GPU

BUILD_OPTIONS = "-cl-std=CL1.2 -w"
# The RKNN runtime appends these. The runner does too, so that it runs the code that a board runs.
FORCED_OPTIONS = "-cl-fast-relaxed-math -cl-mad-enable -DCL_DTYPE_half"
# An empty kernel that ``combined_source`` always holds, for ``rknn_custom_op.cl_kernel_name``.
ENTRY_KERNEL = "rs_entry"


@dataclass(frozen=True)
class Argument:
    """One of a kernel's arguments.

    ==================================  ==========================================================
    ``input`` ``output``                the buffer of ``graph.inputs[index]``, ``graph.outputs[index]``
    ``scratch``                         the buffer of ``program.scratch[index]``
    ``input_offset`` ``output_offset``  how many elements into its buffer that tensor starts
    ``size``                            the value of ``graph.sizes[index]``
    ``param``                           the value of ``graph.params[index]``
    ``counter``                         the round that ``program.loops[index]`` is in, from 0
    ``zero``                            0, which the compiler must not know: see cl/exact.cl
    ==================================  ==========================================================

    ``dtype`` is None for a buffer. A number is int32, uint32, int64, uint64, float32 or float64.
    """

    kind: Literal[
        "input", "output", "scratch", "input_offset", "output_offset", "size", "param", "counter", "zero"
    ]
    index: int = 0
    dtype: np.dtype | None = None


@dataclass(frozen=True)
class Work:
    """An NDRange of three dimensions. ``global_size`` is made of the graph's sizes, and is never 0.

    ``local_size`` divides it, and is only advice: pass NULL where the device refuses it.
    """

    global_size: tuple[Dim, ...]
    local_size: tuple[int, ...]


@dataclass(frozen=True)
class Launch:
    """A kernel. Either ``work`` is right on any device; the one for the device's type is faster."""

    name: str
    arguments: tuple[Argument, ...]
    work: dict[DeviceType, Work]


@dataclass(frozen=True)
class Repeat:
    """The ``launches`` with these numbers run ``count`` times, which may be 0 or less for never.

    ``count`` is made of the graph's sizes, and of the ``counter`` of each loop around this one.
    """

    counter: str
    count: Dim
    launches: range


@dataclass(frozen=True)
class Scratch:
    """A device buffer of ``size`` bytes. It starts as ``data`` (a table, never written), or as anything."""

    name: str
    size: Dim
    data: bytes | None = None


@dataclass(frozen=True)
class Program:
    """Enqueue ``launches`` in order, on an in-order queue. They write every element of every output.

    ``loops`` repeat some of them. Each is listed before those inside it and those after it.

    ``large`` has a program that gives the same results in more launches. Prefer it where its ``Dim`` of the
    sizes is at least 0: there this one would leave most of the device idle. It is not part of ``source``.

    ``float64`` is the spec's first line that needs ``cl_khr_fp64``, if any does. On a device without it the
    source still builds, but lacks these kernels.
    """

    kernels: str
    helpers: tuple[str, ...]  # the functions from cl/ that the kernels call
    launches: tuple[Launch, ...]
    scratch: tuple[Scratch, ...]
    float64: Origin | None
    loops: tuple[Repeat, ...] = ()
    large: tuple[Dim, Program] | None = None

    def for_sizes(self, sizes: Mapping[str, int]) -> Program:
        return self.large[1] if self.large and self.large[0].evaluate(sizes) >= 0 else self

    def order(self, sizes: Mapping[str, int]) -> Iterator[tuple[int, list[int]]]:
        """The number of each launch as it is due, and the loops' counters at that time."""
        counters, names = [0] * len(self.loops), dict(sizes)

        def run(span: range, first_loop: int) -> Iterator[tuple[int, list[int]]]:
            at = span.start
            for number, loop in enumerate(self.loops[first_loop:], first_loop):
                if at <= loop.launches.start < span.stop:
                    yield from ((launch, counters) for launch in range(at, loop.launches.start))
                    for count in range(loop.count.evaluate(names)):
                        counters[number] = names[loop.counter] = count
                        yield from run(loop.launches, number + 1)
                    at = loop.launches.stop
            yield from ((launch, counters) for launch in range(at, span.stop))

        return run(range(len(self.launches)), 0)

    @property
    def source(self) -> str:
        return combined_source([self], entry=False)

    def float64_refusal(self) -> UnsupportedError:
        """What to say where ``float64`` is set and the device has none."""
        assert self.float64
        return self.float64.refusal(
            "float64, which this OpenCL device lacks,", "opencl", "Use astype(np.float32)"
        )


def combined_source(programs: Sequence[Program], entry: bool = True) -> str:
    """One text for programs whose prefixes differ. ``entry`` adds the empty ``ENTRY_KERNEL``."""
    helpers = dict.fromkeys(helper for program in programs for helper in program.helpers)
    return templates.render(
        "rknn_sobel.opencl",
        "program.cl.j2",
        helpers=[text for text in helpers if "double" not in text],
        float64_helpers=[text for text in helpers if "double" in text],
        programs=programs,
        entry=ENTRY_KERNEL if entry else None,
    )
