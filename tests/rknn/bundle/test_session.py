"""``rs.Session`` and ``rs.register`` on a bundle: cores, names and sizes."""

import gc
import itertools
import os
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.rknn import manifest, standin
from rknn_sobel.rknn.standin import Node, Tensor, build_model
from tests.rknn.bundle import common
from tests.rknn.bundle.common import DAMAGES, SHAPE, frames, make_bundle, rewrite, truth
from tests.rknn.runtime.fake_lite import RKNNLite
from tests.rknn.specs import double, one_node


def test_300_frames_on_three_cores_come_back_in_order_from_a_camera_with_one_buffer(bundle):
    def camera(buffer=np.empty(SHAPE, np.float32)):  # noqa: B008
        for frame in frames(300):
            buffer[...] = frame
            yield buffer

    with rs.Session(bundle, cores=3) as session:
        results = list(session.map(camera()))
        assert session.registration.backends == {"cstRaise": "cpu", "cstMirror": "cpu"}
    np.testing.assert_array_equal(results, [[truth(x)] for x in frames(300)])


def test_three_frames_are_computed_at_once_and_the_first_may_finish_last():
    together, others_done = threading.Barrier(3, timeout=60), threading.Semaphore(0)

    def compute(node, inputs, outputs):
        together.wait()
        if inputs[0].flat[0] % 3 == 0:
            assert others_done.acquire(timeout=60) and others_done.acquire(timeout=60)
        else:
            others_done.release()
        double(node, inputs, outputs)

    with rs.Session(one_node(), cores=3) as session:
        rs.register(session, rs.CustomOp("cstTest", compute))
        results = session.map(np.full((2, 3), number) for number in range(9))
        assert [y.flat[0] for (y,) in results] == list(range(0, 18, 2))


def test_the_queue_is_bounded_and_leaving_early_ends_the_threads(bundle):
    taken, threads = itertools.count(), threading.active_count()
    with rs.Session(bundle, cores=3) as session:
        results = session.map(frames(1)[0] + next(taken) % 9 for _ in itertools.count())
        assert len(list(itertools.islice(results, 50))) == 50
        assert next(taken) <= 50 + 6
        results.close()
        assert threading.active_count() == threads
        np.testing.assert_array_equal(session.run(frames(1))[0], truth(frames(1)[0]))


@pytest.mark.parametrize("fault", ["source", "shape", "compute"])
def test_a_failure_takes_its_turn_among_the_results(fault):
    def source():
        yield from (np.full((2, 3), number) for number in range(7))
        yield {"shape": np.ones(5), "compute": np.full((2, 3), -1)}[fault]
        yield np.ones((2, 3))

    def compute(node, inputs, outputs):
        assert inputs[0].flat[0] >= 0
        double(node, inputs, outputs)

    seen = []
    with rs.Session(one_node(), cores=3) as session:
        rs.register(session, rs.CustomOp("cstTest", compute))
        with pytest.raises({"source": KeyError, "shape": rs.InputError, "compute": rs.RunError}[fault]):
            for (y,) in session.map(source()):
                seen.append(y.flat[0])
    assert seen == list(range(0, 14, 2))


@pytest.mark.parametrize(
    ("platform", "cores"), [("rk3588", 0), ("rk3588", 4), ("rk3588", "3"), ("rk3566", 3)]
)
def test_cores_that_the_chip_lacks_are_refused(bundle, platform, cores):
    rewrite(bundle, platform=platform)
    with pytest.raises(rs.InputError, match=f"the {platform}'s NPU has"):
        rs.Session(bundle, cores=cores)


def test_inputs_go_by_name_too(tmp_path):
    a, b, y = Tensor("first", (2,)), Tensor("input.1", (2,)), Tensor("y", (2,))
    first, second = np.float32([5, 7]), np.float32([1, 2])
    np.savez(tmp_path / "sample.npz", **{"input.1": second, "first": first})
    with rs.Session(build_model([a, b], [y], [Node("cstLess", "n", [a, b], [y])])) as session:
        rs.register(session, rs.CustomOp("cstLess", lambda _, xs, ys: np.copyto(ys[0], xs[0] - xs[1])))
        named = {"input.1": second, "first": first}
        results = [session.run(**named), session.run(named), session.run(first, **{"input.1": second})]
        results += session.map([named, (first, second), [first, second], np.load(tmp_path / "sample.npz")])
        assert [y.tolist() for (y,) in results] == [[4, 5]] * 7
        for arrays, more, words in [
            ((), {"first": first}, "input 'input.1' is missing"),
            ((first,), named, "input 'first' is given twice"),
            ((first,), {"input1": second}, "there is no input 'input1'. The model takes: first, input.1"),
        ]:
            with pytest.raises(rs.InputError, match=words):
                session.run(*arrays, **more)


