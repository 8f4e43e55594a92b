"""Finding and setting up the interpreter that runs Rockchip's toolkit, whose pins clash with ours."""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from rknn_sobel.errors import BuildError, ToolMissingError
from rknn_sobel.support.cache import log_path
from rknn_sobel.support.files import StrPath

VARIABLE = "RKNN_TOOLKIT_PYTHON"
SET_UP = "Run: rknn-sobel convert --setup"

# The toolkit goes in without the dependencies that it declares: those want an OpenCV that needs libGL.
TOOLKIT = "rknn-toolkit2==2.5.0"
DEPENDENCIES = (
    "numpy<=1.26.4",
    "onnx==1.16.1",
    "protobuf<=4.25.4",
    "onnxruntime",
    "psutil",
    "ruamel.yaml",
    "scipy",
    "tqdm",
    "opencv-python-headless<4.12",
    "fast-histogram",
    "torch==2.13.0",
    "setuptools<81",
)
# The toolkit and NumPy 1.26 have no wheels after 3.12, and specs need 3.10.
_PYTHONS = ((3, 12), (3, 11), (3, 10))
_READY = "rknn-sobel-ready.txt"


def default_folder() -> Path:
    """Outside the build cache, which is cheap to lose."""
    import platformdirs

    return platformdirs.user_data_path("rknn-sobel") / "toolkit"


def find_toolkit(python: StrPath | None = None) -> Path:
    """The interpreter: the one given, that of ``RKNN_TOOLKIT_PYTHON``, or the one that ``set_up`` made."""
    chosen = os.fspath(python or os.environ.get(VARIABLE, ""))
    if not chosen:
        if not _is_ready(default_folder()):
            raise ToolMissingError(f"Rockchip's toolkit is not set up. {SET_UP}")
        return default_folder() / "bin" / "python"
    named = Path(chosen).expanduser()
    found = shutil.which(named / "bin" / "python" if named.is_dir() else os.path.expanduser(chosen))
    if found is None:
        raise ToolMissingError(
            f"{'--toolkit-python' if python else VARIABLE} names {chosen}, which is not a program. "
            "Name a Python that has rknn-toolkit2, or leave it out and run: rknn-sobel convert --setup"
        )
    return Path(found).absolute()  # not resolved: a virtual environment's python is a link out of it


def clean_environment() -> dict[str, str]:
    """This process's variables, less those that would show another interpreter our packages."""
    return {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONHOME")}


def set_up(say: Callable[[str], object] = lambda _: None) -> Path:
    """Install the toolkit with pip into a virtual environment of its own, unless that is done."""
    from filelock import FileLock

    folder = default_folder()
    python = folder / "bin" / "python"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not _is_ready(folder):
                _install(folder, python, say)
    except OSError as error:
        raise BuildError(
            f"{folder} cannot be written ({error.strerror}). Set XDG_DATA_HOME to a folder that can."
        ) from error
    return python


def _install(folder: Path, python: Path, say: Callable[[str], object]) -> None:
    pip = [str(python), "-m", "pip", "install", "--no-input", "--progress-bar", "off"]
    steps = {
        f"making a virtual environment in {folder}": [_base_python(), "-m", "venv", "--clear", str(folder)],
        f"installing {TOOLKIT}": [*pip, "--no-deps", TOOLKIT],
        # Compiling all of PyTorch takes longer than unpacking it, and the converter imports little of it.
        "installing what it needs, which takes minutes": [*pip, "--no-compile", *DEPENDENCIES],
        "starting it": [str(python), "-c", "from rknn.api import RKNN"],
    }
    log = log_path("toolkit-setup")
    for step, command in steps.items():
        say(step)
        with log.open("ab") as output:
            done = subprocess.run(
                command,
                cwd=folder.parent,
                env=clean_environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                check=False,
            )
        if done.returncode:
            last = ["no message", *log.read_text(errors="replace").strip().splitlines()][-1].rstrip(".")
            raise BuildError(
                f"the toolkit's set-up failed while {step.partition(',')[0]}: {last}. Fix that and run it "
                f"again. The full log is {log}."
            )
    (folder / _READY).write_text(_recipe())


def _recipe() -> str:
    return "\n".join([TOOLKIT, *DEPENDENCIES, ""])


def _is_ready(folder: Path) -> bool:
    """The marker is written last, so an installation that was cut short does not count."""
    try:
        return (folder / _READY).read_text() == _recipe() and (folder / "bin" / "python").exists()
    except OSError:
        return False


def _base_python() -> str:
    if platform.system() != "Linux":
        raise ToolMissingError("Rockchip's toolkit runs only on Linux. Use a Linux machine, or WSL.")
    if sys.version_info[:2] in _PYTHONS:
        return sys.executable
    for major, minor in _PYTHONS:
        if found := shutil.which(f"python{major}.{minor}"):
            return found
    raise ToolMissingError("Rockchip's toolkit needs Python 3.10 to 3.12. Put python3.12 on the PATH.")
