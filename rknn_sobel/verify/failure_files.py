"""A failing case as files: its inputs, both results, and a picture of where they differ."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from rknn_sobel.oracle.compare import Difference
from rknn_sobel.spec import Op, TensorSpec, format_shape
from rknn_sobel.support.files import write_bytes
from rknn_sobel.verify.report import Failure

_PANEL = 520  # pixels: the width of the largest case, which then needs no scaling
_MARGIN, _CAPTION = 12, 22
_RED = (255, 40, 40)


def write(folder: Path, op: Op, smallest: Failure, largest: Failure | None = None) -> list[Path]:
    """``largest`` adds a row to the picture: only a large case shows a pattern, such as tiles' edges."""
    arrays = {
        f"{tensor.name}.npy": array for tensor, array in zip(op.inputs, smallest.case.arrays, strict=False)
    }
    for difference in smallest.differences:
        arrays[f"{difference.output}.expected.npy"] = difference.expected
        arrays[f"{difference.output}.actual.npy"] = difference.actual
    contents = {name: io.BytesIO() for name in arrays}
    for name, array in arrays.items():
        np.save(contents[name], array)
    shown = [
        d for failure in (smallest, largest) if failure for d in failure.differences if d.wrong is not None
    ]
    if shown:
        contents["difference.png"] = io.BytesIO()
        _picture(op, shown).save(contents["difference.png"], "PNG")
    for name, data in contents.items():
        write_bytes(folder / name, data.getvalue())
    return [folder / name for name in contents]


def _picture(op: Op, differences: Sequence[Difference]) -> Image.Image:
    tensors = {tensor.name: tensor for tensor in op.outputs}
    rows = [_panels(difference, tensors[difference.output]) for difference in differences]
    height = sum(row[0].height + _CAPTION + _MARGIN for row in rows) + _MARGIN
    sheet = Image.new("RGB", (3 * (_PANEL + _MARGIN) + _MARGIN, height), (225, 232, 240))
    draw, top = ImageDraw.Draw(sheet), _MARGIN
    for difference, row in zip(differences, rows, strict=True):
        name = f"{difference.output}, {format_shape(difference.expected.shape)}"
        captions = (f"the spec: {name}", "the backend", f"red: {difference.count:,} wrong")
        for column, (caption, panel) in enumerate(zip(captions, row, strict=True)):
            left = _MARGIN + column * (_PANEL + _MARGIN)
            draw.text((left, top), caption, fill="black", font_size=15)
            sheet.paste(panel, (left, top + _CAPTION))
        top += row[0].height + _CAPTION + _MARGIN
    return sheet


def _panels(difference: Difference, tensor: TensorSpec) -> list[Image.Image]:
    """The plane that holds the first wrong value, as expected, as computed, and with every plane's errors."""
    assert difference.wrong is not None
    shape = difference.expected.shape
    free = [] if tensor.group else [axis for axis, dim in enumerate(tensor.dims) if dim.constant is None]
    axes = sorted(sorted(range(len(shape)), key=lambda axis: (axis in free, shape[axis], axis))[-2:])
    plane = tuple(slice(None) if axis in axes else at for axis, at in enumerate(difference.first))
    wrong = np.atleast_2d(difference.wrong.any(tuple(axis for axis in range(len(shape)) if axis not in axes)))
    grays = _as_gray(
        np.array([np.atleast_2d(array[plane]) for array in (difference.expected, difference.actual)])
    )

    scale = min(_PANEL / max(wrong.shape), 48)
    size = (max(round(wrong.shape[1] * scale), 8), max(round(wrong.shape[0] * scale), 8))
    panels = [
        Image.fromarray(gray).resize(size, Image.Resampling.NEAREST) for gray in (*grays, grays[0] // 3)
    ]
    panels = [panel.convert("RGB") for panel in panels]
    # A box filter, so that one wrong value stays visible in a picture that shrinks.
    marks = np.asarray(Image.fromarray(wrong.astype(np.float32)).resize(size, Image.Resampling.BOX))
    panels[2].paste(_RED, mask=Image.fromarray(marks > 0))
    return panels


def _as_gray(planes: np.ndarray) -> np.ndarray:
    """Both planes on the scale of the first."""
    values = planes.astype(np.float64)
    finite = values[0][np.isfinite(values[0])]
    low, high = finite.min(initial=0), finite.max(initial=0)
    with np.errstate(all="ignore"):
        scaled = np.nan_to_num((values - low) * 255 / (high - low or 1))
    return np.clip(scaled, 0, 255).astype(np.uint8)
