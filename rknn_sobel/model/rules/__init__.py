"""Rewrites, one a file. A rule never changes what a model computes: if it cannot be sure, it gives None."""

from __future__ import annotations

import functools
import importlib
import pkgutil

from rknn_sobel.model.rewriting import Rule


@functools.cache
def all_rules() -> list[Rule]:
    """Each file's rule has the file's name. Those for any operator come last."""
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    found = [getattr(importlib.import_module(f"{__name__}.{name}"), name) for name in names]
    return sorted(found, key=lambda rule: not rule.op_types)
