"""From a spec to a graph of stages of scalar expressions. It knows no target."""

from rknn_sobel.graph.graph import Binding, Graph
from rknn_sobel.graph.ir import Buffer, Check, Expr, Input, Origin, Table, walk
from rknn_sobel.graph.ranges import Range
from rknn_sobel.graph.scalars import Scalar
from rknn_sobel.graph.stages import Carry, Map, Reduce, Scan, Scatter, Sort, Stage, State
from rknn_sobel.graph.tracer.trace import Wire, trace, trace_for

__all__ = [
    "Binding",
    "Buffer",
    "Carry",
    "Check",
    "Expr",
    "Graph",
    "Input",
    "Map",
    "Origin",
    "Range",
    "Reduce",
    "Scalar",
    "Scan",
    "Scatter",
    "Sort",
    "Stage",
    "State",
    "Table",
    "Wire",
    "trace",
    "trace_for",
    "walk",
]
