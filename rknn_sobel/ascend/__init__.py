"""Ascend C: the operator project for a spec, the emulator that runs it, and the HarmonyOS app."""

from rknn_sobel.ascend.kernel import Kernel

__all__ = ["Kernel"]
