"""A numpy plugin must work after all the user's files are gone."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.rknn import board
from rknn_sobel.rknn.plugin import build_plugin

HEAD = """
import numpy as np
import rknn_sobel as rs
as_op = rs.op("Test", inputs={"x": "float32[W]"}, outputs={"y": "float32[W]"})
"""
BUILD = """
import shutil, sys
from rknn_sobel.rknn.plugin import build_plugin
shutil.copy(build_plugin(spec, "numpy"), sys.argv[1])
"""

A_SCRIPT = {
    "main.py": HEAD
    + """
import functools, math
from numpy import float32, maximum, sort
from helpers import twice

np.save("table.npy", np.float32([10, 20, 30]))
TABLE, HALF, OTHER = np.load("table.npy"), np.float16(0.5), rs.load_op("Sobel8")

def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)

def passing_through(function):
    @functools.wraps(function)
    def wrapper(*arguments, **attrs):
        return function(*arguments, **attrs)
    return wrapper

def make(shift):
    minus, plus = (lambda x: x - shift), (lambda x: x + shift)
    @as_op
    @passing_through
    def spec(x, *, n: int = 3):
        flat = OTHER(np.zeros((1, 3, 3, 3), np.uint8)).item()
        return plus(twice(maximum(sort(x), 0))) + TABLE * HALF + float32(factorial(n) + math.floor(flat))
    return spec

spec = make(100)
"""
    + BUILD,
    "helpers.py": "def twice(x):\n    return 2 * x  # é\n",
}

A_PACKAGE = {
    "main.py": "from mine.spec import spec" + BUILD,
    "mine/__init__.py": "",
    "mine/late.py": "BIAS = 100\n",
    "mine/tools.py": """
from __future__ import annotations
import dataclasses, functools

@dataclasses.dataclass
class Gain:
    factor: int

@functools.cache
def ramp(n):
    return [11 + 5 * i for i in range(n)]
""",
    "mine/spec.py": HEAD
    + """
from . import tools
GAIN = tools.Gain(2)

@as_op
def spec(x):
    from .late import BIAS
    return np.sort(x) * GAIN.factor + np.float32(tools.ramp(len(x))) + BIAS
""",
}

A_VALUE_THAT_CANNOT_BE_COPIED = {
    "main.py": "import rknn_sobel as rs; spec = rs.load_op('ops.py')" + BUILD,
    "ops.py": HEAD
    + """
import threading
LOCK = threading.Lock()

@as_op
def spec(x):
    with LOCK:
        return np.sort(x) * 7 + 106
""",
}


NEIGHBOURS_IMPORTED_LATE = {
    "main.py": "import rknn_sobel as rs; spec = rs.load_op('ops/ops.py')" + BUILD,
    "ops/ops.py": HEAD + "@as_op\ndef spec(x):\n    import near\n    return near.finish(np.sort(x))\n",
    "ops/near.py": "def finish(x):\n    from further.inner import BIAS\n    return x * 7 + BIAS\n",
    "ops/further/__init__.py": "",
    "ops/further/inner.py": "BIAS = 106\n",
}


@pytest.mark.parametrize(
    "files",
    [A_SCRIPT, A_PACKAGE, A_VALUE_THAT_CANNOT_BE_COPIED, NEIGHBOURS_IMPORTED_LATE],
    ids=["script", "package", "lock", "neighbours"],
)
def test_the_plugin_carries_all_that_the_spec_uses(tmp_path, files):
    project, plugin = tmp_path / "project", tmp_path / "plugin.so"
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text, encoding="utf-8")
    subprocess.run([sys.executable, "main.py", plugin], cwd=project, check=True)
    shutil.rmtree(project)
    x = np.float32([3, 1, 2])
    model = rs.one_node_model(adding(0), [x.shape], {"n": 3})
    assert board.run_host(model, [plugin], [x]).outputs[0].tolist() == [113, 120, 127]


def adding(amount):
    return rs.op("Test", inputs={"x": "float32[W]"}, outputs={"y": "float32[W]"})(
        lambda x, *, n=3: x + amount
    )


def test_the_cache_tells_closures_apart():
    assert (
        build_plugin(adding(1), "numpy")
        == build_plugin(adding(1), "numpy")
        != build_plugin(adding(2), "numpy")
    )


def test_a_spec_with_no_source_is_refused():
    variables = {}
    exec(HEAD + "spec = as_op(lambda x: x)", variables)
    with pytest.raises(rs.SpecError, match=r"in no file.*top level of a .py file"):
        build_plugin(variables["spec"], "numpy")


@pytest.mark.parametrize(
    ("body", "what"),
    [
        ("return x + np.load(Path(__file__).with_name('table.npy'))[0]", "table.npy"),
        ("return x + np.load('table.npy')[0]", "table.npy"),
        ("return x + cached_table()[0]", "table.npy"),
        ("import loads_a_table as tables; return x + tables.TABLE[0]", "table.npy"),
        ("return x + np.load(PATH)[0] if mode == 'table' else x", "a file"),
        (
            "return x + np.load(os.path.dirname(__file__) + '/table.npy')[0] if mode == 'table' else x",
            "a file",
        ),
        ("return x + importlib.import_module('named_by_text').BIAS", "named_by_text.py"),
    ],
)
def test_a_spec_that_would_miss_a_file_elsewhere_is_refused_but_runs_here(tmp_path, monkeypatch, body, what):
    monkeypatch.chdir(tmp_path)
    np.save("table.npy", np.float32([5]))
    Path("loads_a_table.py").write_text(f"import numpy\nTABLE = numpy.load({str(tmp_path / 'table.npy')!r})")
    Path("named_by_text.py").write_text("BIAS = 5")
    Path("ops.py").write_text(f"""{HEAD}
import functools, importlib, os
from pathlib import Path
PATH = Path(__file__).with_name("table.npy")

@functools.cache
def cached_table():
    return np.load(PATH)

@as_op
def spec(x, *, mode="plain"):
    {body}
""")
    op = rs.load_op("ops.py")
    with pytest.raises(rs.SpecError, match=f"would read {what} when it runs.* top level of ops.py"):
        build_plugin(op, "numpy")
    assert op(np.float32([1]), mode="table") == 6


def test_a_4_mb_table_is_carried_and_costs_a_few_times_its_size(tmp_path):
    script = """
import re, sys, numpy as np, rknn_sobel as rs
from rknn_sobel.rknn.plugin import build_plugin
TABLE = np.random.default_rng(0).random(1 << 20, np.float32)
op = rs.op("Test", {"x": "int32[W]"}, {"y": "float32[W]"})(lambda x: TABLE[x % len(TABLE)])
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
with rs.Session(rs.one_node_model(op, [(2,)])) as session:
    before, plugin = peak(), build_plugin(op, "numpy")
    rs.register(session, plugin)
    assert session.run([7, 1048575])[0].tolist() == TABLE[[7, -1]].tolist()
print(plugin.stat().st_size >> 20, (peak() - before) >> 10)
"""
    (tmp_path / "main.py").write_text(script)
    file_mb, memory_mb = map(int, subprocess.check_output([sys.executable, tmp_path / "main.py"]).split())
    assert file_mb == 4
    assert memory_mb < 60
