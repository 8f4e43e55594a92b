"""Fourier transforms. The last axis of a tensor holds a real number, or a real and an imaginary part."""

import numpy as np


def _complex(x: np.ndarray) -> np.ndarray:
    return x[..., 0] if x.shape[-1] == 1 else x[..., 0] + 1j * x[..., 1]


def _parts(z: np.ndarray) -> np.ndarray:
    return np.stack([z.real, z.imag], -1).astype(np.float32)


def dft(
    x: np.ndarray, *, dft_length: int | None = None, axis: int = -2, inverse: int, onesided: int
) -> np.ndarray:
    axis %= x.ndim
    if inverse and onesided:
        length = dft_length or 2 * (x.shape[axis] - 1)
        return np.fft.irfft(_complex(x), length, axis)[..., None].astype(np.float32)
    length = dft_length or x.shape[axis]
    transform = np.fft.ifft if inverse else np.fft.rfft if onesided else np.fft.fft
    return _parts(transform(_complex(x), length, axis))


def stft(
    signal: np.ndarray,
    window: np.ndarray | None = None,
    *,
    frame_step: int,
    frame_length: int | None = None,
    onesided: int,
) -> np.ndarray:
    length = frame_length or (signal.shape[1] if window is None else window.shape[0])
    starts = np.arange((signal.shape[1] - length) // frame_step + 1) * frame_step
    frames = signal.reshape(*signal.shape[:2], -1)[:, starts[:, None] + np.arange(length)]
    return dft(frames if window is None else frames * window[:, None], inverse=0, onesided=onesided)
