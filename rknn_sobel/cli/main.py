"""``rknn-sobel``: picks the command, and turns every error raised on purpose into one line."""

from __future__ import annotations

import argparse
import contextlib
import difflib
import importlib
import os
import re
import shlex
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from rknn_sobel import __version__
from rknn_sobel.errors import Error
from rknn_sobel.support.cache import NO_ROOM

PROGRAM = "rknn-sobel"

# Each is a module beside this one, with add_arguments(parser) and run(args). Only the chosen one is imported.
COMMANDS = {
    "deploy": "turn an ONNX model into a folder that runs on the board",
    "run": "run an op on images, arrays, folders or video",
    "build": "build an RKNN plugin, or a standalone kernel",
    "check": "compare every backend with the spec",
    "ascend": "generate the Ascend C operator project",
    "onnx": "write a one-node ONNX model",
    "scan": "list the nodes of an ONNX model that need a custom op",
    "convert": "convert an ONNX model with Rockchip's toolkit",
    "new": "write a starter spec with its test",
    "bench": "time an op beside its peers, or count an op's or a bundle's Arm instructions",
    "doctor": "say what this machine can do, and how to fix the rest",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {' '.join(message.split())}. See: {self.prog} --help\n")

    def _print_message(self, message: str, file: Any = None) -> None:
        (file or sys.stderr).write(message)  # argparse would hide a failure

    def refuse(self, word: str) -> NoReturn:
        """An argument that this command does not take."""
        flags = re.findall(r"--[a-z][a-z-]+", self.format_help())
        near = difflib.get_close_matches(word.partition("=")[0], flags, n=1) if word.startswith("-") else []
        if "--op" in flags and re.search(r"\.py(:\w+)?$", word):
            near = [f"--op {shlex.quote(word)}"]
        self.error(f"unrecognized argument {word!r}{f' (did you mean {near[0]}?)' if near else ''}")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = _Parser(prog=PROGRAM, description="Write an NPU custom op once, as a NumPy function.")
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if arguments[:1] == [name]:
            module = importlib.import_module(f"rknn_sobel.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    try:
        with _flushing(), warnings.catch_warnings():
            args, unknown = parser.parse_known_args(arguments)
            if unknown:
                commands.choices[args.command].refuse(unknown[0])
            warnings.showwarning = lambda message, *_, **__: report(f"warning: {message}")
            return args.run(args)
    except Error as error:
        report(error)
        return error.exit_code
    except MemoryError:
        report("out of memory. Use a smaller input.")
        return 1
    except KeyboardInterrupt:
        report("interrupted.")
        return 130
    except BrokenPipeError:
        return 1
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        where = error.filename or "standard output, or a file in the cache or in TMPDIR,"
        report(f"{where} cannot be written ({error.strerror}). Make room there.")
        return 1


@contextlib.contextmanager
def _flushing() -> Iterator[None]:
    """What cannot be printed fails here, and is then dropped, or Python would complain again at exit."""
    try:
        yield
    finally:
        try:
            if sys.stdout:
                sys.stdout.flush()
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise OSError(error.errno, error.strerror, "standard output") from None


def report(message: object) -> None:
    """One line on stderr."""
    print(f"{PROGRAM}: {' '.join(str(message).splitlines())}", file=sys.stderr)
