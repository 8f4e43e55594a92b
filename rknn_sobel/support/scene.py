"""A test scene: three balls on a tiled floor, ray traced.

It has what noise lacks: flat areas, slow gradients, and sharp edges at every angle and contrast.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class _Ball:
    x: float
    z: float
    radius: float
    colour: Colour
    stripes: int
    mirror: float

    @property
    def centre(self) -> np.ndarray:
        return _column(self.x, self.radius, self.z)


def _column(*values: float) -> np.ndarray:
    """Points, directions and colours are 3 x rays, so that NumPy's inner loops are long."""
    return np.array(values, np.float32)[:, None]


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(_dot(vectors, vectors))


_BALLS = (
    _Ball(0.15, 5.6, 1.15, (0.75, 0.80, 0.85), stripes=0, mirror=0.8),
    _Ball(-1.45, 4.2, 0.72, (0.90, 0.10, 0.06), stripes=5, mirror=0.08),
    _Ball(1.35, 3.7, 0.52, (0.03, 0.30, 0.80), stripes=8, mirror=0.08),
)
_EYE = _column(0, 1.5, 0)
_SUN = _unit(_column(-0.55, 0.75, -0.45))
_HAZE = _column(0.98, 0.82, 0.66)
_ZENITH = _column(0.08, 0.25, 0.70)
_PALE = _column(0.92, 0.88, 0.80)
_DARK = _column(0.10, 0.22, 0.24)
_RAYS_AT_ONCE = 1 << 15  # keeps every temporary array in the CPU's cache


def scene(height: int = 480, width: int = 640, samples: int = 2) -> np.ndarray:
    """RGB, ``uint8[height,width,3]``. Each pixel is the mean of ``samples`` x ``samples`` rays."""
    rows, columns = height * samples, width * samples
    row, column = np.divmod(np.arange(rows * columns), columns)
    scale = max(rows / 0.75, columns)
    plane = [(column + 0.5 - columns / 2) / scale, (rows * 0.28 - row - 0.5) / scale, np.full(row.shape, 0.9)]
    rays = _unit(np.array(plane, np.float32))
    parts = [rays[:, start : start + _RAYS_AT_ONCE] for start in range(0, rows * columns, _RAYS_AT_ONCE)]
    light = np.concatenate([_trace(np.broadcast_to(_EYE, part.shape), part, 2) for part in parts], axis=1)
    pixels = light.reshape(3, height, samples, width, samples).mean(axis=(2, 4))
    encoded = np.rint(255 * np.clip(pixels, 0, 1) ** (1 / 2.2)).astype(np.uint8)
    return np.ascontiguousarray(encoded.transpose(1, 2, 0))


def _trace(origins: np.ndarray, rays: np.ndarray, bounces: int) -> np.ndarray:
    """The light that comes back along each ray."""
    floor = np.where(rays[1] < -1e-4, origins[1] / np.maximum(-rays[1], 1e-4), np.inf)
    distances = np.stack([floor, *(_distance(ball, origins, rays) for ball in _BALLS)])
    nearest, distance = distances.argmin(axis=0), distances.min(axis=0)
    light = _ZENITH + (_HAZE - _ZENITH) * np.exp(-5 * np.maximum(rays[1], 0))
    for index in range(len(distances)):
        hit = np.flatnonzero((nearest == index) & np.isfinite(distance))
        points = origins[:, hit] + rays[:, hit] * distance[hit]
        if index == 0:
            light[:, hit] = _floor(points, distance[hit])
        elif hit.size:
            light[:, hit] = _surface(_BALLS[index - 1], points, rays[:, hit], bounces)
    return light


def _distance(ball: _Ball, origins: np.ndarray, rays: np.ndarray) -> np.ndarray:
    offset = ball.centre - origins
    along = _dot(offset, rays)
    inside = ball.radius**2 - _dot(offset, offset) + along * along
    distance = along - np.sqrt(np.maximum(inside, 0))
    return np.where((inside > 0) & (distance > 1e-3), distance, np.inf)


def _floor(points: np.ndarray, distance: np.ndarray) -> np.ndarray:
    u, v = 0.88 * points[0] + 0.47 * points[2] + 0.45, 0.88 * points[2] - 0.47 * points[0]
    tiles = np.where(np.sin(3.4 * u) * np.sin(3.4 * v) > 0, _PALE, _DARK)
    lit = np.all([np.isinf(_distance(ball, points, _SUN)) for ball in _BALLS], axis=0)
    clear = np.exp(-((distance / 14) ** 2))  # haze hides the far tiles, which would alias
    return tiles * (0.3 + 0.7 * lit) * clear + _HAZE * (1 - clear)


def _surface(ball: _Ball, points: np.ndarray, rays: np.ndarray, bounces: int) -> np.ndarray:
    normals = (points - ball.centre) / ball.radius
    turn = np.arctan2(normals[0] * 0.9 - normals[1] * 0.44, normals[2] * 0.8 + normals[1] * 0.6)
    paint = np.where(np.sin(ball.stripes * turn) > 0, _PALE, _column(*ball.colour))
    light = paint * (0.18 + 0.85 * np.maximum(_dot(normals, _SUN), 0))
    bounced = rays - 2 * _dot(rays, normals) * normals
    if bounces:
        light += ball.mirror * (_trace(points, bounced, bounces - 1) - light)
    return light + np.maximum(_dot(bounced, _SUN), 0.5) ** 90
