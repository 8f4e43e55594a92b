"""What a backend has built of a graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rknn_sobel.graph import Binding, Graph, Wire
from rknn_sobel.spec import Attrs, Shape

# Takes C-contiguous, aligned inputs and outputs that do not overlap.
Kernel = Callable[[Sequence[np.ndarray], Sequence[np.ndarray], Binding], None]


@dataclass(frozen=True)
class Build:
    """``wire`` is what the graph was traced with. ``shapes`` are valid inputs in the spec's layout, if known.

    ``make_kernel`` is called only if the check has to run. Without it the interpreter runs the graph.
    """

    graph: Graph
    attrs: Attrs
    make_kernel: Callable[[], Kernel | None] | None = None
    wire: Wire | None = None
    shapes: Sequence[Shape] | None = None
