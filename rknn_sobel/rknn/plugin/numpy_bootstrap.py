"""The numpy plugin's start-up code. This file's text is built into the plugin, and runs inside it.

It may import only the standard library. All else that the plugin needs of ours, it carries.
"""

from __future__ import annotations

import builtins
import importlib
import importlib.machinery
import linecache
import os
import sys
import types
from collections.abc import Mapping, Sequence
from typing import Any

SUCCEEDED, FAILED = 1, -1


class CarriedModules:
    """Imports the carried modules under a prefix of this plugin's own.

    So they clash neither with an installed ``rknn_sobel`` of another version, nor with a second plugin's.
    Among themselves they keep their plain names, through an ``__import__`` that adds the prefix.
    """

    def __init__(self, prefix: str, modules: Mapping[str, Mapping[str, Any]]) -> None:
        self.prefix = prefix
        self.modules = {f"{prefix}.{name}": module for name, module in modules.items()}
        self.modules[prefix] = {"file": "__init__.py", "source": "", "variables": {}}
        self.builtins = {**vars(builtins), "__import__": self.import_}

    def find_spec(self, name: str, *_unused: object) -> importlib.machinery.ModuleSpec | None:
        if name not in self.modules:
            return None
        loader: Any = self
        return importlib.machinery.ModuleSpec(
            name, loader, is_package=self.modules[name]["file"] == "__init__.py"
        )

    def create_module(self, _spec: object) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        carried = self.modules[module.__name__]
        vars(module).update(carried["variables"], __builtins__=self.builtins)
        exec(self.compile(module.__name__, carried["file"], carried["source"]), vars(module))

    def compile(self, module_name: str, file: str, source: str) -> types.CodeType:
        """Code whose tracebacks show its lines, though no such file is on disk."""
        filename = f"{module_name}/{file}"
        linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
        return compile(source, filename, "exec", dont_inherit=True)

    def import_(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> types.ModuleType:
        top = f"{self.prefix}.{name.partition('.')[0]}"
        if level or top not in self.modules:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.prefix}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[top]


def start(module_name: str, payload: dict[str, Any], blobs: Sequence[str]) -> None:
    """Define ``numpy_plugin_call``. If the plugin cannot work, each call says why."""
    embedded_ffi, library = sys.modules[module_name].ffi, sys.modules[module_name].lib
    payload |= {name: embedded_ffi.buffer(getattr(library, f"carried_{name}")) for name in blobs}
    carried = CarriedModules(f"{module_name}_carried", payload["modules"])
    sys.meta_path.insert(0, carried)
    try:
        serving = importlib.import_module(f"{carried.prefix}.rknn_sobel.rknn.runtime.numpy_server")
        call = serving.Server(payload, carried).call
    except Exception as error:
        cause = " ".join(str(error).split())
        line = f"{payload['op_type']}: {cause}. Run: {sys.executable} -m pip install numpy cffi\n"

        def call(*_arguments: Any) -> bool:
            os.write(2, line.encode(errors="replace"))
            return False

    @embedded_ffi.def_extern(error=FAILED)  # type: ignore[untyped-decorator]
    def numpy_plugin_call(*arguments: Any) -> int:
        return SUCCEEDED if call(*arguments) else FAILED
