"""What padded and interleaved pictures cost, as the emulator counts it."""

import rknn_sobel as rs
from rknn_sobel.support.files import resource
from tests import tier1
from tests.ascend.common import noise, plans_of, wrong_outputs

BAYER = """
@rs.op("Bayer", {"raw": "uint8[H,W]"}, {"rgb": "uint8[H,W,3]"})
def bayer(raw):
    wide = np.pad(raw.astype(np.int16), 1, "reflect")
    height, width = raw.shape

    def mean(*steps):
        taps = [wide[1 + i : 1 + i + height, 1 + j : 1 + j + width] for i, j in steps]
        return (sum(taps) + len(taps) // 2) // len(taps)

    across, down = [(0, -1), (0, 1)], [(-1, 0), (1, 0)]
    plus, cross = mean(*across, *down), mean((-1, -1), (-1, 1), (1, -1), (1, 1))
    colours = [[raw, plus, cross], [mean(*across), raw, mean(*down)]]
    rgb = np.zeros((height, width, 3), np.uint8)
    for i in range(2):
        for j in range(2):
            rgb[i::2, j::2] = np.stack(colours[i ^ j][:: 1 - 2 * i], -1)[i::2, j::2]
    return rgb
"""


def cost(compiled, **sizes):
    (x,) = noise(compiled.op, **sizes)
    assert wrong_outputs(compiled, [x]) == []
    stats = compiled.kernel_for(x.shape).stats
    return stats.vector_calls, stats.bytes_read / x.nbytes


def test_a_blur_keeps_its_channels_interleaved_and_pads_only_at_the_edges():
    blur = rs.load_op(str(resource("csrc").parent / "examples/ops/gaussian_blur.py")).compile("ascend")
    calls, reads = cost(blur, N=1, H=763, W=1024)
    assert calls <= 25_000 and reads <= 1.3
    (plan,) = blur.kernel_for((1, 9, 9, 3)).plans
    for more in range(-1, 4):  # the pad may begin in the last tile, or in the one before
        cost(blur, N=2, H=3 * plan.rows + more, W=3 * plan.columns + more)


def test_a_bayer_pattern_computes_each_phase_by_itself():
    bayer = tier1.from_source(BAYER).compile("ascend")
    calls, reads = cost(bayer, H=720, W=1280)
    assert calls <= 40_000 and reads <= 1.3
    (plan,) = bayer.kernel_for((9, 9)).plans
    for more in range(-1, 3):  # the last tile may have only the first phase
        cost(bayer, H=2 * plan.rows + more, W=2 * plan.columns + more)


def test_a_division_by_a_power_of_two_is_a_product():
    (plan,) = plans_of(tier1.make_op({"x": "float32[W]"}, {"x / 8": "float32[W]"}))
    assert [call.function for call in plan.lowering.program.calls] == ["Muls"]
