"""Standalone kernels: a spec as a C library on its own dtypes, for work before and after a model."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rknn_sobel import cpu
from rknn_sobel.codegen.dialects import PUBLIC_HEADER
from rknn_sobel.codegen.names import Names
from rknn_sobel.rknn.plugin import compiled_plugin, linking, variants, verification
from rknn_sobel.spec import Attrs, Op
from rknn_sobel.support import templates
from rknn_sobel.support.files import resource

_SOURCES = "csrc/standalone"
# What picks a variant. The linker drops the parts of these that speak to the runtime.
_SHIM = ("call", "fit", "json_text", "message", "settings")


@dataclass(frozen=True)
class Standalone:
    """Two files in the cache."""

    library: Path
    header: Path


def build_standalone(
    op: Op,
    arch: str = "host",
    attrs: Mapping[str, Any] | None = None,
    shapes: Sequence[Sequence[int]] | None = None,
) -> Standalone:
    """It serves every size that the spec can be compiled for, and ``shapes`` in any case.

    ``attrs`` fix the attributes that shape the code, and are the defaults of the others.
    """
    values, prefix = op.coerce_attrs(attrs), op.name.lower()
    chosen = variants.on_own_dtypes(op, values, [tuple(shape) for shape in shapes] if shapes else None)
    kernels = compiled_plugin.Plugin(op, "cpu", values, chosen)
    key: list[object] = [list(kernels.graphs), kernels.table, cpu.fingerprint(), repr(op)]
    library = linking.build(
        f"lib{prefix}.so",
        arch,
        lambda folder: write(op, values, kernels, folder, arch),
        key,
        [resource(_SOURCES), Path(__file__).parent],
    )
    verification.verify(kernels, chosen, arch, portable=True)
    return Standalone(library, library.parent / "public" / f"{prefix}.h")


def write(
    op: Op, attrs: Attrs, kernels: compiled_plugin.Plugin, folder: Path, arch: str = "host"
) -> list[str]:
    """Write the header and the generated C, and give the arguments with which any C compiler links them."""
    prefix, interface = op.name.lower(), _interface(op, attrs, kernels)
    (folder / "public").mkdir()  # apart, or an op called Table would hide table.h
    (folder / "public" / f"{prefix}.h").write_text(templates.render(__package__, "kernel.h.j2", **interface))
    (folder / "entry.c").write_text(templates.render(__package__, "entry.c.j2", **interface))
    (folder / "table.c").write_text(templates.render(linking.__package__, "table.c.j2", **kernels.table))
    (folder / "exports.map").write_text(f"{{ global: {'; '.join(_exports(prefix))}; local: *; }};\n")
    sources = [folder / "entry.c", folder / "table.c", *sorted(resource(_SOURCES).glob("*.c"))]
    sources += [resource(f"csrc/plugin/{name}.c") for name in _SHIM]
    return [
        *cpu.link_args(list(kernels.graphs.values()), arch),
        *map(str, sources),
        *(f"-I{resource(f'csrc/{name}')}" for name in ("standalone", "plugin", "cpu", "include")),
        f"-Wl,--version-script={folder / 'exports.map'}",
        # All kernels export rs_kernel_run, and each must call its own.
        *("-Wl,-Bsymbolic", f"-Wl,-soname,lib{prefix}.so", "-ffunction-sections", "-Wl,--gc-sections", "-lm"),
    ]


def _exports(prefix: str) -> list[str]:
    own = [f"{prefix}_{verb}" for verb in ("defaults", "shapes", "run")]
    return [*own, *(f"rs_kernel_{verb}" for verb in ("description", "shapes", "run"))]


def _interface(op: Op, attrs: Attrs, kernels: compiled_plugin.Plugin) -> dict[str, Any]:
    """What the two templates need."""
    prefix, graphs = op.name.lower(), kernels.graphs.values()
    names = Names(PUBLIC_HEADER, "arrays", "options", "error", "threads", f"{prefix}_options")
    tensors = [(tensor, names.new(tensor.name)) for tensor in (*op.inputs, *op.outputs)]
    adjustable = [
        name for name in attrs if attrs[name] != () and all(name in g.runtime_attrs for g in graphs)
    ]
    described = [
        {
            "name": name,
            "field": names.new(name) if name in adjustable else None,
            "is_tuple": attr.is_tuple,
            "elements": [str(np.float32(x) if attr.kind is float else x) for x in np.ravel(attrs[name])],
            "c_type": "float" if attr.kind is float else "int64_t",
            "member": "real" if attr.kind is float else "integer",
        }
        for name, attr in op.attrs.items()
    ]
    description = {
        "format": 1,
        "name": op.name,
        "inputs": [[tensor.name, str(tensor), tensor.optional] for tensor in op.inputs],
        "outputs": [[tensor.name, str(tensor), False] for tensor in op.outputs],
        "attrs": attrs,
        "adjustable": adjustable,
    }
    return {
        "op": op,
        "prefix": prefix,
        "tensors": tensors,
        "attrs": described,
        "fixed": ", ".join(f"{name}={value!r}" for name, value in attrs.items() if name not in adjustable),
        "shared": resource(f"{_SOURCES}/rs_array.h").read_text(),
        "description": json.dumps(description),
        "run_parameters": ", ".join(f"const rs_array *{name}" for _, name in tensors),
        "shapes_parameters": ", ".join(
            f"{'const ' * (t in op.inputs)}rs_array *{name}" for t, name in tensors
        ),
    }
