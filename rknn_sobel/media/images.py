"""Image files. Pillow reads them, since OpenCV fills in a truncated JPEG without a word."""

from __future__ import annotations

import io
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from rknn_sobel.errors import InputError
from rknn_sobel.media import files, pictures

# The common ones come first, so that Pillow loads its other decoders only when it must.
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "TIFF", "WEBP")
_TIFF_MAGICS = (b"II*\0", b"MM\0*", b"II+\0")
_MAGICS = (*_TIFF_MAGICS, b"\x89PNG", b"\xff\xd8", b"BM", b"RIFF", b"GIF8")
_ORIENTATION = 0x0112

# Level 1 writes an edge picture four times as fast as the default, and a sixth larger.
_SAVE_OPTIONS: dict[str, dict[str, int]] = {
    ".png": {"compress_level": 1},
    ".jpg": {"quality": 95},
    ".jpeg": {"quality": 95},
    ".webp": {"lossless": True, "exact": True},
}
HOLD_16_BITS = (".png", ".tif", ".tiff")


def read(path: Path) -> np.ndarray:
    """Upright ``[H,W,c]`` pixels: gray, RGB or RGBA, as uint8, uint16 or (from a TIFF) float32."""
    with files.open_input(path) as file, files.quiet():
        head = file.read(16)
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None  # ours is higher, and names the file
        try:
            is_deep_tiff = head.startswith(_TIFF_MAGICS) and _tiff_bits(path, file, head) == 16
            with Image.open(file, formats=_FORMATS) as image:
                files.check_pixel_count(path, *image.size)
                is_deep = is_deep_tiff or (image.format == "PNG" and ";16" in str(image.tile[0][3]))
                deep = _decode_16_bit_colour(image, file) if is_deep and "RGB" in image.mode else None
                return np.atleast_3d(_decode(image) if deep is None else deep)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # damaged data makes the decoders raise almost anything
            raise InputError(f"{path}: {_cause(error, head)}") from None
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _cause(error: Exception, head: bytes) -> str:
    if not isinstance(error, UnidentifiedImageError):
        return f"is truncated or damaged ({str(error).rstrip('.')}). Copy or export it again."
    if head.startswith(_MAGICS):
        return "is truncated or damaged (its header cannot be read). Copy or export it again."
    return "is not an image that can be read. Use JPEG, PNG, BMP, TIFF, WebP, .npy, .bin or a video."


def _tiff_bits(path: Path, file: BinaryIO, head: bytes) -> int:
    """The bits of a sample. The kinds that both decoders would misread, or call damaged, are refused."""
    from PIL import TiffImagePlugin as tiff

    tags = tiff.ImageFileDirectory_v2(
        head if head.startswith(b"II+") else head[:8]
    )  # BigTIFF's header is longer
    file.seek(tags.next)
    tags.load(file)
    bits, is_colour = max(tags.get(tiff.BITSPERSAMPLE, [8])), tags.get(tiff.SAMPLESPERPIXEL, 1) > 1
    kinds = {
        "min-is-white": bits > 8 and tags.get(tiff.PHOTOMETRIC_INTERPRETATION) == 0,
        "colour": bits > 16 and is_colour,
        "planar": bits > 8 and is_colour and tags.get(tiff.PLANAR_CONFIGURATION) == 2,
        "compressed big-endian": bits > 16 and head.startswith(b"MM") and tags.get(tiff.COMPRESSION, 1) != 1,
    }
    if kind := next((kind for kind, applies in kinds.items() if applies), None):
        raise InputError(
            f"{path}: is a {bits}-bit {kind} TIFF, which cannot be read. Save it as .png or .npy."
        )
    return bits


def _decode(image: Image.Image) -> np.ndarray:
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "F":
        return np.asarray(image)
    if image.mode.startswith("I"):
        pixels = np.asarray(image)
        return pixels.astype(np.uint16 if pixels.min() >= 0 and pixels.max() < 1 << 16 else np.float32)
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"

    def strip(rows: slice) -> np.ndarray:
        return np.asarray(image.crop((0, rows.start, image.width, rows.stop)).convert(mode))

    return pictures.in_strips(image.height, image.width, strip)


def _decode_16_bit_colour(image: Image.Image, file: BinaryIO) -> np.ndarray | None:
    """Pillow keeps only the high byte of these. None leaves the file to it all the same."""
    import cv2

    # OpenCV turns a TIFF upright by itself.
    orientation = 1 if image.format == "TIFF" else image.getexif().get(_ORIENTATION, 1)
    file.seek(0)
    pixels = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.dtype != np.uint16 or pixels.ndim != 3:
        return None
    planes = [Image.fromarray(plane) for plane in np.moveaxis(_swap_red_and_blue(pixels), 2, 0)]
    for plane in planes:
        plane.getexif()[_ORIENTATION] = orientation
        ImageOps.exif_transpose(plane, in_place=True)
    return np.dstack([np.asarray(plane) for plane in planes])


def _swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.shape[2] < 3 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


def encode(pixels: np.ndarray, path: Path) -> bytes:
    """``[H,W,c]`` pixels, uint8 or uint16, in the format that the path's suffix names."""
    suffix = files.suffix(path)
    if pixels.shape[2] == 4 and suffix in (".jpg", ".jpeg", ".ppm", ".pgm"):
        raise InputError(f"{path}: this format cannot hold 4 channels. Write .png or .npy.")
    with files.quiet():
        try:
            return _encode_16_bit(pixels, suffix) if pixels.dtype == np.uint16 else _encode(pixels, suffix)
        except (OSError, ValueError, RuntimeError, struct.error) as error:
            height, width = pixels.shape[:2]
            raise InputError(
                f"{path}: this format cannot hold {width}x{height} pixels ({error}). Write .png or .npy."
            ) from None


def _encode(pixels: np.ndarray, suffix: str) -> bytes:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    buffer = io.BytesIO()
    kind = {".jpg": "JPEG", ".tif": "TIFF", ".pgm": "PPM"}.get(suffix, suffix[1:].upper())
    image.save(buffer, kind, **_SAVE_OPTIONS.get(suffix, {}))
    return buffer.getvalue()


def _encode_16_bit(pixels: np.ndarray, suffix: str) -> bytes:
    import cv2

    done, data = cv2.imencode(suffix, _swap_red_and_blue(pixels))
    if not done:
        raise ValueError("OpenCV's encoder failed")
    return data.tobytes()
