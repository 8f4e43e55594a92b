"""An RKNNLite on the stand-in: the same two private fields, ctypes, RTLD_LOCAL, and the same silence."""

import ctypes
from pathlib import Path

import numpy as np

from rknn_sobel.rknn import standin
from rknn_sobel.rknn.runtime.ffi import abi, ffi


class RKNNRuntime:
    def __init__(self, model):
        self.lib = ctypes.CDLL(str(standin.library()), ctypes.RTLD_LOCAL)
        self.context = ctypes.c_uint64()
        assert self.lib.rknn_init(ctypes.byref(self.context), model, len(model), 0, None) == 0

    def call(self, name, *arguments):
        plain = [
            a if isinstance(a, int) else ctypes.c_void_p(int(ffi.cast("uintptr_t", a))) for a in arguments
        ]
        return getattr(self.lib, name)(self.context, *plain)

    def release(self):
        if self.context.value:
            self.call("rknn_destroy")
            self.context = ctypes.c_uint64()

    __del__ = release


class RKNNLite:
    rknn_runtime = None

    def load_rknn(self, path):
        self.rknn_data = Path(path).read_bytes()
        return 0

    def init_runtime(self):
        self.release()
        self.rknn_runtime = RKNNRuntime(self.rknn_data)
        return 0

    def inference(self, inputs):
        runtime, array = self.rknn_runtime, np.ascontiguousarray(inputs[0], np.float32)
        attr = ffi.new("rknn_tensor_attr *")
        runtime.call("rknn_query", abi.RKNN_QUERY_OUTPUT_ATTR, attr, ffi.sizeof(attr[0]))
        result = np.empty(list(attr.dims[0 : attr.n_dims]), np.float32)
        given = ffi.new("rknn_input *", {"buf": ffi.from_buffer(array), "size": array.nbytes})
        wanted = ffi.new(
            "rknn_output *", {"is_prealloc": 1, "buf": ffi.from_buffer(result), "size": result.nbytes}
        )
        runtime.call("rknn_inputs_set", 1, given)
        runtime.call("rknn_run", ffi.NULL)
        runtime.call("rknn_outputs_get", 1, wanted, ffi.NULL)
        return [result]

    def release(self):
        if self.rknn_runtime is not None:
            self.rknn_runtime.release()
            self.rknn_runtime = None
