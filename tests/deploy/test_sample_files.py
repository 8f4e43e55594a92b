import numpy as np
import pytest
from PIL import Image

from rknn_sobel import InputError
from rknn_sobel.deploy import sample_files as samples
from rknn_sobel.model import TensorType


def inputs(**shapes):
    return {name: TensorType(np.dtype(np.float32), shape) for name, shape in shapes.items()}


@pytest.fixture
def picture(tmp_path):
    Image.new("RGB", (30, 20), (200, 100, 50)).save(path := tmp_path / "a.png")
    return path


@pytest.mark.parametrize(
    ("shape", "pixel", "wanted"),
    [
        ((2, 3, 8, 9), np.s_[1, :, 4, 4], [200, 100, 50]),
        ((1, 8, 9, 3), np.s_[0, 4, 4], [200, 100, 50]),
        ((8, 9, 3), np.s_[4, 4], [200, 100, 50]),
        ((1, 1, 8, 9), np.s_[0, :, 4, 4], [124]),
        ((8, 9), np.s_[4, 4:5], [124]),
    ],
)
def test_a_picture_is_rgb_up_to_255_in_the_inputs_shape(picture, shape, pixel, wanted):
    (array,) = samples.read([picture], inputs(x=shape))
    assert (array.shape, array[pixel].tolist()) == (shape, wanted)


def test_several_inputs_have_a_folder_each_paired_by_name(tmp_path):
    for name in ("x/1", "x/2", "k/b", "k/a"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, np.zeros(2, np.float32))
    (tmp_path / "x" / "notes.txt").touch()
    pairs = samples.calibration_files(tmp_path, inputs(x=(2,), k=(2,)))
    assert [[path.stem for path in pair] for pair in pairs] == [["1", "a"], ["2", "b"]]
    (tmp_path / "k" / "a.npy").unlink()
    with pytest.raises(InputError, match="different numbers of files"):
        samples.calibration_files(tmp_path, inputs(x=(2,), k=(2,)))
    with pytest.raises(InputError, match="Give each a folder in there: x, z"):
        samples.calibration_files(tmp_path, inputs(x=(2,), z=(2,)))


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((4, 2)), "has shape 4x2, but input x is float32 1x2x4"),
        (np.full((2, 4), np.nan), "holds NaN"),
    ],
)
def test_a_bad_array_is_named(tmp_path, array, cause):
    np.save(path := tmp_path / "bad.npy", array.astype(np.float32))
    with pytest.raises(InputError, match=f"bad.npy: {cause}"):
        samples.read([path], inputs(x=(1, 2, 4)))


def test_a_picture_needs_an_input_that_is_one(picture):
    with pytest.raises(InputError, match=r"a\.png: is a picture.* Give \.npy files"):
        samples.read([picture], inputs(x=(1, 16, 8, 8)))


@pytest.fixture
def listing(tmp_path):
    (tmp_path / "set/fotos ü").mkdir(parents=True)
    for name in ("a.npy", "b.npy", "fotos ü/c 1.npy"):
        np.save(tmp_path / "set" / name, np.zeros(2, np.float32))
    return tmp_path / "set/dataset.txt"


@pytest.mark.parametrize(
    "text",
    [
        "a.npy\nfotos ü/c 1.npy\n",
        "\ufeff./a.npy\r\n\r\n  \r\n./fotos ü/c 1.npy  \r\n",
        "'a.npy'\n\"fotos ü/c 1.npy\"",
        "../set/a.npy\n{folder}/fotos ü/c 1.npy",
    ],
    ids=["plain", "from Windows", "quoted", "absolute"],
)
def test_a_list_of_paths_counts_from_its_own_folder(listing, text):
    listing.write_bytes(text.format(folder=listing.parent).encode())
    found = samples.calibration_files(listing, inputs(x=(2,)))
    assert [path.resolve() for (path,) in found] == [
        listing.parent / "a.npy",
        listing.parent / "fotos ü/c 1.npy",
    ]


def test_a_line_has_a_path_for_each_input(listing):
    listing.write_text('a.npy b.npy\nb.npy\t"fotos ü/c 1.npy"\n', encoding="utf-8")
    found = samples.calibration_files(listing, inputs(x=(2,), k=(2,)))
    assert [[path.stem for path in pair] for pair in found] == [["a", "b"], ["b", "c 1"]]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a.npy\n\ngone.npy", r"line 3: .*gone\.npy: no such file"),
        (b".\\a.npy", "Write paths with /"),
        (b'"a.npy" "b.npy"', r"names 2 file\(s\) for 1 input"),
        ("a.npy".encode("utf-16"), "is not text in UTF-8"),
        (b"\r\n\r\n", "lists no files"),
    ],
)
def test_a_bad_list_is_named(listing, data, cause):
    listing.write_bytes(data)
    with pytest.raises(InputError, match=cause):
        samples.calibration_files(listing, inputs(x=(2,)))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_one_npz_holds_all_inputs_by_name_or_in_order(tmp_path, save):
    x, k = np.arange(6.0).reshape(3, 2).T, np.array([7])
    save(tmp_path / "named.npz", label="spare", **{"/k:0": k, "x": x})
    save(tmp_path / "plain.npz", x, k)
    wanted = inputs(**{"x": (1, 2, 3), "/k:0": (1,)})
    for paths in samples.calibration_files(tmp_path, wanted):
        assert [array.tolist() for array in samples.read(paths, wanted)] == [[x.tolist()], [7]]


def test_a_bad_npz_is_named(tmp_path):
    np.savez(path := tmp_path / "s.npz", y=np.zeros(2), objects=np.array([None]))
    with pytest.raises(InputError, match=r"has no array 'x'. It has: y, objects"):
        samples.read([path], inputs(x=(2,)))
    with pytest.raises(InputError, match="never unpickled"):
        samples.read([path], inputs(objects=(1,)))
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=r"is not a \.npz file, or is damaged"):
        samples.read([path], inputs(y=(2,)))
