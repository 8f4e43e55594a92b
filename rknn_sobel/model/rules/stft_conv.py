"""An STFT with a constant window is a strided Conv whose filters are the windowed Fourier basis."""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import inference
from rknn_sobel.model.fourier import LONGEST, dft_matrix
from rknn_sobel.model.graphs import attributes_of, input_of, inputs_of, shape_of
from rknn_sobel.model.inference import constant
from rknn_sobel.model.rewriting import Builder, Replacement, rule


@rule("STFT", "a Conv with the windowed Fourier basis")
def stft_conv(node: ir.Node, g: Builder) -> Replacement:
    signal, (batch, samples, *parts) = inputs_of(node)[0], shape_of(node.inputs[0])
    step, window, given = (constant(input_of(node, position)) for position in (1, 2, 3))
    if step is None or not all(map(inference.is_constant, inputs_of(node)[1:])):
        return None
    hop, length = (
        step.item(),
        given.item() if given is not None else samples if window is None else window.size,
    )
    if length > LONGEST:
        return None
    depth, frames = math.prod(parts), (samples - length) // hop + 1
    basis = dft_matrix(length, depth, length, 0, attributes_of(node).get("onesided", 1))
    basis = basis if window is None else basis * window.reshape(-1, 1, 1, 1)
    # The NPU's strides are short, so each hop of the signal becomes the channels of one pixel.
    taps = math.ceil(length / hop)
    filters = np.pad(basis.reshape(length, -1), [(0, taps * hop - length), (0, 0)]).reshape(
        taps, hop * depth, -1
    )
    flat, needed = g.reshape(signal, [batch, samples * depth]), (frames + taps - 1) * hop * depth
    if needed > samples * depth:
        flat = g.Pad(flat, [0, 0, 0, needed - samples * depth])
    elif needed < samples * depth:
        flat = g.Slice(flat, [0], [needed], [1])
    pixels = g.Transpose(g.reshape(flat, [batch, frames + taps - 1, hop * depth]), perm=(0, 2, 1))
    spectra = g.Transpose(g.Conv(pixels, filters.T.astype(np.float32), kernel_shape=[taps]), perm=(0, 2, 1))
    return g.reshape(spectra, [batch, frames, *basis.shape[2:]])
