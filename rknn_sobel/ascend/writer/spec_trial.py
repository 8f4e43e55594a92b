"""Runs a project's copy of its spec. ``spec_copy`` starts this file as a script, in a folder of its own.

Its arguments are the folders from which missing files may be taken. It writes trial.json: the files that
it took, those that the spec read elsewhere, and what went wrong.
"""

from __future__ import annotations

import json
import os
import runpy
import shutil
import site
import sys
from pathlib import Path
from typing import Any

import numpy as np

_SYSTEM = ("/dev", "/proc", "/sys", "/usr", "/etc")


class Trial:
    def __init__(self, sources: list[Path]) -> None:
        self.home, self.sources = Path.cwd().resolve(), sources
        shared = (sys.prefix, sys.base_prefix, *site.getsitepackages(), site.getusersitepackages(), *_SYSTEM)
        self.shared = [Path(folder).resolve() for folder in shared]
        self.taken: list[str] = []
        self.strays: list[str] = []
        self.is_watching = False

    def on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and self.is_watching and not isinstance(arguments[0], int):
            self.is_watching = False
            if arguments[2] & os.O_ACCMODE == os.O_RDONLY:
                self._before_reading(Path(os.fsdecode(arguments[0])).resolve())
            self.is_watching = True

    def _before_reading(self, path: Path) -> None:
        copy = self.home / "spec"
        if path.is_relative_to(copy):
            name = path.relative_to(copy)
            found = [source / name for source in self.sources if (source / name).is_file()]
            if found and not path.exists() and "__pycache__" not in name.parts:
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(found[0], path)
                self.taken.append(name.as_posix())
        elif (
            path.is_file()
            and path.suffix not in (".py", ".pyc")
            and not any(map(path.is_relative_to, self.shared))
        ):
            self.strays.append(str(path))

    def run(self) -> str:
        script, inputs = runpy.run_path("gen_data.py"), list(np.load("inputs.npz").values())
        self.is_watching = True
        try:
            outputs = script["run_spec"](inputs)
        except Exception as error:
            return f"{type(error).__name__}: {error}".replace(str(self.home / "spec") + os.sep, "")
        finally:
            self.is_watching = False
        np.savez(self.home / "outputs.npz", *outputs)
        return ""


if __name__ == "__main__":
    trial = Trial([Path(folder) for folder in sys.argv[1:]])
    sys.addaudithook(trial.on_event)
    failure = trial.run()
    (trial.home / "trial.json").write_text(json.dumps([trial.taken, trial.strays, failure]))
