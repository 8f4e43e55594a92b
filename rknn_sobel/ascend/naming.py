"""The names that CANN derives from an op's name."""

from __future__ import annotations

import re


def snake_case(op_type: str) -> str:
    """The kernel's file and entry point, as CANN spells them: ``NV12ToRGB`` gives ``nv12_to_rgb``."""
    return re.sub(r"(?<=[^A-Z_])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", op_type).lower()
