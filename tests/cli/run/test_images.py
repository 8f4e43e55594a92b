import os
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.cli.run.common import PICTURE, assert_fine, assert_refused, edges, pixels

DEEP = np.random.default_rng(0).integers(0, 1 << 16, (9, 14, 3), np.uint16)


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *(("a.png", mode) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
        *((f"a.{suffix}", "RGB") for suffix in ("jpg", "bmp", "tiff", "webp", "ppm")),
        ("a.jpg", "CMYK"),
        ("杯子 é%d.PNG", "RGB"),
    ],
)
def test_every_format_and_mode_is_read_as_rgb(run, name, mode):
    Image.fromarray(PICTURE).convert(mode).save(name)
    assert_fine(run(name, "-o", "边缘.png"))
    with Image.open(name) as image:
        assert np.array_equal(pixels("边缘.png"), edges(image.convert("RGB")))


def test_a_name_that_is_not_utf8_is_read_and_written(run):
    name = os.fsdecode(b"\xff\xfe.png")
    os.rename("in.png", name)
    assert_fine(run(name, "-o", "out" + name))
    assert np.array_equal(pixels("out" + name), edges(PICTURE))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.tiff"])
def test_exif_rotation_is_applied_as_opencv_applies_it(run, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PICTURE).save(name, exif=exif)
    assert_fine(run(name, "-o", "out.png"))
    upright = cv2.imdecode(np.fromfile(name, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
    assert (upright.shape[0] > upright.shape[1]) == (orientation > 4)
    assert np.array_equal(pixels("out.png"), edges(upright))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("rgb", [DEEP, DEEP[..., [0, 0, 0]]], ids=["colour", "gray"])
def test_16_bits_are_kept_where_the_op_can_hold_them(run, name, rgb):
    cv2.imwrite(name, rgb[..., ::-1] if rgb is DEEP else rgb[..., 0])
    assert_fine(run(name, "-o", "out.png"))
    assert np.array_equal(pixels("out.png"), edges((rgb >> 8).astype(np.uint8)))
    assert_fine(run(name, "--op", "ops.py:Deep", "--backend", "numpy", "-o", "out.png"))
    assert np.array_equal(cv2.imread("out.png", cv2.IMREAD_UNCHANGED)[..., ::-1], rgb)


def test_a_16_bit_picture_is_turned_upright_too(run):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = cv2.imencode(".png", DEEP[..., ::-1])[1].tobytes()
    Path("a.png").write_bytes(data[:33] + chunk(b"eXIf", exif.tobytes()[6:]) + data[33:])
    assert_fine(run("a.png", "--op", "ops.py:Deep", "--backend", "numpy", "-o", "out.npy"))
    assert np.array_equal(np.load("out.npy"), np.rot90(DEEP, -1))


@pytest.mark.parametrize("name", ["cut.png", "cut.tif"])
def test_a_truncated_16_bit_picture_is_refused(run, name):
    cv2.imwrite(name, DEEP)
    os.truncate(name, os.path.getsize(name) // 2)
    assert_refused(run(name, "-o", "out.png"), name, "truncated")


@pytest.mark.parametrize("white", [1, 255])
def test_a_float_tiff_is_the_picture_that_it_shows(run, white):
    Image.fromarray((PICTURE[..., 0] * (white / 255)).astype(np.float32)).save("a.tif")
    assert_fine(run("a.tif", "-o", "out.png"))
    assert np.array_equal(pixels("out.png"), edges(PICTURE[..., [0, 0, 0]]))


@pytest.mark.parametrize(
    ("kind", "order", "tags"),
    [
        ("16-bit min-is-white", "<", {258: 16, 262: 0}),
        ("16-bit min-is-white", ">", {258: 16, 262: 0}),
        ("16-bit planar", "<", {258: 16, 262: 2, 277: 3, 284: 2}),
        ("32-bit colour", "<", {258: 32, 262: 2, 277: 3, 339: 3}),
        ("32-bit compressed big-endian", ">", {258: 32, 259: 8, 262: 1, 339: 3}),
    ],
)
def test_a_tiff_that_would_be_misread_is_refused_by_its_kind(run, kind, order, tags):
    entries = [struct.pack(f"{order}HHIH2x", tag, 3, 1, value) for tag, value in tags.items()]
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(entries))
    Path("a.tif").write_bytes(header + b"".join(entries) + bytes(4))
    assert_refused(run("a.tif", "-o", "out.png"), "a.tif", f"{kind} TIFF")


@pytest.mark.parametrize("suffix", ["bmp", "tif", "webp", "pgm", "jpg"])
def test_other_image_formats_are_written(run, suffix):
    assert_fine(run("in.png", "-o", f"out.{suffix}"))
    error = np.abs(cv2.imread(f"out.{suffix}", cv2.IMREAD_GRAYSCALE).astype(int) - edges(PICTURE))
    assert error.max() <= (20 if suffix == "jpg" else 0)


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tif", "webp"])
@pytest.mark.parametrize("kept", [0.01, 0.7])
def test_a_truncated_image_is_refused(run, suffix, kept):
    data = cv2.imencode(f".{suffix}", PICTURE)[1].tobytes()
    Path(f"cut.{suffix}").write_bytes(data[: int(len(data) * kept)])
    assert_refused(run(f"cut.{suffix}", "-o", "out.png"), f"cut.{suffix}", "truncated")
    assert not Path("out.png").exists()


def test_other_bad_files_are_refused_and_an_earlier_result_stays(run):
    Path("empty.png").touch()
    Path("text.jpg").write_text("not a picture")
    Image.fromarray(PICTURE[:2]).save("thin.png")
    os.mkfifo("pipe.png")
    Path("out.png").write_text("earlier")
    causes = {"empty.png": "is empty", "text.jpg": "not an image", "thin.png": "too small"}
    before = sorted(os.listdir())
    for name, cause in (causes | {"gone.png": "no such file", "pipe.png": "not a plain file"}).items():
        assert_refused(run(name, "-o", "out.png"), name, cause)
    assert sorted(os.listdir()) == before and Path("out.png").read_text() == "earlier"


def test_a_huge_image_is_refused_from_its_header(run):
    header = chunk(b"IHDR", struct.pack(">IIB4x", 16385, 16384, 8))
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b""))
    bmp = bytearray(cv2.imencode(".bmp", PICTURE)[1].tobytes())
    bmp[18:26] = struct.pack("<ii", 40000, 40000)
    Path("a.bmp").write_bytes(bmp)
    assert_refused(run("a.png", "-o", "out.png"), "a.png", "16385x16384", "2^28")
    assert_refused(run("a.bmp", "-o", "out.png"), "a.bmp", "40000x40000", "2^28")


