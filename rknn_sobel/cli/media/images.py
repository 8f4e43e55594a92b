"""Image files. Pillow reads them, since OpenCV fills in a truncated JPEG without a word."""

from __future__ import annotations

import io
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from rknn_sobel.cli.media import files
from rknn_sobel.errors import InputError

# The common ones come first, so that Pillow loads its other decoders only when it must.
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "TIFF", "WEBP")
_PNG_MAGIC = b"\x89PNG\r\n\x1a\n"
_MAGICS = (_PNG_MAGIC, b"\xff\xd8", b"BM", b"II*\0", b"MM\0*", b"RIFF", b"GIF8")
_ORIENTATION, _BITS_PER_SAMPLE = 0x0112, 0x0102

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
        head = file.read(26)
        if head.startswith(_PNG_MAGIC) and head[12:16] == b"IHDR" and len(head) >= 24:
            files.check_pixel_count(path, *struct.unpack(">II", head[16:24]))
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None  # ours is higher, and names the file
        try:
            with Image.open(file, formats=_FORMATS) as image:
                files.check_pixel_count(path, *image.size)
                return np.atleast_3d(_decode(image, file, head))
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


def _decode(image: Image.Image, file: BinaryIO, head: bytes) -> np.ndarray:
    deep_png = image.format == "PNG" and head[24] == 16
    deep_tiff = image.format == "TIFF" and np.max(image.getexif().get(_BITS_PER_SAMPLE, 8)) == 16
    orientation = image.getexif().get(_ORIENTATION, 1)
    image.load()
    if (deep_png or deep_tiff) and image.mode in ("RGB", "RGBA"):
        # OpenCV turns a TIFF upright by itself.
        deep = _decode_16_bit_colour(file, 1 if deep_tiff else orientation)
        if deep is not None:
            return deep
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "F":
        return np.asarray(image)
    if image.mode.startswith("I"):
        pixels = np.asarray(image)
        return pixels.astype(np.uint16 if pixels.min() >= 0 and pixels.max() < 1 << 16 else np.float32)
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _decode_16_bit_colour(file: BinaryIO, orientation: int) -> np.ndarray | None:
    """Pillow keeps only the high byte of these."""
    import cv2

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
