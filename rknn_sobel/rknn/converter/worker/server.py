"""The toolkit's process: imports the converter once, then forks for each job that comes on stdin.

A fork costs little beside the import. It also keeps jobs apart: the converter aborts on some models, and
ignores a custom op whose type an earlier job of the same process has registered.
"""

from __future__ import annotations

import importlib.machinery
import importlib.metadata
import importlib.util
import json
import os
import sys
import traceback


def mount(name: str, folder: str) -> None:
    """Make one package importable. Its parent on ``sys.path`` could bring in another NumPy and onnx."""
    if name in sys.modules:
        return
    start = os.path.join(folder, "__init__.py")
    found = importlib.util.spec_from_file_location(name, start) if os.path.exists(start) else None
    spec = found or importlib.machinery.ModuleSpec(name, None)
    spec.submodule_search_locations = [folder]
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if found and found.loader:
        found.loader.exec_module(module)


def serve() -> None:
    if sys.version_info < (3, 10):  # noqa: UP036  (this is not our own interpreter)
        sys.exit("specs need Python 3.10 or newer")
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(here)]
    importlib.import_module("rknn.api")
    mount("rknn_sobel", os.path.normpath(os.path.join(here, "..", "..", "..")))
    from rknn_sobel.rknn.converter.worker import run_job

    def reply(**facts: object) -> None:
        sys.stdout.flush()
        print("\nrknn-sobel", json.dumps(facts), file=replies)

    def wants_simulation() -> bool:
        """In a job's fork, which has stdin to itself while the server waits for it."""
        reply(status=0, waiting=True)
        return sys.stdin.readline() == '"simulate"\n'

    reply(version=importlib.metadata.version("rknn-toolkit2"))
    for line in sys.stdin:
        folder, log = json.loads(line)
        if (child := os.fork()) == 0:
            status = 1
            try:
                output = os.open(log, os.O_WRONLY | os.O_APPEND)
                os.dup2(output, 1)
                os.dup2(output, 2)
                os.chdir(folder)  # the converter drops files where it stands
                status = run_job.main(mount, wants_simulation)
            except BaseException:
                traceback.print_exc()
            finally:
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(status)
        reply(status=os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    serve()
