"""Which callbacks are called, when, and what their failures do."""

import numpy as np
import pytest

from tests.contract.conftest import floats

CPU, GPU = 1, 2
SKIP = -14
CALLBACKS = ("init", "prepare", "compute", "compute_native", "destroy")


def order(trace, *calls):
    return [event["event"] for event in trace.events if event["event"] in (*CALLBACKS, *calls)]


def test_init_runs_at_registration_and_prepare_never(drive):
    trace = drive("rank3", "register:cstProbe set run run destroy")
    assert order(trace, "register", "run", "close") == [
        *("init", "register"),
        *("compute", "run") * 2,
        *("destroy", "close"),
    ]
    assert trace.status("register") + trace.status("run") + trace.status("close") == [0] * 4


def test_compute_native_replaces_compute(drive):
    assert order(drive("rank3", native=1)) == ["init", "compute_native", "destroy"]


def test_op_ctx_moves_but_each_node_keeps_its_own_private_data(drive):
    trace = drive("two_nodes", "register:cstProbe set run run destroy")
    nodes = [init["internal_ctx"] for init in trace("init")]
    assert len(set(nodes)) == 2
    expected = list(zip(nodes, (1, 2), strict=True))
    assert [(call["internal_ctx"], call["priv"]) for call in trace("compute")] == expected * 2
    assert sorted(call["priv"] for call in trace("destroy")) == [1, 2]
    assert trace("init")[0]["op_ctx"] != trace("compute")[0]["op_ctx"]


def test_a_failed_cpu_init_is_ignored(drive):
    trace = drive("rank3", init=-1)
    assert trace.status("register") == trace.status("run") == [0]
    assert [call["priv"] for call in trace("compute") + trace("destroy")] == [0, 0]


def test_a_failed_compute_fails_the_run_but_not_outputs_get(drive):
    trace = drive("two_nodes", compute=7)
    assert (trace.status("run"), trace.status("get")) == ([-1], [0])
    assert len(trace("compute")) == 1


def test_registering_again_runs_init_again_with_no_destroy(drive):
    trace = drive("rank3", "register:cstProbe register:cstProbe set run destroy")
    assert order(trace) == ["init", "init", "compute", "destroy"]
    assert [call["priv"] for call in trace("init")] == [0, 1]
    assert trace("compute")[0]["priv"] == 2


def test_a_duplicate_shares_the_node_so_init_and_destroy_run_twice_on_it(drive):
    trace = drive("rank3", "register:cstProbe dup destroy swap set run get destroy")
    assert order(trace) == ["init", "init", "destroy", "compute", "destroy"]
    calls = [event for event in trace.events if event["event"] in CALLBACKS]
    assert [call["priv"] for call in calls] == [0, 1, 2, 2, 2]
    assert len({call["internal_ctx"] for call in calls}) == 1
    assert trace.results[0].tolist() == list(range(1, 25))


def test_a_duplicate_takes_the_nodes_away_from_its_original(drive, runtime):
    trace = drive("rank3", "register:cstProbe dup set run get")
    assert trace.results[0].tolist() != list(range(1, 25))
    # The real one computes on the duplicate's tensors, and reports success. The stand-in says so.
    assert trace.status("run") == [-1 if runtime.is_standin else 0]


def test_an_op_that_the_model_lacks_is_accepted(drive, runtime):
    trace = drive("rank3", "register:cstAbsent")
    assert trace.status("register") == [-1 if runtime.version == "1.6.0" else 0]
    assert not trace("init")


def test_an_op_with_no_compute_is_refused(drive):
    assert drive("rank3", "register:cstProbe+null").status("register") == [-5]


def test_a_node_with_no_op_fails_the_run(drive):
    trace = drive("rank3", "set run")
    assert (trace.status("open"), trace.status("run")) == ([0], [-1])


@pytest.mark.parametrize("calls", ["register:cstOther,cstProbe", "register:cstProbe register:cstOther"])
def test_two_ops_register_together_or_in_turn(drive, calls):
    trace = drive("two_ops", f"{calls} set run get")
    assert len(trace("init")) == 2
    assert trace.results[0].tolist() == list(range(2, 26))


@pytest.mark.parametrize(("status", "computes"), [(0, 1), (SKIP, 0)])
def test_init_can_leave_a_known_op_to_the_runtime(drive, runtime, status, computes):
    if runtime.version == "1.6.0":
        pytest.skip("1.6.0 has no Floor, and Rockchip added -14 in 2.0")
    trace = drive("known_op", "register:Floor set run", init=status)
    assert (len(trace("init")), len(trace("compute")), trace.status("run")) == (1, computes, [0])


@pytest.mark.usefixtures("gpu")
class TestGpu:
    @pytest.mark.parametrize("source", ["", "+path"])
    def test_each_node_gets_a_kernel_built_with_the_forced_options(self, drive, source):
        trace = drive("two_nodes", f"register:cstProbe+gpu{source} set run get destroy")
        calls = trace("compute")
        assert [call["target"] for call in calls] == [GPU, GPU]
        assert len({call["cl_kernel"] for call in calls} - {0}) == 2
        assert trace.results[0].tolist() == list(range(2, 26))

    def test_each_tensor_has_its_own_descriptor(self, drive):
        (call,) = drive("several", "register:cstProbe+gpu set run")("compute")
        assert len({tensor["fd"] for tensor in call["inputs"] + call["outputs"]}) == 5
        assert call["fd_maps_output"] == 1

    def test_a_4d_input_has_arrived_once_the_queue_is_finished(self, drive):
        (call,) = drive("rank4", "register:cstProbe+gpu set run")("compute")
        planar = np.arange(24).reshape(1, 3, 4, 2).transpose(0, 3, 1, 2)
        assert floats(call["inputs"][0]).tolist() == planar.ravel().tolist()

    def test_a_duplicate_does_not_run_init_again(self, drive):
        trace = drive("rank3", "register:cstProbe+gpu dup swap set run get")
        assert order(trace) == ["init", "compute"]
        assert trace.results[0].tolist() == list(range(1, 25))

    def test_a_failed_compute_is_called_again_for_the_cpu(self, drive):
        trace = drive("rank3", "register:cstProbe+gpu set run get", gpu_compute=-1)
        assert [call["target"] for call in trace("compute")] == [GPU, CPU]
        assert trace.status("run") == [0]
        assert trace.results[0].tolist() == list(range(1, 25))

    def test_a_failed_init_fails_the_registration_and_a_run_is_then_fatal(self, drive, runtime):
        trace = drive("rank3", "register:cstProbe+gpu set run", init=-1)
        assert trace.status("register") == [-1]
        # The stand-in says that the real one would crash, and spares its host.
        assert trace.status("run") == [-1] if runtime.is_standin else trace.crashed
