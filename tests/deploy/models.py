import numpy as np
import onnxruntime

from tests.model.models import floats, model


def expected(proto, *arrays):
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    return session.run(None, {value.name: array for value, array in zip(proto.graph.input, arrays, strict=True)})


def convolution(size="8,10"):
    return model(
        f"(float[1,3,{size}] x) => (float[1,4,{size}] y) {{ c = Conv<pads=[1,1,1,1]>(x, w) y = Relu(c) }}",
        w=floats(4, 3, 3, 3) / 3,
    )


def named(proto):
    """Each node is called after its output."""
    for node in proto.graph.node:
        node.name = f"{node.output[0]}_node"
    return proto


def overflowing():
    """The length of each pixel's vector. Its squares pass 65504."""
    body = "big = Conv(x, w) square = Mul(big, big) sum = ReduceSum(square, axes) y = Sqrt(sum)"
    return named(
        model(f"(float[1,3,6,8] x) => (float[1,1,6,8] y) {{ {body} }}", w=floats(8, 3, 1, 1) * 900, axes=[1])
    )


def with_an_outlier():
    """One channel of ``wide`` is 500 times the others, so int8 rounds them away. Nothing reads that channel."""
    widen, narrow = floats(8, 8, 1, 1), floats(4, 8, 1, 1)
    widen[0], narrow[:, 0] = 500 * widen[0], 0
    body = "a = Conv(x, first) b = Tanh(a) wide = Conv(b, widen) c = Relu(wide) d = Conv(c, narrow) e = Tanh(d) y = Conv(e, last)"
    weights = {"first": floats(8, 3, 1, 1), "widen": widen, "narrow": narrow, "last": floats(4, 4, 1, 1)}
    return named(model(f"(float[1,3,8,8] x) => (float[1,4,8,8] y) {{ {body} }}", **weights))


def noise(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)
