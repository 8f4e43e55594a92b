import pytest

from rknn_sobel.rknn.runtime.ffi import abi, ffi

# As measured on Rockchip's binaries. The header asserts these, and the 32-bit ones, in every C build.
LAYOUTS = {
    "rknn_custom_op": (
        832,
        {"op_type": 8, "cl_source_size": 528, "init": 792, "compute": 808, "destroy": 824},
    ),
    "rknn_custom_op_context": (48, {"internal_ctx": 8, "gpu_ctx": 16, "priv_data": 40}),
    "rknn_custom_op_attr": (272, {"dtype": 256, "n_elems": 260, "data": 264}),
    "rknn_custom_op_tensor": (416, {"mem": 376}),
    "rknn_tensor_attr": (376, {"dims": 8, "name": 72, "fmt": 336, "zp": 352, "h_stride": 372}),
    "rknn_tensor_mem": (40, {"fd": 16, "offset": 20, "priv_data": 32}),
    "rknn_input": (32, {"buf": 8, "pass_through": 20, "fmt": 28}),
    "rknn_output": (24, {"is_prealloc": 1, "index": 4, "size": 16}),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_cffi_lays_structs_out_as_the_runtime_does(name):
    size, offsets = LAYOUTS[name]
    assert ffi.sizeof(name) == size
    assert {field: ffi.offsetof(name, field) for field in offsets} == offsets


def test_constants_come_from_the_header():
    assert abi.RKNN_WARNING_SKIP_CUSTOM_OP_COMPUTE == -14
    assert (abi.RKNN_TARGET_TYPE_GPU, abi.RKNN_TENSOR_INT64, abi.RKNN_TENSOR_UNDEFINED) == (2, 8, 3)
