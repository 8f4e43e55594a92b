"""A bundle with two plugins, put together without ``deploy``, so that its model may be the stand-in's."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np

import rknn_sobel as rs
from rknn_sobel.rknn import bundle_tools, manifest
from rknn_sobel.rknn.plugin import build_plugin
from rknn_sobel.rknn.standin import Node, Tensor, build_model
from rknn_sobel.support import toolchain

APP = Path(__file__).with_name("app.c")
SHAPE = (4, 5, 3)


@rs.op("Raise", inputs={"x": "float32[H,W,C]"}, outputs={"y": "float32[H,W,C]"})
def raised(x, *, by: float = 3.0):
    return x + np.float32(by)


@rs.op("Raise", inputs={"x": "float32[H,W,C]"}, outputs={"y": "float32[H,W,C]"})
def wrongly_raised(x):
    return x + np.float32(4)


@rs.op("Mirror", inputs={"x": "float32[H,W,C]"}, outputs={"y": "float32[H,W,C]"})
def mirror(x):
    return x[:, ::-1] * np.float32(2)


def truth(x):
    return mirror(raised(x))


def frames(count, shape=SHAPE):
    """All different, and whole numbers that float16 holds on the whole way."""
    return np.random.default_rng(count).integers(0, 256, (count, *shape)).astype(np.float32)


def standin_model(shape=SHAPE):
    x, middle, y = (Tensor(name, shape) for name in ("x", "middle", "y"))
    return build_model(
        [x], [y], [Node("cstRaise", "a", [x], [middle], {"by": 3.0}), Node("cstMirror", "b", [middle], [y])]
    )


def make_bundle(folder, arch="host", model=None, shapes=(SHAPE,), backend="cpu", **fields):
    """``fields`` replace the manifest's."""
    for name in ("plugins", "sample"):
        (folder / name).mkdir(parents=True)
    (folder / "model.rknn").write_bytes(model or b"".join(map(standin_model, reversed(shapes))))
    plugins = []
    for op in (raised, mirror):
        built = Path(shutil.copy(build_plugin(op, backend, arch), folder / "plugins"))
        plugins.append(manifest.Plugin(f"plugins/{built.name}", op.op_type, backend))
    (x,) = frames(1, shapes[0])
    x.tofile(folder / "sample/input0.bin")
    truth(x).tofile(folder / "sample/output0.bin")
    bundle_tools.add_to(folder, arch)
    described = manifest.Manifest(
        platform="rk3588",
        arch=toolchain.resolve_arch(arch),
        inputs=(manifest.Tensor("picture.0", "float32", shapes, "x", shapes),),
        outputs=(manifest.Tensor('édges "1"', "float32", shapes, "y", shapes),),
        plugins=tuple(plugins),
        sample=manifest.Sample(
            ("sample/input0.bin",), (manifest.Expected("sample/output0.bin", "values", 0.999, 0.01),)
        ),
    )
    manifest.write(folder, dataclasses.replace(described, **fields))
    return folder


def rewrite(folder, **fields):
    """Hash the files anew."""
    manifest.write(folder, dataclasses.replace(manifest.read(folder), **fields))


def swap_in_a_wrong_plugin(folder, arch="host"):
    shutil.copy(build_plugin(wrongly_raised, "cpu", arch), folder / "plugins")


def _edit(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))


_PLUGIN = "plugins/librkcst_mirror.so"
#: A way to spoil a bundle, and what the refusal must say.
DAMAGES = {
    "missing plugin": (lambda b: (b / _PLUGIN).unlink(), f"{_PLUGIN}: cannot be read"),
    "cut plugin": (
        lambda b: (b / _PLUGIN).write_bytes((b / _PLUGIN).read_bytes()[:999]),
        f"{_PLUGIN}: is not the",
    ),
    "wrong plugin": (swap_in_a_wrong_plugin, "plugins/librkcst_raise.so: is not the file"),
    "stray plugin": (
        lambda b: shutil.copy(b / _PLUGIN, b / "plugins/librkcst_old.so"),
        "plugins/librkcst_old.so: is not part of this bundle",
    ),
    "altered model": (lambda b: _edit(b / "model.rknn", b"middle", b"centre"), "model.rknn: is not the file"),
    "other arch": (lambda b: rewrite(b, arch="armhf"), "is built for armhf, but this is"),
    "plugin of another arch": (
        lambda b: (shutil.copy(build_plugin(mirror, "cpu", "aarch64"), b / "plugins"), rewrite(b)),
        f"{_PLUGIN}: ",
    ),
    "plugin of another op": (
        lambda b: (shutil.copy(b / "plugins/librkcst_raise.so", b / _PLUGIN), rewrite(b)),
        f"{_PLUGIN}: is not the plugin of",
    ),
    "newer format": (lambda b: _edit(b / "manifest.json", b'"format": 1', b'"format": 2'), "has format 2"),
    "cut manifest": (lambda b: _edit(b / "manifest.json", b"\n}", b""), "manifest.json: is damaged"),
    "no manifest": (lambda b: (b / "manifest.json").unlink(), "is not a bundle"),
    "path outside": (
        lambda b: (
            _edit(b / "manifest.json", b'"plugins/', b'"../'),
            (b / "plugins/librkcst_raise.so").unlink(),
        ),
        "outside the bundle",
    ),
}
