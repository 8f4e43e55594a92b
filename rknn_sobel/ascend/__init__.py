"""Ascend C: the operator project for a spec, the emulator that runs it, and the HarmonyOS app."""

from rknn_sobel.support.lazy import lazy_names

# Imported when first used, since the converter's interpreter imports op_types.
__getattr__ = lazy_names(__name__, {"kernel": "Kernel"})
