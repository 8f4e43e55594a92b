"""The CPU backend: graph → schedule → Halide pipeline → objects. Halide is imported only to build."""

from rknn_sobel.cpu.build import fingerprint, link_args
from rknn_sobel.cpu.kernel import Kernel

__all__ = ["Kernel", "fingerprint", "link_args"]
