"""Ascend C: the operator project for a spec, the emulator that runs it, and the HarmonyOS app."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    """``Kernel`` is imported when first used, since the converter's interpreter imports ``op_types``."""
    if name != "Kernel":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.kernel").Kernel
