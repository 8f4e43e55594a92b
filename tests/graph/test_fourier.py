import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.graph import Map
from tests.graph.snippets import check, graph_of, noise, quick, run

PARTS = "z = {}\ny = np.stack([z.real, z.imag])"


def signals(*shape, dtype="float32"):
    return {"a": noise(shape, dtype, -1, 1), "b": noise(shape, dtype, -1, 1, seed=1)}


@pytest.mark.parametrize("n", quick([1, 2, 3, 7, 16, 30, 67, 134, 143, 400], 1, 2, 7, 16, 30, 67))
def test_each_transform_equals_numpy(n):
    for text in (f"np.fft.rfft(a, {n})", f"np.fft.ifft(a + 1j * b, {n})", f"np.fft.irfft(a - b * 1j, {n})"):
        check(PARTS.format(text), signals(3, 80), atol=2e-5)


@pytest.mark.parametrize(
    "text",
    [
        "np.fft.fft(a, axis=0, norm='ortho')",
        "np.fft.rfft(a[0, 0], norm='forward')",
        "np.fft.fft(a.astype(np.float16), 4, 1)",
        "np.fft.rfft((a * 99).astype(np.int16), axis=1)",
        "np.fft.fftshift(np.fft.fft2(a), (1, 2))",
        "np.fft.irfft2(np.fft.rfft2(a) * np.fft.rfft2(b).conj(), a.shape[1:])",
        "np.fft.ifftn(a, (4, 3), (0, 2))",
    ],
)
def test_axes_norms_and_dtypes(text):
    check(PARTS.format(text), signals(6, 5, 8), fixed=True, atol=1e-3 if "16" in text else 2e-5)


@pytest.mark.parametrize(
    "text",
    [
        "z * z[::-1] - 2 / z + z / b - (1 + 2j) * z.conj() + z**3 - z**-1",
        "np.exp(1j * a) * np.sqrt(z) + np.log(z)",
        "z * np.exp(2j * np.arange(6))",
        "np.where(a > 0, z, 1j).T.reshape(2, -1).sum(0) + z.mean()",
        "np.concatenate([z, a, np.pad(z, ((0, 1), (0, 0)))]).cumsum(1)",
        "z @ z.T @ a + np.einsum('ij,kj,k->ij', z, z, b[:, 0])",
        "abs(z) + np.angle(z) + np.angle(a, deg=True) + (z == z[0])",
        "a.astype(np.complex64) + np.ones(a.shape, complex) + np.zeros_like(z)",
        "z[(b * 3).astype(int)[0]]",
        "z.view(np.float32)",
        "z.copy(); z[1:] *= 1j; z[0].imag = 5; z.real[:, 0] += 1; z[:] = z.conj()",
        "np.zeros(6, np.complex64); z[1:] = a[0, 1:] * 1j",
        "np.fft.fftfreq(a.shape[1], 0.5) + np.fft.rfftfreq(2 * a.shape[1] - 1)",
    ],
)
def test_complex_values_equal_numpy(text):
    check("z = a + 1j * b\n" + PARTS.format(text), signals(4, 6), atol=1e-5, rtol=1e-5)


def test_a_power_spectrum_is_maps_in_float32_with_no_root():
    graph = graph_of("np.abs(np.fft.rfft(a, 400))[:, 1:] ** 2", signals(3, 400))
    assert all(isinstance(stage, Map) for stage in graph.stages)
    assert not any(expr.op in ("sqrt", "hypot", "div") or expr.dtype.itemsize > 4 for expr in graph.exprs)


def test_the_phase_of_a_negative_constant_is_pi():
    for n in (8, 9):
        assert run(f"np.angle(np.fft.rfft(a, {n}))[0]", {"a": -np.ones(9)}) == np.pi


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("abs(np.fft.fft(a))", "declare the size, or give n"),
        ("np.tanh(a * 1j).real", "np.tanh of complex values"),
        ("y = a.copy(); y[:] = (a * 1j)[::-1]", "a complex value here"),
    ],
)
@pytest.mark.filterwarnings("ignore:Casting complex")
def test_refusals(text, words):
    with pytest.raises(rs.UnsupportedError, match=words):
        run(text, signals(8))
