"""``rknn-sobel new``: a starter spec with its test, or one for each kind of node that a model needs."""

from __future__ import annotations

import argparse
import collections
import json
import keyword
import math
import os
import shlex
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from rknn_sobel import api, targets
from rknn_sobel.ascend.naming import snake_case
from rknn_sobel.cli import model_options, options
from rknn_sobel.cli.main import report
from rknn_sobel.errors import InputError
from rknn_sobel.model import Finding, Verdict, open_model, scan
from rknn_sobel.model.outline import outline
from rknn_sobel.spec.signature import IDENTIFIER
from rknn_sobel.support import files, templates

# A file of one of these names would hide the module from pytest, or the function would hide a name in it.
_TAKEN = {*sys.stdlib_module_names, "conftest", "np", "numpy", "onnx", "pytest", "rknn_sobel", "rs", "setup"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the op's name; with --from, a node's type")
    parser.add_argument(
        "--from",
        dest="model",
        type=Path,
        metavar="MODEL.onnx",
        help="fill in a node's shapes, dtypes and attributes (default: of each that no spec covers)",
    )
    model_options.add_reading(parser, "with --from, a spec that you have already")
    options.add_output(parser, "DIR", "the folder (default: this one)", ".")


def run(args: argparse.Namespace) -> int:
    if args.model:
        return _from_model(args)
    if args.name is None or not IDENTIFIER.fullmatch(args.name):
        raise InputError(
            "new needs an op's name, of ASCII letters, digits and '_', a letter first (rknn-sobel new MyOp), "
            "or --from MODEL.onnx."
        )
    texts = _render("starter", args.name, args.output)
    _write(texts)
    spec, test = texts
    print(f"Next, put your own function in {spec}, and run:")
    print(f"  {shlex.join(['pytest', str(test)])}")
    build = ("build", "--op", spec, "--arch", targets.DEFAULT_BOARD_ARCH, "-o", "plugins")
    print(f"  {model_options.command(*build)}")
    return 0


def _from_model(args: argparse.Namespace) -> int:
    named = model_options.named_ops(args)
    model = open_model(args.model, [*api.builtin_ops().values(), *named], model_options.input_shapes(args))
    groups = _wanted(scan(model), args)
    if not groups:
        print(
            f"{args.model}: no node lacks a spec, so nothing was written. To replace a node all the same, "
            f"name its type: {model_options.command('new', 'TYPE', '--from', args.model)}"
        )
        print(f"Next: {_deploy_command(args, list(named.values()))}")
        return 0
    drafts, status = [], 0
    for name, findings in groups.items():
        try:
            shape = outline(findings, model.opset)
        except InputError as error:
            report(f"no spec can stand for node {findings[0].name} ({name}): {error}")
            status = error.exit_code
        else:
            drafts.append(_render("node", name, args.output, outline=shape, model=args.model.name))
    if drafts:
        _write({path: text for texts in drafts for path, text in texts.items()})
        specs, tests = zip(*drafts, strict=True)
        print(f"Next, write the function's body in {', '.join(map(str, specs))}, and run:")
        print(f"  {shlex.join(['pytest', *map(str, tests)])}")
        print(f"  {_deploy_command(args, [*named.values(), *specs])}")
        if not args.name and (standard := [name for name in groups if onnx.defs.has(name)]):
            print(f"Only convert needs a spec for {', '.join(standard)}. Try deploy without.")
    return status


def _deploy_command(args: argparse.Namespace, refs: list[object]) -> str:
    flags = [*(["--op", *refs] if refs else []), *model_options.shape_flags(args)]
    return model_options.command(
        "deploy", args.model, *flags, "-o", args.model.with_name(f"{args.model.stem}_bundle")
    )


def _wanted(findings: list[Finding], args: argparse.Namespace) -> dict[str, list[Finding]]:
    """The nodes, by op name. A spec replaces every node of its name, so it must fit those that run too."""
    groups = collections.defaultdict(list)
    for finding in findings:
        if finding.verdict is not Verdict.FOLDED:
            groups[finding.op_type.removeprefix("cst")].append(finding)
    if args.name and (name := args.name.removeprefix("cst")) in groups:
        return {name: groups[name]}
    if args.name:
        report(f"note: {args.model} has no {args.name} node. A spec must have the name of its node's type.")
    return {name: group for name, group in groups.items() if any(finding.needs_spec for finding in group)}


def _render(template: str, name: str, folder: Path, **context: Any) -> dict[Path, str]:
    """The spec and its test."""
    stem = snake_case(name)
    if stem in _TAKEN or keyword.iskeyword(stem) or stem.startswith("test_"):
        stem = f"op_{stem}"
    context |= {"name": name, "stem": stem, "literal": _literal}
    return {
        folder / f"{prefix}{stem}.py": templates.render(__package__, f"{prefix}{template}.py.j2", **context)
        for prefix in ("", "test_")
    }


def _literal(value: Any) -> str:
    """Python source, as a formatter would write it. Floats are the shortest that give the same float32."""
    match value:
        case dict():
            return f"{{{', '.join(f'{_literal(key)}: {_literal(item)}' for key, item in value.items())}}}"
        case list():
            return f"[{', '.join(map(_literal, value))}]"
        case tuple():
            return f"({', '.join(map(_literal, value))}{',' * (len(value) == 1)})"
        case str():
            return json.dumps(value) if value.isascii() else ascii(value)
        case float():
            return str(np.float32(value)) if math.isfinite(value) else f'float("{value}")'
    return repr(value)


def _write(texts: dict[Path, str]) -> None:
    """All of the files, or none."""
    if existing := [path for path in texts if os.path.lexists(path)]:
        raise InputError(f"{existing[0]}: exists already, so nothing was written. Move it, or use -o DIR.")
    for path, text in texts.items():
        files.write_bytes(path, text.encode())
    print(f"Wrote {', '.join(map(str, texts))}.")
