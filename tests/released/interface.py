"""The public interface, as data. ``interface.json`` is what this prints for the released commit:

mkdir old && git archive 83f733e | tar -x -C old
PYTHONPATH=old python tests/released/interface.py > tests/released/interface.json
"""

import argparse
import dataclasses
import importlib
import inspect
import json
import pkgutil

from rknn_sobel.cli.main import COMMANDS

# What the released docs name: whole modules, and single names in others.
MODULES = [
    "rknn_sobel",
    "rknn_sobel.ascend.emulator",
    "rknn_sobel.ascend.project",
    "rknn_sobel.cpu.targets",
    "rknn_sobel.rknn.board",
    "rknn_sobel.rknn.converter",
    "rknn_sobel.rknn.plugin",
    "rknn_sobel.rknn.standin",
]
NAMES = [
    "rknn_sobel.cpu.schedule:schedules",
    "rknn_sobel.graph:Wire",
    "rknn_sobel.graph:trace",
    "rknn_sobel.graph:trace_for",
    "rknn_sobel.opencl:generate",
]


def parameters(function):
    """Each as ``[name, kind]``, or ``[name, kind, repr(default)]``."""
    return [
        [p.name, p.kind.name, *([] if p.default is p.empty else [repr(p.default).partition(" at 0x")[0]])]
        for p in inspect.signature(function).parameters.values()
    ]


def describe(path):
    """A function's or a class's parameters; None for any other value. Raises if there is no such name."""
    owner_path, _, name = path.rpartition(".")
    if ":" in owner_path and name in _fields(pkgutil.resolve_name(owner_path)):
        return None
    value = pkgutil.resolve_name(path)
    if inspect.isclass(value):
        return parameters(value.__init__)[1:] if inspect.isfunction(value.__init__) else None
    return parameters(value) if inspect.isfunction(value) or inspect.ismethod(value) else None


def flags(command):
    """What a script that calls the command relies on, by flag. Positional arguments are numbered."""
    parser = argparse.ArgumentParser(add_help=False)
    importlib.import_module(f"rknn_sobel.cli.{command}").add_arguments(parser)
    positional = [action for action in parser._actions if not action.option_strings]
    return {
        flag: {
            "action": type(action).__name__.strip("_"),
            "nargs": action.nargs,
            "required": action.required,
            "default": str(action.default),
            "choices": action.choices and list(action.choices),
        }
        for action in parser._actions
        for flag in action.option_strings or [str(positional.index(action))]
    }


def _fields(owner):
    return [field.name for field in dataclasses.fields(owner)] if dataclasses.is_dataclass(owner) else []


def _public_names(module):
    own = [
        name
        for name, value in vars(module).items()
        if getattr(value, "__module__", None) == module.__name__
        or f"\n{name} = " in inspect.getsource(module)
    ]
    return sorted(name for name in getattr(module, "__all__", own) if not name.startswith("_"))


def _members(value):
    ours = [base for base in getattr(value, "__mro__", ()) if base.__module__.startswith("rknn_sobel")]
    names = {name for base in ours for name in (*vars(base), *_fields(base))}
    special = ("__call__", "__enter__", "__exit__")
    return sorted(name for name in names if not name.startswith("_") or name in special)


def _print_all():
    paths = [f"{m}:{name}" for m in MODULES for name in _public_names(importlib.import_module(m))] + NAMES
    paths += [f"{path}.{member}" for path in paths for member in _members(pkgutil.resolve_name(path))]
    rows = {path: describe(path) for path in sorted(paths)}
    rows |= {f"{command} {flag}": facts for command in COMMANDS for flag, facts in flags(command).items()}
    print("{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(row)}" for key, row in rows.items()) + "\n}")


if __name__ == "__main__":
    _print_all()