def test_a_planar_float_op_gets_and_gives_a_picture(run):
    planar = ("in.png", "--op", "ops.py:Planar", "--backend", "numpy")
    assert_fine(run(*planar, "-o", "out.png"))
    assert np.array_equal(pixels("out.png"), PICTURE[..., ::-1])
    assert_fine(run(*planar, "--range", "0,1", "-o", "out.npy"))
    assert np.array_equal(np.load("out.npy")[0, 2], (PICTURE[..., 0] / 255).astype(np.float32))

    stretched = run(*planar, "--attr", "gain=-2", "-o", "out.png")
    assert f"black is {-2 * int(PICTURE.max())} and white is {-2 * int(PICTURE.min())}" in stretched.out
    assert (pixels("out.png").min(), pixels("out.png").max()) == (0, 255)
    assert_fine(run(*planar, "--range", "0,3", "-o", "dim.png"))
    assert pixels("dim.png").max() == 255


def test_a_gray_op_gets_opencvs_gray_and_true_is_white(run):
    assert_fine(run("in.png", "--op", "ops.py:Gray", "--backend", "numpy", "-o", "out.png"))
    assert np.array_equal(pixels("out.png"), (cv2.cvtColor(PICTURE, cv2.COLOR_RGB2GRAY) > 150) * 255)


@pytest.mark.parametrize("width", [3, 5, 6])
def test_a_narrow_result_is_not_taken_for_colour(run, width):
    Image.fromarray(PICTURE[:, 20 : 20 + width]).save("a.png")
    assert_fine(run("a.png", "-o", "out.png"))
    assert np.array_equal(pixels("out.png"), edges(PICTURE[:, 20 : 20 + width]))


def test_an_op_that_takes_no_picture_says_so(run):
    assert_refused(run("in.png", "--op", "ops.py:Triple", "-o", "out.npy"), "in.png", "int32[W]", ".npy")
