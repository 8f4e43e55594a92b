"""Operators whose number of results depends on the data, with that number fixed.

Each gives ``size`` results, of which the last are zeros; how many are real; and 1 if any had to be dropped.
"""

import numpy as np

Padded = tuple[np.ndarray, np.ndarray, np.ndarray]


def _first(is_chosen: np.ndarray, size: int) -> Padded:
    """The positions of the first ``size`` true elements."""
    ranks = np.cumsum(is_chosen)
    positions = np.zeros(size + 1, np.int64)
    positions[np.where(is_chosen, np.minimum(ranks - 1, size), size)] = np.arange(is_chosen.size)
    return positions[:size], np.minimum(ranks[-1:], size), (ranks[-1:] > size).astype(np.int64)


def non_zero(x: np.ndarray, *, size: int) -> Padded:
    positions, count, overflow = _first(x.reshape(-1) != 0, size)
    return np.stack(np.unravel_index(positions, x.shape)), count, overflow


def compress(x: np.ndarray, condition: np.ndarray, *, axis: int | None = None, size: int) -> Padded:
    rows = x.reshape(-1) if axis is None else np.moveaxis(x, axis, -1)
    positions, count, overflow = _first(condition[: rows.shape[-1]], size)
    chosen = np.where(np.arange(size) < count, rows[..., positions], np.zeros((), x.dtype))
    return np.moveaxis(chosen, -1, axis or 0), count, overflow


def non_max_suppression(
    boxes: np.ndarray,
    scores: np.ndarray,
    iou_threshold: np.ndarray | None = None,
    score_threshold: np.ndarray | None = None,
    *,
    max_output_boxes_per_class: int = 0,
    center_point_box: int = 0,
    candidates: int,
    rounds: int,
    size: int,
) -> Padded:
    """Of each class, the best ``candidates`` boxes compete for up to ``rounds`` places."""
    batch, classes, _ = scores.shape
    overlap = 0 if iou_threshold is None else iou_threshold.reshape(())
    is_eligible = scores > (-np.inf if score_threshold is None else score_threshold.reshape(()))
    order = np.argsort(-scores, -1, kind="stable")[..., :candidates]
    a, b, c, d = (boxes[np.arange(batch)[:, None, None], order, at] for at in range(4))
    if center_point_box:
        a, b, c, d = a - c / 2, b - d / 2, a + c / 2, b + d / 2
    top, left, bottom, right = np.minimum(a, c), np.minimum(b, d), np.maximum(a, c), np.maximum(b, d)
    area, alive = (bottom - top) * (right - left), np.take_along_axis(is_eligible, order, -1)

    kept = np.zeros((batch, classes, rounds), np.int64)
    for place in range(rounds):
        best = alive.argmax(-1)[..., None]
        t, l, bo, r, own, box, found = (  # noqa: E741
            np.take_along_axis(each, best, -1) for each in (top, left, bottom, right, area, order, alive)
        )
        kept[:, :, place] = np.where(found, box, -1)[..., 0]
        height = np.maximum(np.minimum(bottom, bo) - np.maximum(top, t), 0)
        shared = height * np.maximum(np.minimum(right, r) - np.maximum(left, l), 0)
        alive = alive & ~(shared / (area + own - shared) > overlap) & (np.arange(candidates) != best)

    positions, count, overflow = _first(kept.reshape(-1) >= 0, size)
    rows = np.stack(
        [positions // (classes * rounds), positions // rounds % classes, kept.reshape(-1)[positions]], -1
    )
    has_room = (kept >= 0).sum(-1) < min(max_output_boxes_per_class, scores.shape[-1])
    was_cut = (has_room & (alive.any(-1) | (is_eligible.sum(-1) > candidates))).any()
    return np.where(np.arange(size)[:, None] < count, rows, 0), count, overflow | was_cut
