"""The modules that add NumPy's functions to ``array.FUNCTIONS``, which importing them does."""

from rknn_sobel.graph.tracer import (
    bits,
    complexes,
    composites,
    einsum,
    fourier,
    histograms,
    lookups,
    masks,
    matrices,
    order,
    scatters,
    signals,
    statistics,
)

MODULES = (
    bits,
    complexes,
    composites,
    einsum,
    fourier,
    histograms,
    lookups,
    masks,
    matrices,
    order,
    scatters,
    signals,
    statistics,
)
