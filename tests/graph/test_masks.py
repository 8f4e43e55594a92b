import pytest

import rknn_sobel as rs
from tests.graph.snippets import check, noise, run

ARRAYS = {"p": noise((40, 3), "float32", -5, 12), "u": noise((40, 3), "uint8", 0, 7, 1)}
START = "ok = ((p > 0) & (p < 9)).all(1); q = p[ok]; i, j = q[:, 0].astype(int), q[..., 1].astype(np.int32)\n"
GRID = "y = np.zeros((9, 9), np.float32)\n"


@pytest.mark.parametrize(
    "text",
    [
        GRID + "y[i, j] = q[:, 2]",
        GRID + "y[2, j] += 1",
        GRID + "a, b = np.stack([u[:, 0], u[:, 2]], 1)[ok].T; np.add.at(y, (a, b), 1)",
        GRID + "y[i, :3] = q",
        GRID + "np.maximum.at(y, (i, j), q.sum(1))",
        GRID + "np.add.at(y, u[u > 2], 1)",
        GRID + "near = q[:, 2] < 5; y[i[near], j[near]] = u[ok][near][:, 0]",
        "y = np.bincount(9 * i + j, minlength=81).reshape(9, 9)",
        "y = np.bincount(u[p > 0], p[p > 0], 256)",
        "y = np.histogram(p[u > 2], 4, (0, 8))[0]",
        "y = np.histogram(u[ok], [0, 2, 9], density=True)[0]",
        "y = np.stack([q.mean(0), q.max(0), q.min(axis=0), q.std(0, ddof=1), q.sum(0)])",
        "y = u.copy(); y[y > 2] -= y[y > 2].min()",
        "y = p[u > 2].mean() + u[p > 0].max() + u[p > 0].var() + p[j].sum() + (i > 9).any()",
    ],
)
def test_a_selection_may_be_reduced_or_index(text):
    check(START + text, ARRAYS, rtol=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "y = q[0]",
        "y = q[1:].sum()",
        "y = q[..., 0, 0]",
        "y = np.histogram(q)[0]",
        "y = np.median(q)",
        "column = q[:, 0]; column += 1; y = q.sum()",
        "column = q[:, 0]; q *= 2; y = column.sum()",
        GRID + "y[:, j] = 1",
        GRID + "y[i[::-1], j] = 1",
    ],
)
def test_other_uses_are_refused(text):
    with pytest.raises(rs.UnsupportedError, match="indexing with a mask"):
        run(START + text, ARRAYS)
