import functools

import pytest

from rknn_sobel.rknn.plugin import LEFT_TO_CPU
from rknn_sobel.support.files import resource
from tests.rknn.plugin.common import HOSTS, gcc


@pytest.fixture(autouse=True)
def _nothing_is_left_to_the_cpu(capfd):
    """Or a broken GPU path would pass on the CPU's values."""
    yield
    assert LEFT_TO_CPU not in capfd.readouterr().err


@pytest.fixture(scope="session")
def spy(tmp_path_factory):
    """``spy(mali)``: an LD_PRELOAD that watches OpenCL. With ``mali``, it is a GPU that imports memory."""

    @functools.cache
    def build(mali):
        folder = tmp_path_factory.mktemp("spy")
        link = ["-shared", "-fPIC", "-Wl,--no-as-needed", "-l:libOpenCL.so.1", "-ldl"]
        own = ["-Wl,-soname,libOpenCL.so"]  # so it is what the runtime finds by that name
        if mali:
            shim = gcc(
                folder / "mali.so",
                resource("csrc/board/opencl_shim.c"),
                "-I",
                resource("csrc/include"),
                *link,
            )
            own += ["-DWITH_IMPORT", "-Wl,--no-as-needed", shim]
        return str(gcc(folder / "spy.so", HOSTS / "opencl_spy.c", *own, *link))

    return build
