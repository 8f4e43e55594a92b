"""What Rockchip's converter 2.5.0 and runtime 2.3.2 do with ONNX's operators, as measured.

Each operator was converted alone for the RK3588, and run in the real runtime under emulation. The converter
chooses between the NPU and the CPU without asking whether the runtime has a CPU kernel, so these are two
separate facts.
"""

from __future__ import annotations

VERSIONS = "converter 2.5.0 and runtime 2.3.2"
HIGHEST_OPSET = 19
LOWEST_OPSET_WITH_CUSTOM_OPS = 9
HIGHEST_IR_VERSION = 9
# The converter takes minutes for this many nodes, so a longer loop is not unrolled.
MOST_UNROLLED_NODES = 20_000


def names(text: str) -> frozenset[str]:
    """A set of operators, from their names with spaces between."""
    return frozenset(text.split())


# The build fails, since the output's shape depends on the data.
DATA_DEPENDENT = names("Compress NonMaxSuppression NonZero Unique")
# The converter makes NPU layers of these. Some shapes and dtypes move them to the CPU, like all the others.
ON_NPU = names(
    "Abs Add AffineGrid And AveragePool BatchNormalization Cast Clip Concat Conv ConvTranspose CumSum "
    "DepthToSpace Div Dropout Einsum Elu Expand Flatten GRU Gelu Gemm GlobalAveragePool GlobalMaxPool "
    "GroupNormalization HardSigmoid HardSwish Identity InstanceNormalization LSTM LayerNormalization "
    "LeakyRelu MatMul MaxPool Mul Neg PRelu Pad Pow RMSNormalization ReduceL2 ReduceMean ReduceSum Relu "
    "Reshape Resize Sigmoid Slice Softmax Softplus Split Sqrt Squeeze Sub Sum Swish Tanh ThresholdedRelu "
    "Transpose Unsqueeze Upsample Where"
)

# The next four are types of CPU layers. The names that start with "ex" are the converter's own.
CPU_KERNEL = names(
    "Add ArgMax ArgMin AveragePool Cast Clip Concat Conv Cos Div Equal Erf Exp Expand Floor GRU Gather "
    "GatherElements Greater GreaterOrEqual HardSwish Hardmax InstanceNormalization LRN Less LessOrEqual Log "
    "LogSoftmax LpNormalization Max MaxPool Mean Min Mul Not OneHot Or Pad Pow Reciprocal ReduceMax "
    "ReduceMin Reshape Resize ReverseSequence RoiAlign Round ScatterND Sigmoid Sin Slice SpaceToDepth Split "
    "Sqrt Sub Tanh Tile TopK Transpose exNorm exSoftmax13 exSwish"
)
# The runtime logs "Unsupport CPU op", and crashes.
NO_CPU_KERNEL = names(
    "Acos Acosh Asin Asinh Atan Atanh BatchNormalization Bernoulli BitwiseAnd BitwiseNot BitwiseOr "
    "BitwiseXor Ceil Celu CenterCropPad Col2Im Cosh CumSum Det Einsum Elu GlobalLpPool GridSample "
    "HardSigmoid IsInf IsNaN LeakyRelu LpPool MeanVarianceNormalization Mish NegativeLogLikelihoodLoss "
    "PRelu ReduceL1 ReduceLogSum ReduceProd ReduceSumSquare Relu STFT Scatter ScatterElements Selu Shrink "
    "Sign Sinh SoftmaxCrossEntropyLoss Softplus Softsign Tan TfIdfVectorizer ThresholdedRelu Trilu Xor "
    "exMatMul"
)
# These kernels crash or corrupt the heap on most tensors, so one run that ends well proves nothing.
FAULTY_CPU_KERNEL = names("GatherND Mod")
# These kernels give wrong values, or corrupt the heap, on some tensors: Round on a tie, for one.
WRONG_CPU_KERNEL = names("GatherElements Hardmax OneHot ReverseSequence Round")
# The converter leaves these to a custom op, and without one rknn_run returns -1.
LEFT_TO_CUSTOM_OP = names("DeformConv")

RANDOM = names("Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike")
QUANTISERS = names("DequantizeLinear QuantizeLinear")

# Inputs that hold coordinates from -1 to 1: (that input, the input whose height and width they span).
COORDINATES = {"GridSample": (1, 0)}


def goes_to_npu(op_type: str, attrs: dict[str, object], is_float: bool) -> bool:
    """Whether the converter is expected to make NPU layers of a node. ``is_float`` is of its first input."""
    if op_type == "Einsum":  # all but one with a repeated index, as in "bcii"
        operands = str(attrs.get("equation", "")).partition("->")[0].split(",")
        letters = [[letter for letter in operand if letter.isalpha()] for operand in operands]
        return all(len(set(indices)) == len(indices) for indices in letters)
    return op_type in ON_NPU and (is_float or op_type != "CumSum")
