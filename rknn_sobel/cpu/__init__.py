"""The CPU backend: graph → schedule → C in vectors → objects."""

from rknn_sobel.cpu.build import fingerprint, link_args
from rknn_sobel.cpu.kernel import Kernel

__all__ = ["Kernel", "fingerprint", "link_args"]
