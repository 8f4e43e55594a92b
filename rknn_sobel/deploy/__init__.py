"""From an ONNX model to a bundle: plan, convert, build, verify, write. ``deployment.py`` has the steps."""

import sys
import types
from typing import TYPE_CHECKING, Any

from rknn_sobel.support.lazy import lazy_names

if TYPE_CHECKING:
    from rknn_sobel.deploy.bundle import Bundle
    from rknn_sobel.deploy.deployment import deploy
    from rknn_sobel.deploy.running import LoadedBundle

__all__ = ["Bundle", "LoadedBundle", "deploy"]

__getattr__ = lazy_names(__name__, {"bundle": "Bundle", "deployment": "deploy", "running": "LoadedBundle"})


class _Package(types.ModuleType):
    """Importing this package makes it ``rknn_sobel.deploy``, which is also the name of the function."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.deploy(*arguments, **keywords)


sys.modules[__name__].__class__ = _Package
