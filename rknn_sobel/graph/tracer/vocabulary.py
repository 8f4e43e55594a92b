"""The modules that add NumPy's functions to ``array.FUNCTIONS``, which importing them does."""

from rknn_sobel.graph.tracer import composites, einsum, histograms, lookups, order, scatters

__all__ = ["composites", "einsum", "histograms", "lookups", "order", "scatters"]
