"""``rknn-sobel ascend``: the Ascend C operator project for some ops, or for a model."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rknn_sobel import api
from rknn_sobel.ascend import chips
from rknn_sobel.ascend.folder import update_folder
from rknn_sobel.ascend.project import Project, package_files, type_in
from rknn_sobel.cli import model_options, options
from rknn_sobel.errors import InputError
from rknn_sobel.spec import Op


class _StoreAction(argparse.Action):
    """Stores the last value, as argparse's own does, and lists them all in ``refs``."""

    def __call__(
        self, _: object, namespace: argparse.Namespace, value: Any, option: str | None = None
    ) -> None:
        setattr(namespace, self.dest, value)
        namespace.refs = [*namespace.refs, value]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    parser.set_defaults(refs=[])
    add(
        "--op",
        action=_StoreAction,
        default=api.DEFAULT_OP,
        metavar="REF",
        help=f"{options.OP_HELP}; repeats (default: %(default)s)",
    )
    options.add_attr(parser)
    add(
        "--model",
        type=Path,
        metavar="M.onnx",
        help="take the ops, their attributes and shapes, and the opset from it",
    )
    model_options.add_input_shape(parser)
    add("--soc", default=chips.DEFAULT_SOC, help=f"the chip: {', '.join(chips.CHIPS)} (default: %(default)s)")
    options.add_shapes(
        parser,
        "each input's shape in the test data, the model and the app, as 1x763x1024x3; "
        "the kernel serves every size",
    )
    add("--app", action="store_true", help="add the HarmonyOS app, in DIR/app")
    options.add_output(parser, "DIR", "the project's folder")


def run(args: argparse.Namespace) -> int:
    chip = chips.chip_named(args.soc)
    refs = {api.load_op(ref): ref for ref in dict.fromkeys(args.refs or ([] if args.model else [args.op]))}
    projects, model, notes = (
        _of_model(args, list(refs)) if args.model else (_of_ops(args, list(refs)), {}, [])
    )
    update_folder(args.output, package_files(projects, args.app, next(iter(model), None)) | model)
    names, with_app = ", ".join(project.op_type for project in projects), ", with its app" * args.app
    print(f"Wrote {args.output}: the Ascend C project of {names} for {chip.soc}{with_app}.")
    for project in projects:
        print(project.schedule)
    for op in (project.op for project in projects if project.op_type == f"{project.op.name}Custom"):
        print(f"Note: CANN has its own {op.name}, so this op's type is {op.name}Custom, here and in models.")
    for note in notes:
        print(f"Note: {note}")
    checks = (
        _check_command(project, refs.get(project.op, project.op.name), args.output) for project in projects
    )
    print(
        f"Build it as {args.output / 'README.md'} says. Check it here with:",
        *checks,
        sep="\n  " if projects[1:] else " ",
    )
    return 0


def _of_ops(args: argparse.Namespace, ops: Sequence[Op]) -> list[Project]:
    """``--attr NAME=V`` goes to each op that has it, and ``--attr Op.NAME=V`` to one."""
    if args.input_shape:
        raise InputError("--input-shape is for the inputs of a --model. For an op's, use --shape.")
    if args.shape and len(ops) > 1:
        raise InputError("--shape is for one op. Leave it out, or take the shapes from a --model.")
    given = options.split_attrs(args.attr)
    keys = {op: {key: name for name in op.attrs for key in (name, f"{op.name}.{name}")} for op in ops}
    if unknown := [key for key in given if all(key not in own for own in keys.values())]:
        if len(ops) == 1:
            ops[0].coerce_attrs({unknown[0]: given[unknown[0]]})
        raise InputError(
            f"none of the ops has the attribute {unknown[0]!r}. Write NAME=VALUE, or Op.NAME=VALUE."
        )
    attrs = {op: {name: given[key] for key, name in keys[op].items() if key in given} for op in ops}
    return [Project(op, args.soc, attrs[op], args.shape, op_type=type_in(args.output, op)) for op in ops]


def _of_model(
    args: argparse.Namespace, ops: Sequence[Op]
) -> tuple[list[Project], dict[str, bytes], list[str]]:
    from rknn_sobel.model.for_ascend import for_ascend

    if args.attr or args.shape:
        raise InputError("the model gives the attributes and shapes. Leave out --attr and --shape.")
    found = for_ascend(
        args.model, ops, api.builtin_ops().values(), args.soc, args.output, model_options.input_shapes(args)
    )
    name = f"model/{args.model.stem}.onnx"
    note = f"convert {args.output / name}, in which the nodes are as the project takes them."
    return found.projects, {name: found.proto.SerializeToString()}, [*found.notes, note]


def _check_command(project: Project, ref: str, folder: Path) -> str:
    changed = {
        name: value for name, value in project.attrs.items() if value != project.op.attrs[name].default
    }
    texts = (f"{name}={','.join(map(str, v)) if isinstance(v, tuple) else v}" for name, v in changed.items())
    return model_options.command(
        "check", "--op", ref, *(w for text in texts for w in ("--attr", text)), "--project", folder
    )
