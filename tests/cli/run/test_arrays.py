import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.run.common import PICTURE, SOBEL, assert_fine, assert_refused, edges, pixels

BOTH = ("--op", "ops.py:Both", "--backend", "numpy")
BATCH = np.stack([PICTURE, 255 - PICTURE])


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize(
    "array",
    [
        PICTURE[None],
        PICTURE,
        PICTURE[None].transpose(0, 3, 1, 2),
        np.asfortranarray(PICTURE),
        PICTURE.astype(">i8"),
    ],
    ids=["as declared", "no batch", "planar", "Fortran order", "wider integers"],
)
def test_npy_gives_the_specs_dtype_and_shape(run, array):
    np.save("x.npy", array)
    assert_fine(run("x.npy", "-o", "y.npy"))
    np.testing.assert_array_equal(np.load("y.npy"), SOBEL(PICTURE[None]), strict=True)


def test_bin_is_raw_both_ways(run):
    BATCH.tofile("x.bin")
    assert_fine(run("x.bin", "--shape", "2x30x44x3", "-o", "y.bin"))
    assert Path("y.bin").read_bytes() == SOBEL(BATCH).tobytes()
    assert_refused(run("x.bin", "-o", "z.bin"), "x.bin", "--shape")
    assert_refused(run("x.bin", "--shape", "3x30x44x3", "-o", "z.bin"), "x.bin", "7,920", "11,880")
    assert_refused(run("x.bin", "--shape", "2x30x44x3", "-o", "z.png"), "z.png", "2 pictures")
    assert not list(Path().glob("z.*"))


def test_bad_arrays_are_refused_and_never_unpickled(run):
    np.save("objects.npy", np.array([MakesAFolder()]), allow_pickle=True)
    np.save("floats.npy", PICTURE / 255)
    np.save("wide.npy", PICTURE.astype(np.int16) * 2)
    np.save("shape.npy", np.zeros((1, 8, 8, 5), np.uint8))
    np.save("none.npy", np.zeros((0, 8, 8, 3), np.uint8))
    Path("cut.npy").write_bytes(Path("shape.npy").read_bytes()[:-1])
    Path("text.npy").write_text("hello")
    causes = {"objects": "never unpickled", "floats": "float64", "wide": "int16", "shape": "1x8x8x5"}
    for stem, cause in (causes | {"none": "empty", "cut": "truncated", "text": "not a .npy"}).items():
        assert_refused(run(f"{stem}.npy", "-o", "y.npy"), f"{stem}.npy", cause)
    assert not Path("unpickled").exists() and not Path("y.npy").exists()


def test_several_inputs_and_outputs(run):
    other = PICTURE[::-1]
    np.save("other.npy", other)
    assert_fine(run("in.png", "other.npy", *BOTH, "-o", "both.npz"))
    with np.load("both.npz") as saved:
        np.testing.assert_array_equal(saved["low"], np.minimum(PICTURE, other), strict=True)
        np.testing.assert_array_equal(
            saved["gap"], PICTURE[..., 0].astype(np.int16) - other[..., 0], strict=True
        )
    assert_fine(run("in.png", "other.npy", *BOTH, "-o", "low.png", "-o", "gap.npy"))
    assert np.array_equal(pixels("low.png"), np.minimum(PICTURE, other))
    assert_refused(run("in.png", "other.npy", *BOTH, "-o", "both.png"), "2 output(s)", ".npz")
    assert_refused(run("in.png", *BOTH, "-o", "both.npz"), "2 inputs (a, b)")


def test_float32_warns_only_where_it_loses_something(run):
    def warnings_for(value):
        np.save("x.npy", np.int32([1, value]))
        ran = run("x.npy", "--op", "ops.py:Triple", "--backend", "numpy", "-o", "y.npy")
        assert ran.status == 0 and np.load("y.npy").dtype == np.int32
        return "\n".join(ran.errors)

    assert warnings_for(2**24) == ""
    assert "1 of the 2 int32 values of output y" in warnings_for(2**23 + 1)
    assert "input x" in warnings_for(2**24 + 1)


def test_a_folder_is_done_despite_its_bad_files(run):
    os.mkdir("photos")
    Image.fromarray(PICTURE).save("photos/a.png")
    Image.fromarray(PICTURE[5:]).save("photos/a.bmp")
    np.save("photos/c.npy", BATCH)
    Path("photos/b.jpg").touch()
    Path("photos/notes.txt").write_text("not for us")
    ran = run("photos", "-o", "out")
    assert_refused(ran, "b.jpg", "empty")
    assert "3 of 4" in ran.out and sorted(os.listdir("out")) == ["a.bmp.png", "a.png.png", "c.npy"]
    assert np.array_equal(pixels("out/a.bmp.png"), edges(PICTURE[5:]))
    assert np.array_equal(np.load("out/c.npy"), SOBEL(BATCH))


def test_folders_for_several_inputs_are_paired_by_name(run):
    for folder, shift in (("left", 0), ("right", 9)):
        os.mkdir(folder)
        for stem in (1, 2):
            np.save(f"{folder}/{stem}.npy", PICTURE // 2 + np.uint8(shift * stem))
    assert_fine(run("left", "right", *BOTH, "-o", "out"))
    assert [np.unique(np.load(f"out/{stem}.npz")["gap"]).tolist() for stem in (1, 2)] == [[-9], [-18]]
    os.rename("right/2.npy", "right/3.npy")
    assert_refused(run("left", "right", *BOTH, "-o", "out"), "same names")


def test_an_input_is_never_overwritten(run):
    before = Path("in.png").read_bytes()
    os.symlink("in.png", "link.png")
    for words in (
        ("in.png", "-o", "./in.png"),
        ("link.png", "-o", "in.png"),
        ("in.png", "-o", "."),
        (".", "-o", "."),
    ):
        assert_refused(run(*words), "input")
    assert Path("in.png").read_bytes() == before


def test_an_output_with_no_place_is_refused(run):
    os.mkdir("empty")
    assert_refused(run("in.png", "-o", "out.xyz"), "out.xyz", "no format")
    assert_refused(run("in.png", "-o", "ops.py/out.png"), "cannot be written")
    assert_refused(run(".", "-o", "out.png"), "one folder")
    assert_refused(run("empty", "-o", "out"), "empty", "holds no image")
    assert_refused(run("mistyped", "-o", "out"), "mistyped", "no such file")


def test_shape_resizes_nothing_and_says_so(run):
    ran = run("in.png", "--shape", "1x9x9x3", "-o", "out.png")
    assert ran.status == 0 and "Nothing is resized" in ran.errors[0]
    assert np.array_equal(pixels("out.png"), edges(PICTURE))
