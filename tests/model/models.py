"""Small models in ONNX's text format, and the specs of their custom nodes."""

import numpy as np
import onnx.parser
from onnx import numpy_helper

import rknn_sobel as rs
from rknn_sobel.model import TensorType


def model(graph, opset=19, **weights):
    proto = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "my": 1]> main {graph}')
    proto.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), n) for n, v in weights.items())
    return proto


def feeds_for(proto, **given):
    """Floats from -1 to 1, and integers from -3 to 3, for the inputs that are not given."""
    generator, feeds = np.random.default_rng(0), {}
    for value in proto.graph.input:
        tensor = TensorType.of(value.type)
        low, high = {"f": (-1, 1), "i": (-3.9, 3.9)}.get(tensor.dtype.kind, (0, 2))
        drawn = generator.uniform(low, high, tensor.shape)
        drawn = np.trunc(drawn) if tensor.dtype.kind == "b" else drawn
        feeds[value.name] = np.array(given.get(value.name, drawn), tensor.dtype)
    return feeds


def floats(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def pictures(*shape):
    """Whole numbers up to 255 whose contrast is low enough that Sobel seldom saturates."""
    return np.rint(200 + 30 * floats(*shape))


def op_types(proto):
    return [node.op_type for node in proto.graph.node]


@rs.op("Scale", inputs={"x": "float32[*S]"}, outputs={"y": "float32[*S]"})
def scale(x, *, gain=2.0, offset=0, mode="plain", taps=(1, 2)):
    return (np.abs(x) if mode == "abs" else x) * gain + (offset + sum(taps) - 3)


@rs.op("Invert", inputs={"x": "uint8[N,H,W,3]"}, outputs={"y": "uint8[N,H,W,3]"})
def invert(x):
    return 255 - x


@rs.op("Energy", inputs={"x": "uint8[H,W]"}, outputs={"y": "int32[H,W]"})
def energy(x):
    return x.astype(np.int32) ** 2 + 1


@rs.op("Halves", inputs={"x": "float32[H,W]"}, outputs={"low": "float32[H,W]", "high": "float32[H,W]"})
def halves(x):
    return np.minimum(x, 0), np.maximum(x, 0)


@rs.op("Affine", inputs=dict.fromkeys("xab", "float32[H,W]"), outputs={"y": "float32[H,W]"})
def affine(x, a=None, b=None):
    return (x if a is None else x * a) + (0 if b is None else b)


SPECS = (scale, invert, energy, halves, affine)


def scale_of_a_computed_shape(op_type):
    """As PyTorch exports a view with a dynamic batch. The converter learns the shape only by folding."""
    return model(
        f"""(float[1,4,6] x) => (float[1,24] y) {{
            batch = Shape<end=1>(x) shape = Concat<axis=0>(batch, rest) flat = Reshape(x, shape)
            scaled = {op_type}(flat) y = Neg(scaled)
        }}""",
        rest=np.int64([-1]),
    )


def sobel_between_convs():
    """Conv, SobelCustom, Conv. On whole numbers up to 255 the first is exact in float16."""
    return model(
        """(float[1,3,24,32] x) => (float[1,4,20,28] y) {
            mixed = Conv(x, mix)
            edges = my.SobelCustom(mixed)
            y = Conv(edges, filters)
        }""",
        mix=np.float32([[2, 1, 1], [0, 3, 1], [1, 1, 2]]).reshape(3, 3, 1, 1) / 4,
        filters=floats(4, 1, 3, 3) / 9,
    )
