import pytest

import rknn_sobel as rs
from rknn_sobel.deploy import plugins
from rknn_sobel.model import translation
from tests.model.models import model

WAVES = model("(float[1,8,16,16] x) => (float[1,8,16,16] y) { a = Sin(x) b = Exp(a) y = Relu(b) }")


def actions(bundle):
    return [decision.action for decision in bundle.decisions]


def test_an_island_is_one_plugin_and_the_report_says_why(deploy):
    bundle = deploy(WAVES)
    assert (actions(bundle), len(bundle.plugins), bundle.repairs) == (["fused", "fused", "keep"], 1, [])
    assert "fewer CPU instructions" in (bundle.path / "report.html").read_text()
    assert actions(deploy(WAVES, no_native=True)) == ["keep"] * 3


@pytest.mark.parametrize("fault", ["does not build", "wrong values"])
def test_if_fusion_fails_the_model_is_deployed_without(deploy, monkeypatch, fault):
    def fail(*_, **__):
        raise rs.BuildError("the compiler failed.")

    if fault == "does not build":
        monkeypatch.setattr(plugins, "build_plugin", fail)
    else:
        monkeypatch.setitem(translation._UFUNCS, "Sin", "cos")
    bundle = deploy(WAVES, force=True)
    assert (actions(bundle), bundle.plugins) == (["keep"] * 3, [])
    assert "no CPU nodes are fused" in bundle.repairs[0]
