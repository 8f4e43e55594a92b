"""A YOLOv8 model's output as a short list of objects: the best class of each box, then greedy NMS."""

import numpy as np

import rknn_sobel as rs


@rs.op(
    "Decode",
    inputs={"head": "float32[1,C,A]"},
    outputs={"objects": "float32[most,6]"},
    example=[(1, 7, 300)],
)
def decode(head: np.ndarray, *, most: int = 50, level: float = 0.25, overlap: float = 0.45) -> np.ndarray:
    """``head`` has a centre, a size and a score for each class, at each of A anchors.

    A row of the result is left, top, right, bottom, score and class, best first. Unused rows are 0.
    """
    x, y, width, height = head[0, 0], head[0, 1], head[0, 2], head[0, 3]
    left, top, right, bottom = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    scores, classes = head[0, 4:].max(axis=0), head[0, 4:].argmax(axis=0).astype(np.float32)
    area, alive = width * height, scores > level

    objects = np.zeros((most, 6), np.float32)
    for row in range(most):
        best = np.argmax(np.where(alive, scores, -1))
        found = np.stack([left[best], top[best], right[best], bottom[best], scores[best], classes[best]])
        objects[row] = np.where(alive[best], found, 0)
        across = np.maximum(np.minimum(right, right[best]) - np.maximum(left, left[best]), 0)
        down = np.maximum(np.minimum(bottom, bottom[best]) - np.maximum(top, top[best]), 0)
        apart = (classes != classes[best]) | (across * down <= overlap * (area + area[best] - across * down))
        alive = alive & apart & (np.arange(len(scores)) != best)
    return objects