@pytest.mark.parametrize("as_bundle", [True, False])
def test_it_switches_between_a_models_sizes(tmp_path, as_bundle):
    shapes = (SHAPE, (1, 7, 3), (7, 1, 3))
    bundle = make_bundle(tmp_path / "b", shapes=shapes)
    inputs = [frames(number + 1, shapes[number * number % 5 % 3])[0] for number in range(30)]
    inputs.append(frames(1, shapes[2])[0])
    with rs.Session(bundle if as_bundle else bundle / "model.rknn", cores=3) as session:
        if not as_bundle:
            rs.register(session, bundle)
        assert session.sizes == [[shape] for shape in shapes[:: 1 if as_bundle else -1]]
        for x, (y,) in zip(inputs, session.map(inputs), strict=True):
            np.testing.assert_array_equal(y, truth(x), strict=True)
        with pytest.raises(rs.InputError, match=r"the data is 5x5x3, but the model's sizes are .*; 1x7x3; "):
            session.run(np.zeros((5, 5, 3)))


def test_a_bundle_has_the_onnx_models_names_shapes_and_dtypes(bundle):
    given = manifest.Tensor("ids", "int64", ((1, 3, 4, 5),), "x", (SHAPE,), "int64", move_channels_last=True)
    rewrite(bundle, inputs=(given,), outputs=(manifest.Tensor("sums", "int32", ((60,),), "y", (SHAPE,)),))
    (x,) = frames(1)
    with rs.Session(bundle) as session:
        assert [(t.name, t.shape) for t in (*session.inputs, *session.outputs)] == [
            ("ids", (1, 3, 4, 5)),
            ("sums", (60,)),
        ]
        for form in (x.transpose(2, 0, 1)[None].astype(np.int64), x):
            np.testing.assert_array_equal(
                session.run(ids=form)[0], truth(x).ravel().astype(np.int32), strict=True
            )
        with pytest.raises(rs.InputError, match="'ids' is int64, which cannot hold all of the data"):
            session.run(x + 0.5)
    rewrite(bundle, outputs=(manifest.Tensor("sums", "int32", ((61,),), "y", (SHAPE,)),))
    with pytest.raises(rs.InputError, match="its manifest does not describe its model"):
        rs.Session(bundle)


def test_on_rknnlite(bundle, tmp_path):
    lite, (x,) = RKNNLite(), frames(1)
    lite.load_rknn(bundle / "model.rknn"), lite.init_runtime()
    rs.register(lite, bundle)
    np.testing.assert_array_equal(lite.inference([x])[0], truth(x))
    (tmp_path / "other").write_bytes(common.standin_model((2, 2, 3)))
    lite.load_rknn(tmp_path / "other"), lite.init_runtime()
    with pytest.raises(rs.InputError, match="this RKNNLite has another model"):
        rs.register(lite, bundle)


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_bundle_is_refused_by_name(bundle, damage):
    spoil, words = DAMAGES[damage]
    spoil(bundle)
    with pytest.raises(rs.InputError) as caught:
        rs.Session(bundle)
    assert words in str(caught.value)


def test_a_bundle_that_was_deployed_again_runs_its_new_plugins(bundle):
    (x,) = frames(1)
    with rs.Session(bundle) as old:
        (bundle / "plugins/librkcst_raise.so").unlink()
        common.swap_in_a_wrong_plugin(bundle)
        rewrite(bundle)
        with rs.Session(bundle) as new:
            np.testing.assert_array_equal([old.run(x)[0], new.run(x)[0]], [truth(x), truth(x + 1)])


def test_it_needs_only_cffi_and_numpy(bundle):
    script = f"""
import sys, numpy as np
before = set(sys.modules)
import rknn_sobel as rs
rs.load_kernel, rs.register
with rs.Session(sys.argv[1], {str(standin.library())!r}, cores=3) as session:
    list(session.map(np.zeros((9, *{SHAPE}))))
new = {{name.partition(".")[0] for name in set(sys.modules) - before}} - set(sys.stdlib_module_names)
print(*sorted(new - {{"numpy", "rknn_sobel"}}))
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script, bundle], text=True)
        == "_cffi_backend cffi pycparser\n"
    )


@pytest.mark.parametrize("lives", [30, pytest.param(1000, marks=pytest.mark.long)])
def test_many_frames_and_lives_leave_nothing(bundle, lives):
    def usage_after(count):
        for _ in range(count):
            with rs.Session(bundle, cores=3) as session:
                assert len(list(session.map(frames(10)))) == 10
        gc.collect()
        return np.array([tracemalloc.get_traced_memory()[0], len(os.listdir("/proc/self/fd"))])

    usage_after(5)
    tracemalloc.start()
    try:
        before = usage_after(5)
        python_bytes, files = usage_after(lives) - before
    finally:
        tracemalloc.stop()
    assert (python_bytes < 20_000, files) == (True, 0), python_bytes
