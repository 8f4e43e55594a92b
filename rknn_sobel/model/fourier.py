"""A Fourier transform as a real matrix, for the rules that put one on the NPU."""

from __future__ import annotations

import numpy as np

#: At this length the matrix has 16 million weights. A longer transform is an FFT in a plugin.
LONGEST = 2048


def dft_matrix(size: int, parts: int, length: int, inverse: int, onesided: int) -> np.ndarray:
    """``[size, parts, bins, parts]``: what ONNX's DFT gives for each real or imaginary unit impulse."""
    impulses = np.eye(size)[:, None] * np.array([1, 1j])[:parts, None]
    if inverse and onesided:
        return np.fft.irfft(impulses, length)[..., None].astype(np.float32)
    spectra = (np.fft.ifft if inverse else np.fft.fft)(impulses, length)
    kept = spectra[..., : length // 2 + 1] if onesided else spectra
    return np.stack([kept.real, kept.imag], -1).astype(np.float32)
