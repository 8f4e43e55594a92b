import numpy as np
import pytest

from tests.graph.snippets import check, extremes, noise, quick

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("fixed", quick([False, True], False))
@pytest.mark.parametrize(
    "text",
    [
        *(
            f"np.{name}(i[0], i[1, :4], {mode!r})"
            for name in ("convolve", "correlate")
            for mode in ("same", "valid")
        ),
        *("np.convolve(u[0], [1, 2, 1])", "np.correlate([1, 2], np.arange(5) + i[0, 0], 'same')"),
        *("np.stack(np.gradient(u))", "np.gradient(a, 0.3, axis=1)", "np.gradient(i, 2, 3, edge_order=2)[0]"),
        *("np.trapezoid(i, axis=0)", "np.polyval([2, 0.5, 1], a)", "np.polyval(a[0, :3], a)"),
        *("i.diagonal(1)", "np.diag(i, -2)", "np.diag(i[0], -1)", "np.diag(i[0], 2)", "i.trace()"),
        *("np.cross(i[:, :3], u[0, :3])", "np.kron(i[:2], u[0])", "np.subtract.outer(i[0], u)"),
        *("np.concatenate(np.array_split(i, 5, 1)[::-1], 1)", "np.hsplit(i, 2)[1]"),
        *("np.average(u, 0, i[:, 0] // 9)", "np.average(u, weights=u)"),
        *("np.nanmax(a, 0)", "np.nanmin(a[:1], 0)", "np.nanargmax(a, 1)", "np.nansum(a[:2], 0)"),
        *("np.nanmean(a[:2], 0)", "np.nanstd(a[:2], 0)", "np.nanmean(u, 1)"),
        *("np.isclose(a, a[::-1], 0.5, 2, True)", "np.isclose(u, 3, atol=1)", "np.allclose(a, a)"),
        *("np.nanmedian(a, 0)", "np.nanmedian(a, keepdims=True)", "np.delete(i, -2, 1)", "np.delete(i, 3)"),
        *("np.insert(i, 0, 7, 1)", "np.insert(i, -1, u[:, 0], 1)", "np.insert(i, 5, u[:2], 0)"),
        *("u.sum(0, int, where=i > 0, initial=3)", "a.max(1, initial=0)", "u.mean(1, where=i > 0)"),
        *("np.histogram2d(u[0], a[1], (3, 4), [[0, 255], [-9, 99]])[0]", "np.histogram2d(u[0], u[1], 3)[0]"),
        "np.histogram2d(u[0], i[1], [[0, 9, 200], range(-9, 99, 9)], weights=u[2])[0]",
        *("(u > 200).argmax(0)", "(u > 40).argmin(0, keepdims=True)"),
        *("np.signbit(a)", "np.copysign(u, a)", "np.copysign(1, i)", "np.bitwise_count(i)"),
        *("np.bitwise_count(u)", "np.bitwise_count(i.astype(np.int64) << 32)"),
        *(
            "a.view(np.int32)",
            "i.view(np.float32)",
            "u.view(np.int8)",
            "u.view(np.uint16)",
            "a.view(np.uint8)",
        ),
        *("u.view(np.float32)", "y = a.copy(); y.view(np.int32)[1:] &= 0x7FFF0000"),
        *("np.packbits(u > 9, 1)", "np.packbits(i, bitorder='little')", "np.unpackbits(u, 0)"),
        *("np.unpackbits(u, 1, -3, 'little')", "np.unpackbits(u, 1, 100)"),
    ],
)
def test_equals_numpy(text, fixed):
    shape = (5, 12)
    arrays = {
        "a": extremes(shape, "float32", 4),
        "u": noise(shape, "uint8", 1, 256),
        "i": extremes(shape, "int32"),
    }
    arrays["a"][0, 5] = np.nan
    check(text, arrays, fixed=fixed)


@pytest.mark.parametrize(
    "text",
    [
        *("np.linalg.inv(m)", "np.linalg.inv(m[0, :1, :1])", "np.linalg.det(m[:, :3, :3])"),
        *("np.linalg.solve(m, a[0, :4])", "np.linalg.solve(m[0], a[:4])", "np.cov(a)", "np.cov(a[0], a[1])"),
        *("np.cov(a, rowvar=False, bias=True)", "np.unwrap(a, axis=0)", "np.cbrt(a)", "np.sinc(a)"),
        *("a * np.hanning(a.shape[1])", "np.blackman(len(a))", "np.hamming(len(a[:1]))"),
    ],
)
def test_is_close_to_numpy(text):
    arrays = {"m": noise((2, 4, 4), "float32", -1, 1), "a": noise((5, 12), "float32", -9, 9)}
    check(text, arrays, fixed="linalg" in text, atol=1e-5, rtol=1e-5)
