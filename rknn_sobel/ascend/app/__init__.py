"""The HarmonyOS app for an op: a DevEco project that runs it on the CPU and on a Kirin NPU."""

from rknn_sobel.ascend.app.project import app_files

__all__ = ["app_files"]
