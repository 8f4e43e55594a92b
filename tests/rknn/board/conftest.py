import functools
from pathlib import Path

import pytest

from rknn_sobel.support import toolchain
from rknn_sobel.support.files import resource


@pytest.fixture(autouse=True)
def _no_sysroot(monkeypatch):
    monkeypatch.delenv("RKNN_SOBEL_SYSROOT", raising=False)


@pytest.fixture(scope="session")
def plugin(tmp_path_factory):
    """``plugin(arch)``: plugin.c, built."""

    @functools.cache
    def build(arch="host"):
        library = tmp_path_factory.mktemp("a plugin, é") / "twice.so"
        source = Path(__file__).with_name("plugin.c")
        toolchain.cc(
            [source, "-O1", "-s", "-shared", "-fPIC", "-I", resource("csrc/include"), "-o", library], arch
        )
        return library

    return build
